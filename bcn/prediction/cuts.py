"""Detecting cuts in a video from its pixels, with no inference.

A cut is a spike in the distance between consecutive frames. A flash changes the brightness and not
the structure that the distance compares. A pan or a passing occluder lasts for several frames.
A repeated frame counts as a dropped one, so that it does not lower the baseline for a spike.
"""

import enum
from collections import deque
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from bcn.prediction.thumbnails import (
    MIN_SCENE_DISTANCE,
    Thumbnail,
    compare_structures,
    compute_distance,
    make_thumbnail,
    register_thumbnails,
)

# A camera shift at this speed, in frame lengths per second, adds 1 to a baseline distance.
MAX_PAN_SPEED = 4.0
# The distances in these intervals before and after a frame are the baseline for its own.
HISTORY_S, CONFIRMATION_S = 0.2, 0.09
MIN_JUMP_DISTANCE, MIN_SPIKE_RATIO = 0.2, 2.5  # set on the clips of `benchmarks.cuts`
MIN_ENERGY_RATIO = 0.3  # a frame that keeps less structure than this is saturated or covered
# Compression makes a repeated frame differ about as much as one of a still scene does. So a repeat
# must also have a small ratio to the distance of the last new frame: real motion stops gradually.
MAX_REPEAT_DISTANCE, MAX_REPEAT_RATIO = 0.003, 0.2
MAX_REPEAT_S = 2.0  # a frame that repeats for longer is a still scene
MAX_EXTRAPOLATION_S = 0.35  # a baseline distance grows with the interval, up to this one


class CutState(enum.Enum):
    """Whether a shot ends at the latest frame."""

    NONE = enum.auto()
    PENDING = enum.auto()
    CONFIRMED = enum.auto()


class CutDetector:
    """Tests the latest frame for a spike, and confirms a candidate by the frames that follow.

    Attributes:
        repeat_duration_s: How long the previous frame had been repeated.
    """

    def __init__(self) -> None:
        self._thumbnails: deque[Thumbnail] = deque()
        self.repeat_duration_s = self._time_s = self._new_frame_distance = 0.0
        self._is_repeat = False
        # The two frames around a candidate cut, and the mask in which they differ.
        self._candidate: tuple[Thumbnail, Thumbnail, np.ndarray] | None = None

    def add_frame(self, image: np.ndarray, time_s: float) -> CutState:
        """Add the next frame, and test the candidate cut, if there is one.

        Args:
            image: uint8 RGB [H, W, 3]. Its size and aspect ratio may change.
            time_s: Later than that of the previous frame.

        Returns:
            PENDING until the frames of CONFIRMATION_S have followed the candidate.
        """
        latest = make_thumbnail(image, time_s)
        if self._thumbnails and self._thumbnails[-1].gray.shape != latest.gray.shape:
            self._thumbnails = deque(register_thumbnails(list(self._thumbnails), latest))
            self._candidate = None
        self._add_thumbnail(latest)
        if self._candidate is None:
            return CutState.NONE
        (before, after, mask), thumbnails = self._candidate, self._thumbnails
        if not self._is_repeat and not _is_spike(before, after, [thumbnails[-2], latest], mask):
            self._candidate = None
            return CutState.NONE
        if time_s - after.time_s < CONFIRMATION_S:
            return CutState.PENDING
        # The next shot's baseline must not include this cut.
        self._thumbnails = deque(each for each in thumbnails if each.time_s >= after.time_s)
        self._candidate = None
        return CutState.CONFIRMED

    def _add_thumbnail(self, latest: Thumbnail) -> None:
        """Append `latest`, or if it is a repeat, replace the last thumbnail and keep its time."""
        thumbnails, self._is_repeat = self._thumbnails, False
        if thumbnails:
            last = thumbnails[-1]
            self.repeat_duration_s = self._time_s - last.time_s
            distance = compare_structures(last.structure, latest.structure, self._build_mask(None))
            max_distance = min(MAX_REPEAT_DISTANCE, MAX_REPEAT_RATIO * self._new_frame_distance)
            self._is_repeat = distance < max_distance and self.repeat_duration_s < MAX_REPEAT_S
            if not self._is_repeat:
                self._new_frame_distance = distance
        self._time_s = latest.time_s
        if self._is_repeat:
            latest = replace(latest, time_s=thumbnails.pop().time_s)
        thumbnails.append(latest)
        while len(thumbnails) > 3 and thumbnails[-2].time_s - thumbnails[1].time_s >= HISTORY_S:
            thumbnails.popleft()

    def has_view_changed(self) -> bool:
        """Test whether most of the latest frame differs from the previous one, as in a fast pan."""
        return not self._is_repeat and self._new_frame_distance >= MIN_SCENE_DISTANCE

    def has_spike(self, boxes_xywh: np.ndarray | None = None) -> bool:
        """Test whether the latest frame differs from the previous one far more than is usual.

        Args:
            boxes_xywh: [N, 4] in pixels, the regions to compare. None is the whole frame.

        Returns:
            False also for a repeat, and until the shot's earlier frames span HISTORY_S.
        """
        *history, latest = self._thumbnails
        if self._is_repeat or not history:
            return False
        if history[-1].time_s + self.repeat_duration_s - history[0].time_s < HISTORY_S:
            return False
        mask = self._build_mask(boxes_xywh)
        min_distance = MIN_SCENE_DISTANCE if boxes_xywh is None else MIN_JUMP_DISTANCE
        # Alignment can only lower the distance, and most frames do not need it.
        if compare_structures(history[-1].structure, latest.structure, mask) < min_distance:
            return False
        energies = [float(np.square(each.structure).mean()) for each in (history[-1], latest)]
        return (
            min(energies) > MIN_ENERGY_RATIO * max(energies)
            and compute_distance(history[-1], latest, mask) >= min_distance
            and _is_spike(history[-1], latest, history, mask)
        )

    def propose_cut(self, boxes_xywh: np.ndarray | None = None) -> CutState:
        """Make the latest frame the candidate cut, if it has a spike.

        Args:
            boxes_xywh: As for `has_spike`.

        Returns:
            PENDING if it is now the candidate, or else NONE.
        """
        if not self.has_spike(boxes_xywh):
            return CutState.NONE
        *_, before, after = self._thumbnails
        # Repeats before a cut must not scale up the motion of the next shot.
        before = replace(before, time_s=before.time_s + self.repeat_duration_s)
        self._candidate = before, after, self._build_mask(boxes_xywh)
        return CutState.PENDING

    def _build_mask(self, boxes_xywh: np.ndarray | None) -> np.ndarray:
        latest = self._thumbnails[-1]
        mask = np.full(latest.structure.shape, boxes_xywh is None, np.uint8)
        for box in () if boxes_xywh is None else latest.scale * boxes_xywh:
            cv2.rectangle(mask, np.ceil(box).astype(int).tolist(), [1], cv2.FILLED)
        return mask


def _is_spike(
    before: Thumbnail, after: Thumbnail, baseline: list[Thumbnail], mask: np.ndarray
) -> bool:
    """Test the distance from `before` to `after` against each between frames of `baseline`."""
    limit = compute_distance(before, after, mask) / MIN_SPIKE_RATIO
    interval_s = min(after.time_s - before.time_s, MAX_EXTRAPOLATION_S)
    for first, second in pairwise(baseline):
        # More changes across dropped or repeated frames.
        interval_ratio = max(1.0, interval_s / (second.time_s - first.time_s))
        if interval_ratio * compute_distance(first, second, mask, MAX_PAN_SPEED) >= limit:
            return False
    return True
