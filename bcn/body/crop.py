"""The one crop that training and prediction share.

A *box* (x, y, width, height) bounds a person. A *window* (x, y, side) is the square around it that
the network sees. *Edges* (left, top, right, bottom) bound a picture. All are in pixels,
where pixel i covers [i, i + 1).
"""

import os

import cv2
import numpy as np
from numpy.typing import ArrayLike

from bcn.body.skeleton import get_skeleton

MARGIN = 1.2
POINTS_ALONG_BONE = 6
_SHARES_OF_BONE = np.arange(POINTS_ALONG_BONE)[:, None, None] / POINTS_ALONG_BONE

# A forked child has none of OpenCV's threads, and could wait for ever on a lock that one held.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: cv2.setNumThreads(0))


def box_around(points_px: np.ndarray) -> np.ndarray:
    """The extent [..., 4] of points [..., J, 2]."""
    low = points_px.min(axis=-2)
    return np.concatenate([low, points_px.max(axis=-2) - low], axis=-1)


def edges_of(window: np.ndarray) -> np.ndarray:
    """The edges [..., 4] of a window [..., 3]."""
    return np.concatenate([window[..., :2], window[..., :2] + window[..., 2:]], axis=-1)


def within(points_px: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Which of points [..., J, 2] lie inside edges [..., 4]: bool [..., J], false for NaN."""
    inside = (points_px >= edges[..., None, :2]) & (points_px <= edges[..., None, 2:])
    return inside[..., 0] & inside[..., 1]


def box_within(points_px: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The extent [..., 4] of the points [..., J, 2] inside edges [..., 4], or of all if none is."""
    inside = within(points_px, edges)
    inside |= ~inside.any(axis=-1, keepdims=True)
    points_px = np.where(inside[..., None], points_px, np.nan)
    low = np.fmin.reduce(points_px, axis=-2)
    return np.concatenate([low, np.fmax.reduce(points_px, axis=-2) - low], axis=-1)


def along_bones(pose: np.ndarray) -> np.ndarray:
    """The points [..., 17 or 27, dim] and others between them, to show where a limb is cut."""
    joints, parents = pose[..., None, :, :], get_skeleton(pose.shape[-2]).parents
    points = joints + _SHARES_OF_BONE * (joints.take(parents, axis=-2) - joints)
    points[..., 0, :, :] = pose  # even where the parent is NaN
    return points.reshape(*pose.shape[:-2], POINTS_ALONG_BONE * len(parents), pose.shape[-1])


def patch_centres(grid: int) -> np.ndarray:
    """float32 [grid * grid, 2] as shares of the crop, row after row."""
    return (np.indices((grid, grid), np.float32)[::-1].reshape(2, -1).T + 0.5) / grid


def patch_distances(points: np.ndarray, grid: int) -> np.ndarray:
    """[..., grid * grid] in patches: to the nearest of points [..., P, 2] in the crop, or NaN."""
    x, y = np.moveaxis(grid * points[..., None].astype(np.float32), -2, 0)
    steps = np.arange(grid, dtype=np.float32) + 0.5
    squares = np.square(y - steps)[..., None] + np.square(x - steps)[..., None, :]
    return np.sqrt(np.fmin.reduce(squares, axis=-3)).reshape(*points.shape[:-2], -1)


def grown(boxes: np.ndarray, share: float) -> np.ndarray:
    """Boxes [..., 4], each with a share of its longer side added all around."""
    return boxes + share * boxes[..., 2:].max(axis=-1, keepdims=True) * np.array([-1, -1, 2, 2])


def overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The intersection over union [A, B] of boxes [A, 4] and [B, 4]."""
    a, b = boxes[:, None], others[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)
    return shared / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared + 1e-9)


def window_around(box_xywh: ArrayLike, margin: float | np.ndarray = MARGIN) -> np.ndarray:
    """The window [..., 3] of a box [..., 4]."""
    box = np.asarray(box_xywh, float)
    side = margin * box[..., 2:].max(axis=-1, keepdims=True)
    return np.concatenate([box[..., :2] + (box[..., 2:] - side) / 2, side], axis=-1)


def to_crop(points_px: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Image points [..., J, 2] as a share of their window [..., 3]."""
    return (points_px - window[..., None, :2]) / window[..., None, 2:]


def from_crop(points: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The inverse of `to_crop`."""
    return points * window[..., None, 2:] + window[..., None, :2]


def crop(image: np.ndarray, window: np.ndarray, size_px: int) -> np.ndarray:
    """The window [3] of a uint8 image [H, W, 3], as [size_px, size_px, 3]; black past the edge."""
    step_px = float(window[2]) / size_px
    # Averaging blocks first keeps a large reduction from aliasing.
    block_px = max(1, int(step_px))
    low = np.maximum(np.floor(window[:2]) - block_px, 0).astype(int)
    high = np.minimum(np.ceil(window[:2] + window[2]) + 2 * block_px, image.shape[1::-1])
    blocks = ((high - low) // block_px).astype(int)
    if blocks.min() <= 0:
        return np.zeros((size_px, size_px, 3), np.uint8)
    right, bottom = low + blocks * block_px
    region = image[low[1] : bottom, low[0] : right]
    if block_px > 1:
        region = cv2.resize(region, blocks.tolist(), interpolation=cv2.INTER_AREA)
    scale = step_px / block_px
    x, y = (window[:2] - low) / block_px + (scale - 1) / 2
    to_region = np.array([[scale, 0, x], [0, scale, y]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(region, to_region, (size_px, size_px), flags=flags)
