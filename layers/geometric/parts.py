"""From points to part capsules."""

from typing import Any

import keras
from keras import ops

from bcn.layers.geometric.agreement import MultiViewAgreement, agreed_feature
from bcn.layers.geometric.distances import farthest_points, squared_distances
from bcn.layers.geometric.folding import FoldingDecoder
from bcn.layers.geometric.poses import POSE_SIZE, random_rotations
from bcn.layers.types import Shape, Tensor


def starting_poses(points: Tensor, parts: int, seed: keras.random.SeedGenerator) -> Tensor:
    """Poses [batch, parts, 7] spread over points [batch, count, 3], and turned at random."""
    rotations = random_rotations((ops.shape(points)[0], parts), seed)
    return ops.concatenate([farthest_points(points, parts), rotations], axis=-1)


@keras.saving.register_keras_serializable(package="bcn")
class PointsToParts(keras.layers.Layer):
    """Explains a point cloud by patches of surface, each a capsule with a pose and a feature.

    A round decodes the parts, routes each point to the patches near it, and encodes each part
    from its points by multi-view agreement. Gradients flow through the last encoding only.

    Args:
        features: size of a part's feature.
        rounds: of decoding, routing and encoding.
        sigma: the distance from a patch at which a point's claim on it has fallen to 1/e.
        neighbours: each part is encoded from only this many points, those most its own; the rest
            have weights near zero. None uses all, at several times the cost.
        grid: a patch is `grid` x `grid` points.
        width: of the networks.
        extent: a typical radius of a part.

    Call arguments:
        points: [batch, count, 3].
        start: poses [batch, parts, 7]; see `starting_poses`.
        turns: quaternions [batch, parts, views, 4]; see `random_turns`.

    Returns:
        Parts [batch, parts, 7 + features], their patches [batch, parts, grid², 3], and the last
        routing [batch, count, parts], which sums to 1 over the parts.
    """

    def __init__(
        self,
        features: int = 16,
        rounds: int = 3,
        sigma: float = 0.1,
        neighbours: int | None = None,
        grid: int = 4,
        width: int = 64,
        extent: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features, self.rounds, self.sigma = features, rounds, sigma
        self.neighbours, self.grid, self.width, self.extent = neighbours, grid, width, extent
        policy = self.dtype_policy
        self.encoder = MultiViewAgreement(
            features, (width // 2, width), width, extent=extent, dtype=policy, name="encoder"
        )
        self.decoder = FoldingDecoder(grid, width, extent, dtype=policy, name="decoder")
        self.seeds = keras.random.SeedGenerator()

    def build(self, points_shape: Shape) -> None:
        self.encoder.build(points_shape)
        self.decoder.build((None, None, POSE_SIZE + self.features))

    def _log_routing(self, points: Tensor, patches: Tensor) -> Tensor:
        """[batch, parts, count]."""
        nearest = ops.min(squared_distances(patches, ops.expand_dims(points, 1)), axis=2)
        return ops.log_softmax(-nearest / self.sigma**2, axis=1)

    def _members(self, points: Tensor, log_routing: Tensor) -> tuple[Tensor, Tensor]:
        """The points [batch * parts, members, 3] that encode each part, and their weights."""
        parts, count = log_routing.shape[1:]
        if self.neighbours is None or self.neighbours >= count:
            members = ops.repeat(points, parts, axis=0)
        else:
            log_routing, chosen = ops.top_k(log_routing, self.neighbours)
            chosen += count * ops.arange(ops.shape(points)[0], dtype=chosen.dtype)[:, None, None]
            count = self.neighbours
            members = ops.take(ops.reshape(points, (-1, 3)), ops.reshape(chosen, (-1, count)), 0)
        return members, ops.reshape(ops.exp(log_routing), (-1, count))

    def call(
        self, points: Tensor, start: Tensor, turns: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        parts = ops.pad(start, ((0, 0), (0, 0), (0, self.features)))
        for _ in range(self.rounds):
            patches = self.decoder(parts, training=False)
            log_routing = ops.stop_gradient(self._log_routing(points, patches))
            members, weights = self._members(points, log_routing)
            poses, features, _ = self.encoder(
                members,
                ops.reshape(ops.stop_gradient(parts[..., :POSE_SIZE]), (-1, POSE_SIZE)),
                ops.reshape(turns, (-1, *turns.shape[2:])),
                weights,
            )
            feature = agreed_feature(features, self.seeds if training else None)
            parts = ops.reshape(ops.concatenate([poses[:, 0], feature], -1), (-1, *parts.shape[1:]))
        routing = ops.swapaxes(ops.exp(log_routing), 1, 2)
        return parts, self.decoder(parts, training=training), routing

    def get_config(self) -> dict[str, Any]:
        names = ("features", "rounds", "sigma", "neighbours", "grid", "width", "extent")
        return super().get_config() | {name: getattr(self, name) for name in names}
