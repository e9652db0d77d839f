"""What an image network might make of a 3D pose, without drawing it.

A network that lifts joints to 3D can so learn from far more poses than there is time to render.
"""

import numpy as np

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT, KEYPOINTS, PELVIS, SKELETON, get_skeleton
from bcn.data.framing import intersect
from bcn.data.motion.rig import euler
from bcn.data.viewpoints import random_rotations, random_viewpoints

_KINDS = [joint.split("_")[-1] for joint in KEYPOINTS.joints]
# The sizes of all errors follow those of the pretrained image network on held-out renders.
_USUAL_MM = {
    "pelvis": 28,
    "hip": 35,
    "knee": 38,
    "ankle": 38,
    "shoulder": 30,
    "elbow": 43,
    "wrist": 50,
    "heel": 40,
    "toe": 48,
}
_MISS_MM = np.array([_USUAL_MM.get(kind, 23) for kind in _KINDS])
_WITH_PARENT = 0.55  # the correlation of a joint's error with its parent's
# How far people's idea of a joint strays from its centre.
_STRAY_MM = np.array([{"nose": 25, "head": 15, "thorax": 20}.get(kind, 3) for kind in _KINDS])
_HIPS = SKELETON.indices("hip")
_JOINTS_ONLY_FRACTION = 0.03  # as after fine-tuning on poses that have only the 17 joints


def rehearse(poses_mm: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random views of poses [N, 17 or 27, 3] whose y is up, in float32.

    Returns:
        "observed" [N, points, 5] as `Lifter` takes it, and the true "pose_3d_mm" and "pose_2d".
    """
    count, point_count = poses_mm.shape[:2]
    poses_mm = poses_mm.astype(float) @ random_rotations(rng, count).mT
    views = random_viewpoints(poses_mm[:, :JOINT_COUNT] / 1000, rng)
    crop_mm = 1000 * views.crop_m[:, None]

    def project(joints_mm: np.ndarray) -> np.ndarray:
        from_camera_m = joints_mm / 1000 + views.pelvis_m[:, None]
        return crop.to_crop(from_camera_m[..., :2] / from_camera_m[..., 2:], views.window)

    pose_2d = project(poses_mm)
    miss = _random_misses_mm(rng, (count, point_count)) / crop_mm
    errors = rng.normal(size=(count, point_count, 2))
    for parent, child in get_skeleton(point_count).bones:
        own = np.sqrt(1 - _WITH_PARENT**2) * errors[:, child]
        errors[:, child] = own + _WITH_PARENT * errors[:, parent]
    errors *= (0.65 * miss * rng.lognormal(0, 0.35, miss.shape))[..., None]
    edges = intersect(views.picture_edges, np.array([0, 0, 1, 1]))[:, None]
    seen_2d = project(_as_labelled(poses_mm, rng)) + errors
    inside = np.minimum(seen_2d - edges[..., :2], edges[..., 2:] - seen_2d).min(axis=-1)
    if point_count > JOINT_COUNT:
        inside[rng.random(count) < _JOINTS_ONLY_FRACTION, JOINT_COUNT:] = -1
    observed = [
        *np.moveaxis(seen_2d.clip(edges[..., :2], edges[..., 2:]), -1, 0),
        _guess_depths_mm(poses_mm, rng) / crop_mm,
        np.log(miss) + rng.normal(0, 0.15, (count, 1)),
        np.clip(0.5 + (inside + rng.normal(0, 0.015, miss.shape)) / 0.03, 0, 1),
    ]
    arrays = {"observed": np.stack(observed, -1), "pose_3d_mm": poses_mm, "pose_2d": pose_2d}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _random_misses_mm(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """[count, points]: some pictures are hard, and some joints are hidden."""
    count, point_count = shape
    hidden = rng.random(shape) < rng.uniform(0, 0.12, (count, 1))
    hardness = rng.lognormal(0, 0.35, (count, 1)) * rng.lognormal(0, 0.22, shape)
    return _MISS_MM[:point_count] * hardness * np.where(hidden, rng.uniform(1.5, 4.5, shape), 1)


def _as_labelled(poses_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where people would mark the joints. Above all, they put the hips further apart."""
    count = len(poses_mm)
    marked_mm = poses_mm + _STRAY_MM[: poses_mm.shape[1], None] * rng.normal(size=poses_mm.shape)
    marked_mm[:, _HIPS] *= rng.uniform(0.85, 1.25, (count, 1, 1))
    towards_chest_mm = poses_mm[:, SKELETON.index("spine"), None]
    marked_mm[:, [PELVIS, *_HIPS]] += rng.normal(0, 0.07, (count, 1, 1)) * towards_chest_mm
    return marked_mm


def _guess_depths_mm(poses_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[N, points], with errors of the body's tilt, and of each bone, which add up along limbs."""
    skeleton = get_skeleton(poses_mm.shape[1])
    count, shape = len(poses_mm), poses_mm.shape[:2]
    tilted_mm = poses_mm @ euler("XY", *rng.normal(0, [[5], [7]], (2, count))).mT
    bones_mm = tilted_mm - tilted_mm[:, skeleton.parents]
    skill = rng.uniform(0.62, 1.0, (count, 1)) * np.where(rng.random(shape) < 0.04, -0.5, 1)
    doubt_mm = rng.uniform(0.07, 0.26, (count, 1)) * np.linalg.norm(bones_mm, axis=-1)
    steps_mm = skill * bones_mm[..., 2] + rng.normal(0, doubt_mm)
    for parent, child in skeleton.bones:
        steps_mm[:, child] += steps_mm[:, parent]
    return steps_mm + rng.normal(0, 9, shape)
