"""The jointed skeleton that is fitted to a track.

At rest it stands in a T-pose with x to its left, y up and z forward. Each joint turns what hangs
from it by a rotation vector, of which only the free components, the *freedoms*, may leave zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.body.skeleton import SKELETON, Skeleton

# Each joint's parent, and the direction in which it lies from there; the right mirrors the left.
# Those with no direction lie on their parent, so that the branches there can turn apart.
_TREE = {
    "pelvis": ("pelvis", None),
    "left_hip": ("pelvis", (1, 0, 0)),
    "left_knee": ("left_hip", (0, -1, 0)),
    "left_ankle": ("left_knee", (0, -1, 0)),
    "lower_back": ("pelvis", None),
    "spine": ("lower_back", (0, 1, 0)),
    "thorax": ("spine", (0, 1, 0)),
    "neck": ("thorax", None),
    "nose": ("neck", (0, 1, 0.95)),
    "head": ("nose", (0, 1, -0.4)),
    "left_collar": ("thorax", None),
    "left_shoulder": ("left_collar", (1, -0.55, 0.08)),
    "left_elbow": ("left_shoulder", (1, 0, 0)),
    "left_wrist": ("left_elbow", (1, 0, 0)),
}
# The least and the most that anatomy allows, what is usual and how far that varies, in degrees;
# and a typical acceleration, in degrees per second squared.
_FREEDOMS = {
    ("pelvis", "x"): (-360, 360, 0, 180, 170),
    ("pelvis", "y"): (-360, 360, 0, 180, 170),
    ("pelvis", "z"): (-360, 360, 0, 180, 170),
    ("left_hip", "x"): (-150, 45, -20, 90, 2600),
    ("left_hip", "y"): (-60, 70, 5, 15, 150),
    ("left_hip", "z"): (-40, 90, 5, 40, 500),
    ("left_knee", "x"): (-5, 160, 20, 90, 3400),
    ("lower_back", "z"): (-25, 25, 0, 5, 50),
    ("spine", "x"): (-35, 70, 5, 20, 200),
    ("spine", "y"): (-60, 60, 0, 20, 200),
    ("spine", "z"): (-40, 40, 0, 12, 120),
    ("neck", "x"): (-60, 60, 0, 25, 250),
    ("neck", "y"): (-85, 85, 0, 30, 300),
    ("neck", "z"): (-45, 45, 0, 15, 150),
    ("nose", "x"): (-40, 40, 0, 10, 100),
    ("left_collar", "y"): (-30, 30, 0, 8, 80),
    ("left_collar", "z"): (-15, 50, 0, 12, 120),
    ("left_shoulder", "x"): (-170, 110, 0, 40, 400),
    ("left_shoulder", "y"): (-160, 70, -20, 90, 900),
    ("left_shoulder", "z"): (-140, 130, -50, 90, 900),
    ("left_elbow", "y"): (-160, 5, -30, 90, 1200),
}
# As shares of the height, on the rendered body: these bones together, and the ankle above the sole.
STANDING_BONES, STANDING_SHARE, ANKLE_SHARE = ("ankle", "knee", "spine", "thorax"), 0.813, 0.042


def _in_depth_first_order(parents: dict[str, str], joint: str = "pelvis") -> list[str]:
    children = [name for name, parent in parents.items() if parent == joint != name]
    return [joint, *(name for child in children for name in _in_depth_first_order(parents, child))]


def _side(joint: str) -> int:
    return -1 if joint.startswith("right") else 1


_LIKE = {name: name for name in _TREE}
_LIKE |= {name.replace("left", "right"): name for name in _TREE}
_PARENTS = {
    name: _TREE[like][0] if name == like else _TREE[like][0].replace("left", "right")
    for name, like in _LIKE.items()
}
_NAMES = _in_depth_first_order(_PARENTS)
RIG = Skeleton(tuple(_NAMES), tuple(_NAMES.index(_PARENTS[name]) for name in _NAMES))
# Where each of `SKELETON.joints` is in the rig.
IN_RIG = [RIG.index(joint) for joint in SKELETON.joints]
# The bones, named by the joint that they end at. Both sides share a length.
BONES = tuple(name.removeprefix("left_") for name, (_, direction) in _TREE.items() if direction)
# [rig joints, bones]: 1 where the joint ends such a bone.
ENDS = np.array([[_LIKE[j].removeprefix("left_") == bone for bone in BONES] for j in _NAMES], float)
DIRECTIONS = np.array([np.multiply(_TREE[_LIKE[j]][1] or 0.0, [_side(j), 1, 1]) for j in _NAMES])
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True).clip(1)

_free = [
    (joint, "xyz".index(axis), degrees)
    for joint, name in enumerate(_NAMES)
    for (like, axis), degrees in _FREEDOMS.items()
    if like == _LIKE[name]
]
FREE_JOINTS, FREE_AXES = np.array([row[:2] for row in _free]).T
_signs = np.array([_side(_NAMES[joint]) if axis else 1 for joint, axis, _ in _free])
_radians = np.radians([degrees for *_, degrees in _free])
LEAST_RAD, MOST_RAD = np.sort(_signs * _radians[:, :2].T, axis=0)
USUAL_RAD, VARIES_RAD, TYPICAL_RAD_S2 = _signs * _radians[:, 2], *_radians[:, 3:].T

# [rig joints, rig joints]: 1 where the second is the first, or the first hangs from it.
HANGS_FROM = np.eye(len(RIG))
for _parent, _child in RIG.bones:
    HANGS_FROM[_child] += HANGS_FROM[_parent]

# Each hinge, the axis that it flexes about, and the joints above and below it.
HINGES = {
    f"{side}_{hinge}": (np.array(axis) * (1, sign, sign), f"{side}_{above}", f"{side}_{below}")
    for hinge, axis, above, below in (
        ("knee", (1, 0, 0), "hip", "ankle"),
        ("elbow", (0, -1, 0), "shoulder", "wrist"),
    )
    for side, sign in (("left", 1), ("right", -1))
}


@dataclass(frozen=True)
class Posed:
    """The rig at N moments.

    Attributes:
        rotation_vectors: [N, rig joints, 3], each joint's turn from its parent.
        base: [N, 3, 3], what the pelvis turns from.
        turns: [N, rig joints, 3, 3], each joint's whole turn from rest.
        joints_mm: [N, 17, 3] from the pelvis, in the axes of `base`.
    """

    rotation_vectors: np.ndarray
    base: np.ndarray
    turns: np.ndarray
    joints_mm: np.ndarray

    @classmethod
    def of(cls, freedoms_rad: np.ndarray, base: np.ndarray, lengths_mm: np.ndarray) -> "Posed":
        vectors = np.zeros((len(base), len(RIG), 3))
        vectors[:, FREE_JOINTS, FREE_AXES] = freedoms_rad
        turns = Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)
        turns[:, 0] = base @ turns[:, 0]
        for parent, child in RIG.bones:
            turns[:, child] = turns[:, parent] @ turns[:, child]
        bones_mm = _bone_directions(turns) * (ENDS @ lengths_mm)[:, None]
        return cls(vectors, base, turns, HANGS_FROM[IN_RIG] @ bones_mm)

    def by_freedoms(self) -> np.ndarray:
        """The derivative [N, 17, 3, freedoms] of `joints_mm`."""
        vectors, axes = self.rotation_vectors[:, FREE_JOINTS], np.eye(3)[FREE_AXES]
        # The right Jacobian of the exponential map gives the axis that a freedom now turns about.
        angle = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-4)
        once = np.cross(vectors, axes)
        axes = axes - (1 - np.cos(angle)) / angle**2 * once
        axes += (angle - np.sin(angle)) / angle**3 * np.cross(vectors, once)
        x, y, z = np.einsum("nfij,nfj->inf", self.turns[:, FREE_JOINTS], axes)[:, :, None]
        by_axis = np.moveaxis(self.joints_mm, -1, 0)
        a, b, c = (by_axis[..., None] - by_axis[:, :, None, _PIVOTS]) * _MOVES
        return np.stack([y * c - z * b, z * a - x * c, x * b - y * a], axis=2)

    def by_lengths(self) -> np.ndarray:
        """The derivative [N, 17, 3, bones] of `joints_mm`."""
        each = _bone_directions(self.turns)[..., None] * ENDS[:, None]
        return (HANGS_FROM[IN_RIG] @ each.reshape(*each.shape[:2], -1)).reshape(
            len(each), len(IN_RIG), *each.shape[2:]
        )

    def hinge_axes(self) -> np.ndarray:
        """[N, hinges, 3]: a positive turn about each is flexion."""
        axes = [self.turns[:, RIG.index(name)] @ axis for name, (axis, *_) in HINGES.items()]
        return np.stack(axes, axis=1)


_MOVES = HANGS_FROM[IN_RIG][:, FREE_JOINTS]
_PIVOTS = [IN_RIG.index(j if j in IN_RIG else RIG.parents[j]) for j in FREE_JOINTS]


def _bone_directions(turns: np.ndarray) -> np.ndarray:
    return np.einsum("njab,jb->nja", turns[:, RIG.parents], DIRECTIONS)


def height_mm(lengths_mm: np.ndarray) -> float:
    """Of someone with these `BONES`."""
    return float(sum(lengths_mm[BONES.index(bone)] for bone in STANDING_BONES) / STANDING_SHARE)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def axes_from(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rotations [..., 3, 3] whose x is along `first`, and whose y is as near `second` as can be."""
    first, third = unit(first), unit(np.cross(first, second))
    return np.stack([first, np.cross(third, first), third], axis=-1)


