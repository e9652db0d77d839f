"""Rigid poses as 7 numbers: a translation, then a unit quaternion with its scalar first.

A pose maps its own axes to the world's: x -> M x + t. Leading axes broadcast.
"""

import math

import keras
import numpy as np
from keras import ops

from bcn.layers.types import Tensor

POSE_SIZE = 7

# The algebra is held in two tables, which make far smaller graphs than formulas by component.
# [i, j, k]: component k of the Hamilton product of the units i and j.
_PRODUCT = np.zeros((4, 4, 4))
_PRODUCT[0], _PRODUCT[:, 0] = np.eye(4), np.eye(4)
_PRODUCT[1:, 1:, 0], _PRODUCT[1:, 1:, 1:] = -np.eye(3), np.cross(np.eye(3)[:, None], np.eye(3))
# [i, j, row, column]: the multiple of q_i q_j in that entry of the matrix of x -> q x q*.
_SANDWICH = np.einsum("ick,kjr,j->ijrc", _PRODUCT[:, 1:], _PRODUCT[..., 1:], [1, -1, -1, -1])
_ROTATION = (_SANDWICH + _SANDWICH.swapaxes(0, 1)) / 2


def unit(vectors: Tensor) -> Tensor:
    """Scaled to length 1 along the last axis, with a finite gradient at zero."""
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-12)


def _contract(matrices: Tensor, table: np.ndarray) -> Tensor:
    """Sums [..., m, n] against a table [m, n, *rest]. A matrix product would round on a GPU."""
    spread = matrices[(..., *[None] * (table.ndim - 2))]
    weighted = spread * ops.convert_to_tensor(table.astype("float32"), matrices.dtype)
    return ops.sum(weighted, axis=(-table.ndim, 1 - table.ndim))


def to_matrix(quaternions: Tensor) -> Tensor:
    """Unit quaternions [..., 4] as rotation matrices [..., 3, 3]."""
    return _contract(quaternions[..., :, None] * quaternions[..., None, :], _ROTATION)


def to_quaternion(matrices: Tensor) -> Tensor:
    """Rotation matrices [..., 3, 3] as unit quaternions [..., 4], largest entry positive."""
    identity = ops.eye(4, dtype=matrices.dtype)
    # 4 q qᵀ. Any row is a multiple of q, and that of the largest entry is far from zero.
    outer = identity + _contract(matrices, _ROTATION.transpose(2, 3, 0, 1))
    return unit(pick(outer, ops.sum(outer * identity, axis=-1)))


def nearest_rotation(matrices: Tensor) -> Tensor:
    """Unit quaternions [..., 4] of the rotations nearest to any [..., 3, 3]. It has no gradient."""
    exact = ops.stop_gradient(ops.cast(matrices, "float32"))
    _, vectors = ops.eigh(_contract(exact, _ROTATION.transpose(2, 3, 0, 1)))
    return ops.cast(vectors[..., 3], matrices.dtype)


def pick(rows: Tensor, scores: Tensor) -> Tensor:
    """The row of [..., count, size] that has the highest of `scores` [..., count]."""
    chosen = ops.one_hot(ops.argmax(scores, axis=-1), scores.shape[-1], dtype=rows.dtype)
    return ops.sum(rows * ops.expand_dims(chosen, -1), axis=-2)


def multiply(first: Tensor, second: Tensor) -> Tensor:
    """The Hamilton product of quaternions [..., 4]: rotate by `second`, then by `first`."""
    return _contract(first[..., :, None] * second[..., None, :], _PRODUCT)


def to_world(poses: Tensor, points: Tensor) -> Tensor:
    """Points [..., count, 3] in the axes of `poses` [..., 7], in the world."""
    turned = ops.matmul(points, ops.swapaxes(to_matrix(poses[..., 3:]), -1, -2))
    return turned + ops.expand_dims(poses[..., :3], -2)


def to_local(poses: Tensor, points: Tensor) -> Tensor:
    """Points [..., count, 3] of the world, as seen from `poses` [..., 7]."""
    return ops.matmul(points - ops.expand_dims(poses[..., :3], -2), to_matrix(poses[..., 3:]))


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """The poses `inner` [..., 7] in the axes of `outer` [..., 7], in the world."""
    turned = ops.sum(to_matrix(outer[..., 3:]) * ops.expand_dims(inner[..., :3], -2), axis=-1)
    return ops.concatenate(
        [turned + outer[..., :3], multiply(outer[..., 3:], inner[..., 3:])], axis=-1
    )


def from_axes(axes: Tensor) -> Tensor:
    """Rotations [..., 3, 3] from rough x and y axes [..., 6], by Gram-Schmidt.

    A network learns this form more easily than a quaternion, which must jump somewhere
    (Zhou et al., "On the continuity of rotation representations in neural networks", 2019).
    """
    x, y = unit(axes[..., :3]), axes[..., 3:]
    y = unit(y - ops.sum(x * y, axis=-1, keepdims=True) * x)
    return ops.stack([x, y, ops.cross(x, y)], axis=-1)


def random_rotations(shape: tuple[int, ...], seed: keras.random.SeedGenerator) -> Tensor:
    """Quaternions [*shape, 4], uniform over all rotations."""
    return unit(keras.random.normal((*shape, 4), seed=seed, dtype="float32"))


def random_turns(
    shape: tuple[int, ...], max_angle_deg: Tensor, seed: keras.random.SeedGenerator
) -> Tensor:
    """Quaternions [*shape, 4] about uniform axes, by angles uniform within ±`max_angle_deg`.

    The limit is a number, or broadcasts against [*shape, 1].
    """
    axes = unit(keras.random.normal((*shape, 3), seed=seed, dtype="float32"))
    shares = keras.random.uniform((*shape, 1), -1, 1, seed=seed, dtype="float32")
    halves = shares * max_angle_deg * (math.pi / 360)
    return ops.concatenate([ops.cos(halves), ops.sin(halves) * axes], axis=-1)
