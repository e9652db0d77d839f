"""Predicting on many files into one folder."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from bcn.core.errors import InputError
from bcn.core.files import atomic
from bcn.core.progress import track
from bcn.core.threads import started_early
from bcn.media.opening import Media, open_media
from bcn.media.video_writer import VideoWriter
from bcn.prediction.annotate import annotate
from bcn.prediction.boxes import Boxes
from bcn.prediction.pipeline import FRAMES_AHEAD, SOURCES_AHEAD, Pipeline
from bcn.prediction.posing import Frames, Options
from bcn.prediction.results import UNFINISHED, Results

PAGE_S = 1.0  # how long the picture of a TIFF shows each page
# Part of the cache key of a finished file. Raise it when the same model gives other results.
METHOD_VERSION = 2


class _Interrupted(Exception):
    pass


@dataclass
class Job:
    """Fills `results` with poses and pictures, and counts files, frames and poses as it goes.

    Attributes:
        should_stop: Asked between frames.
        capture_fps: See `Pipeline.predict`.
    """

    pipeline: Pipeline
    results: Results
    options: Options
    pictures: bool = True
    should_stop: Callable[[], bool] = bool
    capture_fps: float | None = None
    already_done: int = 0
    skipped: int = 0
    frames: int = 0
    empty_frames: int = 0
    found: int = 0
    # Written by the threads that read ahead, as each file ends.
    _finished_media: dict[Path, Media] = field(default_factory=dict, init=False)

    def run(self, inputs: Sequence[Path], boxes: Mapping[Path, Boxes]) -> None:
        """An unreadable file is reported and skipped. A failure to write stops all."""
        stamps = {source: self._stamp(source, boxes.get(source, {})) for source in inputs}
        wanted = [s for s in inputs if not self.results.is_done(s, stamps[s], self.pictures)]
        self.already_done = len(inputs) - len(wanted)
        streams = (self._read(s, boxes.get(s, {}), alone=len(wanted) == 1) for s in wanted)
        with closing(started_early(streams, SOURCES_AHEAD, FRAMES_AHEAD)) as started:
            for source, frames in zip(
                track(wanted, "Predicting", len(wanted)), started, strict=True
            ):
                if self.should_stop():
                    return
                self._record(source, stamps[source], frames)

    def _record(self, source: Path, stamp: str, frames: Frames) -> None:
        self.results.begin(source, stamp)
        found_before = self.found
        try:
            self._write(source, frames)
        except InputError as error:
            self.results.skip(str(error), keep_poses=self.found > found_before)
            self.skipped += 1
            print(f"Skipped: {error}", file=sys.stderr)
        except _Interrupted:
            self.results.skip(UNFINISHED, keep_poses=True)
        else:
            media = self._finished_media.pop(source)
            self.results.finish(stamp, media.damaged_frame_count)
            for note in media.get_notes():
                print(f"{source}: {note}", file=sys.stderr)

    def _stamp(self, source: Path, boxes: Boxes) -> str:
        try:
            status = source.stat()
        except OSError:  # reading it will say why
            return "unreadable"
        listed = sorted((frame, its_boxes.tolist()) for frame, its_boxes in boxes.items())
        options = self.pipeline.fingerprint, listed, self.options
        facts = repr((status.st_size, status.st_mtime_ns, options, METHOD_VERSION))
        if self.capture_fps:
            facts += f" capture_fps={self.capture_fps}"
        return hashlib.sha256(facts.encode()).hexdigest()[:16]

    def _write(self, source: Path, frames: Frames) -> None:
        with _reading(source), open_media(source) as media:
            moves, frame_count = media.moves, media.frame_count
        is_single = frame_count == 1 and not moves
        suffix = ".png" if is_single else ".mp4"
        picture = self.results.claim_picture(suffix) if self.pictures else None
        # A writer that is given no frame makes no file.
        with VideoWriter(picture or Path()) as writer:
            for image, poses in frames if is_single else track(frames, source.name, frame_count):
                if self.should_stop():
                    raise _Interrupted
                for pose in poses:
                    self.results.add(pose)
                found = sum(pose.person_found for pose in poses)
                self.found += found
                self.frames += 1
                self.empty_frames += not found
                if not picture:
                    continue
                drawn = annotate(image, poses, self.pipeline.info.axes)
                if is_single:
                    _write_png(picture, drawn)
                else:
                    writer.write(drawn, poses[0].time_s if moves else poses[0].frame * PAGE_S)

    def _read(self, source: Path, boxes: Boxes, alone: bool) -> Frames:
        options = replace(self.options, boxes=boxes)
        with _reading(source), open_media(source, self.capture_fps) as media:
            yield from self.pipeline.stream_media(media, options, alone, str(source))
        self._finished_media[source] = media


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from error


def _write_png(path: Path, rgb: np.ndarray) -> None:
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].data)
