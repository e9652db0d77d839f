"""Random cameras on 3D poses, each aimed at the middle of its crop."""

from dataclasses import dataclass

import numpy as np

from bcn.body import crop
from bcn.data.framing import NO_EDGES, random_framing
from bcn.data.mixtures import either
from bcn.data.motion.rig import euler

LEAST_CROP_M = 0.55
LEAST_DEPTH_M = 0.45  # of any joint, so that the flesh around it is still before the camera


def camera_rotation(
    heading_deg: np.ndarray, pitch_deg: np.ndarray, roll_deg: np.ndarray
) -> np.ndarray:
    """World (y up) to camera axes, [B, 3, 3]. At zeros it faces the T-pose; pitch looks down."""
    return euler("ZXY", roll_deg, 180 + pitch_deg, heading_deg)


def random_rotations(rng: np.random.Generator, count: int) -> np.ndarray:
    """World to camera axes [count, 3, 3]: mostly level or raised, but any orientation may come.

    Turning the camera about an upright person also stands for one who lies or is inverted.
    """
    raised = (2.5, -15, 40), (1, 15, 40), (0.7, 30, 70)
    pitch_deg = either(rng, count, (5.5, -5, 20), *raised, (0.4, -70, -15))
    roll_deg = rng.normal(0, either(rng, count, (7, 2, 4), (2.3, 10, 25), (0.7, 90, 180)))
    return camera_rotation(rng.uniform(0, 360, count), pitch_deg, roll_deg)


@dataclass(frozen=True)
class Viewpoints:
    """Where N people stand, and what is seen of them at a focal length of 1.

    Attributes:
        pelvis_m: [N, 3] from the camera.
        window: [N, 3], centred on the camera's axis.
        picture_edges: [N, 4], as shares of the window.
        crop_m: [N], the window's side at the person.
    """

    pelvis_m: np.ndarray
    window: np.ndarray
    picture_edges: np.ndarray
    crop_m: np.ndarray


def random_viewpoints(joints_m: np.ndarray, rng: np.random.Generator) -> Viewpoints:
    """For poses [N, 17, 3] about the pelvis, in camera axes."""
    count, outline_m = len(joints_m), crop.along_bones(joints_m)
    window_m, edges_m = random_framing(
        outline_m[..., :2], NO_EDGES, rng, np.full(count, LEAST_CROP_M)
    )
    crop_m, seen = window_m[:, 2], crop.within(outline_m[..., :2], edges_m)
    middle_m = (outline_m[..., 2] * seen).sum(axis=1) / seen.sum(axis=1)
    distance_m = either(rng, count, (1, 1, 2), (3, 2, 3.5), (4, 3.5, 6.5), (1.5, 6.5, 20))
    distance_m *= np.minimum(1, crop_m / 1.6) ** 0.8  # close-ups are mostly taken from close by
    distance_m = np.maximum(distance_m, LEAST_DEPTH_M + middle_m - joints_m[..., 2].min(axis=1))
    centre_m = window_m[:, :2] + crop_m[:, None] / 2
    return Viewpoints(
        np.column_stack([-centre_m, distance_m - middle_m]),
        np.outer(crop_m / distance_m, [-0.5, -0.5, 1]),
        crop.to_crop(edges_m.reshape(count, 2, 2), window_m).reshape(count, 4),
        crop_m,
    )
