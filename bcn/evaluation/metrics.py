"""Pose errors. Poses are [N, J, 3] in mm."""

from collections.abc import Mapping, Sequence

import numpy as np

from bcn.body.geometry import procrustes
from bcn.data.human36m import ACTIVITIES


def mpjpe(poses: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each sample's mean distance per joint: [N]."""
    return np.linalg.norm(poses - targets, axis=-1).mean(axis=-1)


def pa_mpjpe(poses: np.ndarray, targets: np.ndarray, reflection: bool = False) -> np.ndarray:
    """`mpjpe` after each pose is aligned to its target."""
    return mpjpe(procrustes(poses.astype(float), targets.astype(float), reflection), targets)


def by_activity(errors: np.ndarray, activities: np.ndarray) -> dict[str, float]:
    """The mean of `errors` [N] for each activity, in the paper's order."""
    present = np.unique(activities).tolist()
    order = [*(a for a in ACTIVITIES if a in present), *(a for a in present if a not in ACTIVITIES)]
    return {activity: float(errors[activities == activity].mean()) for activity in order}


def average_and_deviation(
    per_activity: Mapping[str, float] | Sequence[float],
) -> tuple[float, float]:
    """The paper's last two rows: the mean of the activities, and their population deviation."""
    values = list(per_activity.values() if isinstance(per_activity, Mapping) else per_activity)
    return float(np.mean(values)), float(np.std(values))
