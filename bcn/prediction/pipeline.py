"""From whatever users give to frames, and so to poses."""

import itertools
import math
import os
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from bcn.body.geometry import AXES
from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.core.threads import Ahead, started_early
from bcn.media.capture import camera_frames
from bcn.media.exif import focal_length_px
from bcn.media.images import as_pixels
from bcn.media.opening import Media, open_media
from bcn.media.sources import (
    EncodedMedia,
    MediaBuffer,
    is_encoded_media,
    parse_path,
    resolve_source,
)
from bcn.media.timing import check_capture_fps
from bcn.prediction.boxes import Boxes
from bcn.prediction.crew import Crew
from bcn.prediction.inputs import list_inputs
from bcn.prediction.model import Model
from bcn.prediction.pose import Pose
from bcn.prediction.posing import Frames, Options, Poser

Source = EncodedMedia | np.ndarray | Image.Image
Sources = Source | int | Iterable[Source] | Iterable[tuple[np.ndarray | Image.Image, float]]

SOURCES_AHEAD, FRAMES_AHEAD = 2, 3


class Pipeline:
    """`bcn.Predictor` for any `Model`. Each call keeps its own state, so threads may share one.

    Args:
        scout: The pretrained model, which finds and follows people, unless `model` is that.
    """

    joints = SKELETON.joints

    def __init__(self, model: Model, mirror: bool = True, scout: Model | None = None) -> None:
        self.info, self.axes = model.info, AXES[model.info.axes]
        self.fingerprint = model.fingerprint + (scout.fingerprint if scout else "")
        self._model, self._scout, self._mirror = model, scout, mirror

    def predict(
        self,
        source: Sources,
        boxes: ArrayLike | Boxes | None = None,
        smooth: bool = False,
        people: int | None = None,
        focal_px: float | None = None,
        fps: float | None = None,
        capture_fps: float | None = None,
    ) -> list[Pose]:
        """A `Pose` for each person in each frame.

        Args:
            source: An image or video file, as a path, bytes or a binary file object; a folder of
                them; a PIL image; a uint8 RGB array [H, W, 3]; or any iterable of those. An image
                from memory has its place as its `frame`. Or a video: an iterable of (image, time in
                seconds), or a camera's index.
            boxes: One box (x, y, width, height) in the upright image, or one for each person. In a
                video they are for the first frame, or are a dict by frame number, and each person
                is followed from there. They apply to each source. Without boxes, everyone is found.
            smooth: Steady the joints of a video.
            people: Without boxes, keep only so many, the most prominent.
            focal_px: Of the camera. By default, what a photo's EXIF says, or else its diagonal.
            fps: Makes an iterable of images the frames of one video, at this rate.
            capture_fps: The rate at which slow-motion files were recorded, so that `time_s` is real
                time. By default, the rate in a file's tags, if any.

        Warns:
            UserWarning: A video has damaged frames, or does not play at its tagged capture rate.
        """
        frames = self.stream(source, boxes, smooth, people, focal_px, fps, capture_fps)
        return [pose for _, poses in frames for pose in poses]

    def stream(
        self,
        source: Sources,
        boxes: ArrayLike | Boxes | None = None,
        smooth: bool = False,
        people: int | None = None,
        focal_px: float | None = None,
        fps: float | None = None,
        capture_fps: float | None = None,
    ) -> Frames:
        """As `predict`, in constant memory: yields each upright frame with its poses."""
        if not (fps is None or (isinstance(fps, Real) and 0 < fps < math.inf)):
            raise InputError(f"fps must be a positive number, not {fps!r}.")
        check_capture_fps(capture_fps)
        options = Options.checked(boxes, smooth, people, focal_px)
        return self._stream(source, options, fps, capture_fps)

    def _stream(
        self, source: Sources, options: Options, fps: float | None, capture_fps: float | None
    ) -> Frames:
        if isinstance(source, Integral):
            _reject_capture_fps(capture_fps)
            with closing(camera_frames(int(source))) as frames:
                yield from self._pushed(frames, options)
            return
        is_array = isinstance(source, np.ndarray) and source.ndim != 4
        is_one = is_array or is_encoded_media(source) or not isinstance(source, Iterable)
        items: Iterator[Any] = iter([source] if is_one else source)  # type: ignore[arg-type, list-item]
        first = list(itertools.islice(items, 1))
        items = itertools.chain(first, items)
        if fps is not None:
            _reject_capture_fps(capture_fps)
            yield from self._pushed(((item, n / fps) for n, item in enumerate(items)), options)
        elif first and isinstance(first[0], tuple):
            _reject_capture_fps(capture_fps)
            yield from self._pushed(items, options)
        elif isinstance(source, list | tuple) or (is_one and _is_folder(source)):
            streams = (self.frames(*each, options, False, capture_fps) for each in _placed(items))
            with closing(started_early(streams, SOURCES_AHEAD, FRAMES_AHEAD)) as started:
                yield from itertools.chain.from_iterable(started)
        else:  # whatever yields the items may reuse them, or wait for their poses
            for place, item in _placed(items):
                yield from self.frames(place, item, options, True, capture_fps)

    def follow(
        self,
        boxes: ArrayLike | Boxes | None = None,
        smooth: bool = False,
        people: int | None = None,
        focal_px: float | None = None,
    ) -> Poser:
        """For one video, a frame at a time: `poses = follower.push(image, time_s)`."""
        return self._poser(Options.checked(boxes, smooth, people, focal_px), alone=True)

    def _poser(self, options: Options, alone: bool, file: str = "") -> Poser:
        scout = Crew(self._scout or self._model, detects=True, alone=alone)
        crew = Crew(self._model, detects=False, alone=alone) if self._scout else scout
        return Poser(scout, crew, options, file)

    def _pushed(self, frames: Iterable[Any], options: Options) -> Frames:
        poser = self._poser(options, alone=True)
        for frame in frames:
            if not (isinstance(frame, tuple) and len(frame) == 2):
                raise InputError("Give every frame of a video as a pair: (image, time in seconds).")
            if is_encoded_media(frame[0]):
                raise InputError(
                    "Frames must be images or arrays. A file has its own times, which capture_fps "
                    "can replace."
                )
            image = as_pixels(frame[0])
            yield image, poser.push(image, frame[1])
        poser.check_all_boxes_were_used()

    def frames(
        self,
        place: int,
        item: object,
        options: Options,
        alone: bool,
        capture_fps: float | None = None,
    ) -> Frames:
        """Of one file, or of the image at `place` in a list. For `alone`, see `Crew`."""
        if isinstance(item, str | os.PathLike | MediaBuffer):
            source = item if isinstance(item, MediaBuffer) else parse_path(item)
            file = item.file_name if isinstance(item, MediaBuffer) else os.fspath(item)
            with open_media(source, capture_fps) as media:
                yield from self.stream_media(media, options, alone, file, 0 if file else place)
            for note in media.get_notes():
                warnings.warn(f"{source}: {note}", stacklevel=2)
            return
        stated_px = focal_length_px(item) if isinstance(item, Image.Image) else None
        poser = self._poser(replace(options, focal_px=options.focal_px or stated_px), alone)
        image = as_pixels(item)
        yield image, poser.still(image, self._mirror, first_number=place)
        poser.check_all_boxes_were_used()

    def stream_media(
        self, media: Media, options: Options, low_latency: bool, file: str, first_index: int = 0
    ) -> Generator[tuple[np.ndarray, list[Pose]], None, None]:
        """Estimate the poses in a file that the caller has opened, and can inspect afterwards.

        Args:
            media: From `open_media`. Exhaust or close this generator before closing it.
            options: As for `predict`.
            low_latency: Use all cores for each inference pass, as suits a single still.
            file: For `Pose.file`.
            first_index: `Pose.frame` of a still.

        Yields:
            Each upright uint8 RGB frame [H, W, 3] with its poses.
        """
        options = replace(options, focal_px=options.focal_px or media.focal_px)
        poser = self._poser(options, low_latency and not media.moves, file)
        if media.moves:
            with closing(Ahead(media.timed_frames(), FRAMES_AHEAD)) as frames:
                yield from poser.overlapped(frames)
        else:
            for image, _ in media.timed_frames():
                yield image, poser.still(image, self._mirror, first_number=first_index)
        poser.check_all_boxes_were_used()


def _reject_capture_fps(capture_fps: float | None) -> None:
    if capture_fps is not None:
        raise InputError("capture_fps applies to video files. For frames from memory, give fps.")


def _is_folder(item: object) -> bool:
    return isinstance(item, str | os.PathLike) and parse_path(item).is_dir()


def _placed(items: Iterable[Any]) -> Iterator[tuple[int, object]]:
    """Each item with its place, and the files of a folder in place of it."""
    for place, item in enumerate(items):
        if _is_folder(item):
            yield from ((place, path) for path in list_inputs([parse_path(item)]))
        elif is_encoded_media(item) and not isinstance(item, str | os.PathLike):
            yield place, resolve_source(item)  # in the caller's thread, which owns a file object
        else:
            yield place, item
