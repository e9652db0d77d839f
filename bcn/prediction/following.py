"""Detecting, estimating and tracking, frame after frame."""

from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from bcn.body import crop
from bcn.prediction import detection
from bcn.prediction.crew import Crew
from bcn.prediction.cuts import CutDetector, CutState
from bcn.prediction.estimation import Estimator, edges_of
from bcn.prediction.model import GRID
from bcn.prediction.sighting import Sighting, View, distinct
from bcn.prediction.track import Track, view_for
from bcn.prediction.tracking import Tracker
from bcn.prediction.watching import Watcher

FOLLOWED_ODDS = 2  # how much likelier a person is where one has just been
# In patches. A skeleton this near a skipped patch may have a limb in it.
BLIND_REACH = 0.7
ASTRAY = 0.12  # of the window: how far its edges may be from where the person asks for them
WIDER = 0.15  # likewise, added around someone who has just vanished
KNOWN_OVERLAP = 0.5
# A box that held nobody is not looked into again so soon, unless it has moved or grown surer.
REFUTED_PROBABILITY, REFUTED_S, REFUTED_OVERLAP, SURER = 0.2, 3.0, 0.5, 0.15
# A video gives a mistake many chances, and there are more small windows than large ones. So the
# odds fall with a person's share of the picture, down to a limit.
EVEN_SHARE, SHARE_POWER, LEAST_ODDS = 0.6, 1.5, 0.05
# An arm or a coat can pass for a thin person. The reach is a share of its owner's size.
ON_BONE_REACH, ON_BONES_ODDS = 0.07, 0.02
SHRUNKEN = 0.8  # of the least size that is detected; the joints span less than the body
BODY_BEYOND_JOINTS = 0.05  # of a person's size, on each side


@dataclass(frozen=True)
class Step:
    """A frame whose looks are under way.

    Attributes:
        active_tracks: Those of `looks` that were in view when this frame began.
        is_exhaustive: Whether to confirm even the boxes that are far from everyone reported.
    """

    image: np.ndarray
    time_s: float
    boxes: np.ndarray | None
    looks: dict[Track, Future[Sighting]] = field(default_factory=dict)
    searches: list[Future[np.ndarray]] = field(default_factory=list)
    active_tracks: list[Track] = field(default_factory=list)
    is_exhaustive: bool = False


