"""Each joint's predictive distribution."""

from typing import Any

import numpy as np
from scipy import stats


def gaussian_radius(level: float) -> float:
    """The radius, in deviations, that holds a share `level` of a round Gaussian in 3D."""
    return float(stats.chi(3).ppf(level))


def predictive_distribution(pose_mm: np.ndarray, covariance_mm2: np.ndarray) -> Any:
    """A `tfp.distributions.MultivariateNormalTriL` from means [..., 3] and [..., 3, 3]."""
    import tensorflow_probability as tfp

    # A point, such as the pelvis, or a few draws in a plane would have no Cholesky factor.
    size_mm2 = np.trace(covariance_mm2, axis1=-2, axis2=-1)[..., None, None]
    floor = 1e-6 * (1 + size_mm2) * np.eye(3)
    scale = np.linalg.cholesky(covariance_mm2 + floor)
    return tfp.distributions.MultivariateNormalTriL(pose_mm.astype(float), scale)
