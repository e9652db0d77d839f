"""How far each angle may be off. Errors persist between frames, so none is averaged away."""

import functools

import numpy as np

from bcn.core.files import read_json
from bcn.kinematics import rig
from bcn.kinematics.angles import ANGLES, joint_angles_deg, kind_of
from bcn.kinematics.costs import LEVEL_RAD, PITCH, ROLL, Fit, level_axes
from bcn.kinematics.track import Moments
from bcn.prediction.model import PRETRAINED_FOLDER

CALIBRATION_PATH = PRETRAINED_FOLDER / "angle_calibration.json"
DEVIATIONS_AT_90 = 1.645
DRAWS, DRAW_SHARE = 24, 0.2  # small draws stay where the angle is nearly linear
DISAGREEMENT_WEIGHT = 2.0
UNSEEN_DEG_S2 = 1500.0  # a brisk change of pace, which a bridge over a gap would miss
HINGE_RANGE_DEG = (-15, 170)  # wider than the fit's, for loose joints
STANDING_S = 0.2  # of upright stance, without which up is that of a level camera


@functools.cache
def shipped_factors() -> np.ndarray:
    """[angles]: a 90% interval reaches this many spreads to each side."""
    factors = read_json(CALIBRATION_PATH)["factors"]
    return np.array([factors[kind_of(angle)] for angle in ANGLES])


def bounds_deg(
    angles_deg: np.ndarray, factors: np.ndarray, spread_deg: np.ndarray, slack_deg: np.ndarray
) -> np.ndarray:
    """The low and the high ends [2, N, angles]. The slack is for what calibration has not seen."""
    half_deg = np.hypot(factors * spread_deg, slack_deg)
    ends_deg = np.array([angles_deg - half_deg, angles_deg + half_deg])
    hinges = [ANGLES.index(f"{hinge}_flexion") for hinge in rig.HINGES]
    ends_deg[..., hinges] = ends_deg[..., hinges].clip(*HINGE_RANGE_DEG)
    return ends_deg


def spreads_deg(fit: Fit, moments: Moments) -> np.ndarray:
    """[M, angles]: from one frame's covariance, and from how far the fit is from the network."""
    posed, up = fit.posed(), fit.up
    hinge_axes = posed.hinge_axes()
    fitted_deg = joint_angles_deg(posed.joints_mm, up, hinge_axes)

    def squares(joints_mm: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
        return np.square((joint_angles_deg(joints_mm, up, axes) - fitted_deg + 180) % 360 - 180)

    roots_mm = np.linalg.cholesky(moments.covariance_mm2 + 1e-3 * np.eye(3))
    # A bone that is off takes everything that hangs from it along.
    carries, variance = rig.HANGS_FROM[np.ix_(rig.IN_RIG, rig.IN_RIG)], np.zeros_like(fitted_deg)
    for draw in np.random.default_rng(0).standard_normal((DRAWS, len(carries), 3)):
        misses_mm = carries @ np.einsum("mjab,jb->mja", roots_mm, DRAW_SHARE * draw)
        variance += squares(posed.joints_mm + misses_mm, hinge_axes) / DRAWS / DRAW_SHARE**2
    disagreement = DISAGREEMENT_WEIGHT**2 * squares(moments.pose_3d_mm, None)
    return np.sqrt(moments.smoothed(variance, 0.2) + moments.smoothed(disagreement, 0.5))


def has_stood(fit: Fit, moments: Moments) -> bool:
    return bool(fit.upright @ moments.lasts_s >= STANDING_S)


def unknown_up_deg(fit: Fit) -> np.ndarray:
    """[M, angles]: what a 90% interval gains if the camera's tilt is a guess."""
    joints_mm, tilt_rad = fit.posed().joints_mm, fit.shared[[ROLL, PITCH]]
    ups = [level_axes(*tilted)[1] for tilted in tilt_rad + np.diag(LEVEL_RAD)]
    changes = np.array([joint_angles_deg(joints_mm, up) for up in ups])
    changes = (changes - joint_angles_deg(joints_mm, fit.up) + 180) % 360 - 180
    return DEVIATIONS_AT_90 * np.hypot(*changes)


def bridging_deg(time_s: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[N, angles]: what an interval gains between the frames in which its angle was `seen`."""
    times_s = time_s[:, None]
    before_s = np.maximum.accumulate(np.where(seen, times_s, time_s[0]))
    after_s = np.minimum.accumulate(np.where(seen, times_s, time_s[-1])[::-1])[::-1]
    return UNSEEN_DEG_S2 / 2 * (times_s - before_s) * (after_s - times_s)
