"""Random numbers from mixtures of ranges."""

import numpy as np


def either(
    rng: np.random.Generator, count: int, *options: tuple[float, float, float]
) -> np.ndarray:
    """[count] numbers from a mixture of uniform ranges, each given as (weight, low, high)."""
    weights, low, high = np.transpose(options)
    chosen = rng.choice(len(options), count, p=weights / weights.sum())
    return rng.uniform(low[chosen], high[chosen])
