"""Keeping one number for each person in a video."""

import math
from collections.abc import Iterable

import numpy as np

from bcn.body import crop
from bcn.prediction.boxes import MAX_PEOPLE
from bcn.prediction.sighting import Sighting
from bcn.prediction.track import COASTING_S, RETURN_LOG_ODDS, SURE_PROBABILITY, Track

YOUNG_S = 0.15  # for so long, a newcomer may turn out to be someone who was lost, or nobody
YOUNG_EVIDENCE = 0.5
RECLAIM_LOG_ODDS = 2.0  # more than at first sight, since every later frame is another chance
GLANCE_S = 0.12  # someone who has been hidden for longer is looked for only this often
REMEMBERED = 50  # lost people; the earliest are forgotten, so that memory stays flat
NEAR = 0.6  # in sizes of a person
CLEAR_OVERLAP = 0.1


class Tracker:
    """Matches each frame's sightings to tracks, and chooses which of those are reported.

    Args:
        people: The most to report at once; None for everyone.
        finds: If not, only `introduce` adds to them.
    """

    def __init__(self, people: int | None, finds: bool) -> None:
        self.tracks: list[Track] = []
        self.time_s = -math.inf
        self._people, self.finds = (people or MAX_PEOPLE) * finds, finds
        self._next_number = 0

    def introduce(self, sightings: list[Sighting], boxes: np.ndarray, time_s: float) -> None:
        """Replaces everyone by the people in a user's boxes, who are numbered in order."""
        self.tracks = [Track(sighting, self.time_s, -math.inf) for sighting in sightings]
        for number, track in enumerate(self.tracks):
            track.number, track.seen_s = number, time_s - 1e-3
            if track.last.found:
                track.update(track.last, time_s, is_clear=True)
            if track.last.sureness < SURE_PROBABILITY:
                track.awaited_in = boxes[number]
        self.time_s = time_s

    def end_shot(self) -> None:
        """End all tracks at a cut. A person from a user's box can return, by appearance alone."""
        self.tracks = [] if self.finds else self.reported()
        for track in self.tracks:
            track.is_before_cut = True
            if track.gallery:
                track.awaited_in = None
        if self.finds:
            self.time_s = -math.inf  # as in the first frame, no track is tentative

    def reported(self) -> list[Track]:
        """In order: those in view or lately lost, or all who were introduced."""
        tracks = self._recent() if self.finds else self.tracks
        return sorted((t for t in tracks if t.number is not None), key=lambda t: t.number or 0)

    def _recent(self) -> list[Track]:
        return [track for track in self.tracks if self.time_s - track.seen_s <= COASTING_S]

    def matters(self, box: np.ndarray) -> bool:
        """Whether someone there might be reported, or be taken for someone who is."""
        reported = self.reported()
        if len(reported) < self._people or any(t.seen_s < self.time_s for t in reported):
            return True
        boxes = np.array([track.last.box for track in reported]).reshape(-1, 4)
        return bool(crop.overlap(box[None], crop.grown(boxes, NEAR)).any())

    def followed(self, time_s: float) -> list[Track]:
        """Those worth a look of their own in a coming frame."""
        return [
            track
            for track in self._recent()
            if track.is_in_picture(time_s)
            and (self.time_s - track.seen_s < GLANCE_S or time_s - track.looked_s > GLANCE_S)
            and (track.number is not None or self.matters(track.last.box))
        ]

    def update(self, sightings: list[Sighting], time_s: float) -> None:
        """`sightings` show different people."""
        evidence = np.zeros((len(self.tracks), len(sightings)))
        lost_count = sum(t.number is not None and t.seen_s < self.time_s for t in self.tracks)
        return_log_odds = RETURN_LOG_ODDS - math.log(max(lost_count, 1))
        for row, track in zip(evidence, self.tracks, strict=True):
            row[:] = [track.evidence(sighting, time_s, return_log_odds) for sighting in sightings]
            if track.number is None and self._is_young(track):
                row[:] = np.minimum(row, YOUNG_EVIDENCE + row / 100)
        owners = {column: self.tracks[row] for row, column in _best_pairs(evidence)}
        self._reclaim_tracks(owners, evidence)
        boxes = np.array([sighting.box for sighting in sightings]).reshape(-1, 4)
        are_clear = (crop.overlap(boxes, boxes) > CLEAR_OVERLAP).sum(axis=1) <= 1
        for column, sighting in enumerate(sightings):
            if column not in owners and sighting.found:
                owners[column] = Track(sighting, time_s, born_s=self.time_s)
                self.tracks.append(owners[column])
            if column in owners:
                owners[column].update(sighting, time_s, are_clear[column])
        self.time_s = time_s
        self._forget()
        self._number(owners.values())

    def _reclaim_tracks(self, owners: dict[int, Track], evidence: np.ndarray) -> None:
        """Merge an unreported track into that of a person who was lost before it began.

        Their first frames back may not have shown enough of them. `owners` has each matched
        sighting's track, by its column of `evidence` [tracks, sightings], and is updated.
        """
        unreported = {column: track for column, track in owners.items() if track.number is None}
        margins = np.zeros_like(evidence)
        for row, track in enumerate(self.tracks):
            if track.number is not None and track not in owners.values():
                columns = [c for c, other in unreported.items() if other.born_s >= track.seen_s]
                margins[row, columns] = evidence[row, columns] - RECLAIM_LOG_ODDS
        merged = {column: self.tracks[row] for row, column in _best_pairs(margins)}
        self.tracks = [t for t in self.tracks if t not in map(owners.get, merged)]
        owners |= merged

    def _is_young(self, track: Track) -> bool:
        return track.seen_s - track.born_s < YOUNG_S

    def _forget(self) -> None:
        recent = self._recent()
        lost = [track for track in self.tracks if track not in recent and track.number is not None]
        lost = sorted(lost, key=lambda track: track.seen_s)[-REMEMBERED if self.finds else 0 :]
        self.tracks = lost + [
            track
            for track in recent
            if track.seen_s == self.time_s or track.number is not None or not self._is_young(track)
        ]

    def _number(self, seen: Iterable[Track]) -> None:
        if not self.finds:
            return
        reported = self.reported()
        # Someone who returns to find every place taken takes that of the latest to come.
        for track in reported[self._people :]:
            track.number = None
        waiting = [track for track in seen if track.number is None and not self._is_young(track)]
        waiting.sort(key=lambda track: -track.last.prominence)
        for track in waiting[: max(0, self._people - len(reported))]:
            track.number, self._next_number = self._next_number, self._next_number + 1


def _best_pairs(evidence: np.ndarray) -> list[tuple[int, int]]:
    """The (row, column) pairs with the most evidence in all. Each has some."""
    likely = evidence > 0
    if likely.sum(axis=0).max(initial=0) > 1 or likely.sum(axis=1).max(initial=0) > 1:
        # It is slow to import, and one person does not need it.
        from scipy.optimize import linear_sum_assignment

        chosen = np.zeros_like(likely)
        chosen[linear_sum_assignment(evidence.clip(0), maximize=True)] = True
        likely &= chosen
    return [(row, column) for row, column in np.argwhere(likely).tolist()]
