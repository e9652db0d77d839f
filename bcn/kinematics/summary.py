"""The figures that sum a movement up."""

import numpy as np

from bcn.kinematics.rig import place
from bcn.kinematics.track import runs

# A repetition swings this share of the angle's range, this far, and further than it may be off.
SWING_SHARE, LEAST_SWING_DEG = 0.5, 15.0
LINE_S = 0.5  # a path is measured in straight lines of this time, which leave out its jitter
LEAST_STEP_MM = 60  # in that time, of the point between the ankles


def summarise_angle(
    time_s: np.ndarray, angle_deg: np.ndarray, half_width_deg: np.ndarray
) -> dict[str, float | None]:
    """Values are None for what was not seen, and for the repetitions of what does not repeat."""
    names = "min_deg", "max_deg", "range_deg", "interval_deg", "repetitions", "period_s"
    known = np.isfinite(angle_deg)
    if not known.any():
        return dict.fromkeys(names)
    known_deg, half_deg = angle_deg[known], half_width_deg[known].mean()
    extents_deg = known_deg.min(), known_deg.max(), np.ptp(known_deg), 2 * half_deg

    usual_deg = np.ptp(np.percentile(known_deg, [1, 99]))
    swing_deg = max(SWING_SHARE * usual_deg, LEAST_SWING_DEG, half_deg)
    ends_s = [time_s[run][falls(angle_deg[run], swing_deg)] for run in runs(known)]
    count, periods_s = sum(map(len, ends_s)), np.concatenate(list(map(np.diff, ends_s)))
    figures = (
        *(round(float(extent), 1) for extent in extents_deg),
        count if count > 1 else None,
        round(float(np.median(periods_s)), 2) if periods_s.size else None,
    )
    return dict(zip(names, figures, strict=True))


def falls(values: np.ndarray, swing: float) -> list[int]:
    """Where the values have fallen by `swing` from a peak, having risen as far since the last."""
    found, falling, extreme = [], False, -np.inf
    for index, value in enumerate(values.tolist()):
        extreme = min(extreme, value) if falling else max(extreme, value)
        if abs(value - extreme) >= swing:
            falling, extreme = not falling, value
            found += [index] * falling
    return found


def summarise_path(time_s: np.ndarray, joints_mm: np.ndarray) -> dict[str, float | None]:
    """Of the pelvis over the floor while the feet go too. Unknown joints [N, 17, 3] are NaN."""
    places_mm = np.hstack([place(joints_mm, name)[:, ::2] for name in ("hip", "ankle")])
    lengths_m, taken_s = [], []
    for run in runs(np.isfinite(places_mm).all(axis=1)):
        start_s, end_s = time_s[run][[0, -1]]
        marks_s = np.linspace(start_s, end_s, 1 + max(1, round((end_s - start_s) / LINE_S)))
        moves_mm = np.diff([np.interp(marks_s, time_s[run], each) for each in places_mm[run].T])
        pelvis_mm, feet_mm = np.hypot(*moves_mm[:2]), np.hypot(*moves_mm[2:])
        lengths_m += list(pelvis_mm * (feet_mm > LEAST_STEP_MM) / 1000)
        taken_s += list(np.diff(marks_s))
    names = "distance_m", "mean_speed_m_s", "top_speed_m_s"
    if not sum(taken_s):
        return dict.fromkeys(names)
    speeds = np.divide(lengths_m, np.maximum(taken_s, LINE_S / 2))
    figures = sum(lengths_m), sum(lengths_m) / sum(taken_s), speeds.max()
    return {name: round(float(figure), 2) for name, figure in zip(names, figures, strict=True)}
