"""The body that is rendered: MakeHuman's CC0 mesh, its skeleton, and points on its surface.

Rest coordinates are metres in MakeHuman's A-pose: x to the person's left, y up, z forward.
"""

import functools
from pathlib import Path

import numpy as np
import scipy.sparse

from bcn.body.skeleton import JOINT_COUNT, KEYPOINTS, SKELETON
from bcn.data.motion import rig
from bcn.data.motion.rig import RIG

ASSET_PATH = Path(__file__).with_name("body.npz")
PARTS = ("skin", "skirt", "hair")
SHAPES = ("female", "male", "heavy", "thin", "muscular")

# Each labelled joint is the start of a bone, except the pelvis and the two in the head.
_BONE_OF_JOINT = {"pelvis": "hips", "spine": "chest", "thorax": "neck", "nose": "head"}
_BONE_OF_LIMB_JOINT = {
    **{"hip": "thigh", "knee": "shin", "ankle": "foot"},
    **{"shoulder": "arm", "elbow": "forearm", "wrist": "hand"},
}
# The other keypoints are the skin's vertices nearest to these rest positions, on the left side.
_SURFACE_KEYPOINTS_M = {
    "eye": (0.031, 0.728, 0.140),
    "ear": (0.082, 0.720, 0.037),
    "big_toe": (0.195, -0.797, 0.183),
    "small_toe": (0.263, -0.800, 0.148),
    "heel": (0.222, -0.795, -0.051),
}


