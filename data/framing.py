"""How a camera and a crop might frame a person, at random. Renders and photographs share it."""

import numpy as np

from bcn.body import crop
from bcn.data.mixtures import either

NO_EDGES = np.array([-np.inf, -np.inf, np.inf, np.inf])
# For left, top, right and bottom: how often the picture cuts the person, and how much it keeps.
CUT_SHARES = np.array([0.02, 0.025, 0.02, 0.2])
LEAST_KEPT = np.array([0.55, 0.6, 0.55, 0.2])
CLOSE_MARGIN = 1.5


def random_framing(
    outline: np.ndarray,
    edges: np.ndarray,
    rng: np.random.Generator,
    least_side: np.ndarray,
    cutting: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Windows [N, 3] on what stays in view, and the picture's new edges [N, 4].

    Args:
        outline: [N, points, 2] that cover each person, NaN where unknown, in any unit.
        edges: [N, 4] or [4]: left, top, right and bottom of the picture.
        least_side: [N], the smallest window that still shows enough detail.
        cutting: Scales how often people are cut.
    """
    count = len(outline)
    box = crop.box_within(outline, edges)
    low, size = box[:, :2], box[:, 2:]
    kept = rng.uniform(LEAST_KEPT, 0.97, (count, 4)) * np.tile(size, 2)
    cuts = np.hstack([low + size - kept[:, :2], low + kept[:, 2:]])
    cut = intersect(edges, np.where(rng.random((count, 4)) < cutting * CUT_SHARES, cuts, NO_EDGES))
    enough = crop.within(outline, cut).sum(axis=1) >= 0.15 * crop.within(outline, edges).sum(axis=1)
    edges = np.where(enough[:, None], cut, edges)
    box = crop.box_within(outline, edges)

    # Mostly the crop that prediction settles on; else the wide views that it starts from.
    margin = either(rng, count, (17, 1.08, 1.4), (1, 0.8, 1.08), (1.4, 1.4, 2.2), (0.6, 2.2, 4.5))
    margin = np.maximum(margin, least_side / box[:, 2:].max(axis=1).clip(1e-6))
    window = crop.window_around(box, margin[:, None])
    slack = 0.04 + 0.4 * (1 - CLOSE_MARGIN / margin).clip(0)
    window[:, :2] += (slack * window[:, 2])[:, None] * rng.uniform(-1, 1, (count, 2))

    # A crop often passes the picture's edge somewhere beyond the person.
    person = np.hstack([box[:, :2], box[:, :2] + box[:, 2:]])
    beyond = person + rng.random((count, 4)) * (crop.edges_of(window) - person)
    passes = rng.random((count, 4)) < np.where(margin < CLOSE_MARGIN, 0.06, 0.45)[:, None]
    passes &= (beyond - person) * [-1, -1, 1, 1] > 0
    return window, intersect(edges, np.where(passes, beyond, NO_EDGES))


def intersect(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The edges [..., 4] of what two rectangles share."""
    return np.where([1, 1, 0, 0], np.maximum(edges, others), np.minimum(edges, others))
