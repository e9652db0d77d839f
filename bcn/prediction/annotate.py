"""A picture like the paper's Figure 3: the image with 2D skeletons, beside the poses in 3D."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from bcn.body.geometry import Axes
from bcn.media.drawing import draw_skeleton
from bcn.media.pose_picture import draw_pose_3d
from bcn.prediction.pose import Pose

HEIGHT_PX = 640
MAX_WIDTH_PX = 1280
MAX_PANELS, LABEL_PX = 25, 20


def annotate(image: np.ndarray, poses: Sequence[Pose], axes: Axes) -> np.ndarray:
    """uint8 RGB, of a size that depends only on the image's."""
    scale = min(HEIGHT_PX / image.shape[0], MAX_WIDTH_PX / image.shape[1])
    height_px, width_px = (max(1, round(scale * side_px)) for side_px in image.shape[:2])
    method = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
    photo = cv2.resize(image, (width_px, height_px), interpolation=method)
    picture = np.full((HEIGHT_PX, width_px + HEIGHT_PX, 3), 255, np.uint8)
    found = [pose for pose in poses if pose.person_found]
    # The lost keep their panels, so that the others stay where they are.
    panelled = poses if len(poses) <= MAX_PANELS else found[:MAX_PANELS]
    across = math.ceil(math.sqrt(len(panelled) or 1))
    side_px = HEIGHT_PX // across
    first_px = (HEIGHT_PX - side_px * math.ceil(len(panelled) / across)) // 2
    skeletons_px = {p.person: scale * p.pose_2d_px for p in poses if p.pose_2d_px is not None}
    for skeleton_px in skeletons_px.values():
        draw_skeleton(photo, skeleton_px)
    for person, skeleton_px in skeletons_px.items():
        top_px = skeleton_px[skeleton_px[:, 1].argmin()]
        _label(photo, str(person), top_px - LABEL_PX * np.array([0.5, 1.5]))
    caption = "nobody found"
    for place, pose in enumerate(panelled):
        if pose.pose_3d_mm is None:
            continue
        bars_mm = pose.spread_mm if pose.radius_mm is None else pose.radius_mm
        caption = "uncalibrated spread" if pose.radius_mm is None else "90% radius"
        caption = f"from the side; blue is left; balls show the {caption}"
        top, left = first_px + place // across * side_px, width_px + place % across * side_px
        visible = None if pose.visible is None else pose.visible > 0.5
        panel = draw_pose_3d(pose.pose_3d_mm, axes, side_px, bars_mm, visible)
        _label(panel, str(pose.person), np.array([8, 8]))
        picture[top : top + side_px, left : left + side_px] = panel
    top = (HEIGHT_PX - height_px) // 2
    picture[top : top + height_px, :width_px] = photo
    corner = (width_px + 12, HEIGHT_PX - 12)
    cv2.putText(picture, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (90,) * 3, 1, cv2.LINE_AA)
    return picture


def _label(picture: np.ndarray, text: str, corner_px: np.ndarray) -> None:
    """White on black, moved inside the picture if need be."""
    size_px = np.array([8 + 11 * len(text), LABEL_PX])
    left, top = np.minimum(corner_px, picture.shape[1::-1] - size_px).clip(0).astype(int).tolist()
    picture[top : top + size_px[1], left : left + size_px[0]] = 30
    origin, white = (left + 4, top + LABEL_PX - 5), (255, 255, 255)
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, white, 1, cv2.LINE_AA)
