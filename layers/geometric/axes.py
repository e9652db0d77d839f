"""An object capsule from votes for its axes, which unlike votes for a rotation can be unsure."""

from typing import Any

import keras
from keras import ops

from bcn.layers.geometric import poses
from bcn.layers.geometric.agreement import Perceptron, seen_from
from bcn.layers.types import Shape, Tensor

_LEAST_VARIANCE = 1e-4


def whitened(points: Tensor) -> Tensor:
    """Points [batch, count, 3], centred and stretched to spread equally in every direction."""
    centred = ops.stop_gradient(ops.cast(points - ops.mean(points, 1, keepdims=True), "float32"))
    variances, axes = ops.eigh(ops.matmul(ops.swapaxes(centred, 1, 2), centred) / points.shape[1])
    along = ops.matmul(centred, axes) * ops.rsqrt(variances[:, None] + _LEAST_VARIANCE)
    return ops.cast(ops.matmul(along, ops.swapaxes(axes, 1, 2)), points.dtype)


@keras.saving.register_keras_serializable(package="bcn")
class AxesAgreement(keras.layers.Layer):
    """Finds an object's pose and feature from its parts, by votes for its three axes.

    From each viewpoint a network Q gives the axes as plain vectors, short where it is unsure. The
    pose is the rotation nearest to their mean. Train the votes by squared error: that has a slope
    through a change of sign, where a loss on a rotation is flat at half a turn.

    Parts are pooled by their mean, so give those of many draws as one set and their noise cancels.
    Q also sees where each lies once the set is `whitened`, which shows a thin object's shape.

    Args:
        features: size of the object's feature, which a network F gives from the pose.
        width: of the networks.
        steps: times that Q votes. Each viewpoint moves to its own vote in between.
        extent: a typical distance of a part from the object's centre.

    Call arguments:
        parts: [batch, count, 7 + part features].
        start: poses [batch, 7]; see `principal_pose`. The translation is kept.
        turns: quaternions [batch, views, 4]; see `half_turns` and `random_turns`.

    Returns:
        The pose [batch, 7], the feature [batch, features], and the votes
        [batch, steps, views, 3, 3], whose columns are axes in the world.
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
        policy, embed = self.dtype_policy, (width // 2, width)
        self.pose_embed = Perceptron(embed, dtype=policy, name="pose_embed")
        self.pose_project = Perceptron((width, width, 9), 0.3, dtype=policy, name="pose_project")
        self.feature_embed = Perceptron(embed, dtype=policy, name="feature_embed")
        self.feature_project = Perceptron(
            (width, features), 0.3, dtype=policy, name="feature_project"
        )

    def build(self, parts_shape: Shape) -> None:
        for embed in (self.pose_embed, self.feature_embed):
            embed.build((None, parts_shape[-1] - 4 + 9 + 3))
        for project in (self.pose_project, self.feature_project):
            project.build((None, self.width))

    def call(self, parts: Tensor, start: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        spread = ops.expand_dims(whitened(parts[..., :3]), 1)

        def placed(quaternions: Tensor) -> Tensor:
            centres = ops.tile(start[:, None, :3], (1, quaternions.shape[1], 1))
            return ops.concatenate([centres, quaternions], axis=-1)

        def pooled(embed: Perceptron, quaternions: Tensor) -> Tensor:
            seen = seen_from(placed(quaternions), parts, self.extent)
            seen = ops.concatenate([seen, ops.matmul(spread, poses.to_matrix(quaternions))], -1)
            return ops.mean(ops.relu(embed(seen)), axis=2)

        viewpoints, votes = poses.multiply(start[:, None, 3:], turns), list[Tensor]()
        for _ in range(self.steps):
            viewpoints = poses.nearest_rotation(votes[-1]) if votes else viewpoints
            axes = self.pose_project(pooled(self.pose_embed, viewpoints))
            axes = ops.reshape(axes, (-1, turns.shape[1], 3, 3))
            votes.append(ops.matmul(poses.to_matrix(viewpoints), axes))
        agreed = poses.nearest_rotation(ops.mean(votes[-1], axis=1, keepdims=True))
        feature = self.feature_project(pooled(self.feature_embed, agreed))
        return placed(agreed)[:, 0], feature[:, 0], ops.stack(votes, axis=1)

    def get_config(self) -> dict[str, Any]:
        names = ("features", "width", "steps", "extent")
        return super().get_config() | {name: getattr(self, name) for name in names}
