"""Writing a video that browsers play."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, Self

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

from bcn.core.files import atomic
from bcn.media.timing import DEFAULT_FPS

_TICK_S = Fraction(1, 90_000)


class VideoWriter:
    """Use as `with VideoWriter(path, fps) as writer: writer.write(rgb)` to make an H.264 MP4.

    `fps` spaces the frames that come without a time. The file appears only if the block ends
    without an error and wrote a frame. `path` may also be a seekable binary file object.
    """

    def __init__(self, path: Path | IO[bytes], fps: float = DEFAULT_FPS) -> None:
        self._path, self._rate = path, Fraction(fps).limit_denominator(1001)
        self._size_px: tuple[int, int] | None = None
        self._stack = ExitStack()
        self._stream: av.VideoStream | None = None
        self._last_ticks: int | None = None
        self._step_ticks = round(1 / self._rate / _TICK_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def write(self, rgb: np.ndarray, time_s: float | None = None) -> None:
        """Adds a uint8 RGB frame [H, W, 3]. Later frames are fitted to the size of the first."""
        self._size_px = self._size_px or (rgb.shape[1], rgb.shape[0])
        if rgb.shape[1::-1] != self._size_px:
            rgb = np.asarray(ImageOps.pad(Image.fromarray(rgb), self._size_px, color="white"))
        # Browsers need 4:2:0 colour, which needs even sides.
        even = cv2.copyMakeBorder(rgb, 0, len(rgb) % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        yuv = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420)
        self.write_yuv(av.VideoFrame.from_ndarray(yuv, "yuv420p"), time_s)

    def write_yuv(self, frame: av.VideoFrame, time_s: float | None = None) -> None:
        """Add a BT.601 yuv420p frame of the first frame's size, and overwrite its timestamp."""
        self._stream = self._stream or self._open(frame.height, frame.width)
        ticks = 0
        if self._last_ticks is not None:
            if time_s is not None:
                self._step_ticks = max(1, round(time_s / _TICK_S) - self._last_ticks)
            ticks = self._last_ticks + self._step_ticks
        frame.pts = self._last_ticks = ticks
        frame.time_base = _TICK_S
        self._mux(self._stream.encode(frame))

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._step_ticks  # MP4 keeps only the last frame's
            self._container.mux(packet)

    def _open(self, height_px: int, width_px: int) -> av.VideoStream:
        if isinstance(self._path, Path):
            partial = self._stack.enter_context(atomic(self._path))
            container = av.open(
                str(partial.absolute()), "w", "mp4", options={"movflags": "+faststart"}
            )
        else:  # faststart reopens the file by its name
            container = av.open(self._path, "w", "mp4")
        self._container = self._stack.enter_context(container)
        # A slower preset makes a file a third of the size, but costs half as much as the poses.
        options = {"preset": "ultrafast", "crf": "22", "threads": "1"}
        options["colorspace"] = "smpte170m"  # or players assume another for large frames
        options["bf"] = "0"  # with reordered frames, uneven times give a wrong duration
        stream = self._container.add_stream("libx264", self._rate, options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width_px, height_px, "yuv420p"
        stream.time_base = codec.time_base = _TICK_S
        self._stack.callback(lambda: self._mux(stream.encode(None)))
        return stream
