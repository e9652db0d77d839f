"""Decoding a video stream past damaged packets, as FFmpeg does, while counting them."""

from collections import deque
from collections.abc import Container, Iterator
from itertools import pairwise

import av

from bcn.core.errors import InputError
from bcn.media.sources import MediaSource
from bcn.media.timing import MAX_TIMESTAMP_STEP_S

# How far the data may end before the time that the header states.
_DURATION_SLACK_S = 0.25
# Where MPEG-TS recordings are joined, the demuxer flags an intact packet up to this far before.
_JOIN_LOOKAHEAD_PACKETS = 2


def build_unreadable_error(source: MediaSource, reason: str | None) -> InputError:
    """Return the error for a video that cannot be opened, or read to its end."""
    return InputError(f"{source} is cut short or is not a video: {reason}. Copy it again.")


class FrameDecoder:
    """Decodes a container's first video stream, once.

    Args:
        source: Named in errors.
        container: Open, at its start.
        fps: The stream's approximate rate.

    Attributes:
        has_reached_damage: Whether the latest frame, or an earlier one, was damaged or lost.
    """

    def __init__(
        self, source: MediaSource, container: av.container.InputContainer, fps: float
    ) -> None:
        self._source, self._container, self._fps = source, container, fps
        self._stream = container.streams.video[0]
        self._concealed_count = self._rejected_count = 0
        self._incomplete_timestamps: set[int | None] = set()
        self._end_s = 0.0
        self.has_reached_damage = False

    @property
    def damaged_frame_count(self) -> int:
        """Frames found damaged or lost so far, without those that only depend on them."""
        # The decoder and the demuxer each miss some damage, and mostly report the same.
        return max(self._concealed_count + self._rejected_count, len(self._incomplete_timestamps))

    def decode_frames(
        self, allow_frame_loss: bool, needed_timestamps: Container[int] | None = None
    ) -> Iterator[av.VideoFrame]:
        """Decode the stream.

        Args:
            allow_frame_loss: Continue after damage that may drop frames and so shift indices.
            needed_timestamps: If given, other frames are decoded only where these depend on them.

        Yields:
            Frames in presentation order.

        Raises:
            InputError: The file is truncated or has no frames, or a frame may be lost and
                `allow_frame_loss` is false.
        """
        # AVI stores no times to show frames at, and those that FFmpeg makes up are out of order.
        is_avi = self._container.format.name == "avi"
        frame = None
        for packet_index, (packet, is_incomplete) in enumerate(self._flag_incomplete_packets()):
            if is_incomplete:
                self._incomplete_timestamps.add(packet.pts)
            if needed_timestamps is not None:
                is_needed = packet.pts in needed_timestamps
                self._stream.codec_context.skip_frame = "DEFAULT" if is_needed else "NONREF"
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._rejected_count += 1
                frames, self.has_reached_damage = [], True
            if not allow_frame_loss and (is_incomplete or self._rejected_count):
                raise InputError(
                    f"{self._source} is cut short or damaged near frame {packet_index}, so the "
                    "indices of later frames are unreliable. Use an intact copy."
                )
            for frame in frames:
                self._concealed_count += frame.is_corrupt
                if frame.is_corrupt or frame.pts in self._incomplete_timestamps:
                    self.has_reached_damage = True
                if is_avi:
                    frame.pts = frame.dts
                yield frame
        if frame is None:
            raise build_unreadable_error(self._source, "no frame decodes")
        self._check_duration()

    def _flag_incomplete_packets(self) -> Iterator[tuple[av.Packet, bool]]:
        window: deque[av.Packet] = deque()
        for packet in self._read_packets():
            window.append(packet)
            if len(window) > _JOIN_LOOKAHEAD_PACKETS:
                is_incomplete = window[0].is_corrupt and not _has_discontinuity(window)
                yield window.popleft(), is_incomplete
        for packet in window:
            yield packet, packet.is_corrupt

    def _read_packets(self) -> Iterator[av.Packet]:
        try:
            # Every stream counts towards the end, because sound may outlast the picture.
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    ticks = packet.pts + (packet.duration or 0)
                    self._end_s = max(self._end_s, float(ticks * packet.time_base))
                if packet.stream is self._stream:
                    yield packet
        except av.FFmpegError as error:
            raise build_unreadable_error(self._source, error.strerror) from error

    def _check_duration(self) -> None:
        stated_s = (self._container.duration or 0) / av.time_base
        if self._end_s < stated_s - _DURATION_SLACK_S - 1 / self._fps:
            read_s = self._end_s - (self._container.start_time or 0) / av.time_base
            reason = f"it ends at {read_s:.1f} s of {stated_s:.1f} s"
            raise build_unreadable_error(self._source, reason)


def _has_discontinuity(packets: deque[av.Packet]) -> bool:
    times_s = [
        float(packet.dts * packet.time_base)
        for packet in packets
        if packet.dts is not None and packet.time_base
    ]
    return any(not 0 <= end - start <= MAX_TIMESTAMP_STEP_S for start, end in pairwise(times_s))
