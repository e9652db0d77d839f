"""Joint angles from joint centres. docs/motion.md defines each."""

import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.kinematics import rig
from bcn.kinematics.rig import HINGES, span, unit

_TRUNK = ("hip", "shoulder")
# Each angle, and the joints that must be in the picture for it to be measured.
NEEDS: dict[str, list[int]] = {
    f"{side}_{angle}": SKELETON.indices(*(joint.format(f"{side}_") for joint in joints))
    for angle, joints in {
        "knee_flexion": ("{}hip", "{}knee", "{}ankle"),
        "hip_flexion": (*_TRUNK, "{}knee"),
        "hip_abduction": (*_TRUNK, "{}knee"),
        "elbow_flexion": ("{}shoulder", "{}elbow", "{}wrist"),
        "shoulder_flexion": (*_TRUNK, "{}elbow"),
        "shoulder_abduction": (*_TRUNK, "{}elbow"),
    }.items()
    for side in ("left", "right")
} | dict.fromkeys(("trunk_lean", "trunk_side_lean"), SKELETON.indices(*_TRUNK))
ANGLES = tuple(NEEDS)


def kind_of(angle: str) -> str:
    return angle.removeprefix("left_").removeprefix("right_")


def joint_angles_deg(
    joints: np.ndarray, up: np.ndarray, hinge_axes: np.ndarray | None = None
) -> np.ndarray:
    """[..., angles] of joints [..., 17, 3], in any right-handed axes in which up is `up` [..., 3].

    Args:
        hinge_axes: [..., hinges, 3]. Three points cannot tell flexion from hyperextension, so
            without these every bend is flexion.
    """
    angles = {}
    for index, (hinge, (_, above, below)) in enumerate(HINGES.items()):
        upper, lower = span(joints, above, hinge), span(joints, hinge, below)
        normal = np.cross(upper, lower)
        axis = unit(normal) if hinge_axes is None else hinge_axes[..., index, :]
        angles[f"{hinge}_flexion"] = np.arctan2(np.vecdot(normal, axis), np.vecdot(upper, lower))

    trunk, hips = span(joints, "hip", "shoulder"), span(joints, "right_hip", "left_hip")
    pelvis = rig.axes_from(hips, trunk)
    chest = rig.upright_axes(trunk, span(joints, "right_shoulder", "left_shoulder"))
    for side, outwards in (("left", 1), ("right", -1)):
        left, above, ahead = _along(pelvis, span(joints, f"{side}_hip", f"{side}_knee"))
        # From -90 to 270 degrees, since a hip flexes much further than it extends.
        angles[f"{side}_hip_flexion"] = np.arctan2(above, ahead) + np.pi / 2
        angles[f"{side}_hip_abduction"] = np.arctan2(outwards * left, np.hypot(above, ahead))
        left, above, ahead = _along(chest, span(joints, f"{side}_shoulder", f"{side}_elbow"))
        aside = np.hypot(left, ahead)
        raised = np.arctan2(aside, -above) / aside.clip(1e-9)
        angles[f"{side}_shoulder_flexion"] = raised * ahead
        angles[f"{side}_shoulder_abduction"] = raised * outwards * left
    left, above, ahead = _along(rig.upright_axes(np.broadcast_to(up, hips.shape), hips), trunk)
    angles["trunk_lean"] = np.arctan2(ahead, above)
    angles["trunk_side_lean"] = np.arctan2(-left, np.hypot(above, ahead))
    return np.degrees(np.stack([angles[name] for name in ANGLES], axis=-1))


def _along(axes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...i->j...", axes, vectors)
