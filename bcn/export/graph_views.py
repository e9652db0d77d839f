"""Windows, crops and patches as TensorFlow operations, for `whole_images`."""

import math

import numpy as np
import tensorflow as tf

from bcn.body import crop, turns
from bcn.body.skeleton import JOINT_COUNT
from bcn.prediction import detection, sighting
from bcn.prediction.model import GRID

ALONG_BONES = crop.along_bones(np.eye(JOINT_COUNT, dtype=np.float32)).astype(np.float32)
CENTRES = crop.patch_centres(GRID)


def extent(points_px: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The corner [..., 2] and size [..., 2] of points [..., P, 2]."""
    low_px = tf.reduce_min(points_px, axis=-2)
    return low_px, tf.reduce_max(points_px, axis=-2) - low_px


def window_around(points_px: tf.Tensor, margin: float) -> tf.Tensor:
    low_px, size_px = extent(points_px)
    side_px = margin * tf.reduce_max(size_px, keepdims=True)
    corner_px = low_px + (size_px - side_px) / 2
    return tf.concat([corner_px, tf.maximum(side_px, sighting.LEAST_WINDOW_PX)], axis=0)


def patches_inside(window: tf.Tensor, corners_px: tf.Tensor, share: float) -> tf.Tensor:
    """As `View.inside`, of a box that has `crop.grown` by `share`."""
    low, size = extent((corners_px - window[:2]) / window[2])
    reach = size / 2 + share * tf.reduce_max(size) + 0.5 / GRID
    return tf.reduce_all(tf.abs(CENTRES - low - size / 2) <= reach, axis=1)


def patches_near(window: tf.Tensor, pose_2d_px: tf.Tensor, reach_patches: float) -> tf.Tensor:
    """As `View.near`."""
    outline = tf.matmul(ALONG_BONES, (pose_2d_px - window[:2]) / window[2])
    distances = GRID * tf.reduce_min(tf.norm(outline[:, None] - CENTRES, axis=-1), axis=0)
    return distances < tf.reduce_min(distances) + reach_patches


def turns_to_upright(pose_2d: tf.Tensor, in_view: tf.Tensor) -> tf.Tensor:
    known = (in_view > 0.5) & np.isfinite(turns.JOINT_HEIGHTS_M)
    heights_m = tf.boolean_mask(np.float32(turns.JOINT_HEIGHTS_M), known)
    up = tf.linalg.matvec(
        tf.boolean_mask(pose_2d, known), heights_m - tf.reduce_mean(heights_m), True
    )
    lean_deg = tf.atan2(up[0], 1e-3 - up[1]) * (180 / math.pi)
    quarters = tf.cast(tf.round(lean_deg / 90), tf.int32)
    return tf.where(tf.abs(lean_deg) < turns.UPRIGHT_DEG, 0, quarters)


def pixels(image: tf.Tensor, window: tf.Tensor, size_px: int) -> tf.Tensor:
    """[1, size, size, 3], as `crop.crop`."""
    step_px = window[2] / size_px
    block_px = tf.maximum(tf.floor(step_px), 1)
    low = tf.maximum(tf.floor(window[:2]) - block_px, 0)
    high = tf.math.ceil(window[:2] + window[2]) + 2 * block_px
    blocks = (tf.minimum(high, tf.cast(tf.shape(image)[1::-1], tf.float32)) - low) // block_px
    blocks = tf.maximum(blocks, 1)
    start, end = (tf.cast(corner, tf.int32) for corner in (low, low + blocks * block_px))
    region = image[None, start[1] : end[1], start[0] : end[0]]
    region = tf.image.resize(region, tf.cast(blocks[::-1], tf.int32), "area")
    scale = step_px / block_px
    x, y = tf.unstack((window[:2] - low) / block_px + (scale - 1) / 2)
    warped = tf.raw_ops.ImageProjectiveTransformV2(
        images=region,
        transforms=[[scale, 0.0, x, 0.0, scale, y, 0.0, 0.0]],
        output_shape=[size_px] * 2,
        interpolation="BILINEAR",
    )
    return tf.ensure_shape(tf.cast(tf.round(warped), tf.uint8), [1, *[size_px] * 2, 3])


def tiles(size_px: tf.Tensor) -> tf.Tensor:
    long_px, short_px = tf.reduce_max(size_px), tf.reduce_min(size_px)
    shares = detection.PANORAMA_SHARE, detection.FINEST_SHARE
    finest_px = tf.clip_by_value(short_px, *(share * long_px for share in shares))
    is_small = finest_px <= detection.FULL_HD_TILE_PX
    ratio = long_px / tf.where(is_small, float(detection.SMALL_PICTURE_TILE_PX), finest_px)
    levels = tf.math.ceil(tf.math.log(ratio) / math.log(detection.LEVEL_RATIO) - detection.SLACK)
    windows = []
    for level in range(detection.MOST_LEVELS + 1):
        side_px = long_px / ratio ** (level / tf.maximum(levels, 1))
        side_px = tf.where(
            short_px < detection.STRETCH * side_px, tf.maximum(side_px, short_px), side_px
        )
        spare_px = tf.maximum(size_px - side_px, 0)
        steps = tf.math.ceil(spare_px / side_px / (1 - detection.TILE_OVERLAP) - detection.SLACK)
        x, y = tf.meshgrid(
            *(tf.linspace(0.0, spare_px[i], 1 + tf.cast(steps[i], tf.int32)) for i in (0, 1))
        )
        rows = tf.reshape(tf.stack([x, y, side_px + 0 * x], axis=-1), (-1, 3))
        windows.append(rows[: tf.where(level <= tf.maximum(levels, 0), tf.shape(rows)[0], 0)])
    return tf.concat(windows, axis=0)
