"""The heat-map task. The network's maps are a quarter of the image's size, and are enlarged."""

import numpy as np
from keras import ops

from bcn.layers.types import Tensor

ENLARGEMENT = 4


def enlargement_matrix(image_px: int) -> np.ndarray:
    """[image_px, image_px / 4]. TensorFlow 1's bilinear resize: pixel i samples position i / 4."""
    map_px = image_px // ENLARGEMENT
    positions = np.minimum(np.arange(image_px) / ENLARGEMENT, map_px - 1)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(map_px)), 0).astype("float32")


def enlarge(maps: Tensor) -> Tensor:
    """Maps [N, side, side, 17] at four times the size."""
    matrix = enlargement_matrix(ENLARGEMENT * maps.shape[1])
    return ops.einsum("nyvj,xv->nyxj", ops.einsum("nuvj,yu->nyvj", maps, matrix), matrix)


def mask_edges(pose_2d: Tensor, image_px: int, radius_px: int) -> tuple[Tensor, Tensor]:
    """The columns and the rows, each [N, 17, image_px] of 0 and 1, of the square at each joint."""
    offsets = ops.arange(image_px, dtype="float32") - ops.floor(image_px * pose_2d)[..., None]
    inside = ops.cast(ops.abs(offsets) <= radius_px, "float32")
    return inside[:, :, 0], inside[:, :, 1]


def heatmap_loss(maps: Tensor, pose_2d: Tensor, radius_px: int) -> Tensor:
    """The mean squared error per pixel between the enlarged maps and the joints' masks.

    Neither is ever formed. With U the enlargement, H a map and r c' a mask,
    |U H U' - r c'|^2 = <G H, H G> - 2 (r' U) H (c' U)' + |r|^2 |c|^2, where G = U' U.
    """
    image_px = ENLARGEMENT * maps.shape[1]
    matrix = enlargement_matrix(image_px)
    gram = matrix.T @ matrix
    columns, rows = mask_edges(pose_2d, image_px, radius_px)
    maps = ops.transpose(maps, (0, 3, 1, 2))
    left = ops.swapaxes(ops.matmul(ops.swapaxes(maps, -1, -2), gram), -1, -2)
    target = ops.matmul(rows, matrix)[..., :, None] * ops.matmul(columns, matrix)[..., None, :]
    quadratic = ops.sum(left * ops.matmul(maps, gram) - 2 * target * maps, axis=(2, 3))
    return ops.mean(quadratic + ops.sum(rows, axis=-1) * ops.sum(columns, axis=-1)) / image_px**2
