"""One person through a video: where they are going, what they look like, and how to look."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.prediction.appearance import Gallery
from bcn.prediction.model import GRID
from bcn.prediction.sighting import Sighting, View

# Around the bones, to take in the body's outline; and further around the quick wrists and ankles.
REACH_MM, END_REACH_MM = 200, 280
PATCH_RANGE_MM = 70, 150  # from a head and shoulders to someone standing
ENDS = SKELETON.indices("wrist", "ankle")
# A view is kept until a joint moves this share of it. A new crop moves a still person's joints.
HELD_SHIFT = 0.04
# Each joint keeps its own pace for a moment, and after that the body keeps its steadier one.
JOINT_PACE_S, MOMENT_S, BODY_PACE_S = 0.045, 0.1, 0.4
MOST_JOINT_SHIFT = 0.2  # of the window
COASTING_S = 1.5
# In sizes of the person: the distance from where they are expected, and how it grows while unseen.
DEVIATION, DEVIATION_PER_S, ANYWHERE = 0.05, 0.3, 1.5
SCALE_DEVIATION, SCALE_DEVIATION_PER_S = 0.12, 0.3
GONE_S = 0.4  # someone who has left may come back anywhere
# The log odds that a new detection is a lost person, before their appearance counts. Several lost
# people share them. At this value `python -m benchmarks.reid` has similar rates of both errors.
RETURN_LOG_ODDS = -1.0
DISPLACED_LOG_ODDS = -2.0  # added for someone who has not left, unless the whole view has changed
# In deviations. The same pose in the same place is the same person, under whatever light.
UNMOVED, UNMOVED_EVIDENCE = 0.35, -3.0
JUMP_DEVIATIONS = 1.0  # on rendered videos, over 99% of consecutive poses are closer
SURE_PROBABILITY, AWAITED_OVERLAP = 0.98, 0.25


def view_for(sighting: Sighting, expected_px: np.ndarray) -> View:
    """With the patches that a skeleton passes on its way to `expected_px` [17, 2]."""
    view = replace(sighting, pose_2d_px=expected_px).next_view()
    shift_px = np.median(expected_px - sighting.pose_2d_px, axis=0)
    poses = crop.to_crop(np.array([sighting.pose_2d_px + shift_px, expected_px]), view.window)
    to_bones = crop.patch_distances(crop.along_bones(poses), GRID).min(axis=0)
    to_ends = crop.patch_distances(poses[1, ENDS], GRID)
    mm_per_px = sighting.pose_3d_mm[:, :2].std(axis=0).max() / (expected_px.std(axis=0).max() + 1)
    patch_mm = np.clip(mm_per_px * view.window[2] / GRID, *PATCH_RANGE_MM)
    is_near = patch_mm * (to_bones - to_bones.min()) < REACH_MM
    return replace(view, kept=is_near | (patch_mm * to_ends < END_REACH_MM))


class Track:
    """Times are the frames' own.

    Attributes:
        number: What they are reported as, or None while they are not.
        born_s: The time of the frame before their first.
        looked_s: That of the last frame in which they were given a look.
        awaited_in: A user's box that has not yet clearly shown anyone, as in a fade from black.
        is_displaced: Whether the whole view has changed since `last`, so they may be anywhere.
        is_before_cut: Whether `last` is from an earlier shot, so that its position says nothing.
    """

    def __init__(self, sighting: Sighting, time_s: float, born_s: float) -> None:
        self.number: int | None = None
        self.last, self.seen_s, self.born_s = sighting, time_s, born_s
        self.looked_s = time_s
        self.gallery = Gallery()
        self.awaited_in: np.ndarray | None = None
        self.is_displaced = self.is_before_cut = False
        self._joint_pace_px_s, self._body_pace_px_s = np.zeros((JOINT_COUNT, 2)), np.zeros(2)
        self._path: deque[tuple[float, np.ndarray, np.ndarray]] = deque()
        self._view = sighting.view
        # The skeleton that the view was made for, until the view gives one of its own.
        self._anchor_px, self._is_settling = sighting.pose_2d_px, False

    def rescale(self, edges: np.ndarray) -> None:
        """Convert all positions and velocities to the pixels of a frame with `edges` [4]."""
        scale_xy = edges[2:] / self.last.edges[2:]
        self.last = self.last.rescale(edges)
        self._view, self._anchor_px = self.last.view, self.last.pose_2d_px
        self._joint_pace_px_s = self._joint_pace_px_s * scale_xy
        self._body_pace_px_s = self._body_pace_px_s * scale_xy
        self._path = deque((s, body * scale_xy, pose * scale_xy) for s, body, pose in self._path)
        if self.awaited_in is not None:
            self.awaited_in = self.awaited_in * np.tile(scale_xy, 2)

    def _expected_px(self, time_s: float) -> np.ndarray:
        gap_s, most_px = time_s - self.seen_s, MOST_JOINT_SHIFT * self.last.view.window[2]
        if gap_s > MOMENT_S:
            return self.last.pose_2d_px + self._body_pace_px_s * min(gap_s, COASTING_S)
        return self.last.pose_2d_px + (self._joint_pace_px_s * gap_s).clip(-most_px, most_px)

    def box_at(self, time_s: float) -> np.ndarray:
        shift_px = self._body_pace_px_s * min(time_s - self.seen_s, COASTING_S)
        return self.last.box + np.append(shift_px, (0, 0))

    def is_in_picture(self, time_s: float) -> bool:
        box = self.box_at(time_s)
        return bool(((box[:2] < self.last.edges[2:]) & (box[:2] + box[2:] > 0)).all())

    def view_at(self, time_s: float) -> View:
        """The patches near where the skeleton should be."""
        expected_px, self.looked_s = self._expected_px(time_s), time_s
        moved_px = self.last.seen * np.abs(expected_px - self._anchor_px).max(axis=1)
        if moved_px.max() >= HELD_SHIFT * self._view.window[2]:
            self._view, self._anchor_px = view_for(self.last, expected_px), expected_px
            self._is_settling = True
        return self._view

    def _deviations(self, sighting: Sighting, time_s: float) -> tuple[float, float]:
        """How many its pose and size are from those expected, and how large one is."""
        last, gap_s = self.last, time_s - self.seen_s
        sizes_px = [np.hypot(*each.box[2:]) + 1 for each in (last, sighting)]
        offsets_px = sighting.pose_2d_px - self._expected_px(time_s)
        weights = np.minimum(last.seen, sighting.seen) + 0.01
        distance = weights @ np.hypot(*offsets_px.T) / weights.sum() / max(sizes_px)
        deviation = min(DEVIATION + DEVIATION_PER_S * gap_s, ANYWHERE)
        growth = math.log(sizes_px[1] / sizes_px[0])
        growth /= SCALE_DEVIATION + SCALE_DEVIATION_PER_S * gap_s
        return math.hypot(distance / deviation, growth / 2**0.5), deviation

    def is_continuous(self, sighting: Sighting, time_s: float) -> bool:
        """Test whether `sighting` has about the position, pose and size expected at `time_s`."""
        return self._deviations(sighting, time_s)[0] < JUMP_DEVIATIONS

    def _is_awaited(self, sighting: Sighting) -> bool:
        box = self.awaited_in
        overlap = 0 if box is None else crop.overlap(box[None], sighting.box[None]).item()
        return overlap > AWAITED_OVERLAP

    def evidence(
        self, sighting: Sighting, time_s: float, return_log_odds: float = RETURN_LOG_ODDS
    ) -> float:
        """The log of the odds that it shows this person, by motion, pose, size and appearance.

        `return_log_odds` is the prior that it does, if they have left the picture.
        """
        (count, deviation), gap_s = self._deviations(sighting, time_s), time_s - self.seen_s
        # Student's t, since a pose can jump.
        by_place = 2 * math.log(ANYWHERE / deviation) - 4 * math.log1p(count**2 / 5)
        if gap_s > GONE_S and (gap_s > COASTING_S or not self.is_in_picture(time_s)):
            by_place = return_log_odds + max(by_place, 0)
        by_place = max(by_place, return_log_odds + (0 if self.is_displaced else DISPLACED_LOG_ODDS))
        if self._is_awaited(sighting):
            return max(by_place, 1.0)
        by_looks = self.gallery.evidence(sighting.appearance)
        if self.is_before_cut:
            return return_log_odds + by_looks
        is_unmoved = count < UNMOVED and gap_s < GONE_S
        return by_place + (max(by_looks, UNMOVED_EVIDENCE) if is_unmoved else by_looks)

    def update(self, sighting: Sighting, time_s: float, is_clear: bool) -> None:
        """`is_clear` says that nobody else is in their box."""
        if self._is_awaited(sighting):
            self.gallery = Gallery()
        if self._is_awaited(sighting) or self.is_before_cut:
            self._path.clear()
        self.is_displaced = self.is_before_cut = False
        if sighting.sureness >= SURE_PROBABILITY:
            self.awaited_in = None
        weights = np.minimum(self.last.seen, sighting.seen) / sighting.miss_px + 1e-9
        step_px = weights @ (sighting.pose_2d_px - self.last.pose_2d_px) / weights.sum()
        place_px = step_px + (self._path[-1][1] if self._path else 0)
        self._path.append((time_s, place_px, sighting.pose_2d_px))
        while len(self._path) > 2 and time_s - self._path[1][0] > BODY_PACE_S:
            self._path.popleft()
        times_s, places_px, poses_px = map(np.array, zip(*self._path, strict=True))
        lately = max(0, int(np.searchsorted(times_s, time_s - JOINT_PACE_S)) - 1)
        self._joint_pace_px_s = (poses_px[-1] - poses_px[lately]) / (time_s - times_s[lately] or 1)
        times_s -= times_s.mean()
        # Two close frames say little about the pace, so the fit leans to none.
        self._body_pace_px_s = times_s @ (places_px - place_px) / (times_s @ times_s + 1e-3)
        if sighting.view is self._view and self._is_settling:
            self._anchor_px, self._is_settling = sighting.pose_2d_px, False
        if is_clear or not self.gallery:
            self.gallery.add(sighting.appearance, time_s)
        self.last, self.seen_s = sighting, time_s
