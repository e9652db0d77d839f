"""Matching the joints that a label file names to ours."""

import re
from collections.abc import Sequence

import numpy as np

from bcn.body.skeleton import JOINT_COUNT, PELVIS, SKELETON
from bcn.core.errors import InputError
from bcn.core.spreadsheets import column_name

_LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
COCO_JOINTS = (
    "nose",
    *(f"{side}_{part}" for part in ("eye", "ear", *_LIMB_JOINTS) for side in ("left", "right")),
)
# A visibility flag is 0, 1 or 2. Detectors write a confidence from 0 to 1 in the same field.
MIN_VISIBILITY = 0.5

_HIPS = [SKELETON.index("left_hip"), SKELETON.index("right_hip")]
_NINES = (9999, 99999, 999999)
# These are near ours, and serve only where ours are not named.
_STAND_INS = {"thorax": "neck", "head": "headtop"}


def _spelled(name: str) -> str:
    """One spelling for "Left Knee", "l_knee", "LKnee" and "knee.L": leftknee."""
    name = column_name(name).replace("_", "")
    parts = "|".join(_LIMB_JOINTS)
    for side in ("left", "right"):
        mark = f"(?:{side}|{side[0]})"
        if match := re.fullmatch(f"{mark}({parts})|({parts}){mark}", name):
            return side + (match[1] or match[2])
    return name


def match_joints(names: Sequence[object], place: object) -> dict[int, int]:
    """For each of our joints that `names` has, its position there."""
    spelled = [_spelled(str(name)) for name in names]
    positions = {}
    for index, joint in enumerate(SKELETON.joints):
        name = _spelled(joint) if _spelled(joint) in spelled else _STAND_INS.get(joint)
        if name in spelled:
            if spelled.count(name) > 1:
                raise InputError(f"{place} names the joint {joint} twice. Rename one.")
            positions[index] = spelled.index(name)
    return positions


def in_our_order(points: np.ndarray, positions: dict[int, int]) -> np.ndarray:
    """Points [J, C] as [17, C], by what `match_joints` gave; NaN for the joints that they lack."""
    pose = np.full((JOINT_COUNT, points.shape[-1]), np.nan)
    pose[list(positions)] = points[list(positions.values())]
    return pose


def placeholders(points: np.ndarray) -> np.ndarray:
    """Which of 2D or 3D points [..., C] only stand for "not known", as -9999 or (-1, -1) do."""
    first = points[..., 0]
    is_repeated = (points == first[..., None]).all(axis=-1)
    # Zeros in 3D may be the origin, and a pixel may well be at (999, 999).
    is_no_place = first <= 0 if points.shape[-1] == 2 else (first == -1) | (abs(first) >= 999)
    return (is_repeated & is_no_place) | np.isin(abs(points), _NINES).any(axis=-1)


def with_pelvis(poses: np.ndarray) -> np.ndarray:
    """Poses [N, 17, C], where an unlabelled pelvis is put between the hips."""
    poses = poses.copy()
    lacking = np.isnan(poses[:, PELVIS]).all(axis=-1)
    poses[lacking, PELVIS] = poses[lacking][:, _HIPS].mean(axis=1)
    return poses
