"""A library of captured poses, and varied draws from it."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.transform import Rotation

from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.data.human36m import ACTIVITIES
from bcn.data.motion import rig
from bcn.data.motion.activities import ordinary, perform
from bcn.data.motion.athletics import sample_athletic_poses
from bcn.data.motion.bvh import read_bvh
from bcn.data.motion.rig import RIG

POSE_CLUSTERS = 400
JITTER_DEG = 4.5
ARM_SWAP_SHARE = 0.25
# Motion-capture libraries have little eating, phoning or sitting on chairs.
PROCEDURAL_SHARE = 0.08
PROCEDURAL_TAKES = 200
ORDINARY_SHARE = 0.3
# Favouring rare poses would leave little walking and running, which people film most.
STRIDE_SHARE = 0.3
ATHLETIC_FRACTION = 0.16
SHINS, FEET = RIG.indices("shin"), RIG.indices("foot")
ARMS = [i for i, bone in enumerate(RIG.joints) if bone.endswith(("collar", "arm", "hand"))]


def read_subjects(folder: Path) -> dict[str, np.ndarray]:
    """Each subject's poses [N, 19, 3, 3]. A file's subject is its name up to the last "_"."""
    paths = sorted(p for p in folder.rglob("*") if p.name.lower().endswith((".bvh", ".bvh.gz")))
    paths = [path for path in paths if not path.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder} holds no .bvh files. Unpack the motion clips there.")
    clips = defaultdict(list)
    for path in track(paths, "Reading motion", len(paths)):
        clips[path.name.rsplit("_", 1)[0]].append(read_bvh(path))
    return {subject: np.concatenate(poses) for subject, poses in clips.items()}


class PoseLibrary:
    """Draws from poses [N, 19, 3, 3], the rare ones more often than they were captured."""

    def __init__(self, poses: np.ndarray, rng: np.random.Generator) -> None:
        self.poses = poses
        shapes = _shape_descriptors(poses)
        cluster, _ = vq(shapes, shapes[_spread_out(shapes, rng)])
        weights = np.bincount(cluster)[cluster] ** -0.5
        if (strides := _is_in_stride(shapes)).any():
            weights = (1 - STRIDE_SHARE) * weights / weights.sum()
            weights += STRIDE_SHARE * strides / strides.sum()
        self._cumulative = np.cumsum(weights) / weights.sum()

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """[count, 19, 3, 3]: mirrored, jittered, and some with the arms of another pose."""
        picks = np.searchsorted(self._cumulative[:-1], rng.random((2, count)))
        poses, donors = self.poses[picks].astype(float)
        kinds = rng.random(count)
        poses[kinds < ORDINARY_SHARE] = ordinary(rng, count)[kinds < ORDINARY_SHARE]
        is_athletic = (kinds >= ORDINARY_SHARE) & (kinds < ORDINARY_SHARE + ATHLETIC_FRACTION)
        poses[is_athletic] = sample_athletic_poses(rng, count)[is_athletic]
        acted = np.flatnonzero(kinds > 1 - PROCEDURAL_SHARE)
        for chosen in np.array_split(acted, min(len(acted), PROCEDURAL_TAKES) or 1):
            poses[chosen] = perform(str(rng.choice(ACTIVITIES)), rng.random(len(chosen)), rng)
        swapped = np.ix_(np.flatnonzero(rng.random(count) < ARM_SWAP_SHARE), np.array(ARMS))
        poses[swapped] = donors[swapped]
        poses = np.where(rng.random((count, 1, 1, 1)) < 0.5, rig.mirror(poses), poses)
        jitter_deg = rng.normal(0, JITTER_DEG, (count, len(RIG), 3))
        jitter_deg[:, SHINS] *= 0.3  # a knee is a hinge, and a straight one should stay so
        jitter_deg[:, FEET] *= 2  # procedural poses leave the ankles rigid
        jitter = Rotation.from_rotvec(jitter_deg.reshape(-1, 3), degrees=True)
        return poses @ jitter.as_matrix().reshape(poses.shape)


def _shape_descriptors(poses: np.ndarray) -> np.ndarray:
    """[N, 27]: where the limbs point and where up is, all as the hips see it."""
    from_hips = poses.copy()
    from_hips[:, 0] = np.eye(3)
    turns = rig.to_global(from_hips)
    limbs = [turns[:, RIG.index(name)] @ at for name, at in rig.T_POSE_DIRECTIONS.items()]
    return np.hstack([*limbs, poses[:, 0, 1]]).astype(np.float32)


def _is_in_stride(shapes: np.ndarray) -> np.ndarray:
    """Bool [N]: upright, with legs that swing fore and aft, and one ahead of the other."""
    legs = shapes[:, 12:24].reshape(-1, 2, 2, 3)  # side, then thigh and shin
    left, up, forward = np.moveaxis(legs, -1, 0)
    swing_deg = np.degrees(np.arctan2(forward, -up))
    is_apart = (np.abs(swing_deg[:, 0] - swing_deg[:, 1]) > 25).any(axis=1)
    is_in_plane = (np.abs(left) < 0.3).all(axis=(1, 2)) & (np.abs(swing_deg[..., 0]) < 55).all(1)
    return is_apart & is_in_plane & (shapes[:, 25] > 0.93)


def _spread_out(points: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Indices of points that cover the rest, by the seeding rule of k-means++."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < POSE_CLUSTERS:
        distances = np.minimum(distances, np.square(points - points[chosen[-1]]).sum(axis=1))
        if not distances.any():
            break
        chosen.append(rng.choice(len(points), p=distances / distances.sum()))
    return chosen