class Follower:
    """The people of one video. Frames `finish` in order, and the next may `begin` before then."""

    def __init__(self, crew: Crew, people: int | None, finds: bool) -> None:
        self._crew, self._tracker = crew, Tracker(people, finds)
        self._watcher: Watcher | None = None
        self._shape: tuple[int, ...] = ()
        self._refuted = np.zeros((0, 6))  # scored boxes, and when
        self._cuts = CutDetector()

    def begin(self, image: np.ndarray, time_s: float, boxes: np.ndarray | None) -> Step:
        """`boxes` [people, 4] replace the people who are being followed.

        Before a frame of another size begins, all earlier frames must have finished.
        """
        if image.shape != self._shape:
            self._watcher, self._shape, self._refuted = None, image.shape, self._refuted[:0]
            for track in self._tracker.tracks:
                track.rescale(edges_of(image))
        if boxes is not None or not (self._tracker.finds or self._tracker.tracks):
            return Step(image, time_s, boxes)
        self._watcher = self._watcher or Watcher(*image.shape[1::-1])
        tracks = self._tracker.followed(time_s)
        active = [track for track in tracks if track.seen_s == self._tracker.time_s]
        known = [track.box_at(time_s) for track in active]
        # With nobody in view, the time of their inference passes goes to noticing their return.
        is_idle = not known and any(track.number is not None for track in self._tracker.tracks)
        tiles = self._watcher.due(image, time_s, known, is_idle)
        views = [(track.view_at(time_s), track in active) for track in tracks]
        searches = self._crew.start(Estimator.detect, image, tiles, alone=not views)
        looks = self._crew.start(_look_again, image, views, alone=not tiles)
        return Step(image, time_s, None, dict(zip(tracks, looks, strict=True)), searches, active)

    def finish(self, step: Step) -> list[tuple[int, Sighting | None]]:
        """Each person's number, and their sighting unless they are lost."""
        tracker, before = self._tracker, self._tracker.reported()
        if step.boxes is None:
            sightings = self._collect_sightings(step, self._followed(step))
            cut_state = self._detect_cut(step, sightings)
            if cut_state is CutState.PENDING:
                return [(track.number or 0, None) for track in before]
            if cut_state is CutState.CONFIRMED:
                tracker.end_shot()
                sightings = self._search_whole_frame(step, [])
            if not tracker.tracks:
                sightings = self._crew.map(_narrowed, step.image, sightings)
            tracker.update(sightings, step.time_s)
        else:
            sightings = self._crew.map(Estimator.in_box, step.image, step.boxes)
            sightings = self._crew.map(_narrowed, step.image, sightings)
            tracker.introduce(sightings, step.boxes, step.time_s)
            self._cuts = CutDetector()
            self._cuts.add_frame(step.image, step.time_s)
        reported = tracker.reported()
        if self._watcher and step.boxes is None and set(before) - set(reported):
            self._watcher.forget()
            self._refuted = self._refuted[:0]
        return [(t.number or 0, t.last if t.seen_s == step.time_s else None) for t in reported]

    def _collect_sightings(self, step: Step, followed: list[Sighting]) -> list[Sighting]:
        """Return one estimate for each person, from `followed` and the step's searches."""
        sightings = distinct(followed + self._newcomers(step, followed))
        if self._tracker.finds:
            return [each for each in _in_company(sightings) if each.found]
        return sightings

    def _search_whole_frame(self, step: Step, followed: list[Sighting]) -> list[Sighting]:
        """Collect the estimates after running the detector on every tile."""
        tiles = list(map(View, detection.tiles(*step.image.shape[1::-1])))
        searches = self._crew.start(Estimator.detect, step.image, tiles, alone=False)
        self._refuted = self._refuted[:0]
        return self._collect_sightings(
            replace(step, searches=searches, is_exhaustive=True), followed
        )

    def _detect_cut(self, step: Step, sightings: list[Sighting]) -> CutState:
        """Test for a change of scene, and then for a jump cut, which keeps the background.

        In a jump cut one pose ends and another begins, and the pixels of both have a spike. Poses
        alone jump when the network errs, and pixels alone when something covers the person.
        """
        cuts, time_s = self._cuts, step.time_s
        cut_state, reported = cuts.add_frame(step.image, time_s), self._tracker.reported()
        if cut_state is not CutState.NONE or not reported:
            return cut_state
        if cuts.has_view_changed():
            for track in reported:
                track.is_displaced = True
            if cuts.propose_cut() is CutState.PENDING:
                return CutState.PENDING
        time_s += cuts.repeat_duration_s  # people kept moving while the last frame was repeated
        tracks = [t for t in self._tracker.tracks if t.seen_s == self._tracker.time_s]
        ended = [
            track.last
            for track in tracks
            if track in reported and not any(track.is_continuous(s, time_s) for s in sightings)
        ]
        if not ended or not cuts.has_spike(_get_body_boxes(ended)):
            return CutState.NONE
        begun = [
            sighting
            for sighting in self._search_whole_frame(step, sightings)
            if not any(track.is_continuous(sighting, time_s) for track in tracks)
        ]
        if not begun or not cuts.has_spike(_get_body_boxes(begun)):
            return CutState.NONE
        return cuts.propose_cut(_get_body_boxes(ended + begun))

    def _followed(self, step: Step) -> list[Sighting]:
        """Where two looks end on one body, the first is that of the track that it suits."""
        # Those who were found after this frame began have no look at their new position yet.
        tracks = self._tracker.followed(step.time_s)
        late = [
            t for t in tracks if t.seen_s == self._tracker.time_s and t not in step.active_tracks
        ]
        views = [(track.view_at(step.time_s), True) for track in late]
        looks = zip(late, self._crew.start(_look_again, step.image, views, False), strict=True)
        pairs = [(track, look.result()) for track, look in (*step.looks.items(), *looks)]
        if len(pairs) > 1:
            pairs.sort(key=lambda pair: -pair[0].evidence(pair[1], step.time_s))
        return [sighting for _, sighting in pairs if sighting.found]

    def _newcomers(self, step: Step, followed: list[Sighting]) -> list[Sighting]:
        if not step.searches:
            return []
        boxes = detection.best_boxes(search.result() for search in step.searches)
        known = _get_body_boxes(followed)
        is_new = crop.overlap(boxes[:, :4], known).max(axis=1, initial=0) < KNOWN_OVERLAP
        refuted = self._refuted[self._refuted[:, 5] > step.time_s - REFUTED_S]
        is_alike = crop.overlap(boxes[:, :4], refuted[:, :4]) > REFUTED_OVERLAP
        is_new &= ~(is_alike & (boxes[:, 4:] < refuted[:, 4] + SURER)).any(axis=1)
        wanted = [
            box for box in boxes[is_new] if step.is_exhaustive or self._tracker.matters(box[:4])
        ]
        sightings = self._crew.map(Estimator.confirm, step.image, wanted)
        pairs = zip(wanted, sightings, strict=True)
        empty = [[*box, step.time_s] for box, each in pairs if each.sureness < REFUTED_PROBABILITY]
        self._refuted = np.vstack([refuted, *empty])
        return sorted((each for each in sightings if each.found), key=lambda each: -each.sureness)


