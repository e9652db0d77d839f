"""Drawing poses on images."""

import cv2
import numpy as np

from bcn.body.skeleton import SKELETON

# Blue and orange stay apart with red-green colour blindness.
_SIDE_COLOURS = {"left": (0, 158, 255), "right": (255, 128, 0)}
_CENTRE_COLOUR = (0, 190, 110)

_LINES_ACROSS_PERSON = 90
_SUBPIXEL_BITS = 4
_FARTHEST_PX = 1e6  # OpenCV takes 32-bit coordinates


def bone_colour(child_joint: int) -> tuple[int, int, int]:
    """RGB, 0 to 255, of the bone that ends at a joint: blue on the left, orange on the right."""
    return _SIDE_COLOURS.get(SKELETON.joints[child_joint].split("_")[0], _CENTRE_COLOUR)


def draw_skeleton(image: np.ndarray, pose_2d_px: np.ndarray) -> None:
    """Draws a pose [17, 2] on a uint8 RGB image [H, W, 3], in place, leaving out NaN joints."""
    known = (np.abs(pose_2d_px) < _FARTHEST_PX).all(axis=-1)
    if not known.any():
        return
    person_px = min(np.ptp(pose_2d_px[known], axis=0).max(), max(image.shape))
    width_px = max(1, round(person_px / _LINES_ACROSS_PERSON))
    # OpenCV puts whole numbers at pixel centres.
    centres = np.where(known[:, None], pose_2d_px - 0.5, 0)
    points = np.rint(centres * 2**_SUBPIXEL_BITS).astype(int).tolist()
    for parent, child in SKELETON.bones:
        if known[parent] and known[child]:
            ends = points[parent], points[child]
            cv2.line(image, *ends, bone_colour(child), width_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    for joint in np.flatnonzero(known):
        radius, colour = width_px << _SUBPIXEL_BITS, bone_colour(int(joint))
        cv2.circle(image, points[joint], radius, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