class Body:
    """The mesh. `vertices_m` [1 + shapes, V, 3] is the base, then the change for each shape."""

    def __init__(self) -> None:
        with np.load(ASSET_PATH) as asset:
            self.vertices_m = asset["vertices_m"].astype(np.float32)
            self.landmarks_m = asset["landmarks_m"]
            self.parts = asset["parts"]
            weights = asset["skin_weights"].astype(np.float32)
            quads = asset["quads"].astype(np.int32)
        self.skin_weights = weights / weights.sum(axis=1, keepdims=True)
        self.triangles = np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])
        self._to_t_pose = self._straighten_limbs()
        # Projects onto each bone, which points at the next of the rig unless it is a limb's last.
        directions = np.diff(self.landmarks_m[0, : len(RIG) + 1], axis=0)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self._along_bones = directions[:, :, None] * directions[:, None]

    def _straighten_limbs(self) -> np.ndarray:
        """The rotation [19, 3, 3] of each bone from the mesh's A-pose to the rig's T-pose."""
        origins = self.landmarks_m[0]
        turns = np.tile(np.eye(3), (len(RIG), 1, 1))
        for parent, bone in RIG.bones:
            name = RIG.joints[bone]
            if name in rig.T_POSE_DIRECTIONS:
                direction = turns[parent] @ (origins[bone + 1] - origins[bone])
                turn = rig.shortest_turn(direction, np.array(rig.T_POSE_DIRECTIONS[name]))
                turns[bone] = turn @ turns[parent]
            elif name.endswith("hand"):
                turns[bone] = turns[parent]
        return turns

    def pose(
        self, poses: np.ndarray, builds: np.ndarray, stretch: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Forward kinematics, with the pelvis at the origin.

        Args:
            poses: [B, 19, 3, 3]; see `rig`. The root's matrix may also scale.
            builds: [B, shapes], the amount of each of `SHAPES`.
            stretch: [B, 19], each bone's length over the mesh's own.

        Returns:
            Each bone's transform [B, 19, 3, 4] from rest coordinates, and joints [B, 17, 3], in m.
        """
        rest = self.landmarks_m[0] + np.tensordot(builds, self.landmarks_m[1:], 1)
        turns = rig.to_global(poses) @ self._to_t_pose
        if stretch is not None:
            turns = turns @ (np.eye(3) + (stretch - 1)[..., None, None] * self._along_bones)
        head = RIG.index("head")
        posed = np.zeros_like(rest)
        for parent, child in [*RIG.bones, (head, -2), (head, -1)]:
            offset = rest[:, child] - rest[:, parent]
            posed[:, child] = posed[:, parent] + np.einsum("bij,bj->bi", turns[:, parent], offset)
        posed -= posed[:, [RIG.index("left_thigh"), RIG.index("right_thigh")]].mean(1)[:, None]
        joints = posed[:, [RIG.index(_bone_of(joint)) for joint in SKELETON.joints]]
        joints[:, SKELETON.index("pelvis")] = 0
        joints[:, [SKELETON.index("nose"), SKELETON.index("head")]] = posed[:, -2:]
        shifts = posed[:, :-2, :, None] - turns @ rest[:, :-2, :, None]
        return np.concatenate([turns, shifts], axis=-1), joints

    def locate_surface_keypoints(self, bones: np.ndarray, builds: np.ndarray) -> np.ndarray:
        """Returns the eyes, ears, toes and heels [B, 10, 3], in m from the pelvis.

        Args:
            bones: [B, 19, 3, 4], from `pose`.
            builds: [B, shapes], as given to `pose`.
        """
        skin = np.flatnonzero(self.parts == PARTS.index("skin"))
        vertices, bone_indices = [], []
        for name in KEYPOINTS.joints[JOINT_COUNT:]:
            side, part = name.split("_", 1)
            target_m = np.array(_SURFACE_KEYPOINTS_M[part]) * [-1 if side == "right" else 1, 1, 1]
            vertices.append(skin[np.square(self.vertices_m[0, skin] - target_m).sum(1).argmin()])
            bone_indices.append(RIG.index("head" if part in ("eye", "ear") else f"{side}_foot"))
        shapes_m, transforms = self.vertices_m[:, vertices], bones[:, bone_indices]
        rest_m = shapes_m[0] + np.tensordot(builds, shapes_m[1:], 1)
        return (transforms[..., :3] @ rest_m[..., None])[..., 0] + transforms[..., 3]

    def _area_normals(self) -> np.ndarray:
        a, b, c = self.vertices_m[0][self.triangles.T]
        return np.cross(b - a, c - a)

    def normals(self, smoothing: int) -> np.ndarray:
        """Unit normals [V, 3] at rest, averaged `smoothing` times over neighbouring triangles."""
        faces = np.repeat(np.arange(len(self.triangles)), 3)
        touches = scipy.sparse.csr_array((np.ones(len(faces)), (self.triangles.ravel(), faces)))
        normals = self._area_normals()
        for _ in range(smoothing + 1):
            at_vertices = touches @ normals
            at_vertices /= np.linalg.norm(at_vertices, axis=1, keepdims=True) + 1e-12
            normals = touches.T @ at_vertices
        return at_vertices.astype(np.float32)

    def tailoring(self) -> np.ndarray:
        """Where each vertex is, for dressing it: [V, 5].

        The columns are rest x, y and z; the reach along the arm (0 at the shoulder, 1 at the wrist,
        -1 off the arms); and the index in `PARTS`.
        """
        rest = self.vertices_m[0]
        limbs = [index for index, name in enumerate(RIG.joints) if name.endswith(("arm", "hand"))]
        on_arm = (self.skin_weights[:, limbs].sum(axis=1) > 0.4) & (self.parts == 0)
        shoulder, wrist = self.landmarks_m[0, [RIG.index("left_arm"), RIG.index("left_hand")]]
        as_left = np.column_stack([np.abs(rest[:, 0]), rest[:, 1:]])
        reach = (as_left - shoulder) @ (wrist - shoulder) / np.square(wrist - shoulder).sum()
        return np.column_stack([rest, np.where(on_arm, reach, -1), self.parts]).astype(np.float32)

    def surface_points(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spread points, as the corners [count, 3] of their triangles and their weights."""
        area = np.cumsum(np.linalg.norm(self._area_normals(), axis=1), dtype=float)
        order = np.arange(count)
        triangles = np.searchsorted(area, (order + 0.5) / count * area[-1])
        # Roberts' R2 sequence leaves fewer gaps than random points do.
        uv = np.outer(order, [0.7548776662, 0.5698402910]) % 1
        uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
        return self.triangles[triangles], np.column_stack([1 - uv.sum(axis=1), uv])


def _bone_of(joint: str) -> str:
    side, _, name = joint.rpartition("_")
    return f"{side}_{_BONE_OF_LIMB_JOINT[name]}" if side else _BONE_OF_JOINT.get(joint, joint)


@functools.cache
def load_body() -> Body:
    return Body()
