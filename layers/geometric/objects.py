"""From part capsules to one object capsule, and back."""

from typing import Any

import keras
from keras import ops

from bcn.layers.geometric import poses
from bcn.layers.geometric.agreement import (
    MultiViewAgreement,
    Perceptron,
    agreed_pose,
    mean_rotation,
)
from bcn.layers.geometric.poses import POSE_SIZE
from bcn.layers.types import Shape, Tensor


def principal_pose(points: Tensor) -> Tensor:
    """The centroid of points [..., count, 3] and their principal axes, longest first: [..., 7].

    The axes' signs are arbitrary, so view the set from all of `half_turns`.
    """
    centroid = ops.mean(points, axis=-2)
    centred = points - ops.expand_dims(centroid, -2)
    _, axes = ops.eigh(ops.matmul(ops.swapaxes(centred, -1, -2), centred))
    rotation = poses.from_axes(ops.concatenate([axes[..., 2], axes[..., 1]], axis=-1))
    return ops.stop_gradient(ops.concatenate([centroid, poses.to_quaternion(rotation)], axis=-1))


def half_turns(views: int) -> Tensor:
    """Quaternions [views, 4] that cycle through no turn, and half a turn about z, x and y."""
    return ops.one_hot([(0, 3, 1, 2)[view % 4] for view in range(views)], 4, dtype="float32")


@keras.saving.register_keras_serializable(package="bcn")
class PartsToObject(keras.layers.Layer):
    """Finds an object's pose and feature from its parts, by multi-view agreement.

    A cloud splits into parts in many ways. Given several such draws, all their views vote together.

    Args:
        features: size of the object's feature.
        width: of the networks.
        steps: corrections of each viewpoint.
        extent: a typical distance of a part from the object's centre.

    Call arguments:
        parts: [batch, draws, parts, 7 + part features].
        start: poses [batch, draws, 7]; see `principal_pose`.
        turns: quaternions [batch, draws, views, 4]; see `half_turns` and `random_turns`.

    Returns:
        The pose [batch, 7], the features voted for [batch, draws * views, features] (see
        `agreed_feature`), and the votes' `mean_rotation` [batch, 3, 3].
    """

    def __init__(
        self,
        features: int = 32,
        width: int = 128,
        steps: int = 1,
        extent: float = 0.4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features, self.width, self.steps, self.extent = features, width, steps, extent
        self.encoder = MultiViewAgreement(
            features,
            (width // 2, width),
            width,
            steps,
            extent,
            dtype=self.dtype_policy,
            name="encoder",
        )

    def build(self, parts_shape: Shape) -> None:
        self.encoder.build((None, *parts_shape[2:]))

    def call(self, parts: Tensor, start: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_draw = [ops.reshape(x, (-1, *x.shape[2:])) for x in (parts, start, turns)]
        count = turns.shape[1] * turns.shape[2]
        votes, features, confidence = (
            ops.reshape(x, (-1, count, *x.shape[2:])) for x in self.encoder(*by_draw)
        )
        return agreed_pose(votes, confidence), features, mean_rotation(votes, confidence)

    def get_config(self) -> dict[str, Any]:
        names = ("features", "width", "steps", "extent")
        return super().get_config() | {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable(package="bcn")
class ObjectToParts(keras.layers.Layer):
    """Rebuilds an object's parts in its own axes, and places them by its pose.

    Args:
        parts: number of parts.
        part_features: size of a part's feature.
        width: of the two hidden layers.

    Call arguments:
        objects: capsules [batch, 7 + features].

    Returns:
        Parts [batch, parts, 7 + part_features].
    """

    def __init__(self, parts: int, part_features: int, width: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts, self.part_features, self.width = parts, part_features, width
        self.heads = Perceptron(
            (width, width, parts * (POSE_SIZE + part_features)),
            gain=0.3,
            dtype=self.dtype_policy,
            name="heads",
        )

    def build(self, objects_shape: Shape) -> None:
        self.heads.build((None, objects_shape[-1] - POSE_SIZE))

    def call(self, objects: Tensor) -> Tensor:
        shape = (-1, self.parts, POSE_SIZE + self.part_features)
        raw = ops.reshape(self.heads(objects[:, POSE_SIZE:]), shape)
        turns = poses.unit(raw[..., 3:POSE_SIZE] + ops.eye(1, 4, dtype=raw.dtype))
        placed = poses.compose(
            objects[:, None, :POSE_SIZE], ops.concatenate([raw[..., :3], turns], axis=-1)
        )
        return ops.concatenate([placed, raw[..., POSE_SIZE:]], axis=-1)

    def get_config(self) -> dict[str, Any]:
        names = ("parts", "part_features", "width")
        return super().get_config() | {name: getattr(self, name) for name in names}
