"""What animation files show beyond the joints: the tips of the limbs, and a simple body."""

import numpy as np

from bcn.kinematics import rig
from bcn.kinematics.motion import Motion
from bcn.kinematics.rig import RIG

# From each last joint to its tip, at rest, as shares of the height.
TIPS = {
    "head": (0, 0.02, 0),
    "left_wrist": (0.09, 0, 0),
    "right_wrist": (-0.09, 0, 0),
    "left_ankle": (0, -0.03, 0.1),
    "right_ankle": (0, -0.03, 0.1),
}
THICKNESS_SHARE, LEAST_THICKNESS_M = 0.1, 0.022
# An octahedron: its two ends, and a ring of four near the first.
_FACES = np.array(
    [(0, 2 + (i + 1) % 4, 2 + i) for i in range(4)]
    + [(1, 2 + i, 2 + (i + 1) % 4) for i in range(4)]
)


def rest_places_m(motion: Motion) -> np.ndarray:
    """[rig joints, 3] in the T-pose, standing on the floor."""
    places_m = rig.HANGS_FROM @ motion.offsets_mm / 1000
    sole_m = places_m[RIG.index("left_ankle"), 1] - rig.ANKLE_SHARE * motion.height_m
    return places_m - [0, sole_m, 0]


def tip_m(motion: Motion, joint: int) -> np.ndarray:
    return motion.height_m * np.array(TIPS[RIG.joints[joint]])


def triangles(motion: Motion) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Corners [T, 3, 3] at rest in m, the joint [T] that moves each, and the joint it ends at."""
    places_m, offsets_m = rest_places_m(motion), motion.offsets_mm / 1000
    bones = [
        (above, below, offsets_m[below]) for above, below in RIG.bones if offsets_m[below].any()
    ]
    bones += [(joint, joint, tip_m(motion, joint)) for joint in map(RIG.index, TIPS)]
    corners = []
    for joint, _, along_m in bones:
        radius_m = max(THICKNESS_SHARE * np.linalg.norm(along_m), LEAST_THICKNESS_M)
        _, one, other = radius_m * rig.axes_from(along_m, np.ones(3)).T
        ring = 0.2 * along_m + np.array([one, other, -one, -other])
        corners.append((places_m[joint] + np.vstack([np.zeros(3), along_m, ring]))[_FACES])
    movers, ends = np.repeat([bone[:2] for bone in bones], len(_FACES), axis=0).T
    return np.concatenate(corners), movers, ends
