"""When a person stands upright, and when each foot is planted. Joints are in the camera's axes."""

import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.kinematics import rig
from bcn.kinematics.track import Moments, runs

ANKLES = SKELETON.indices("ankle")
# From the ankles to the shoulders, as a share of the way along the bones.
STRAIGHT = (0.92, 0.96)
STEEPEST_VIEW_DEG = 60  # a straight body that is further from the picture's up is lying
DEPTH_SHARE = 0.15  # of a move along the line of sight, which is seen far less well
RESTING_MM_S = 300.0
RAISED_MM = 200.0  # above the other foot
STIR_MM, STIR_S = 50.0, 0.5
CREEP_MM, CREEP_S = 110.0, 0.5
# In a stride the body travels this fast, and the feet pass each other faster.
STRIDING_MM_S, OVERTAKING = 400.0, 0.3
FOOTPRINT_MM, SHORTEST_STANCE_S, LONGEST_STRIDE_S = 120.0, 0.08, 2.0


def upright(joints_mm: np.ndarray, moments: Moments) -> np.ndarray:
    """[M], from 0 to 1."""
    chain = ("ankle", "knee", "hip", "shoulder")
    ends_mm = joints_mm[:, SKELETON.indices(*chain)].reshape(-1, len(chain), 2, 3)
    along_mm = np.linalg.norm(np.diff(ends_mm, axis=1), axis=-1).sum(axis=1).mean(axis=-1)
    line_mm = rig.span(joints_mm, "ankle", "shoulder")
    straight = np.interp(np.linalg.norm(line_mm, axis=-1) / along_mm, STRAIGHT, [0, 1])
    is_steep = -rig.unit(line_mm)[:, 1] > np.cos(np.radians(STEEPEST_VIEW_DEG))
    return straight * is_steep * (moments.visible[:, SKELETON.indices(*chain)] > 0.5).all(axis=1)


def planted(joints_mm: np.ndarray, up: np.ndarray, moments: Moments) -> np.ndarray:
    """Bool [M, 2], for the left and the right foot."""
    ankles_mm = moments.smoothed(joints_mm[:, ANKLES], 0.1)
    travel = _velocity(ankles_mm.mean(axis=1, keepdims=True), moments, 0.5)
    speeds = np.linalg.norm(travel, axis=-1)
    gaining = np.vecdot(_velocity(ankles_mm - ankles_mm[:, ::-1], moments, 0.1), rig.unit(travel))
    striding = np.minimum(speeds, moments.smoothed(np.abs(gaining), 0.5)) > STRIDING_MM_S
    resting = _at_rest(ankles_mm, moments) & ~striding
    resting |= _in_footprints(ankles_mm, striding & (gaining < -OVERTAKING * speeds), moments)

    rises_mm = moments.smoothed((ankles_mm - ankles_mm[:, ::-1]) @ up, 0.3)
    resting &= rises_mm < RAISED_MM
    resting &= moments.smoothed(moments.visible[:, ANKLES] > 0.5, 0.2) > 0.3
    for foot, run in _runs(resting):
        resting[run, foot] = np.ptp(moments.time_s[run]) >= SHORTEST_STANCE_S
    return resting


def _at_rest(ankles_mm: np.ndarray, moments: Moments) -> np.ndarray:
    resting = _seen_length(_velocity(ankles_mm, moments, 0.07), ankles_mm) < RESTING_MM_S
    # A foot that seems to stir, but gets nowhere, has stayed.
    for foot, run in _runs(~resting):
        place_mm = ankles_mm[[max(run.start - 1, 0), min(run.stop, len(moments) - 1)], foot].mean(0)
        stays = _seen_length(ankles_mm[run, foot] - place_mm, place_mm).max() < STIR_MM
        resting[run, foot] = stays and np.ptp(moments.time_s[run]) < STIR_S
    # A foot that creeps is slow enough, but does not stay.
    first, last = moments.around(CREEP_S)
    for foot, run in _runs(resting):
        start_mm = ankles_mm[first[run].clip(run.start), foot]
        end_mm = ankles_mm[last[run].clip(None, run.stop - 1), foot]
        resting[run, foot] = _seen_length(end_mm - start_mm, start_mm) < CREEP_MM
    return resting


def _in_footprints(ankles_mm: np.ndarray, overtaken: np.ndarray, moments: Moments) -> np.ndarray:
    """While a foot is overtaken, the longest time after which it is where it was.

    What it does between is no guide: the network often loses it as the other foot passes.
    """
    resting = np.zeros_like(overtaken)
    for foot, run in _runs(overtaken):
        places_mm, times_s = ankles_mm[run, foot], moments.time_s[run]
        if np.ptp(times_s) < LONGEST_STRIDE_S:
            is_same = _seen_length(places_mm - places_mm[:, None], places_mm) < FOOTPRINT_MM
            lasts_s = is_same * (times_s - times_s[:, None])
            first, last = np.unravel_index(lasts_s.argmax(), lasts_s.shape)
            resting[run.start + first : run.start + last + 1, foot] = True
    return resting


def _velocity(places_mm: np.ndarray, moments: Moments, reach_s: float) -> np.ndarray:
    first, last = moments.around(max(reach_s, 1.1 * np.median(moments.lasts_s)))
    taken_s = (moments.time_s[last] - moments.time_s[first]).clip(1e-9)
    return (places_mm[last] - places_mm[first]) / taken_s[:, None, None]


def _seen_length(moves: np.ndarray, places: np.ndarray) -> np.ndarray:
    rays = rig.unit(places)
    away = np.vecdot(moves, rays)[..., None] * rays
    return np.linalg.norm(moves - (1 - DEPTH_SHARE) * away, axis=-1)


def _runs(resting: np.ndarray) -> list[tuple[int, slice]]:
    return [(foot, run) for foot in range(2) for run in runs(resting[:, foot])]
