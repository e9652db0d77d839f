"""Procedural poses that motion capture lacks: running, pedalling, and tucked or piked flips."""

import numpy as np
from scipy.interpolate import CubicSpline

from bcn.data.motion.activities import WANDER_DEG, build_poses

Angles = dict[str, np.ndarray]

# A leg's hip, knee and ankle in degrees, at each eighth of a stride from the foot's contact.
_JOGGING_DEG = [
    [32, 24, -2, -12, 2, 26, 42, 40],
    [18, 42, 28, 18, 62, 88, 66, 24],
    [4, 20, 8, -22, -16, -4, 2, 2],
]
_SPRINTING_DEG = [
    [42, 12, -16, -8, 28, 66, 78, 58],
    [28, 42, 18, 72, 132, 124, 78, 28],
    [-6, 18, -28, -30, -16, 0, 4, -4],
]
_CRANK_LENGTH = 0.2  # as a fraction of the leg's length


def _sample_running(rng: np.random.Generator, count: int) -> Angles:
    phase = rng.random((count, 1)) + np.array([0, 0.5])
    speed = rng.uniform(-0.1, 1.05, (count, 1))  # 0 is jogging, and 1 is sprinting

    def interpolate(samples_deg: list[list[int]]) -> np.ndarray:
        closed = np.array(samples_deg)[:, [*range(8), 0]]
        return CubicSpline(np.linspace(0, 1, 9), closed, axis=1, bc_type="periodic")(phase)

    hip, knee, ankle = (1 - speed) * interpolate(_JOGGING_DEG) + speed * interpolate(_SPRINTING_DEG)
    tilt = rng.uniform(2, 14, (count, 1))
    swing = (28 + 35 * speed) * np.cos(2 * np.pi * (phase - 0.3))
    return {"hip": hip + tilt / 2, "knee": knee, "ankle": ankle, "tilt": tilt} | {
        "arm_raise": swing - 12,
        "arm_out": np.full((count, 1), 12.0),
        "arm_turn_in": np.full((count, 1), 18.0),
        "elbow": rng.uniform(70, 110, (count, 1)) + 0.3 * swing,
    }


def _sample_pedalling(rng: np.random.Generator, count: int) -> Angles:
    crank = 2 * np.pi * (rng.random((count, 1)) + np.array([0, 0.5]))
    # The ankle's offset from the hip, in leg lengths. The thigh and the shin are equally long.
    forward = rng.uniform(0.08, 0.3, (count, 1)) + _CRANK_LENGTH * np.sin(crank)
    down = rng.uniform(0.64, 0.74, (count, 1)) - _CRANK_LENGTH * np.cos(crank)
    knee = 2 * np.degrees(np.arccos(np.minimum(np.hypot(forward, down), 0.99)))
    thigh, tilt = np.degrees(np.arctan2(forward, down)) + knee / 2, rng.uniform(5, 45, (count, 1))
    ankle = knee - thigh - rng.uniform(10, 35, (count, 2))
    return {"hip": thigh + tilt, "knee": knee, "ankle": ankle, "tilt": tilt} | {
        "bend": 0.6 * tilt,
        "nod": -0.9 * tilt,
        "arm_raise": 35 + 1.2 * tilt,
        "arm_out": np.full((count, 1), 8.0),
        "elbow": rng.uniform(10, 70, (count, 1)),
    }


def _sample_flipping(rng: np.random.Generator, count: int) -> Angles:
    def sample_uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (count, 1))

    fold = np.sqrt(sample_uniform(0, 1))
    is_tucked = sample_uniform(0, 1) < 0.65
    return {
        "hip": 125 * fold,
        "knee": np.where(is_tucked, fold * sample_uniform(90, 145), 5),
        "ankle": sample_uniform(-45, 0),
        "tilt": sample_uniform(-180, 180),
        "bend": 45 * fold,
        "nod": sample_uniform(-25, 35),
        "arm_raise": 55 + (1 - fold) * sample_uniform(-50, 120),
        "arm_out": sample_uniform(5, 30),
        "elbow": sample_uniform(10, 80),
    }


def sample_athletic_poses(rng: np.random.Generator, count: int) -> np.ndarray:
    """Returns poses [count, 19, 3, 3] that face +z: 60% run, 22% pedal and 18% flip."""
    options = [
        sample(rng, count) for sample in (_sample_running, _sample_pedalling, _sample_flipping)
    ]
    choices = rng.choice(len(options), (count, 1), p=[0.6, 0.22, 0.18])
    angles = {}
    for name, std_deg in (WANDER_DEG | {"ankle": 5}).items():
        means_deg = np.choose(choices, [option.get(name, 0.0) for option in options])
        angles[name] = means_deg + rng.normal(0, 0.7 * std_deg, (count, 2))
    return build_poses(angles)
