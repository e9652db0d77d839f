"""Coordinate axes and alignment. Poses are [..., 17, 3] arrays in any one unit of length."""

from typing import Literal

import numpy as np

from bcn.body.skeleton import PELVIS, SKELETON

Axes = Literal["body", "camera"]

AXES: dict[Axes, str] = {
    "body": "body frame: origin at the pelvis, x forward, y from right hip to left hip, z up",
    "camera": "camera frame: origin at the pelvis, x right, y down, z away from the camera",
}
# The axis that changes sign when the image is mirrored.
MIRRORED_AXIS: dict[Axes, int] = {"body": 1, "camera": 0}


def centre_on_pelvis(poses: np.ndarray) -> np.ndarray:
    return poses - poses[..., PELVIS, None, :]


def to_body_axes(poses: np.ndarray, up: np.ndarray | tuple[float, ...] = (0, 0, 1)) -> np.ndarray:
    """Centres poses on the pelvis and turns them about `up` until the hips lie along +y.

    Args:
        poses: [..., 17, 3] in any right-handed axes.
        up: [3] or [..., 3], the direction against gravity in those axes. The default suits
            Human3.6M's world frame.
    """
    hips = poses[..., SKELETON.index("left_hip"), :] - poses[..., SKELETON.index("right_hip"), :]
    z = np.broadcast_to(_unit(np.asarray(up, float)), hips.shape)
    x = _unit(np.cross(hips, z))
    return centre_on_pelvis(poses) @ np.stack([x, np.cross(z, x), z], axis=-1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def procrustes(poses: np.ndarray, targets: np.ndarray, reflection: bool = False) -> np.ndarray:
    """Each of `poses` [..., J, 3] after the shift, turn and scaling that best fits its target.

    Standard evaluators forbid `reflection`; the authors' code allows it.
    """
    target_centre = targets.mean(axis=-2, keepdims=True)
    source = poses - poses.mean(axis=-2, keepdims=True)
    u, singular, vt = np.linalg.svd(source.mT @ (targets - target_centre))
    if not reflection:
        sign = np.sign(np.linalg.det(u @ vt))
        u[..., -1] *= sign[..., None]
        singular[..., -1] *= sign
    scale = singular.sum(-1) / np.maximum(np.square(source).sum((-1, -2)), 1e-12)
    return scale[..., None, None] * (source @ u @ vt) + target_centre


def bone_lengths(poses: np.ndarray) -> np.ndarray:
    """[..., 16], in the order of `SKELETON.bones`."""
    parents, children = np.transpose(SKELETON.bones)
    return np.linalg.norm(poses[..., children, :] - poses[..., parents, :], axis=-1)
