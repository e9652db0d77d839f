"""Telling labels that no body could give from those of a body in an odd pose.

Poses are [N, 17, 3] in mm, in any right-handed axes. An unlabelled joint is NaN, and is no fault.
"""

import numpy as np

from bcn.body.geometry import bone_lengths
from bcn.body.skeleton import SKELETON

BONE_NAMES = [SKELETON.joints[child] for _, child in SKELETON.bones]
# [side, part]: thigh, shin, upper arm and forearm, each by the joint that it ends at.
LIMBS = np.array(
    [
        [BONE_NAMES.index(f"{side}_{end}") for end in ("knee", "ankle", "elbow", "wrist")]
        for side in ("left", "right")
    ]
)

# From a small child to the tallest adult, with room for the noise of a single frame.
_BONE_RANGE_MM = (50, 750)
_MAX_REACH_MM = 2000
_MAX_LEFT_TO_RIGHT = 2.5
_MAX_ARM_TO_LEG = 1.25
_MAX_TWIST_DEG = 120
# Two knees that are both bent 17 degrees backwards score this.
_LEAST_HANDEDNESS = -0.6
_FRONTAL_WIDTH_TO_TORSO = 0.25


def out_of_proportion(poses_mm: np.ndarray) -> np.ndarray:
    """bool [N], for poses that are centred on the pelvis."""
    bones_mm = bone_lengths(poses_mm)
    limbs_mm = bones_mm[:, LIMBS]
    reach_mm = np.fmax.reduce(np.linalg.norm(poses_mm, axis=-1), axis=1)
    return (
        (reach_mm < _BONE_RANGE_MM[0])
        | (reach_mm > _MAX_REACH_MM)
        | (bones_mm > _BONE_RANGE_MM[1]).any(axis=1)
        | (limbs_mm < _BONE_RANGE_MM[0]).any(axis=(1, 2))
        | (limbs_mm > _MAX_LEFT_TO_RIGHT * limbs_mm[:, ::-1]).any(axis=(1, 2))
    )


def misordered(poses_mm: np.ndarray) -> dict[str, np.ndarray]:
    """Which poses, bool [N], show each sign of joints in a wrong order."""
    limbs_mm = bone_lengths(poses_mm)[:, LIMBS]
    legs_mm, arms_mm = limbs_mm[..., :2].sum(axis=-1), limbs_mm[..., 2:].sum(axis=-1)
    hips = _direction(poses_mm, "right_hip", "left_hip")
    shoulders = _direction(poses_mm, "right_shoulder", "left_shoulder")
    twist = np.vecdot(hips, shoulders)
    # Knees bend backwards and the nose is in front. Either alone may mislead, so they are summed.
    bends = [
        np.vecdot(_turn(poses_mm, f"{side}_hip", f"{side}_knee", f"{side}_ankle"), hips)
        for side in ("left", "right")
    ]
    face = np.cross(_direction(poses_mm, "thorax", "head"), _direction(poses_mm, "thorax", "nose"))
    handedness = np.nansum([*bends, 2 * np.vecdot(face, shoulders)], axis=0)
    return {
        "have arms longer than their legs": (arms_mm > _MAX_ARM_TO_LEG * legs_mm).any(axis=1),
        "have the left leg on the right": twist < np.cos(np.radians(_MAX_TWIST_DEG)),
        "are a mirror image of a body": handedness < _LEAST_HANDEDNESS,
    }


def crossed_torsos(poses_2d: np.ndarray) -> np.ndarray:
    """Of the poses [N, 17, 2] seen from front or back, which have hips opposite to shoulders."""
    hips = _vector(poses_2d, "right_hip", "left_hip")
    shoulders = _vector(poses_2d, "right_shoulder", "left_shoulder")
    torso = sum(_vector(poses_2d, f"{side}_hip", f"{side}_shoulder") for side in ("left", "right"))
    widths = np.linalg.norm([hips, shoulders], axis=-1)
    frontal = (widths > _FRONTAL_WIDTH_TO_TORSO * np.linalg.norm(torso / 2, axis=-1)).all(axis=0)
    return np.vecdot(hips, shoulders)[frontal] < 0


def _vector(poses: np.ndarray, start: str, end: str) -> np.ndarray:
    return poses[:, SKELETON.index(end)] - poses[:, SKELETON.index(start)]


def _direction(poses: np.ndarray, start: str, end: str) -> np.ndarray:
    vector = _vector(poses, start, end)
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def _turn(poses: np.ndarray, start: str, middle: str, end: str) -> np.ndarray:
    """The axis of the bend at `middle`, as long as the sine of its angle."""
    return np.cross(_direction(poses, start, middle), _direction(poses, middle, end))
