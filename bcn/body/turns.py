"""Quarter turns of a picture, which bring a lying or inverted person upright.

A turn is anticlockwise on the screen, as `np.rot90` turns an image.
"""

import numpy as np

from bcn.body.skeleton import SKELETON

# Above the pelvis when standing. Arms say nothing of which way is up.
_HEIGHTS_M = {"head": 0.8, "nose": 0.7, "thorax": 0.55, "shoulder": 0.5, "spine": 0.25}
_HEIGHTS_M |= {"pelvis": 0.0, "hip": 0.0, "knee": -0.3, "ankle": -0.5}
JOINT_HEIGHTS_M = np.array([_HEIGHTS_M.get(j.split("_")[-1], np.nan) for j in SKELETON.joints])
UPRIGHT_DEG = 55


def turns_to_upright(pose_2d: np.ndarray) -> int:
    """From 0 to 3, for a pose [17, 2] that is NaN where a joint is not known."""
    known = np.isfinite(JOINT_HEIGHTS_M) & np.isfinite(pose_2d).all(axis=-1)
    heights_m = JOINT_HEIGHTS_M[known]
    if len(set(heights_m)) < 2:
        return 0
    right, down = (heights_m - heights_m.mean()) @ pose_2d[known]
    lean_deg = np.degrees(np.arctan2(right, -down))
    return 0 if abs(lean_deg) < UPRIGHT_DEG else round(lean_deg / 90) % 4


def turn_matrix(turns: float, mirrored: bool = False) -> np.ndarray:
    """[3, 3] in camera axes: the turn, then any mirroring. Its [:2, :2] moves image points."""
    cos, sin = np.cos(turns * np.pi / 2), np.sin(turns * np.pi / 2)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return np.diag([-1 if mirrored else 1, 1, 1]) @ turn
