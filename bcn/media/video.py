"""Streaming frames from a video."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import count, islice
from math import ceil, isclose
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from bcn.body.crop import crop
from bcn.core.errors import InputError
from bcn.media import timing
from bcn.media.decoding import FrameDecoder, build_unreadable_error
from bcn.media.deinterlacing import deinterlace_frames
from bcn.media.hdr import tone_map
from bcn.media.images import MAX_PIXELS, check_size
from bcn.media.sources import MediaSource

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".m2t", ".m2ts", ".m4v", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm"}
    | {".wmv"}
)

# Leaves out playlists, which would have FFmpeg open other files and addresses.
_CONTAINERS = "mov,matroska,avi,gif,mpeg,mpegts,asf,flv,ogg,mxf,dv"
# PyAV 18 raises on tags that are not UTF-8 without this option. PyAV 19 has no such option.
_METADATA_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)
_RATE_SAMPLE_PACKETS = 300
# A tagged capture rate that is further than this fraction from the playback rate is reported.
_RATE_TOLERANCE = 0.25
_FIELD_ORDER_PROGRESSIVE = 1  # of FFmpeg's `AVFieldOrder`; 0 is unknown, and others are interlaced
_DISCONTINUOUS_FORMAT_FLAG: Any = av.format.Flags.ts_discont.value
# The colour converter starts afresh whenever the size changes, which this makes rare.
_PART_STEP_PX = 64


class UnknownVideoFormatError(InputError):
    """The content is not in a supported container, or the container's header is damaged."""


