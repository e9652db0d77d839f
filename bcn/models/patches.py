"""What the networks on a pretrained backbone share: its patches, routed to joint capsules."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from bcn.body.crop import patch_centres
from bcn.body.skeleton import JOINT_COUNT
from bcn.config import PatchConfig
from bcn.layers import JointCapsules
from bcn.layers.types import Shape, Tensor
from bcn.models.dinov2 import load_dinov2
from bcn.models.network import PoseNetwork
from bcn.models.transformer import Backbone, Block, Linear, leading_axes, resize_positions

ROUTING_TARGET_PATCHES = 0.6  # the deviation of the Gaussian that routing weights are drawn to


def wave_positions(centres: np.ndarray) -> Callable[[Shape, str], Tensor]:
    """An initialiser for the learned positions [patches, width] of `centres` [patches, 2]."""

    def waves(shape: Shape, dtype: str) -> Tensor:
        rng = np.random.default_rng(0)
        phases = centres @ rng.normal(0, 8, (2, shape[1])) + rng.uniform(0, 7, shape[1])
        return ops.convert_to_tensor(0.3 * np.sin(phases), dtype)

    return waves


class PatchNetwork(PoseNetwork):
    """`patch_centres` [patches, 2] are shares of the crop, row after row."""

    def __init__(
        self, config: PatchConfig, capsule_count: int = JOINT_COUNT, **kwargs: Any
    ) -> None:
        super().__init__(config, **kwargs)
        policy = self.dtype_policy
        self.backbone = Backbone(config, dtype=policy, name="backbone")
        self.feature_dropout = keras.layers.SpatialDropout1D(config.feature_dropout, dtype=policy)
        self.project = Linear(config.width, dtype=policy, name="project")
        self.blocks = [
            Block(config.heads, light=True, dtype=policy, name=f"block_{index}")
            for index in range(config.blocks)
        ]
        self.joint_capsules = JointCapsules(
            capsule_count,
            config.capsule_dim,
            config.routing_iterations,
            dtype="float32",
            name="joint_capsules",
        )
        self.patch_centres = patch_centres(self.backbone.grid)

    def build(self, input_shape: Shape | None = None) -> None:
        config, patches = self.config, len(self.patch_centres)
        self.backbone.build()
        self.project.build((None, len(config.taps) * config.backbone_width))
        waves = wave_positions(self.patch_centres)
        self.positions = self.add_weight(
            (patches, config.width), waves, autocast=False, name="positions"
        )
        layer: keras.layers.Layer
        for layer in (*self.blocks, self.joint_capsules):
            layer.build((None, patches, config.width))

    def load_backbone(self) -> None:
        load_dinov2(self.backbone)

    def tokens(self, features: Tensor, patches: Tensor | None, grid: int, training: bool) -> Tensor:
        """[N, count, width], from the backbone's features of `patches` [N, count], or of all."""
        features = self.feature_dropout(features, training=training)
        tokens = ops.cast(self.project(ops.reshape(features, (-1, features.shape[-1]))), "float32")
        tokens = ops.reshape(tokens, (*leading_axes(features), self.config.width))
        positions = resize_positions(self.positions, grid)
        tokens += positions if patches is None else ops.take(positions, patches, axis=0)
        for block in self.blocks:
            tokens = block(tokens)
        return tokens

    def routing_loss(
        self, log_weights: Tensor, pose_2d: Tensor, centres: Tensor, grid: int
    ) -> Tensor:
        """[N, capsules]: the divergence of the weights from a Gaussian at the true joint."""
        squares = ops.square(pose_2d[:, :, None] - centres[:, None])
        sharpness = 0.5 * (grid / ROUTING_TARGET_PATCHES) ** 2
        log_target = ops.log_softmax(-sharpness * ops.sum(squares, axis=-1))
        return ops.sum(ops.exp(log_target) * (log_target - log_weights), axis=-1)
