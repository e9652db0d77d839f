"""Each joint's learned covariance, as a Cholesky factor."""

import numpy as np
from keras import ops

from bcn.body.skeleton import PELVIS
from bcn.layers.types import Tensor

TYPICAL_ERROR_MM = 60.0
COVARIANCE_WEIGHT = 0.3


def _mask_pelvis(point_count: int) -> np.ndarray:
    return (np.arange(point_count) != PELVIS).astype("float32")


def lower_triangle(numbers: Tensor) -> Tensor:
    """[N, points, 3, 3] in mm from six numbers each; tiny at the pelvis, which is the origin."""
    diagonal = ops.softplus(numbers[..., :3] + 0.5) + 0.02
    places = np.eye(9, dtype="float32")[[0, 4, 8, 3, 6, 7]]
    entries = ops.matmul(ops.concatenate([diagonal, 0.5 * numbers[..., 3:]], axis=-1), places)
    scale_mm = np.maximum(TYPICAL_ERROR_MM * _mask_pelvis(numbers.shape[1]), 1e-3)[:, None]
    return ops.reshape(entries * scale_mm, (-1, numbers.shape[1], 3, 3))


def surprise(residual: Tensor, tril: Tensor) -> Tensor:
    """The negative log-likelihood [N, points], up to a constant, and 0 at the pelvis.

    It is Student's t with 5 degrees, so that glitches cannot dominate it.
    """
    x = residual[..., 0] / tril[..., 0, 0]
    y = (residual[..., 1] - tril[..., 1, 0] * x) / tril[..., 1, 1]
    z = (residual[..., 2] - tril[..., 2, 0] * x - tril[..., 2, 1] * y) / tril[..., 2, 2]
    volume = tril[..., 0, 0] * tril[..., 1, 1] * tril[..., 2, 2] / TYPICAL_ERROR_MM**3
    losses = 4 * ops.log1p((x * x + y * y + z * z) / 3) + ops.log(volume)
    return _mask_pelvis(residual.shape[1]) * losses
