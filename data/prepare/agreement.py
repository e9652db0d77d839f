"""Statistics of the agreement between labelled and predicted 2D poses, with no inference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import bdtrc

from bcn.body.crop import within
from bcn.body.skeleton import SKELETON

# The joints that every labelling convention defines alike: the limbs and the nose.
COMPARED_JOINTS = [i for i, name in enumerate(SKELETON.joints) if "_" in name or name == "nose"]
# A predicted joint matches a label within this fraction of the longer side of the person's box.
MATCH_RADIUS = 0.1
MIN_JOINT_COUNT = 4  # of labelled joints in a person who is compared
# The null hypothesis for correct labels: the model disagrees with at most this fraction of people.
MAX_DISAGREEMENT_RATE = 0.4
SIGNIFICANCE = 0.01

_MIN_SCORE_GAIN = 0.25  # by which a correction must beat the labels as they are
_SCALE_FACTORS = np.geomspace(1 / 8, 8, 121)


@dataclass(frozen=True)
class Comparison:
    """One person's labels beside the model's poses.

    Attributes:
        labels_px: [17, 2], x right and y down in the image; NaN where a joint is not compared.
        predictions_px: [P, 17, 2], likewise, for each of the P people that the model found.
        box_sides_px: [P], the longer side of each of their boxes.
        image_size_px: [2], width and height.
    """

    labels_px: np.ndarray
    predictions_px: np.ndarray
    box_sides_px: np.ndarray
    image_size_px: np.ndarray

    def compute_distances(self, labels_px: np.ndarray) -> np.ndarray:
        """Compute [P, 17, 17] in box sides, from `labels_px` to each predicted joint (last axis).

        A label that is NaN or outside the image has distances of NaN.
        """
        offsets_px = self._mask_outside(labels_px)[:, None] - self.predictions_px[:, None]
        return np.linalg.norm(offsets_px, axis=-1) / self.box_sides_px[:, None, None]

    def score_labels(self, labels_px: np.ndarray) -> float:
        """Return the fraction of `labels_px` [17, 2] that match on the best-matching person."""
        matches = self.compute_distances(labels_px) < MATCH_RADIUS
        match_counts = np.trace(matches, axis1=1, axis2=2)
        joint_count = np.isfinite(self._mask_outside(labels_px)).all(axis=-1).sum()
        return match_counts.max(initial=0) / max(joint_count, MIN_JOINT_COUNT)

    def _mask_outside(self, labels_px: np.ndarray) -> np.ndarray:
        is_inside = within(labels_px, np.array([0, 0, *self.image_size_px]))
        return np.where(is_inside[:, None], labels_px, np.nan)

    @property
    def is_match(self) -> bool:
        """Whether at least half of the labelled joints match."""
        return self.score_labels(self.labels_px) >= 0.5


def is_disagreement_significant(disagreement_count: int, person_count: int) -> bool:
    """Return whether a one-sided binomial test rejects `MAX_DISAGREEMENT_RATE`."""
    return compute_p_value(disagreement_count, person_count, MAX_DISAGREEMENT_RATE) < SIGNIFICANCE


def compute_p_value(count: int, trial_count: int, probability: float) -> float:
    """Compute the probability of `count` or more successes in `trial_count` Bernoulli trials."""
    return float(bdtrc(count - 1, trial_count, probability))


def find_confused_joints(comparisons: Sequence[Comparison]) -> dict[int, int]:
    """Find the labelled joints that match another predicted joint more often than their own.

    This is a sign test for each pair of joints, so it detects an error in only two keypoints,
    which leaves most of each person's joints in agreement.

    Args:
        comparisons: Each with at most one prediction, made in the labelled person's box.

    Returns:
        The index of the predicted joint that each such labelled joint lies on, by its own index.
    """
    distances = np.concatenate([each.compute_distances(each.labels_px) for each in comparisons])
    own_distances = np.diagonal(distances, axis1=1, axis2=2)[..., None]
    # A joint wins if it matches the label and is under half as far from it as its rival.
    wins = (distances < np.minimum(MATCH_RADIUS, own_distances / 2)).sum(axis=0)
    losses = (own_distances < np.minimum(MATCH_RADIUS, distances / 2)).sum(axis=0)
    confused = {}
    for joint in COMPARED_JOINTS:
        other = COMPARED_JOINTS[(wins - losses)[joint, COMPARED_JOINTS].argmax()]
        win_count = wins[joint, other]
        if compute_p_value(win_count, win_count + losses[joint, other], 0.5) < SIGNIFICANCE:
            confused[joint] = other
    return confused


def describe_confused_joints(confused: dict[int, int]) -> str:
    """Return the likely cause of a non-empty result of `find_confused_joints`."""
    joint, other = next(iter(confused.items()))
    example = f"{SKELETON.joints[joint]} lies on the {SKELETON.joints[other]}"
    if all(SKELETON.mirror[joint] == other for joint, other in confused.items()):
        return f"left and right are swapped ({example})"
    return f"the keypoints are in another order than their names say ({example})"


def find_coordinate_error(comparisons: Sequence[Comparison]) -> str | None:
    """Find a change of coordinates after which at least half of all labelled joints match.

    Args:
        comparisons: Each with the predictions for everyone in the image.

    Returns:
        The error that the best such change corrects, or None if there is none.
    """
    scores = {
        cause: np.mean([c.score_labels(correct(c.labels_px, c.image_size_px)) for c in comparisons])
        for cause, correct in _list_corrections()
    }
    best = max(scores, key=scores.__getitem__)
    uncorrected_score = np.mean([each.score_labels(each.labels_px) for each in comparisons])
    return best if scores[best] >= max(0.5, uncorrected_score + _MIN_SCORE_GAIN) else None


def _list_corrections() -> Iterator[tuple[str, Callable[[np.ndarray, np.ndarray], np.ndarray]]]:
    """Yield each error with its correction, a function of points [17, 2] and image size [2]."""
    yield "the coordinates are from 0 to 1", lambda xy, size: xy * size
    yield "the coordinates are in per cent", lambda xy, size: xy * size / 100
    yield "left and right are swapped", lambda xy, size: xy[SKELETON.mirror]
    yield "x and y are swapped", lambda xy, size: xy[:, ::-1]
    yield "normalized x and y are swapped", lambda xy, size: (xy / size)[:, ::-1] * size
    yield "y is measured from the bottom", lambda xy, size: xy * [1, -1] + size * [0, 1]
    yield "x is measured from the right", lambda xy, size: xy * [-1, 1] + size * [1, 0]
    yield (
        "the images are mirrored",
        lambda xy, size: xy[SKELETON.mirror] * [-1, 1] + size * [1, 0],
    )
    rotated = "the images are rotated {} degrees clockwise from their labels, as by an EXIF tag"
    yield rotated.format(90), lambda xy, size: xy[:, ::-1] * [-1, 1] + size * [1, 0]
    yield rotated.format(180), lambda xy, size: size - xy
    yield rotated.format(270), lambda xy, size: xy[:, ::-1] * [1, -1] + size * [0, 1]
    for factor in _SCALE_FACTORS:
        cause = f"the scale is wrong: the images are about {factor:.2g} times the labelled size"
        yield cause, partial(lambda xy, size, factor: xy * factor, factor=factor)
