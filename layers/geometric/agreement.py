"""Multi-view agreement (Srivastava, Goh and Salakhutdinov, "Geometric capsule autoencoders")."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from bcn.layers.geometric import poses
from bcn.layers.geometric.poses import POSE_SIZE
from bcn.layers.types import Shape, Tensor

_NO_MOTION = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0)  # a shift, an x axis and a y axis
_CONFIDENCE_GAIN = 10.0  # Q starts with small outputs, and views differ in small details


def _shares(scores: Tensor, axis: int) -> Tensor:
    """A softmax that does not warn about a single view."""
    return ops.exp(ops.log_softmax(scores, axis=axis))


class Perceptron(keras.layers.Layer):
    """Dense layers with a ReLU between each two. `gain` scales the last one's first weights."""

    def __init__(self, widths: Sequence[int], gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        last = keras.initializers.VarianceScaling(gain**2)
        self.stages = [
            keras.layers.Dense(
                width,
                activation=None if index == len(widths) else "relu",
                kernel_initializer=last if index == len(widths) else "he_normal",
                dtype=self.dtype_policy,
            )
            for index, width in enumerate(widths, start=1)
        ]

    def build(self, inputs_shape: Shape) -> None:
        for stage in self.stages:
            stage.build(inputs_shape)
            inputs_shape = stage.compute_output_shape(inputs_shape)

    def call(self, inputs: Tensor) -> Tensor:
        rows = ops.reshape(inputs, (-1, inputs.shape[-1]))  # one large product per stage
        for stage in self.stages:
            rows = stage(rows)
        return ops.reshape(rows, (-1, *inputs.shape[1:-1], rows.shape[-1]))


def seen_from(viewpoints: Tensor, elements: Tensor, extent: float) -> Tensor:
    """[batch, views, count, size]. Rotations become matrices, which q and -q share."""
    elements = ops.expand_dims(elements, 1)
    positions = poses.to_local(viewpoints, elements[..., :3]) / extent
    if elements.shape[-1] == 3:
        return positions
    views, count = positions.shape[1:3]
    axes = ops.swapaxes(poses.to_matrix(elements[..., 3:POSE_SIZE]), -1, -2)
    axes = ops.matmul(
        ops.reshape(axes, (-1, 1, 3 * count, 3)), poses.to_matrix(viewpoints[..., 3:])
    )
    features = ops.tile(elements[..., POSE_SIZE:], (1, views, 1, 1))
    return ops.concatenate([positions, ops.reshape(axes, (-1, views, count, 9)), features], -1)


@keras.saving.register_keras_serializable(package="bcn")
class MultiViewAgreement(keras.layers.Layer):
    """Votes for the pose and the feature of a set, once from each of several viewpoints.

    From a viewpoint z, a network Q sees the set and proposes a correction Δz. From z∘Δz, a network
    F gives the feature. Both embed each element, pool by a weighted maximum, and project. They see
    only relative positions, so moving the set and `pose` together moves the poses voted for and
    leaves the features alone.

    Args:
        features: size of the feature.
        embed_widths: layers applied to each element.
        project_width: the hidden layer after pooling.
        steps: times that Q corrects each viewpoint.
        extent: a typical radius of the set, by which lengths are divided.

    Call arguments:
        elements: points [batch, count, 3], or capsules [batch, count, 7 + their features].
        pose: [batch, 7], the present estimate.
        turns: quaternions [batch, views, 4] from `pose` to each viewpoint; see `random_turns`.
        weights: [batch, count] in [0, 1], optional. An element of weight 0 is absent.

    Returns:
        Poses [batch, views, 7], features [batch, views, features], and Q's confidence in each
        vote [batch, views], which sums to 1 over the views.
    """

    def __init__(
        self,
        features: int,
        embed_widths: Sequence[int] = (32, 64),
        project_width: int = 64,
        steps: int = 1,
        extent: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}.")
        self.features, self.embed_widths = features, tuple(embed_widths)
        self.project_width, self.steps, self.extent = project_width, steps, extent
        policy = self.dtype_policy
        self.pose_embed = Perceptron(embed_widths, dtype=policy, name="pose_embed")
        self.pose_project = Perceptron(
            (project_width, len(_NO_MOTION) + 1), gain=0.1, dtype=policy, name="pose_project"
        )
        self.feature_embed = Perceptron(embed_widths, dtype=policy, name="feature_embed")
        self.feature_project = Perceptron(
            (project_width, features), gain=0.3, dtype=policy, name="feature_project"
        )

    def build(self, elements_shape: Shape) -> None:
        size = elements_shape[-1]
        if size != 3 and size < POSE_SIZE:
            raise ValueError(
                f"Elements are points (3 numbers) or capsules (7 or more), not {size}."
            )
        seen = size if size == 3 else size - 4 + 9
        for embed in (self.pose_embed, self.feature_embed):
            embed.build((None, seen))
        for project in (self.pose_project, self.feature_project):
            project.build((None, self.embed_widths[-1]))

    def call(
        self, elements: Tensor, pose: Tensor, turns: Tensor, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        def pooled(embed: Perceptron, viewpoints: Tensor) -> Tensor:
            embedded = embed(seen_from(viewpoints, elements, self.extent))
            if weights is not None:
                embedded = embedded * weights[:, None, :, None]
            return ops.relu(ops.max(embedded, axis=2))

        turns = ops.concatenate([ops.zeros_like(turns[..., :3]), turns], axis=-1)
        viewpoints = poses.compose(ops.expand_dims(pose, 1), turns)
        for _ in range(self.steps):
            proposal = self.pose_project(pooled(self.pose_embed, viewpoints))
            motion = proposal[..., 1:] + ops.convert_to_tensor(_NO_MOTION, proposal.dtype)
            turn = poses.to_quaternion(poses.from_axes(motion[..., 3:]))
            correction = ops.concatenate([motion[..., :3] * self.extent, turn], axis=-1)
            viewpoints = poses.compose(viewpoints, correction)
        features = self.feature_project(pooled(self.feature_embed, viewpoints))
        return viewpoints, features, _shares(_CONFIDENCE_GAIN * proposal[..., 0], axis=-1)

    def get_config(self) -> dict[str, Any]:
        names = ("features", "embed_widths", "project_width", "steps", "extent")
        return super().get_config() | {name: getattr(self, name) for name in names}


def agreed_feature(votes: Tensor, seed: keras.random.SeedGenerator | None = None) -> Tensor:
    """The mean of features [..., views, size]; with a seed, plus noise as wide as their spread.

    In training that noise turns disagreement between the views into a worse reconstruction.
    """
    mean = ops.mean(votes, axis=-2)
    if seed is None:
        return mean
    noise = keras.random.normal(ops.shape(mean), seed=seed, dtype=mean.dtype)
    return mean + ops.sqrt(ops.var(votes, axis=-2) + 1e-8) * noise


def mean_rotation(votes: Tensor, confidence: Tensor) -> Tensor:
    """The weighted mean [..., 3, 3] of the votes' rotation matrices. Disagreement shrinks it."""
    shares = confidence / ops.sum(confidence, axis=-1, keepdims=True)
    return ops.sum(poses.to_matrix(votes[..., 3:]) * shares[..., None, None], axis=-3)


def agreed_pose(votes: Tensor, confidence: Tensor, sharpness: float = 20.0) -> Tensor:
    """One pose [..., 7] from votes [..., views, 7] and the confidence in them [..., views].

    A symmetric shape has several right poses, and their mean is none of them. So this takes the
    vote that agrees best with the others, and averages only those near it: at the default
    `sharpness` a vote 25 degrees away counts about 0.4, and one 90 degrees away nothing.
    """
    shifts, quaternions = votes[..., :3], votes[..., 3:]
    matrices = poses.to_matrix(quaternions)
    support = ops.sum(matrices * ops.expand_dims(mean_rotation(votes, confidence), -3), (-2, -1))
    best = poses.pick(quaternions, support)
    cosines = ops.sum(quaternions * ops.expand_dims(best, -2), axis=-1, keepdims=True)
    trust = ops.log(ops.expand_dims(confidence, -1) + 1e-6)
    weights = _shares(sharpness * ops.square(cosines) + trust, axis=-2)
    turn = poses.unit(ops.sum(weights * ops.sign(cosines) * quaternions, axis=-2))
    return ops.concatenate([ops.sum(weights * shifts, axis=-2), turn], axis=-1)
