"""Procedural motion that looks like each of Human3.6M's activities.

A posture names angles in degrees. Limb angles are a (left, right) pair, or one number for both.
"""

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from bcn.data.mixtures import either
from bcn.data.motion.rig import RIG, euler, reflect

Posture = dict[str, float | tuple[float, float]]

# With how far each angle wanders by itself.
WANDER_DEG = {
    **{"arm_raise": 9, "arm_out": 6, "arm_turn_in": 10, "elbow": 10},
    **{"hip": 5, "hip_out": 3, "knee": 4, "tilt": 2, "bend": 4, "lean": 3, "twist": 7},
    **{"nod": 7, "look": 14, "stride": 0},
}
ARM_ANGLES = ("arm_raise", "arm_out", "arm_turn_in", "elbow")


def _arms(left: tuple[float, ...], right: tuple[float, ...]) -> Posture:
    return dict(zip(ARM_ANGLES, zip(left, right, strict=True), strict=True))


DOWN, POINT, SIDEWAYS = (0, 9, 15, 14), (85, 10, 0, 8), (5, 85, -20, 10)
GESTURE, WAVE, OVERHEAD = (22, 18, 0, 85), (25, 80, -80, 85), (155, 15, 0, 20)
TO_MOUTH, TO_EAR, TO_EYES = (42, 14, 38, 132), (55, 25, 12, 142), (62, 22, 42, 122)
FOLDED, ON_HIP, ON_LAP = (28, 10, 72, 100), (-25, 38, 75, 95), (20, 8, 35, 55)
SHAKE, PROPPED = (42, 4, 18, 35), (-35, 18, 0, 8)

STAND: Posture = {**_arms(DOWN, DOWN), "hip": 2, "hip_out": 3, "knee": 6}
WALK: Posture = {"stride": 1}
CHAIR: Posture = {"hip": 78, "hip_out": 10, "knee": 88, "tilt": -10, "bend": 14}
FLOOR: Posture = {"hip": 68, "hip_out": 8, "knee": 15, "tilt": -25, "bend": 22}
KNEES_UP: Posture = {"hip": 105, "hip_out": 14, "knee": 115, "tilt": -25, "bend": 30}
CROUCH: Posture = {"hip": 115, "hip_out": 16, "knee": 125, "tilt": 22, "bend": 18}
STOOP: Posture = {"hip": 55, "knee": 22, "tilt": 42, "bend": 24}
LUNGE: Posture = {"hip": (42, -18), "hip_out": 12, "knee": (45, 12)}

# Each take moves through its activity's postures, in an order of its own.
POSTURES: dict[str, list[Posture]] = {
    "Directions": [_arms(DOWN, POINT), _arms(SIDEWAYS, DOWN), _arms(POINT, SIDEWAYS), {}],
    "Discussion": [_arms(GESTURE, GESTURE), _arms(ON_HIP, GESTURE), _arms(FOLDED, FOLDED), WALK],
    "Eating": [
        *(CHAIR | _arms(ON_LAP, TO_MOUTH), CHAIR | _arms(GESTURE, GESTURE)),
        _arms(GESTURE, TO_MOUTH),
    ],
    "Greeting": [_arms(DOWN, WAVE), _arms(DOWN, SHAKE) | {"bend": 14}, _arms(WAVE, WAVE), WALK],
    "Phoning": [_arms(ON_HIP, TO_EAR), WALK | _arms(DOWN, TO_EAR), CHAIR | _arms(ON_LAP, TO_EAR)],
    "Photo": [posture | _arms(TO_EYES, TO_EYES) for posture in (STAND, LUNGE, CROUCH)],
    "Posing": [
        *(_arms(ON_HIP, ON_HIP) | {"hip_out": 12}, LUNGE | _arms(OVERHEAD, SIDEWAYS)),
        *(_arms(SIDEWAYS, SIDEWAYS), _arms(OVERHEAD, OVERHEAD) | {"lean": 14}),
    ],
    "Purchases": [STOOP | _arms(SHAKE, POINT), _arms(GESTURE, SHAKE), WALK | _arms(FOLDED, DOWN)],
    "Sitting": [
        *(CHAIR | _arms(ON_LAP, ON_LAP), CHAIR | _arms(FOLDED, FOLDED) | {"knee": 45}),
        CHAIR | _arms(TO_MOUTH, ON_LAP) | {"bend": 40},
    ],
    "SittingDown": [
        *(FLOOR | _arms(PROPPED, PROPPED), KNEES_UP | _arms(SHAKE, SHAKE)),
        *(CROUCH | _arms(SHAKE, SHAKE), FLOOR | _arms(ON_LAP, PROPPED) | {"knee": (15, 95)}),
    ],
    "Smoking": [_arms(FOLDED, TO_MOUTH), _arms(DOWN, GESTURE), CHAIR | _arms(ON_LAP, TO_MOUTH)],
    "Waiting": [_arms(FOLDED, FOLDED), _arms(FOLDED, DOWN) | {"nod": 25}, WALK, {"lean": 7}],
    "WalkDog": [WALK | _arms(DOWN, SHAKE), WALK | _arms(DOWN, POINT), STOOP | _arms(DOWN, SHAKE)],
    "Walking": [WALK, {"stride": 1.2}, {"stride": 0.8}],
    "WalkTogether": [WALK | _arms(DOWN, (5, 32, 0, 15)), WALK | _arms(DOWN, ON_HIP)],
}
POSTURES_PER_TAKE = 8
STRIDES_PER_TAKE = 6.3


