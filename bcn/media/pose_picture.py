"""Drawing a 3D pose with its error bars. It uses OpenCV, which is quick enough for video."""

import cv2
import numpy as np

from bcn.body.geometry import Axes
from bcn.body.skeleton import SKELETON
from bcn.media.drawing import bone_colour

SPAN_MM = 2500
_ALONG = np.array([[[at, 0, -1], [at, 0, 1]] for at in np.linspace(-1, 1, 5)])
FLOOR_LINES_MM = 600 * np.vstack([_ALONG, _ALONG[..., ::-1]])  # [lines, ends, 3]
FAINT = 0.3
BALL_OPACITY, LARGE_BALL_MM = 0.17, 300  # larger ones are thinner, or they would hide all else
TURN_DEG, TILT_DEG = 35, 14
# Rows: the viewer's right, up, and away, before the turn and the tilt.
VIEWS: dict[Axes, list[list[int]]] = {
    "camera": [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "body": [[0, 1, 0], [0, 0, 1], [-1, 0, 0]],
}


def draw_pose_3d(
    pose_mm: np.ndarray,
    axes: Axes,
    size_px: int,
    radius_mm: np.ndarray | None = None,
    visible: np.ndarray | None = None,
) -> np.ndarray:
    """A pose [17, 3] seen from the side and above, with a ball of `radius_mm` [17] on each joint.

    A joint that is not `visible` (bool [17]) is faint, and so are its bones and its ball.

    Returns:
        uint8 RGB [size_px, size_px, 3].
    """
    upright = pose_mm @ np.transpose(VIEWS[axes])
    upright = upright - (upright.min(axis=0) + upright.max(axis=0)) / 2
    turn, tilt = np.radians([TURN_DEG, TILT_DEG])
    across, away = np.array([[np.cos(turn), 0, np.sin(turn)], [-np.sin(turn), 0, np.cos(turn)]])
    down = -np.cos(tilt) * np.array([0, 1, 0]) - np.sin(tilt) * away
    pixels_per_mm = size_px / SPAN_MM
    picture = np.full((size_px, size_px, 3), 255, np.uint8)
    width_px = max(2, size_px // 120)

    def pixels(points_mm: np.ndarray) -> list:
        offsets_mm = (points_mm @ np.transpose([across, down])).clip(-SPAN_MM, SPAN_MM)
        places_px = size_px * np.array([0.5, 0.46]) + pixels_per_mm * offsets_mm
        return places_px.round().astype(int).tolist()

    visible = np.full(len(pose_mm), True) if visible is None else visible
    joints_px = pixels(upright)
    for ends in pixels(FLOOR_LINES_MM + np.array([0, upright[:, 1].min() - 60, 0])):
        cv2.line(picture, ends[0], ends[1], (215, 215, 215), 1, cv2.LINE_AA)
    for joint, its_radius_mm in enumerate([] if radius_mm is None else radius_mm):
        radius_px = round(min(its_radius_mm, SPAN_MM) * pixels_per_mm)
        colour = _faint(bone_colour(joint), unless=visible[joint])
        opacity = BALL_OPACITY * LARGE_BALL_MM / max(its_radius_mm, LARGE_BALL_MM)
        _draw_ball(picture, np.array(joints_px[joint]), radius_px, colour, opacity)
    nearness_mm = -upright @ away
    for parent, child in sorted(SKELETON.bones, key=lambda bone: nearness_mm[bone[1]]):
        colour = _faint(bone_colour(child), unless=visible[parent] and visible[child])
        cv2.line(picture, joints_px[parent], joints_px[child], colour, width_px, cv2.LINE_AA)
        colour = _faint((60, 60, 60), unless=visible[child])
        cv2.circle(picture, joints_px[child], width_px, colour, -1, cv2.LINE_AA)
    return picture


def _faint(colour: tuple[int, ...], unless: bool) -> tuple[int, ...]:
    return colour if unless else tuple(round(255 - FAINT * (255 - value)) for value in colour)


def _draw_ball(
    picture: np.ndarray,
    centre_px: np.ndarray,
    radius_px: int,
    colour: tuple[int, ...],
    opacity: float,
) -> None:
    low, high = (centre_px - radius_px - 1).clip(0), (centre_px + radius_px + 2).clip(0)
    region = picture[low[1] : high[1], low[0] : high[0]]
    if region.size:
        ball = cv2.circle(
            region.copy(), (centre_px - low).tolist(), radius_px, colour, -1, cv2.LINE_AA
        )
        region[:] = cv2.addWeighted(ball, opacity, region, 1 - opacity, 0)
