"""From a recording to each person's motion: at every frame, in the world, with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from bcn.kinematics import intervals, rig
from bcn.kinematics.angles import ANGLES, NEEDS, joint_angles_deg
from bcn.kinematics.costs import FLOOR, FOCAL, Fit
from bcn.kinematics.fit import fit_skeleton
from bcn.kinematics.motion import Motion
from bcn.kinematics.recording import Recording
from bcn.kinematics.rig import RIG, Posed
from bcn.kinematics.stance import ANKLES
from bcn.kinematics.steadiness import LOOK_EVERY_S, first_move_s
from bcn.kinematics.track import (
    FEWEST_POSES,
    SHORTEST_STRETCH_S,
    Moments,
    stretches,
    without_hidden_legs,
)

AVERAGE_HEIGHT_M = 1.70
TRAVELS_MM = 1000  # someone who ends this far from their start has a direction of travel


@dataclass(frozen=True)
class Measured:
    """A track's fit at the N frames from its first to its last, before calibration and scale.

    Attributes:
        fit: At the frames. In a long gap it holds what came before.
        footing: [N, 2], how far each foot is planted, from 0 to 1.
        known: Bool [N, 17]: whether each joint is seen, or bridged over a short gap.
        seen: Bool [N, 17].
        spread_deg, slack_deg: [N, angles]; see `intervals.bounds_deg`.
        moved_s: When the camera first moves, if it does.
    """

    frame: np.ndarray
    fit: Fit
    footing: np.ndarray
    known: np.ndarray
    seen: np.ndarray
    spread_deg: np.ndarray
    slack_deg: np.ndarray
    moved_s: float | None
    notes: list[str]


def motions(recording: Recording, height_m: float | None = None) -> Iterator[Motion]:
    """Of everyone whose track lasts. `height_m` is that of whoever fills the video most."""
    tracks = {n: t for n, t in recording.tracks.items() if stretches(t.frame, recording.time_s)}
    presence = {n: np.square(t.box_xywh[:, 2:].max(axis=1)).sum() for n, t in tracks.items()}
    main = max(presence, key=presence.__getitem__, default=None)
    for person in tracks:
        measured = measure(recording, person)
        if height_m and person == main:
            yield in_the_world(measured, recording, person, height_m)
            continue
        why = f"The height given is person {main}'s" if height_m else "--height-m gives true ones"
        note = f"Lengths are those of an average adult, {AVERAGE_HEIGHT_M:.2f} m tall. {why}."
        measured.notes.insert(0, note)
        yield in_the_world(measured, recording, person, AVERAGE_HEIGHT_M)


def measure(recording: Recording, person: int) -> Measured:
    times_s = recording.time_s
    track = without_hidden_legs(recording.tracks[person], times_s)
    parts = stretches(track.frame, times_s)
    frame = np.arange(parts[0][0], parts[-1][-1] + 1)
    time_s, fitted = times_s[frame], np.isin(frame, np.concatenate(parts))
    looks_s = recording.drifts[:, 0]
    drifts = recording.drifts[(looks_s >= time_s[0] - LOOK_EVERY_S) & (looks_s <= time_s[-1])]
    moved_s = first_move_s(drifts)

    moments = Moments.of(track, times_s)
    fit = fit_skeleton(moments, recording.camera, recording.focal_known, moved_s is None)

    def linear(values: np.ndarray) -> np.ndarray:
        return np.transpose([np.interp(time_s, moments.time_s, each) for each in values.T])

    def cubic(values: np.ndarray) -> np.ndarray:
        filled = np.empty((len(frame), *values.shape[1:]))
        for frames, part in zip(parts, moments.parts, strict=True):
            curve = CubicSpline(moments.time_s[part], values[part])(times_s[frames])
            filled[frames - frame[0]] = curve
        last_fitted = np.maximum.accumulate(fitted * np.arange(len(frame)))
        return filled[last_fitted]

    own, base = cubic(fit.own), cubic(fit.base)
    own[:, 3:] = own[:, 3:].clip(rig.LEAST_RAD, rig.MOST_RAD)
    base, planted = rig.axes_from(base[..., 0], base[..., 1]), linear(fit.planted) > 0.99

    known, seen = np.zeros((2, len(times_s), track.visible.shape[1]), bool)
    seen[track.frame] = track.visible > 0.5
    for joint, its_seen in enumerate(seen.T):
        for frames in stretches(np.flatnonzero(its_seen), times_s):
            # A joint that only flickers into the picture is a guess that strayed there.
            known[frames, joint] = its_seen[frames].mean() > 0.5
    known, seen = known[frame], seen[frame]
    slack_deg = intervals.bridging_deg(time_s, _by_angle(seen))
    if not (has_stood := intervals.has_stood(fit, moments)):
        slack_deg = np.hypot(slack_deg, linear(intervals.unknown_up_deg(fit)))
    return Measured(
        frame,
        replace(fit, own=own, base=base, planted=planted & known[:, ANKLES]),
        linear(moments.smoothed(fit.planted, 0.15)),
        known,
        seen,
        linear(intervals.spreads_deg(fit, moments)),
        slack_deg,
        moved_s,
        [
            *recording.notes,
            *_notes_on_the_world(known, drifts, moved_s, has_stood, bool(fit.planted.any())),
            *_notes_on_empty_cells(track.frame, parts, times_s, _by_angle(known[fitted])),
        ],
    )


def _by_angle(by_joint: np.ndarray) -> np.ndarray:
    """Bool [N, angles]: whether bool [N, 17] holds for all the joints that the angle needs."""
    return np.column_stack([by_joint[:, joints].all(axis=1) for joints in NEEDS.values()])


def _notes_on_the_world(
    known: np.ndarray, drifts: np.ndarray, moved_s: float | None, has_stood: bool, has_footing: bool
) -> list[str]:
    notes = []
    if moved_s is not None:
        notes.append(
            f"The camera moves, as first seen at {moved_s:.1f} s, so there is no path or distance, "
            "and trunk lean includes any change in its tilt. For those, stand it on something, or "
            "cut the video to where it is still."
        )
    elif 2 * np.isnan(drifts[1:, 1]).sum() > len(drifts):
        notes.append(
            "Too little background shows whether the camera moves. It is taken to be still."
        )
    if not known[:, ANKLES].any():
        notes.append("The feet are hidden or cut off, so the floor is a guess, with no distance.")
    elif moved_s is None and not has_footing:
        notes.append("No foot is ever planted, so the floor is put under the lowest ankles.")
    if not has_stood:
        notes.append("The person is never seen standing upright, so up assumes a level camera.")
    return notes


def _notes_on_empty_cells(
    found: np.ndarray, parts: list[np.ndarray], times_s: np.ndarray, has_angle: np.ndarray
) -> list[str]:
    """From the frames in which the person is found, those fitted, and bool [fitted, angles]."""
    notes = []
    if gaps_s := [times_s[after[0]] - times_s[before[-1]] for before, after in pairwise(parts)]:
        notes.append(
            f"The person is lost for {sum(gaps_s):.1f} s in all, which the figures leave out."
        )
    if (glimpses := np.setdiff1d(found, np.concatenate(parts))).size:
        notes.append(
            f"Glimpses of under {SHORTEST_STRETCH_S} s or {FEWEST_POSES} frames are left empty, "
            f"the first at {times_s[glimpses[0]]:.1f} s."
        )
    if not has_angle.any():
        notes.append(
            "There are no angles, since none has all its joints in the picture. Those of the "
            "shoulders and the trunk need the hips too. Film the whole person."
        )
    elif not has_angle.all():
        notes.append(
            "An angle is empty while any of its joints is hidden or cut off, and the figures "
            "leave that time out. In the animation, such limbs are guesses."
        )
    return notes


def in_the_world(measured: Measured, recording: Recording, person: int, height_m: float) -> Motion:
    fit, known = measured.fit, measured.known
    posed, up = fit.posed(), fit.up
    joints_mm = posed.joints_mm + fit.own[:, None, :3]
    points_px = fit.shared[FOCAL] * joints_mm[..., :2] / joints_mm[..., 2:].clip(1)

    angles_deg = joint_angles_deg(joints_mm, up, posed.hinge_axes())
    angles_deg[~_by_angle(known)] = np.nan
    low_deg, high_deg = intervals.bounds_deg(
        angles_deg, intervals.shipped_factors(), measured.spread_deg, measured.slack_deg
    )

    scale = 1000 * height_m / rig.height_mm(fit.lengths_mm)
    has_path = measured.moved_s is None
    to_world = _world_axes(posed, joints_mm[-1, 0] - joints_mm[0, 0], up, has_path)
    joints_mm = scale * joints_mm @ to_world.T
    lowest_mm = joints_mm[:, ANKLES, 1].min(axis=1)
    level_mm = scale * fit.shared[FLOOR] if fit.planted.any() else np.percentile(lowest_mm, 20)
    under_mm = np.column_stack([joints_mm[:, 0, 0], lowest_mm, joints_mm[:, 0, 2]])
    if has_path:
        under_mm[:] = under_mm[0, 0], level_mm, under_mm[0, 2]
    under_mm[:, 1] -= 1000 * height_m * rig.ANKLE_SHARE
    joints_mm -= under_mm[:, None]

    def named(values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(ANGLES, values.T, strict=True))

    return Motion(
        person=person,
        frame=measured.frame,
        time_s=recording.time_s[measured.frame],
        joints_mm=np.where(known[..., None], joints_mm, np.nan),
        angles_deg=named(angles_deg),
        low_deg=named(low_deg),
        high_deg=named(high_deg),
        bridged=(_by_angle(known) & ~_by_angle(measured.seen)).any(axis=1),
        planted=fit.planted,
        has_path=has_path,
        height_m=height_m,
        focal_px=float(fit.shared[FOCAL]),
        camera_to_world=np.vstack([np.column_stack([to_world, -under_mm[0]]), [0, 0, 0, 1]]),
        notes=measured.notes,
        bone_lengths_mm=dict(zip(rig.BONES, (scale * fit.lengths_mm).tolist(), strict=True)),
        root_mm=joints_mm[:, 0],
        rotations=_rotations(to_world @ posed.turns, measured.footing),
        points_px=np.where(known[..., None], points_px + recording.camera.centre_px, np.nan),
        recording=recording,
    )


def _world_axes(posed: Posed, travel_mm: np.ndarray, up: np.ndarray, has_path: bool) -> np.ndarray:
    """Rows [3, 3] in the camera's axes: forward, up and right."""
    left = np.cross(up, travel_mm)
    if not has_path or np.linalg.norm(left) < TRAVELS_MM:
        left = posed.turns[:, 0, :, 0].mean(axis=0)
    left, up, forward = rig.upright_axes(up, left).T
    return np.array([forward, up, -left])


def _rotations(turns: np.ndarray, footing: np.ndarray) -> np.ndarray:
    """Local quaternions. No toes are seen, so a foot follows its shin, or lies flat if planted."""
    for side, share in zip(("left", "right"), footing.T[..., None], strict=True):
        foot = turns[:, RIG.index(f"{side}_ankle")]
        foot[:] = rig.upright_axes((1 - share) * foot[..., 1] + share * [0, 1, 0], foot[..., 0])
    local = turns[:, RIG.parents].mT @ turns
    local[:, 0] = turns[:, 0]
    quaternions = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_quat().reshape(len(turns), -1, 4)
    # Of a rotation's two quaternions, the one nearer the last, so that players turn the short way.
    flips = np.vecdot(quaternions[1:], quaternions[:-1]) < 0
    quaternions[1:] *= np.cumprod(1 - 2 * flips, axis=0)[..., None]
    return quaternions
