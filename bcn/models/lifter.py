"""From joints in a picture to a pose in 3D. It never sees the picture itself."""

from typing import Any

import keras
from keras import ops

from bcn.body.skeleton import get_skeleton
from bcn.config import LiftedConfig
from bcn.layers import MonteCarloDropout
from bcn.layers.types import Shape, Tensor
from bcn.models import covariance
from bcn.models.network import Masks, Tensors, distances, from_pelvis
from bcn.models.transformer import Linear, standardise

TYPICAL_SIZE_MM = 450.0  # of a whole body: the root mean square of its joints about their mean
FEATURES = 8
OUTPUTS = 11  # for each joint: 3D, 2D and covariance


class Lifter(keras.layers.Layer):
    """A residual network on `observed` [N, keypoints, 5], which holds for each:

    x, y and depth as shares of the crop; the logarithm of its expected miss in the picture,
    likewise; and how far it is in view, from 0 to 1. Where and how large the person is in the
    crop makes no difference.
    """

    def __init__(self, config: LiftedConfig, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.keypoint_count = config.keypoint_count

        def linear(name: str, units: int = config.lifting_width) -> Linear:
            return Linear(units, dtype="float32", name=name)

        self.first = linear("first")
        self.expands = [linear(f"expand_{index}") for index in range(config.lifter_blocks)]
        self.contracts = [linear(f"contract_{index}") for index in range(config.lifter_blocks)]
        self.sampled = linear("sampled")
        self.dropout = MonteCarloDropout(config.dropout, dtype="float32")
        self.final = linear("final", OUTPUTS * self.keypoint_count + 1)

    def build(self, input_shape: Shape | None = None) -> None:
        self.first.build((None, FEATURES * self.keypoint_count))
        layer: keras.layers.Layer
        for layer in (*self.expands, *self.contracts, self.sampled, self.dropout, self.final):
            layer.build((None, self.first.units))

    def encode(self, observed: Tensor) -> Tensors:
        """Everything before the dropout."""
        points, log_miss, in_view = ops.split(observed, [3, 4], axis=-1)
        weights = (in_view + 1e-4) / ops.sum(in_view + 1e-4, axis=1, keepdims=True)
        centre = ops.sum(weights * points, axis=1, keepdims=True)
        squares = weights * ops.square(points - centre)[..., :2]
        size = ops.sqrt(ops.sum(squares, axis=(1, 2), keepdims=True) + 1e-4)
        shape = in_view * (points - centre) / size
        parents = [take_parents(part) for part in (shape, in_view)]
        bones = in_view * parents[1] * (shape - parents[0])
        features = [shape, 2 * bones, in_view * (log_miss - ops.log(size) + 2.7), 2 - 2 * in_view]
        features = ops.reshape(ops.concatenate(features, -1), (-1, FEATURES * self.keypoint_count))
        hidden = self.first(2 * features)
        for expand, contract in zip(self.expands, self.contracts, strict=True):
            hidden = hidden + contract(ops.silu(expand(standardise(hidden))))
        code = {"hidden": hidden, "change": ops.silu(self.sampled(standardise(hidden)))}
        return code | {"shape": shape, "centre": centre[..., :2], "size": size}

    def decode(self, code: Tensors, training: bool = False, masks: Masks = ()) -> Tensors:
        """Gives "pose_3d_mm", "scale_tril_mm", and "pose_2d", which places unseen joints too."""
        (its_masks,) = masks or (None,)
        change = self.dropout(code["change"], training=training, masks=its_masks)
        outputs = self.final(code["hidden"] + change)
        per_joint = ops.reshape(outputs[:, 1:], (-1, self.keypoint_count, OUTPUTS))
        shape = code["shape"] + 0.2 * per_joint[..., :3]
        size_mm = TYPICAL_SIZE_MM * ops.exp(ops.clip(0.2 * outputs[:, :1, None], -3, 2))
        return {
            "pose_3d_mm": size_mm * from_pelvis(shape),
            "pose_2d": code["centre"] + code["size"] * (shape[..., :2] + 0.1 * per_joint[..., 3:5]),
            "scale_tril_mm": covariance.lower_triangle(per_joint[..., 5:]),
        }


def take_parents(values: Tensor) -> Tensor:
    """Returns the parent's row for each keypoint of `values` [N, keypoints, ...]."""
    return ops.take(values, list(get_skeleton(values.shape[1]).parents), axis=1)


def lifting_losses(outputs: Tensors, labels: Tensors) -> Tensors:
    """Each is [N, keypoints]. "total" is to be minimised; `labels` say which joints have 3D."""
    residual_mm = (labels["pose_3d_mm"] - outputs["pose_3d_mm"]) * labels["has_3d"][..., None]
    parents_mm, has_parent = take_parents(residual_mm), take_parents(labels["has_3d"])
    error_mm, bone_error_mm = distances(residual_mm, 0), distances(residual_mm, parents_mm)
    # The covariance describes the error, and may not move the pose to suit itself.
    surprise = covariance.surprise(ops.stop_gradient(residual_mm), outputs["scale_tril_mm"])
    miss = ops.minimum(distances(outputs["pose_2d"], labels["pose_2d"]), 2) * labels["weight_2d"]
    total = (error_mm + has_parent * bone_error_mm) / 100 + 2 * miss
    total += covariance.COVARIANCE_WEIGHT * surprise
    return {"total": labels["has_3d"] * total, "error_mm": error_mm}
