"""From the frames of one source to its poses."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from bcn.body.camera import Camera
from bcn.core.errors import InputError
from bcn.media.images import as_pixels
from bcn.prediction import detection
from bcn.prediction.bones import BoneConstraint
from bcn.prediction.boxes import MAX_PEOPLE, Boxes, check_boxes, check_inside, warn_of_people_limit
from bcn.prediction.crew import Crew
from bcn.prediction.estimation import Estimator
from bcn.prediction.following import Follower, Step
from bcn.prediction.pose import Pose
from bcn.prediction.sighting import Sighting, View, distinct
from bcn.prediction.smoothing import Smoother

Frames = Iterator[tuple[np.ndarray, list[Pose]]]

# A frame's looks may be planned from poses this old, so that several frames are under way at once.
# The rule leaves out the number of cores, so that every machine gives the same poses.
OVERLAP_S, MAX_OVERLAP = 0.09, 3
LEAST_FOCAL_PX = 50


@dataclass(frozen=True)
class Options:
    """As `Pipeline.predict` describes them."""

    boxes: Boxes = field(default_factory=dict)
    smooth: bool = False
    people: int | None = None
    focal_px: float | None = None

    @classmethod
    def checked(
        cls,
        boxes: ArrayLike | Boxes | None,
        smooth: bool,
        people: int | None,
        focal_px: float | None,
    ) -> "Options":
        if people is not None and not (isinstance(people, Integral) and 1 <= people <= MAX_PEOPLE):
            raise InputError(f"people must be a whole number from 1 to {MAX_PEOPLE}, not {people}.")
        if focal_px is not None and not (
            isinstance(focal_px, Real) and LEAST_FOCAL_PX <= focal_px < math.inf
        ):
            raise InputError(
                f"The focal length must be in pixels, {LEAST_FOCAL_PX} or more, not {focal_px}."
                "\nFrom a 35 mm equivalent, multiply by the image's diagonal and divide by 43.3."
            )
        by_frame = boxes if isinstance(boxes, Mapping) else {} if boxes is None else {0: boxes}
        given = {frame: check_boxes(its_boxes) for frame, its_boxes in by_frame.items()}
        return cls(given, smooth, people, focal_px)


class Poser:
    """Keeps the state of one video, or numbers the pages of one still. Not for sharing.

    Args:
        scout: Runs the pretrained model, which finds and follows people.
        crew: Runs the model whose poses are wanted. It may be the same.
    """

    def __init__(self, scout: Crew, crew: Crew, options: Options, file: str = "") -> None:
        self._scout, self._crew, self._options, self._file = scout, crew, options, file
        self._follower = Follower(scout, options.people, finds=not options.boxes)
        self._smoother = Smoother()
        self._bones: dict[int, BoneConstraint] = {}
        self._begun, self._last_s = 0, -math.inf
        self._first_shape: tuple[int, ...] = ()
        self._last_shape: tuple[int, ...] = ()
        self._has_warned = False

    def still(self, image: np.ndarray, mirror: bool, first_number: int = 0) -> list[Pose]:
        frame, boxes = self._next_frame(image)
        if boxes is not None:
            sightings = self._crew.map(Estimator.in_box, image, boxes)
        else:
            sightings = [] if self._options.boxes else self._own(image, self._everyone(image))
        if mirror:
            sightings = self._crew.map(Estimator.with_mirror, image, sightings)
        camera, people = Camera.of(image.shape, self._options.focal_px), dict(enumerate(sightings))
        return self._poses(camera, first_number + frame, 0.0, boxes, people)

    def _everyone(self, image: np.ndarray) -> list[Sighting]:
        """The most prominent first."""
        tiles, most = list(map(View, detection.tiles(*image.shape[1::-1]))), self._options.people
        searched = []
        if most and tiles[1:]:
            searched = self._scout.map(Estimator.detect, image, tiles[:1])
            plain = self._found_in(image, searched, detection.PLAIN_SHARE * max(image.shape))
            if len(plain) >= most:
                return plain[:most]
        searched += self._scout.map(Estimator.detect, image, tiles[len(searched) :])
        found = self._found_in(image, searched)
        if len(found) > MAX_PEOPLE or len(detection.best_boxes(searched)) == detection.MAX_BOXES:
            self._warn_of_limit()
        return found[: most or MAX_PEOPLE]

    def _warn_of_limit(self) -> None:
        """Warn once for each source, unless the user has set a limit of their own."""
        if not (self._has_warned or self._options.people):
            warn_of_people_limit(self._file or "The image")
            self._has_warned = True

    def _found_in(
        self, image: np.ndarray, searched: list[np.ndarray], least_px: float = 0
    ) -> list[Sighting]:
        boxes = detection.best_boxes(searched)
        boxes = boxes[boxes[:, 2:4].max(axis=1) >= least_px]
        found = [each for each in self._scout.map(Estimator.confirm, image, boxes) if each.found]
        found = distinct(sorted(found, key=lambda sighting: -sighting.sureness))
        return sorted(found, key=lambda sighting: -sighting.prominence)

    def push(self, image: np.ndarray | Image.Image, time_s: float) -> list[Pose]:
        """The poses in the next frame: uint8 RGB [H, W, 3], at a later time than the last."""
        return self._finish(*self._begin(as_pixels(image), time_s))

    def overlapped(self, frames: Iterable[tuple[np.ndarray, float]]) -> Frames:
        """As `push` on each frame, but with several under way."""
        under_way: deque[tuple[int, Step]] = deque()

        def finish_until(count: int) -> Frames:
            while len(under_way) > count:
                yield under_way[0][1].image, self._finish(*under_way.popleft())

        try:
            last_s = 0.0
            for image, time_s in frames:
                room = min(MAX_OVERLAP, int(OVERLAP_S / max(time_s - last_s, 1e-9)))
                last_s = time_s
                is_resized = image.shape != self._last_shape
                yield from finish_until(0 if is_resized else max(room - 1, 0))
                under_way.append(self._begin(image, time_s))
                # The looks of the next frames depend on who is introduced.
                if self._begun == 1 or under_way[-1][1].boxes is not None:
                    yield from finish_until(0)
        except InputError:
            yield from finish_until(0)  # the frames before the damage are good
            raise
        yield from finish_until(0)

    def check_all_boxes_were_used(self) -> None:
        if beyond := [frame for frame in self._options.boxes if frame not in range(self._begun)]:
            raise InputError(
                f"There is a box for frame {beyond[0]!r} of {self._file or 'the image'}, whose "
                f"last frame is {self._begun - 1}. Frames count from 0."
            )

    def _next_frame(self, image: np.ndarray) -> tuple[int, np.ndarray | None]:
        if (boxes := self._options.boxes.get(self._begun)) is not None:
            check_inside(boxes, image, self._file or "the image")
        self._begun += 1
        return self._begun - 1, boxes

    def _begin(self, image: np.ndarray, time_s: float) -> tuple[int, Step]:
        if not (isinstance(time_s, Real) and self._last_s < time_s < math.inf):
            raise InputError(
                f"Each frame needs a later time in seconds than the last. Frame {self._begun} has "
                f"{time_s!r}."
            )
        frame, boxes = self._next_frame(image)
        self._last_s = float(time_s)
        if image.shape != self._last_shape:
            self._smoother = Smoother()  # its 2D state is in the pixels of the previous size
        self._first_shape, self._last_shape = self._first_shape or image.shape, image.shape
        return frame, self._follower.begin(image, self._last_s, boxes)

    def _finish(self, frame: int, step: Step) -> list[Pose]:
        people = dict(self._follower.finish(step))
        if step.boxes is not None and self._crew is not self._scout:
            people = dict(enumerate(self._crew.map(Estimator.in_box, step.image, step.boxes)))
        else:
            seen = {number: sighting for number, sighting in people.items() if sighting}
            people |= zip(seen, self._own(step.image, list(seen.values())), strict=True)
        if len(people) >= MAX_PEOPLE and not self._options.boxes:
            self._warn_of_limit()
        # The given focal length is in the pixels of the first frame.
        scale = math.hypot(*step.image.shape[:2]) / math.hypot(*self._first_shape[:2])
        camera = Camera.of(
            step.image.shape, self._options.focal_px and scale * self._options.focal_px
        )
        poses = self._poses(camera, frame, step.time_s, step.boxes, people)
        if step.boxes is not None:
            self._smoother, self._bones = Smoother(), {}  # the numbers may now be other people's
        poses = self._smoother(poses) if self._options.smooth else poses
        self._bones = {p.person: self._bones.get(p.person) or BoneConstraint() for p in poses}
        return [self._bones[pose.person].constrain_pose(pose) for pose in poses]

    def _own(self, image: np.ndarray, sightings: list[Sighting]) -> list[Sighting]:
        is_scout = self._crew is self._scout
        return sightings if is_scout else self._crew.map(Estimator.again, image, sightings)

    def _poses(
        self,
        camera: Camera,
        frame: int,
        time_s: float,
        boxes: np.ndarray | None,
        people: Mapping[int, Sighting | None],
    ) -> list[Pose]:
        poses = []
        for number, sighting in (people or {0: None}).items():
            box = boxes[number].copy() if boxes is not None and people else None
            pose = Pose(self._file, frame, number, box, time_s=time_s)
            if sighting and sighting.found:
                pose = self._crew.estimator.fill(pose, sighting, camera)
            poses.append(pose)
        return poses
