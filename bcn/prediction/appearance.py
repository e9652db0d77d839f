"""Telling people apart by the backbone's features and by the colours of their clothes."""

import math

import cv2
import numpy as np

from bcn.body.skeleton import SKELETON

# Each part lies between two kinds of joint, and counts for so much.
PARTS = {("head", "nose"): 0.7, ("shoulder", "hip"): 2.0, ("shoulder", "elbow"): 1.0}
PARTS |= {("hip", "knee"): 1.2, ("knee", "ankle"): 0.8}
# A logistic regression on `compare_appearances`. Fit it again when the network's weights change,
# with `python -m benchmarks.reid`.
COEFFICIENTS, INTERCEPT = np.array([14.0, 10.6, 6.0]), -21.4
LEAST_EVIDENCE, MOST_EVIDENCE = -7.0, 5.0
KEPT, EVERY_S = 16, 0.4

# [parts, end, side]; a joint with no side stands twice.
_ENDS = np.array([[np.resize(SKELETON.indices(kind), 2) for kind in part] for part in PARTS])
_ALONG = np.linspace(0.15, 0.85, 9)[:, None, None, None]
_PART_WEIGHTS = np.array(list(PARTS.values()))
# The centres of the histogram's bins in OpenCV's 8-bit Lab. Light changes more than hue does.
_BIN_CENTRES = np.linspace(0, 255, 9), np.linspace(83, 182, 12), np.linspace(83, 182, 12)
_BIN_COUNT = math.prod(map(len, _BIN_CENTRES))
_BIN_STD = 0.5  # in bins
# The columns of an appearance. Each of the last three is a unit vector.
_WEIGHT, _DIRECTIONS = 0, slice(1, 7)
_COLOURS, _FEATURES = slice(7, 7 + _BIN_COUNT), slice(7 + _BIN_COUNT, None)


def _build_bin_weights(centres: np.ndarray) -> np.ndarray:
    """Return float32 [256, bins]: the Gaussian weight of each 8-bit value in each bin."""
    offsets = np.arange(256).clip(centres[0], centres[-1])[:, None] - centres
    return np.exp(-0.5 * np.square(offsets / (centres[1] - centres[0]) / _BIN_STD), dtype="f4")


_BIN_WEIGHTS = list(map(_build_bin_weights, _BIN_CENTRES))


def describe(pixels: np.ndarray, outputs: dict[str, np.ndarray]) -> np.ndarray:
    """Compute a person's appearance from one inference pass.

    Args:
        pixels: uint8 RGB [size, size, 3], the crop.
        outputs: The engine's, for that crop.

    Returns:
        float32 [parts, columns]: how far each part is in view, its 3D direction on both sides, the
        square root of its colour histogram, and the backbone's features.
    """
    ends_px, ends_mm = outputs["pose_2d_px"][_ENDS], outputs["pose_3d_mm"][_ENDS]
    # The trunk is sampled well inside its outline.
    ends_px[1] = 0.7 * ends_px[1] + 0.3 * ends_px[1].mean(axis=1, keepdims=True)
    points = ends_px[:, 0] + _ALONG * (ends_px[:, 1] - ends_px[:, 0])
    x, y = points.clip(0, len(pixels) - 1).astype(int).T
    lab = cv2.cvtColor(pixels[y, x].swapaxes(0, 1).reshape(len(PARTS), -1, 3), cv2.COLOR_RGB2LAB)
    lightness, a, b = (weights[lab[..., axis]] for axis, weights in enumerate(_BIN_WEIGHTS))
    histograms = lightness.swapaxes(1, 2) @ (a[..., None] * b[:, :, None]).reshape(*a.shape[:2], -1)
    vectors = (
        _normalize_vectors(ends_mm[:, 1] - ends_mm[:, 0]),
        np.sqrt(histograms),
        outputs["appearance"][_ENDS].sum(axis=(1, 2)),
    )
    columns = [_normalize_vectors(each.reshape(len(PARTS), -1)) for each in vectors]
    in_view = outputs["in_view"][_ENDS].mean(axis=(1, 2))
    return np.concatenate([in_view[:, None], *columns], axis=1, dtype=np.float32)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def compare_appearances(appearances: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Compare N results of `describe` with another, over the parts that both have in view.

    Args:
        appearances: [N, parts, columns].
        other: [parts, columns].

    Returns:
        [N, 3]: the cosine of the features, the Bhattacharyya coefficient of the colours, and the
        distance between the directions. A change of posture lowers the first two for one person,
        so the third counts in favour of a match.
    """
    weights = (appearances[..., _WEIGHT] * other[:, _WEIGHT] + 1e-3) * _PART_WEIGHTS
    features, colours, directions = (
        np.vecdot(appearances[..., columns], other[:, columns])
        for columns in (_FEATURES, _COLOURS, _DIRECTIONS)
    )
    by_part = np.stack([features, colours, np.sqrt(np.abs(2 - 2 * directions))], axis=1)
    return np.vecdot(by_part, weights[:, None]) / weights.sum(axis=1, keepdims=True)


class Gallery:
    """How one person has looked lately, from several sides."""

    def __init__(self) -> None:
        self._kept = np.zeros(0, np.float32)  # [count, parts, columns]
        self._kept_s = -np.inf

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, appearance: np.ndarray, time_s: float) -> None:
        if time_s - self._kept_s >= EVERY_S:
            self._kept = np.array([*self._kept[1 - KEPT :], appearance])
            self._kept_s = time_s

    def evidence(self, appearance: np.ndarray) -> float:
        """The log of the odds that it is this person's."""
        if not self:
            return 0.0
        log_odds = compare_appearances(self._kept, appearance) @ COEFFICIENTS + INTERCEPT
        # The person is a mixture of their stored appearances, so the odds are averaged.
        return min(max(math.log(np.exp(log_odds).mean()), LEAST_EVIDENCE), MOST_EVIDENCE)
