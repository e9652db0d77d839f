"""Joint capsules that are lifted to 3D whole, and so need 3D labels for every image.

Runs of format 1 hold this network. New ones hold `LiftedNetwork`.
"""

from typing import Any

import keras
from keras import ops

from bcn.body.skeleton import JOINT_COUNT
from bcn.config import ModernConfig
from bcn.layers import LogVarianceWeighting, MonteCarloDropout
from bcn.layers.types import Shape, Tensor
from bcn.models import covariance
from bcn.models.network import Masks, Tensors, distances, from_pelvis
from bcn.models.patches import PatchNetwork
from bcn.models.transformer import Linear, standardise

TYPICAL_CROP_M = 1.9
LARGEST_FEATURE = 20.0  # a standardised vector of 384 numbers cannot hold a larger one
PRESENCE_WEIGHT = 1.0


def pack_features(features: Tensor) -> Tensor:
    """The backbone's features as int8. The square root keeps small values precise."""
    roots = ops.sqrt(ops.minimum(ops.abs(features) / LARGEST_FEATURE, 1))
    return ops.cast(ops.round(127 * ops.sign(features) * roots), "int8")


def unpack_features(packed: Tensor, dtype: str = "float32") -> Tensor:
    roots = ops.cast(packed, dtype)
    return roots * ops.abs(roots) * (LARGEST_FEATURE / 127**2)


@keras.saving.register_keras_serializable(package="bcn")
class ModernNetwork(PatchNetwork):
    """Backbone, transformer blocks, joint capsules, and a small network that lifts them to 3D.

    In place of "images" it takes "features", from `pack_features`. Labels may add "person" [N].
    A call also returns "person_probability" [N], and "scale_tril_mm" [N, 17, 3, 3], the Cholesky
    factor of each joint's learned covariance.
    """

    config_class = ModernConfig
    config: ModernConfig

    def __init__(self, config: ModernConfig = ModernConfig(), **kwargs: Any) -> None:  # noqa: B008
        super().__init__(config, **kwargs)
        self.lifting = [
            Linear(config.lifting_width, dtype="float32", name=f"lifting_{index}")
            for index in range(3)
        ]
        self.lifting_dropouts = [MonteCarloDropout(config.dropout, dtype="float32") for _ in "ab"]
        self.final = Linear(9 * JOINT_COUNT + 2, dtype="float32", name="final")
        self.weightings = {
            task: LogVarianceWeighting(start, name=task)
            for task, start in (("pose_3d", -2.5), ("pose_2d", -3.0), ("routing", 0.0))
        }
        self.build()

    def build(self, input_shape: Shape | None = None) -> None:
        super().build()
        config = self.config
        self.lifting[0].build((None, JOINT_COUNT * (config.capsule_dim + 1)))
        layer: keras.layers.Layer
        for layer in (*self.lifting[1:], *self.lifting_dropouts, self.final):
            layer.build((None, config.lifting_width))

    @property
    def dropouts(self) -> list[MonteCarloDropout]:
        return list(self.lifting_dropouts)

    def encode(self, inputs: Tensors, training: bool = False) -> Tensors:
        if "features" in inputs:
            features = unpack_features(inputs["features"], self.compute_dtype)
        else:
            features = self.backbone(inputs["images"])
        tokens = self.tokens(features, None, self.backbone.grid, training)
        capsules, log_weights = self.joint_capsules(standardise(tokens))
        weights = ops.exp(log_weights)
        # A capsule's first two numbers are an offset from where it looks, and its third is depth.
        pose_2d = ops.matmul(weights, self.patch_centres) + capsules[..., :2] / self.backbone.grid
        doubt = -ops.sum(weights * log_weights, axis=-1, keepdims=True)
        summary = [8 * from_pelvis(pose_2d), doubt - 2, capsules[..., 2:]]
        summary = ops.reshape(
            ops.concatenate(summary, axis=-1), (-1, self.lifting[0].kernel.shape[0])
        )
        code = {"pose_2d": pose_2d, "depth_m": 0.2 * capsules[..., 2:3]}
        return code | {"hidden": self.lifting[0](summary), "log_weights": log_weights}

    def decode(self, code: Tensors, training: bool = False, masks: Masks = ()) -> Tensors:
        hidden = code["hidden"]
        for layer, dropout, its_masks in zip(
            self.lifting[1:], self.lifting_dropouts, masks or (None, None), strict=True
        ):
            hidden = hidden + layer(dropout(ops.silu(hidden), training=training, masks=its_masks))
        outputs = self.final(ops.silu(hidden))
        per_joint = ops.reshape(outputs[:, 2:], (-1, JOINT_COUNT, 9))
        # Nothing restrains this output on empty scenes, where it would grow until it overflowed.
        crop_m = TYPICAL_CROP_M * ops.exp(ops.clip(0.3 * outputs[:, :1, None], -2, 2))
        in_plane_m = crop_m * from_pelvis(code["pose_2d"])
        pose_m = ops.concatenate([in_plane_m, code["depth_m"]], -1) + 0.2 * per_joint[..., :3]
        return {
            "pose_3d_mm": 1000 * from_pelvis(pose_m),
            "pose_2d": code["pose_2d"],
            "scale_tril_mm": covariance.lower_triangle(per_joint[..., 3:]),
            "person_probability": ops.sigmoid(outputs[:, 1]),
            "person_logit": outputs[:, 1],
        }

    def add_losses(self, code: Tensors, labels: Tensors, training: bool) -> Tensors:
        outputs = self.decode(code, training)
        person = ops.cast(labels.get("person", ops.ones_like(outputs["person_logit"])), "float32")

        def mean_over_people(per_joint: Tensor) -> Tensor:
            return ops.mean(person[:, None] * per_joint)

        centres = self.patch_centres[None]
        error_mm = distances(outputs["pose_3d_mm"], labels["pose_3d_mm"])
        losses = {
            "pose_3d": error_mm / 1000,
            "pose_2d": distances(outputs["pose_2d"], labels["pose_2d"]),
            "routing": self.routing_loss(
                code["log_weights"], labels["pose_2d"], centres, self.backbone.grid
            ),
        }
        logs = {
            f"loss_{task}": self.weightings[task](mean_over_people(loss))
            for task, loss in losses.items()
        }
        # The covariance describes the error, and may not move the pose to suit itself.
        residual_mm = ops.stop_gradient(labels["pose_3d_mm"] - outputs["pose_3d_mm"])
        surprise = covariance.surprise(residual_mm, outputs["scale_tril_mm"])
        logs["loss_covariance"] = mean_over_people(surprise)
        presence = ops.binary_crossentropy(person, outputs["person_logit"], from_logits=True)
        logs["loss_presence"] = ops.mean(presence)
        self.add_loss(covariance.COVARIANCE_WEIGHT * logs["loss_covariance"])
        self.add_loss(PRESENCE_WEIGHT * logs["loss_presence"])
        share_of_people = ops.maximum(ops.mean(person), 1e-6)
        return outputs | logs | {"error_mm": mean_over_people(error_mm) / share_of_people}
