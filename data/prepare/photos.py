"""Cutting people out of users' own photos, whose sizes are known only once they are read."""

import numpy as np

from bcn.body.crop import box_around, crop, to_crop, window_around, within
from bcn.body.geometry import bone_lengths
from bcn.core.errors import InputError
from bcn.data.prepare.checks import WINDOW_RANGE_PX, is_valid_box
from bcn.data.readers.source import Clip
from bcn.data.store import SURROUNDINGS

_MAX_SURROUNDINGS_PX = 448
# In crops. Even a crop of a face alone has a thigh and an ankle within these.
_LONGEST_BONE, _FARTHEST_JOINT = 5, 20


def joints_inside(joints_px: np.ndarray, image: np.ndarray) -> np.ndarray:
    """bool [17], for joints [17, 2]."""
    return within(joints_px, np.array([0, 0, *image.shape[1::-1]]))


def _get_unit_px(clip: Clip, image: np.ndarray) -> np.ndarray:
    assert clip.photos
    return np.array(image.shape[1::-1]) if clip.photos.in_shares else np.ones(2)


def convert_to_pixels(clip: Clip, index: int, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the joints [17, 2] and box [4] of the person at `index`, in pixels of `image`."""
    assert clip.photos
    unit_px = _get_unit_px(clip, image)
    return clip.pose_2d_px[index] * unit_px, clip.photos.boxes_px[index] * np.tile(unit_px, 2)


def place(row: np.void, clip: Clip, position: int, image: np.ndarray) -> np.ndarray:
    """Gives the window [3] of the person at `position`, and fills their `LABEL` row in by it."""
    assert clip.photos
    size_px = np.array(image.shape[1::-1])
    joints_px, box_px = convert_to_pixels(clip, position, image)
    inside = joints_inside(joints_px, image)
    if not inside.any():
        raise InputError("every joint of a person lies outside it. Check the unit of the labels.")
    has_box = is_valid_box(box_px)
    window = window_around(box_px if has_box else box_around(joints_px[inside]))
    if not WINDOW_RANGE_PX[0] <= window[2] <= WINDOW_RANGE_PX[1]:
        raise InputError(
            f"a person's crop would be {window[2]:.3g} px wide. Check the unit of the labels."
        )
    row["window_px"] = window
    window = row["window_px"]  # as rounded
    row["pose_2d"] = pose = to_crop(joints_px, window)
    if (bone_lengths(pose) > _LONGEST_BONE).any() or (abs(pose) > _FARTHEST_JOINT).any():
        raise InputError("a joint lies far from the rest of its person. Leave unknown ones blank.")
    row["picture_edges"] = to_crop(np.array([(0, 0), size_px]), window).ravel()
    if has_box:
        row["box"] = *to_crop(box_px[None, :2], window)[0], *box_px[2:] / window[2]
    row["area"] = clip.photos.areas_px[position] * _get_unit_px(clip, image).prod() / window[2] ** 2
    return window


def surroundings(image: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The square around a window [3] that is `SURROUNDINGS` times as wide. It is not enlarged."""
    wide = window_around([*window, window[2]], SURROUNDINGS)
    return crop(image, wide, min(round(wide[2]), _MAX_SURROUNDINGS_PX))
