"""The network of Ramírez et al., as their released code builds it."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from bcn.body.skeleton import JOINT_COUNT
from bcn.config import PaperConfig
from bcn.layers import (
    AttentionRouting,
    CapsuleEncapsulate,
    InverseGraphics,
    LogVarianceWeighting,
    MonteCarloDropout,
    RoutingByAgreement,
)
from bcn.layers.types import Shape, Tensor
from bcn.models import heatmaps
from bcn.models.network import Masks, PoseNetwork, Tensors, distances
from bcn.models.striped_dense import StripedDense


class ResidualBlock(keras.layers.Layer):
    """`relu(convolution) + projection`, both with stride 2."""

    def __init__(self, channels: int, kernel_px: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        policy = self.dtype_policy
        self.convolution = keras.layers.Conv2D(
            channels, kernel_px, 2, "same", activation="relu", dtype=policy, name="convolution"
        )
        self.shortcut = keras.layers.Dense(channels, dtype=policy, name="shortcut")

    def build(self, input_shape: Shape) -> None:
        self.convolution.build(input_shape)
        self.shortcut.build(input_shape)

    def call(self, features: Tensor) -> Tensor:
        # A strided 1 x 1 convolution on 3 channels crashes oneDNN. This is the same function, and
        # the pooling is `features[:, ::2, ::2]` with a far quicker gradient.
        return self.convolution(features) + self.shortcut(ops.average_pool(features, 1, 2))


class Head(keras.layers.Layer):
    """Dense layers with ReLU, dropout, and an output layer in float32 (equations 18 to 21)."""

    def __init__(
        self, widths: Sequence[int], dropout: float, outputs: int, activation: str, **kwargs: Any
    ) -> None:
        # Casting these weights to bfloat16 would move more memory than it saves.
        super().__init__(dtype="float32", **kwargs)
        self.hidden = [
            keras.layers.Dense(width, "relu", dtype="float32", name=f"hidden_{index}")
            for index, width in enumerate(widths)
        ]
        self.dropout = MonteCarloDropout(dropout, dtype="float32", name="dropout")
        self.final = StripedDense(outputs, activation, dtype="float32", name="final")

    def build(self, input_shape: Shape) -> None:
        for layer in (*self.hidden, self.dropout, self.final):
            layer.build(input_shape)
            input_shape = layer.compute_output_shape(input_shape)

    def call(self, features: Tensor, training: bool = False, masks: Tensor | None = None) -> Tensor:
        for layer in self.hidden:
            features = layer(features)
        return self.final(self.dropout(features, training=training, masks=masks))


@keras.saving.register_keras_serializable(package="bcn")
class PaperNetwork(PoseNetwork):
    """A residual CNN, one layer of Bayesian capsules, and heads for 3D, 2D and heat maps.

    A call also returns "capsules" [N, 17, vote_dim] and "couplings" [N, children, 17].
    """

    config_class = PaperConfig
    config: PaperConfig

    def __init__(self, config: PaperConfig = PaperConfig(), **kwargs: Any) -> None:  # noqa: B008
        super().__init__(config, **kwargs)
        self.blocks = [
            ResidualBlock(
                channels, config.kernel_px, dtype=self.dtype_policy, name=f"block_{index}"
            )
            for index, channels in enumerate(config.channels)
        ]
        self.encapsulate = CapsuleEncapsulate(config.capsule_dim, dtype="float32")
        self.inverse_graphics = InverseGraphics(
            JOINT_COUNT,
            config.vote_dim,
            config.capsule_dropout,
            config.prior,
            initial_deviation=0.01,
            normalize=False,
            dtype="float32",
            name="inverse_graphics",
        )
        passes, naming = config.routing_iterations, {"dtype": "float32", "name": "routing"}
        self.routing = (
            RoutingByAgreement(passes, config.share_routing, **naming)
            if config.routing == "agreement"
            else AttentionRouting(passes, **naming)
        )
        self.map_px = config.image_px // heatmaps.ENLARGEMENT
        body = config.head_widths, config.head_dropout
        self.head_3d = Head(*body, 3 * JOINT_COUNT, "tanh", name="head_3d")
        self.head_2d = Head(*body, 2 * JOINT_COUNT, "sigmoid", name="head_2d")
        self.head_maps = Head(*body, self.map_px**2 * JOINT_COUNT, "relu", name="head_maps")
        self.weightings = {
            task: LogVarianceWeighting(name=task) for task in ("pose_3d", "pose_2d", "heatmaps")
        }
        self.build()

    def build(self, input_shape: Shape | None = None) -> None:
        side_px = self.config.image_px
        shape: Shape = (None, side_px, side_px, 3)
        for block in self.blocks:
            block.build(shape)
            shape = block.convolution.compute_output_shape(shape)
        shape = self.encapsulate.compute_output_shape(shape)
        self.inverse_graphics.build(shape)
        self.routing.build(self.inverse_graphics.compute_output_shape(shape))
        for head in (self.head_3d, self.head_2d, self.head_maps):
            head.build((None, JOINT_COUNT * self.config.vote_dim))

    @property
    def dropouts(self) -> list[MonteCarloDropout]:
        return [self.inverse_graphics.clone_dropout, self.head_3d.dropout, self.head_2d.dropout]

    def encode(self, inputs: Tensors, training: bool = False) -> Tensors:
        features = inputs["images"]
        for block in self.blocks:
            features = block(features)
        return {"children": self.encapsulate(features)}

    def decode(
        self, code: Tensors, training: bool = False, masks: Masks = (), add_prior: bool = False
    ) -> Tensors:
        clone_masks, masks_3d, masks_2d = masks or (None, None, None)
        votes = self.inverse_graphics(
            code["children"], training=training, masks=clone_masks, add_prior=add_prior
        )
        capsules, couplings = self.routing(votes, training=training)
        pose_3d_m = self.head_3d(_flat(capsules), training=training, masks=masks_3d)
        pose_2d = self.head_2d(_flat(capsules), training=training, masks=masks_2d)
        return {
            "pose_3d_mm": 1000 * ops.reshape(pose_3d_m, (-1, JOINT_COUNT, 3)),
            "pose_2d": ops.reshape(pose_2d, (-1, JOINT_COUNT, 2)),
            "capsules": capsules,
            "couplings": couplings,
        }

    def heatmaps(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Maps [N, image_px / 4, image_px / 4, 17]. Inference leaves this head out."""
        maps = self.head_maps(_flat(capsules), training=training)
        return ops.reshape(maps, (-1, self.map_px, self.map_px, JOINT_COUNT))

    def add_losses(self, code: Tensors, labels: Tensors, training: bool) -> Tensors:
        outputs = self.decode(code, training, add_prior=True)
        maps = self.heatmaps(outputs["capsules"], training)
        error_mm = outputs["pose_3d_mm"] - labels["pose_3d_mm"]
        losses = {
            "pose_3d": ops.sum(ops.square(error_mm / 1000), axis=-1),
            "pose_2d": ops.sum(ops.square(outputs["pose_2d"] - labels["pose_2d"]), axis=-1),
            "heatmaps": heatmaps.heatmap_loss(maps, labels["pose_2d"], self.config.mask_radius_px),
        }
        logs = {f"loss_{task}": self.weightings[task](loss) for task, loss in losses.items()}
        return outputs | logs | {"error_mm": ops.mean(distances(error_mm, 0.0))}


def _flat(capsules: Tensor) -> Tensor:
    return ops.reshape(capsules, (-1, JOINT_COUNT * capsules.shape[-1]))
