"""The 19 bones that motion drives.

A pose is each bone's rotation relative to its parent, [..., 19, 3, 3]. With no rotation the person
stands in a T-pose with x to their left, y up and z forward.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.body.skeleton import Skeleton

RIG = Skeleton(
    joints=(
        *("hips", "waist", "chest", "neck", "head"),
        *("left_collar", "left_arm", "left_forearm", "left_hand"),
        *("right_collar", "right_arm", "right_forearm", "right_hand"),
        *("left_thigh", "left_shin", "left_foot", "right_thigh", "right_shin", "right_foot"),
    ),
    parents=(0, 0, 1, 2, 3, 2, 5, 6, 7, 2, 9, 10, 11, 0, 13, 14, 0, 16, 17),
)

# Where each limb bone points in the T-pose. Each ends at the next bone of the rig.
T_POSE_DIRECTIONS = {
    **dict.fromkeys(["left_arm", "left_forearm"], (1, 0, 0)),
    **dict.fromkeys(["right_arm", "right_forearm"], (-1, 0, 0)),
    **dict.fromkeys(["left_thigh", "left_shin", "right_thigh", "right_shin"], (0, -1, 0)),
}


def to_global(local: np.ndarray) -> np.ndarray:
    rotations = local.copy()
    for parent, child in RIG.bones:
        rotations[..., child, :, :] = rotations[..., parent, :, :] @ local[..., child, :, :]
    return rotations


def to_local(rotations: np.ndarray) -> np.ndarray:
    local = rotations[..., RIG.parents, :, :].mT @ rotations
    local[..., 0, :, :] = rotations[..., 0, :, :]
    return local


def reflect(rotations: np.ndarray) -> np.ndarray:
    """The same rotations [..., 3, 3] as the other side of the body makes them."""
    signs = np.array([-1, 1, 1], rotations.dtype)
    return rotations * np.outer(signs, signs)


def mirror(pose: np.ndarray) -> np.ndarray:
    return reflect(pose[..., RIG.mirror, :, :])


def euler(axes: str, *angles_deg: np.ndarray | float) -> np.ndarray:
    """The product [..., 3, 3], left to right, of rotations about `axes`, such as "XZY"."""
    angles = np.stack(np.broadcast_arrays(*angles_deg), axis=-1)
    matrices = Rotation.from_euler(axes, angles.reshape(-1, len(axes)), degrees=True).as_matrix()
    return matrices.reshape(*angles.shape[:-1], 3, 3)


def shortest_turn(start: np.ndarray | tuple[int, ...], end: np.ndarray) -> np.ndarray:
    """The smallest rotation [3, 3] that takes direction `start` to direction `end`."""
    return Rotation.align_vectors([end], [start])[0].as_matrix()
