"""Human3.6M's 17 joints, and 27 keypoints that extend them: the only source of their indices."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Skeleton:
    """Joint names with each joint's parent (the root's is itself); the rest is derived."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.joints)

    def index(self, joint: str) -> int:
        return self.joints.index(joint)

    def indices(self, *names: str) -> list[int]:
        """A name with no side gives the left joint and then the right."""
        options = (side + name for name in names for side in ("", "left_", "right_"))
        return [self.index(option) for option in options if option in self.joints]

    @property
    def bones(self) -> list[tuple[int, int]]:
        """(parent, child) pairs."""
        return [(parent, child) for child, parent in enumerate(self.parents) if parent != child]

    @property
    def mirror(self) -> list[int]:
        """The permutation that swaps left and right."""
        other_side = {"left": "right", "right": "left"}
        return [
            self.index("_".join(other_side.get(word, word) for word in joint.split("_")))
            for joint in self.joints
        ]


SKELETON = Skeleton(
    joints=(
        *("pelvis", "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee"),
        *("left_ankle", "spine", "thorax", "nose", "head", "left_shoulder", "left_elbow"),
        *("left_wrist", "right_shoulder", "right_elbow", "right_wrist"),
    ),
    parents=(0, 0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15),
)
JOINT_COUNT = len(SKELETON)
PELVIS = SKELETON.index("pelvis")

JOINTS_17_OF_32 = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
JOINTS_14_OF_17 = [
    index for index, name in enumerate(SKELETON.joints) if name not in ("pelvis", "spine", "nose")
]

_FACE = ("left_eye", "right_eye", "left_ear", "right_ear")
_FOOT = ("big_toe", "small_toe", "heel")
_EXTRA_PARENTS = dict.fromkeys(_FACE, "nose") | {
    f"{side}_{part}": f"{side}_ankle" for side in ("left", "right") for part in _FOOT
}
# The 17 joints keep their indices, so the first 17 rows of a keypoint array are a joint array.
KEYPOINTS = Skeleton(
    joints=(*SKELETON.joints, *_EXTRA_PARENTS),
    parents=(*SKELETON.parents, *map(SKELETON.index, _EXTRA_PARENTS.values())),
)
KEYPOINT_COUNT = len(KEYPOINTS)
FOOT_INDICES = KEYPOINTS.indices(*_FOOT)


def get_skeleton(point_count: int) -> Skeleton:
    """Returns `SKELETON` for a `point_count` of 17, and `KEYPOINTS` for 27."""
    return {JOINT_COUNT: SKELETON, KEYPOINT_COUNT: KEYPOINTS}[point_count]