class Video:
    """Use as `with Video(path) as video: for image in video.frames(): ...`, for one pass.

    Args:
        threads: For decoding; 0 uses every core.
        capture_fps: The rate at which slow motion or time-lapse was recorded. By default, the one
            in the file's tags, if any.
        separate_fields: Make each field of interlaced video a frame of `timed_frames`. By default
            only the first is, so that frame indices are the file's.

    Attributes:
        fps: What the header states, which can be far off. `timed_frames` gives true times.
        frame_count: What the header states, or None.
        stored_size_px: Width and height by the header, before any rotation.
        time_scale: Real seconds for each second of playback; under 1 for slow motion.
    """

    moves, focal_px = True, None

    def __init__(
        self,
        path: MediaSource,
        threads: int = 0,
        capture_fps: float | None = None,
        separate_fields: bool = False,
    ) -> None:
        self.path, self._threads, self._separate_fields = path, threads, separate_fields
        self._container = _open_container(path)
        with ExitStack() as on_error:
            on_error.callback(self._container.close)
            streams = self._container.streams.video
            if not streams or streams[0].codec_context is None:
                raise InputError(f"{path} has no picture that can be decoded. Convert it to MP4.")
            self._stream = streams[0]
            codec = self._stream.codec_context
            check_size(path, codec.width, codec.height)
            self.fps = float(
                self._stream.average_rate or self._stream.guessed_rate or timing.DEFAULT_FPS
            )
            self.time_scale, self._timing_note = self._choose_time_scale(capture_fps)
            on_error.pop_all()
        codec.thread_count, codec.thread_type = threads, "AUTO"
        self._decoder = FrameDecoder(path, self._container, self.fps)
        self._reformatter = VideoReformatter()
        self._damage_start_s = 0.0
        self._is_interlaced = codec.field_order > _FIELD_ORDER_PROGRESSIVE
        self.frame_count = self._stream.frames or None
        self.stored_size_px = codec.width, codec.height

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    @property
    def damaged_frame_count(self) -> int:
        """Of the frames that have been read."""
        return self._decoder.damaged_frame_count

    @property
    def output_frame_count(self) -> int | None:
        """How many frames `timed_frames` should yield by the header, or None."""
        is_doubled = self._separate_fields and self._is_interlaced
        return self.frame_count and self.frame_count * (2 if is_doubled else 1)

    def get_notes(self) -> list[str]:
        """Return sentences for the user on retiming and damage, once `timed_frames` has ended."""
        notes = [self._timing_note] if self._timing_note else []
        if damaged_count := self.damaged_frame_count:
            subject = f"{damaged_count} frames are" if damaged_count > 1 else "1 frame is"
            notes.append(
                f"At least {subject} damaged or lost, starting near {self._damage_start_s:.1f} s. "
                "Poses may be wrong from a damaged frame to the next keyframe."
            )
        return notes

    def frames(self, wanted: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Upright uint8 RGB frames [H, W, 3]: all, or the rising numbers `wanted`, from 0.

        It ends with the video or with `wanted`, whichever comes first. Damage that may shift the
        frame indices raises `InputError`.
        """
        selected = _select(self._enumerate_frames(), count() if wanted is None else wanted)
        return map(self._upright_rgb, selected)

    def timed_frames(self) -> Iterator[tuple[np.ndarray, float]]:
        """Each of `frames()` with its real time in seconds from the first. Times always rise.

        It continues past damaged frames; see `get_notes`.
        """
        decoded = self._decoder.decode_frames(allow_frame_loss=True)
        frames = deinterlace_frames(decoded, self._separate_fields, self._threads)
        allows_jumps = bool(self._container.format.flags & _DISCONTINUOUS_FORMAT_FLAG)
        is_intact = True
        for frame, playback_s in timing.assign_times(frames, self.fps, allows_jumps):
            time_s = playback_s * self.time_scale
            if is_intact:
                self._damage_start_s, is_intact = time_s, not self._decoder.has_reached_damage
            yield self._upright_rgb(frame), time_s

    def crops(
        self, wanted: Sequence[int], windows: np.ndarray, size_px: int
    ) -> Iterator[np.ndarray]:
        """`crop.crop` of `frames(wanted)` by `windows` [N, 3], for less than decoding them all.

        Frames that nothing needs are not decoded, and only the window's pixels are turned to RGB.
        """
        numbered: Iterator[tuple[int, av.VideoFrame]]
        if times := self._reordered_times():
            number_at = {time: number for number, time in enumerate(times)}
            needed = {times[number] for number in wanted if number < len(times)}
            decoded = self._decoder.decode_frames(allow_frame_loss=False, needed_timestamps=needed)
            numbered = ((number_at.get(frame.pts or 0, -1), frame) for frame in decoded)
        else:
            numbered = self._enumerate_frames()
        for frame, window in zip(_select(numbered, wanted), windows, strict=False):
            is_plain = frame.format.name == "yuv420p" and frame.width % 2 == frame.height % 2 == 0
            is_square = (self._stream.sample_aspect_ratio or 1) == 1
            if is_plain and is_square and not any(_orientation(frame)):
                frame, corner = _part_around(frame, window, size_px)
                window = window - np.array([*corner, 0], float)
            yield crop(self._upright_rgb(frame), window, size_px)

    def _enumerate_frames(self) -> Iterator[tuple[int, av.VideoFrame]]:
        decoded = self._decoder.decode_frames(allow_frame_loss=False)
        return enumerate(deinterlace_frames(decoded, False, self._threads))

    def _reordered_times(self) -> list[int]:
        """Each frame's timestamp, if frames are stored out of order and these can number them."""
        # Deinterlacing reads each frame's neighbours, so none can be skipped.
        if self._stream.codec_context.name != "h264" or self._is_interlaced:
            return []
        stored = self._read_timestamps()
        times = sorted({time for time in stored if time is not None})
        return (
            times if len(times) == len(stored) and times != stored and times[0] == stored[0] else []
        )

    def _read_timestamps(self, max_count: int | None = None) -> list[int | None]:
        """Return the packets' `pts` in stored order, without decoding; none if demuxing fails."""
        with suppress(av.FFmpegError), _open_container(self.path) as container:
            packets = (p for p in container.demux(video=0) if p.size and not p.is_discard)
            return [packet.pts for packet in islice(packets, max_count)]
        return []

    def _choose_time_scale(self, capture_fps: float | None) -> tuple[float, str | None]:
        """Return `time_scale`, and a note if the file's tag decided it or contradicts it."""
        stated_fps = capture_fps or timing.parse_capture_fps(self._container.metadata)
        if not stated_fps:
            return 1.0, None
        tick_s = float(self._stream.time_base or 1)
        timestamps = self._read_timestamps(_RATE_SAMPLE_PACKETS)
        times_s = [ticks * tick_s for ticks in timestamps if ticks is not None]
        playback_fps = timing.estimate_frame_rate(times_s) or self.fps
        if capture_fps:
            return playback_fps / capture_fps, None
        rates = f"The video is tagged as captured at {stated_fps:g} frames/s, and plays at "
        rates += f"{playback_fps:.3g}."
        if timing.is_retimed(stated_fps, playback_fps):
            return playback_fps / stated_fps, f"{rates} Times are those of the capture."
        if isclose(stated_fps, playback_fps, rel_tol=_RATE_TOLERANCE):
            return 1.0, None
        return 1.0, f"{rates} It is taken as real time; if not, give --capture-fps {stated_fps:g}."

    def _upright_rgb(self, frame: av.VideoFrame) -> np.ndarray:
        width_px = round(frame.width * (self._stream.sample_aspect_ratio or 1))
        check_size(self.path, width_px, frame.height)
        rgb = self._reformatter.reformat(frame, width_px, format="rgb24", threads=self._threads)
        pixels = tone_map(rgb.to_ndarray(), frame.color_trc, frame.color_primaries)
        transposed, *flipped = _orientation(frame)
        pixels = cv2.transpose(pixels) if transposed else pixels
        for axis in np.flatnonzero(flipped):
            pixels = cv2.flip(pixels, int(axis))
        return np.ascontiguousarray(pixels)


def _open_container(source: MediaSource) -> av.container.InputContainer:
    if isinstance(source, Path):
        source.stat()  # a missing file is not a damaged one
    try:
        return av.open(
            str(source.absolute()) if isinstance(source, Path) else source.open(),
            "r",
            container_options={"format_whitelist": _CONTAINERS},
            options={"max_pixels": str(MAX_PIXELS)},
            **_METADATA_OPTIONS,
        )
    except av.FFmpegError as error:
        message = str(build_unreadable_error(source, error.strerror))
        raise UnknownVideoFormatError(message) from error


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether its display matrix transposes it, and then reverses its rows, and its columns."""
    # `frame.side_data` would tie the frame into a cycle, and keep it until garbage is collected.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return False, False, False
    # The pixel at (x, y) is shown at (ax + cy, bx + dy).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) + abs(c) > abs(a) + abs(d) else (False, d < 0, a < 0)


def _select(
    numbered: Iterator[tuple[int, av.VideoFrame]], wanted: Iterable[int]
) -> Iterator[av.VideoFrame]:
    for target in wanted:
        frame = next((frame for number, frame in numbered if number == target), None)
        if frame is None:
            return
        yield frame


def _part_around(
    frame: av.VideoFrame, window: np.ndarray, size_px: int
) -> tuple[av.VideoFrame, np.ndarray]:
    """The part of a 4:2:0 frame that `crop` reads for a window, and its corner: x, y."""
    margin_px = 4 + 2 * int(window[2] / size_px)
    side_px = _PART_STEP_PX * ceil((window[2] + 2 * margin_px + 2) / _PART_STEP_PX)
    width_px, height_px = min(side_px, frame.width), min(side_px, frame.height)
    last_corner = frame.width - width_px, frame.height - height_px
    corner = np.clip(window[:2] - margin_px, 0, last_corner).astype(int) // 2 * 2
    part = av.VideoFrame(width_px, height_px, "yuv420p")
    part.colorspace, part.color_range = frame.colorspace, frame.color_range
    part.color_trc, part.color_primaries = frame.color_trc, frame.color_primaries
    for source, target, step in zip(frame.planes, part.planes, (1, 2, 2), strict=True):
        left, top = corner // step
        _pixels(target)[:] = _pixels(source)[top : top + target.height, left : left + target.width]
    return part, corner


def _pixels(plane: Any) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
