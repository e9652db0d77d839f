"""Distances within and between point clouds [..., count, 3]. All are squared."""

from keras import ops

from bcn.layers.geometric.poses import pick
from bcn.layers.types import Tensor


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """[..., first count, second count]."""
    # By coordinate: a compiler fuses this, and unlike a matrix product it cannot go negative.
    return sum(
        ops.square(ops.expand_dims(a, -1) - ops.expand_dims(b, -2))
        for a, b in zip(ops.unstack(first, axis=-1), ops.unstack(second, axis=-1), strict=True)
    )


def two_way_nearest(distances: Tensor) -> Tensor:
    """For [..., rows, columns], the mean of the rows' minima plus the mean of the columns'."""
    return sum(ops.mean(ops.min(distances, axis=axis), axis=-1) for axis in (-1, -2))


def chamfer(first: Tensor, second: Tensor) -> Tensor:
    """The Chamfer distance [...]: from each cloud, the mean squared distance to the other."""
    return two_way_nearest(squared_distances(first, second))


def farthest_points(points: Tensor, count: int) -> Tensor:
    """[..., count, 3]: the first point, then each time the one farthest from those chosen."""
    chosen = [points[..., 0, :]]
    nearest = float("inf")
    for _ in range(count - 1):
        latest = squared_distances(ops.expand_dims(chosen[-1], -2), points)[..., 0, :]
        nearest = ops.minimum(nearest, latest)
        chosen.append(pick(points, nearest))
    return ops.stack(chosen, axis=-2)