def upright_axes(up: np.ndarray, left: np.ndarray) -> np.ndarray:
    """As `axes_from`, but with y exactly along `up`, and x as near `left` as can be."""
    return axes_from(up, left)[..., [1, 0, 2]] * [1, 1, -1]


def span(joints: np.ndarray, start: str, end: str) -> np.ndarray:
    """From joint to joint of [..., 17, 3]. A name with no side, such as "hip", is the middle."""
    return place(joints, end) - place(joints, start)


def place(joints: np.ndarray, name: str) -> np.ndarray:
    return joints[..., SKELETON.indices(name), :].mean(axis=-2)


def pelvis_axes(joints: np.ndarray) -> np.ndarray:
    return axes_from(span(joints, "right_hip", "left_hip"), span(joints, "pelvis", "spine"))


def rough_freedoms(joints: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Freedoms [N, freedoms] that come near joints [N, 17, 3], for a fit to start from."""
    vectors = np.zeros((len(joints), len(RIG), 3))
    chest = axes_from(
        span(joints, "right_shoulder", "left_shoulder"), span(joints, "spine", "thorax")
    )
    vectors[:, RIG.index("spine")] = Rotation.from_matrix(base.mT @ chest).as_rotvec()
    for hinge, (axis, above, below) in HINGES.items():
        parent = base if "knee" in hinge else chest
        upper, lower = (
            np.einsum("nij,ni->nj", parent, unit(span(joints, *ends)))
            for ends in ((above, hinge), (hinge, below))
        )
        rest = DIRECTIONS[RIG.index(hinge)]
        # A straight limb shows no hinge, so it starts untwisted.
        swing = Rotation.from_quat(np.column_stack([np.cross(rest, upper), 1.001 + upper @ rest]))
        turned = axes_from(upper, np.cross(upper, lower) + 0.3 * swing.apply(axis))
        turn = Rotation.from_matrix(turned @ axes_from(rest, axis).T)
        vectors[:, RIG.index(above)] = turn.as_rotvec()
        bend_rad = np.arccos((upper * lower).sum(axis=-1).clip(-1, 1))
        vectors[:, RIG.index(hinge)] = bend_rad[:, None] * axis
    return vectors[:, FREE_JOINTS, FREE_AXES].clip(LEAST_RAD, MOST_RAD)
