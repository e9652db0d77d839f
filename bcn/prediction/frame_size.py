"""One coordinate system for a video whose frames change size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from bcn.prediction.pose import Pose


def fit_to_first_frame(
    frames: Iterable[tuple[np.ndarray, list[Pose]]],
) -> Iterator[tuple[np.ndarray, list[Pose]]]:
    """Scale each frame about its centre to fit the size of the first, as a player does.

    Args:
        frames: uint8 RGB images [H, W, 3] with their poses, from `Predictor.stream`.

    Yields:
        Images of the first one's size, padded with black, with the poses in their pixels.
    """
    first_size_px = None
    for image, poses in frames:
        size_px = np.array(image.shape[1::-1])
        first_size_px = size_px if first_size_px is None else first_size_px
        if (size_px == first_size_px).all():
            yield image, poses
            continue
        scale = (first_size_px / size_px).min()
        width_px, height_px = scaled_px = (scale * size_px).round().astype(int).clip(1)
        left, top = offset_px = (first_size_px - scaled_px) // 2
        fitted = np.zeros((*first_size_px[::-1], 3), np.uint8)
        fitted[top : top + height_px, left : left + width_px] = cv2.resize(
            image, scaled_px.tolist(), interpolation=cv2.INTER_AREA
        )
        yield fitted, [_transform_pose(pose, scale, offset_px) for pose in poses]


def _transform_pose(pose: Pose, scale: float, offset_px: np.ndarray) -> Pose:
    if pose.box_xywh is not None:
        pose = replace(pose, box_xywh=scale * pose.box_xywh + np.append(offset_px, (0, 0)))
    if pose.pose_2d_px is not None:
        pose = replace(pose, pose_2d_px=scale * pose.pose_2d_px + offset_px)
    return pose
