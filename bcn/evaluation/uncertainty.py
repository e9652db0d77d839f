"""How good the error bars are. Leave out the pelvis, which is the origin."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bcn.prediction.calibration import LEVEL, can_hold_out, held_out_radii
from bcn.prediction.distribution import gaussian_radius, predictive_distribution

LEVELS = np.arange(1, 20) / 20
REPORTED_LEVELS = (0.5, 0.9, 0.95)
QUANTILE_SAMPLES = 200
REMOVED_SHARES = np.arange(20) / 20


def assess(
    residuals_mm: np.ndarray, covariance_mm2: np.ndarray, people: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Measures the "raw" spread, the "calibrated" one, and a "constant" radius for each joint.

    The last two are calibrated on the other people, and are left out where there are none.

    Args:
        residuals_mm: [N, J, 3], the truth less the prediction.
        covariance_mm2: [N, J, 3, 3], the model's own.
        people: [N], who is in each sample.
    """
    residuals = residuals_mm.astype(float)
    covariance = covariance_mm2.astype(float)
    errors = np.linalg.norm(residuals, axis=-1)
    spreads = np.sqrt(np.trace(covariance, axis1=-2, axis2=-1) / 3)
    shape = covariance / np.square(spreads)[..., None, None]
    results = {"raw": _measure(residuals, shape, lambda level: spreads * gaussian_radius(level))}
    if can_hold_out(people):
        results["calibrated"] = _measure(
            residuals, shape, lambda level: held_out_radii(errors, spreads, people, level)
        )
        ones = np.ones_like(spreads)
        results["constant"] = _measure(
            residuals, np.eye(3), lambda level: held_out_radii(errors, ones, people, level)
        )
    return results


def _measure(
    residuals: np.ndarray, shape: np.ndarray, radii_at: Callable[[float], np.ndarray]
) -> dict[str, Any]:
    errors = np.linalg.norm(residuals, axis=-1)
    radii = radii_at(LEVEL)
    varies = np.ptp(radii) > 0
    reliability = {float(level): float(np.mean(errors <= radii_at(level))) for level in LEVELS}
    variances = np.square(radii / gaussian_radius(LEVEL))[..., None, None]
    distribution = predictive_distribution(np.zeros_like(residuals), variances * shape)
    samples = distribution.sample(QUANTILE_SAMPLES, seed=np.zeros(2, np.int32)).numpy()
    return {
        **{f"coverage_{round(100 * level)}": reliability[level] for level in REPORTED_LEVELS},
        "mean_radius_mm": float(radii.mean()),
        # Rescaled until it covers exactly 90% here, so that methods compare at equal coverage.
        "equal_coverage_radius_mm": float(radii.mean() * np.quantile(errors / radii, LEVEL)),
        "negative_log_likelihood": float(-np.mean(distribution.log_prob(residuals))),
        "quantile_calibration_error": quantile_calibration_error(samples, residuals),
        "correlation": float(np.corrcoef(radii.ravel(), errors.ravel())[0, 1]) if varies else 0.0,
        "reliability": list(reliability.values()),
        "sparsification_mm": sparsification(errors, radii),
        "ideal_sparsification_mm": sparsification(errors, errors),
    }


def quantile_calibration_error(samples: np.ndarray, truth: np.ndarray) -> float:
    """Pierzchlewicz et al.'s measure, for samples [S, N, J, 3] and the truth [N, J, 3]."""
    centre = np.median(samples, axis=0)
    levels = np.linspace(0, 1, 21)
    bounds = np.quantile(np.linalg.norm(samples - centre, axis=-1), levels, axis=0)
    inside = np.linalg.norm(truth - centre, axis=-1) <= bounds
    return float(np.abs(np.median(inside.mean(axis=1), axis=-1) - levels).mean())


def sparsification(errors: np.ndarray, radii: np.ndarray) -> list[float]:
    """The mean error that is left after dropping each of `REMOVED_SHARES`, widest radius first."""
    ordered = errors.ravel()[np.argsort(radii.ravel(), kind="stable")]
    return [float(ordered[: round((1 - share) * len(ordered))].mean()) for share in REMOVED_SHARES]