def _get_body_boxes(sightings: list[Sighting]) -> np.ndarray:
    boxes = np.reshape([sighting.box for sighting in sightings], (-1, 4))
    return crop.grown(boxes, BODY_BEYOND_JOINTS)


def _in_company(sightings: list[Sighting]) -> list[Sighting]:
    """With the odds that their size gives them, and their lying on a larger and surer person."""
    sizes_px = [sighting.box[2:].max() for sighting in sightings]
    weighed = []
    for sighting, size_px in zip(sightings, sizes_px, strict=True):
        odds = np.clip((size_px / sighting.edges.max() / EVEN_SHARE) ** SHARE_POWER, LEAST_ODDS, 1)
        odds *= size_px >= SHRUNKEN * detection.least_size_px(sighting.edges)
        on_bones = np.zeros(len(sighting.seen), bool)
        for other, other_px in zip(sightings, sizes_px, strict=True):
            if other_px > size_px and other.sureness > sighting.sureness:
                apart_px = np.linalg.norm(sighting.pose_2d_px[:, None] - other.outline_px, axis=-1)
                on_bones |= apart_px.min(axis=1) < ON_BONE_REACH * other_px
        weighed.append(
            sighting.with_odds(
                odds * ON_BONES_ODDS ** (on_bones @ sighting.seen / sighting.seen.sum())
            )
        )
    return weighed


def _look_again(estimator: Estimator, image: np.ndarray, plan: tuple[View, bool]) -> Sighting:
    """`plan` is a view, and whether the person was seen in the last frame."""
    view, was_seen = plan
    odds = FOLLOWED_ODDS if was_seen else 1
    sighting = estimator.look(image, view).with_odds(odds)
    if was_seen and not sighting.found:
        wider = View(view.window + WIDER * view.window[2] * np.array([-1, -1, 2]), view.turns)
        sighting = estimator.look(image, wider).with_odds(odds)
    if sighting.found and _is_astray(sighting):
        return estimator.closer(image, sighting).with_odds(odds)
    return sighting


def _is_astray(sighting: Sighting) -> bool:
    view, wanted = sighting.view, sighting.next_view()
    shift_px = np.abs(crop.edges_of(wanted.window) - crop.edges_of(view.window)).max()
    if shift_px > ASTRAY * view.window[2] or wanted.turns != view.turns:
        return True
    joints = crop.to_crop(sighting.pose_2d_px, view.window)
    is_near = crop.patch_distances(joints, GRID) < BLIND_REACH
    return view.kept is not None and bool((is_near & ~view.kept).any())


def _narrowed(estimator: Estimator, image: np.ndarray, sighting: Sighting) -> Sighting:
    """Seen as the next frames will see them, so that a still person keeps their first pose."""
    if not sighting.found:
        return sighting
    narrowed = _look_again(estimator, image, (view_for(sighting, sighting.pose_2d_px), True))
    return replace(narrowed, probability=sighting.probability)
