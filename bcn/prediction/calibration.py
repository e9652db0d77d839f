"""Split conformal calibration: from a model's raw spread to a radius that holds the truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

LEVEL = 0.9
RADIUS_PER_DEVIATION = 2.5003  # of the ball that holds 90% of a round Gaussian in 3D
DRAWS = 50
MIN_SAMPLES = 20  # with fewer, the 95% quantile has no finite bound
# In multiples of a joint's median spread. The largest is nearly a constant radius.
FLOORS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)


@dataclass(frozen=True)
class Calibration:
    """The radius of joint j is `factors[j] * (spread + floors_mm[j])`.

    Attributes:
        source: The data and the people that it was measured on.
    """

    factors: Sequence[float]
    floors_mm: Sequence[float]
    source: str = ""

    def radii_mm(self, spreads_mm: Any) -> Any:
        """For an array or tensor [..., J]."""
        factors, floors_mm = np.array([self.factors, self.floors_mm], np.float32)
        return (spreads_mm + floors_mm) * factors


def calibrate(
    errors_mm: np.ndarray,
    spreads_mm: np.ndarray,
    level: float = LEVEL,
    floors: Sequence[float] = FLOORS,
    source: str = "",
) -> Calibration:
    """The calibration that holds the error with chance `level`, and tracks it best.

    Args:
        errors_mm: [N, J], on people who were not trained on. A joint with no labels is all NaN,
            and takes the factor of the others together.
        spreads_mm: [N, J].
        floors: To choose from. A floor tempers a spread that says little about the error.
    """
    labelled = ~np.isnan(errors_mm).any(axis=0)
    candidates = []
    for floor in floors:
        floors_mm = floor * np.median(spreads_mm, axis=0)
        scores = (errors_mm / (spreads_mm + floors_mm))[:, labelled]
        factors = np.full(len(labelled), _upper_bound(scores.ravel(), level))
        factors[labelled] = _upper_bound(scores, level)
        candidates.append(Calibration(factors.tolist(), floors_mm.tolist(), source))

    def quantile_loss(candidate: Calibration) -> float:
        # The smallest mean radius would instead be bought by covering hard frames too little.
        excess_mm = (errors_mm - candidate.radii_mm(spreads_mm))[:, labelled]
        return float(np.maximum(level * excess_mm, (level - 1) * excess_mm).mean())

    return min(candidates, key=quantile_loss)


def _upper_bound(scores: np.ndarray, level: float) -> Any:
    rank = math.ceil((len(scores) + 1) * level - 1e-9)
    return np.partition(scores, rank - 1, axis=0)[rank - 1]


def held_out_radii(
    errors: np.ndarray, spreads: np.ndarray, people: np.ndarray, level: float = LEVEL
) -> np.ndarray:
    """Radii [N, J], each calibrated on everyone but its own one of `people` [N]."""
    radii = np.empty_like(spreads)
    for person in np.unique(people):
        own = people == person
        radii[own] = calibrate(errors[~own], spreads[~own], level).radii_mm(spreads[own])
    return radii


def can_hold_out(people: np.ndarray) -> bool:
    """Whether leaving out any one person leaves enough samples to calibrate on."""
    return len(people) - np.unique(people, return_counts=True)[1].max() >= MIN_SAMPLES