def perform(activity: str, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One take's poses [len(times), 19, 3, 3], facing +z, at `times` from 0 to 1."""
    options = POSTURES[activity]
    order = np.resize(rng.permutation(len(options)), POSTURES_PER_TAKE)
    knots = np.linspace(0, 1, POSTURES_PER_TAKE)
    angles = {}
    for name, wander_deg in WANDER_DEG.items():
        keys = [np.broadcast_to((STAND | options[index]).get(name, 0), 2) for index in order]
        wander = CubicSpline(knots, rng.normal(0, wander_deg, (POSTURES_PER_TAKE, 2)))
        angles[name] = PchipInterpolator(knots, keys)(times) + wander(times)

    stride = angles["stride"]
    phase = 2 * np.pi * (STRIDES_PER_TAKE * times[:, None] + rng.random() + [0, 0.5])
    angles["hip"] += stride * (8 + 22 * np.sin(phase))
    angles["knee"] += stride * (6 + 50 * np.cos(phase + 0.35).clip(0) ** 2)
    swings_freely = (angles["elbow"] < 50) * (1 - angles["elbow"] / 50)
    angles["arm_raise"] -= stride * swings_freely * 26 * np.sin(phase)
    return build_poses(angles)


def ordinary(rng: np.random.Generator, count: int) -> np.ndarray:
    """Poses [count, 19, 3, 3] of standing, sitting and what lies between, with arms at ease.

    Motion capture has little of these: its knees are hardly ever straight.
    """

    def pair(mean: np.ndarray | float, deviation: np.ndarray | float) -> np.ndarray:
        return np.reshape(mean, (-1, 1)) + np.reshape(deviation, (-1, 1)) * rng.normal(
            size=(count, 2)
        )

    angles = {name: pair(0, wander_deg) for name, wander_deg in WANDER_DEG.items()}
    lowered = either(rng, count, (6.5, 0, 0), (1.5, 0, 1), (2, 0.85, 1.15))
    tilt = pair(lowered * rng.uniform(-12, 35, count), 3)[:, :1]
    knee = np.abs(pair(lowered * rng.uniform(75, 115, count), 3 + 8 * lowered))
    resting_leg = rng.random((count, 2)) < 0.12
    hip = tilt + pair(82 * lowered, 4) + 8 * resting_leg
    angles |= {"tilt": np.tile(tilt, 2), "knee": knee + 18 * resting_leg, "hip": hip}
    angles["hip_out"] += either(rng, count, (4, 0, 6), (1, 6, 20))[:, None]
    postures = np.array([DOWN] * 6 + [FOLDED, ON_HIP, ON_LAP, GESTURE, POINT])
    for name, angle_deg in zip(ARM_ANGLES, rng.choice(postures, count).T, strict=True):
        angles[name] += angle_deg[:, None]
    return build_poses(angles)


def build_poses(angles: dict[str, np.ndarray]) -> np.ndarray:
    """Rotations [N, 19, 3, 3] from angles [N, 2]. The trunk uses the first of each pair.

    `angles` has the names of `WANDER_DEG`, and may have "ankle", the dorsiflexion.
    """
    tilt, bend, lean, twist, nod, look = (
        angles[name][:, 0] for name in ("tilt", "bend", "lean", "twist", "nod", "look")
    )
    half_spine = euler("XZY", bend / 2, lean / 2, twist / 2)
    half_neck = euler("YX", look / 2, nod / 2)
    bones = {"hips": euler("X", tilt), "waist": half_spine, "chest": half_spine}
    bones |= {"neck": half_neck, "head": half_neck}
    arm = euler("XZY", -angles["arm_raise"], angles["arm_out"], -angles["arm_turn_in"])
    limbs = {
        "arm": arm @ euler("Z", -90.0),
        "forearm": euler("Y", -angles["elbow"].clip(0, 150)),
        "thigh": euler("XZ", -angles["hip"], angles["hip_out"]),
        "shin": euler("X", angles["knee"].clip(0, 150)),
        "foot": euler("X", -angles.get("ankle", np.zeros_like(angles["knee"]))),
    }
    for name, pair in limbs.items():
        bones |= {f"left_{name}": pair[:, 0], f"right_{name}": reflect(pair[:, 1])}
    unturned = np.broadcast_to(np.eye(3), half_spine.shape)
    return np.stack([bones.get(name, unturned) for name in RIG.joints], axis=1)
