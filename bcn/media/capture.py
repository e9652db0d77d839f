"""Frames as they happen, from a camera or from a video that is played in its own time."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from bcn.core.errors import InputError
from bcn.media.opening import open_media

TimedFrames = Generator[tuple[np.ndarray, float], None, None]

PARTING_S = 1.0  # a stalled camera, or a pause in a video, holds up a stop no longer than this
# A camera that is starting, or changing its exposure, may fail single reads.
CAMERA_TIMEOUT_S, _RETRY_INTERVAL_S = 5.0, 0.05
_REQUESTED_WIDTH_PX, _REQUESTED_HEIGHT_PX = 1280, 720
_LOG_LEVEL_SILENT = 0
_set_log_level = getattr(cv2.utils, "logging", cv2).setLogLevel  # OpenCV 4.11 has it in `cv2`


def camera_frames(index: int) -> TimedFrames:
    """uint8 RGB frames [H, W, 3] with their times in seconds from the first; see `newest`."""
    # This silences each backend that fails. macOS's advice on permission bypasses the logger.
    log_level = _set_log_level(_LOG_LEVEL_SILENT)
    try:
        capture = cv2.VideoCapture(index) if 0 <= index < 100 else None
    finally:
        _set_log_level(log_level)
    if capture is None or not capture.isOpened():
        raise InputError(
            f"There is no camera {index}, or another program is using it, or this one is not "
            "allowed to. Cameras count from 0.\nOn macOS, allow your terminal in System Settings > "
            "Privacy & Security > Camera, and run the command again."
        )
    if capture.get(cv2.CAP_PROP_FRAME_HEIGHT) < _REQUESTED_HEIGHT_PX:
        # The driver picks its nearest mode. Uncompressed 720p over USB 2 is limited to 10 frames/s.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, _REQUESTED_WIDTH_PX)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, _REQUESTED_HEIGHT_PX)
    return newest(_read(capture, index))


def _read(capture: "cv2.VideoCapture", index: int) -> TimedFrames:
    try:
        first_s = None
        while (bgr := _read_with_retries(capture)) is not None:
            now_s = time.perf_counter()
            first_s = first_s or now_s
            yield cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), now_s - first_s
        raise InputError(
            f"Camera {index} has stopped sending frames: none came in {CAMERA_TIMEOUT_S:g} s. "
            "Check its cable."
        )
    finally:
        capture.release()


def _read_with_retries(capture: "cv2.VideoCapture") -> np.ndarray | None:
    deadline_s = time.perf_counter() + CAMERA_TIMEOUT_S
    while (bgr := capture.read()[1]) is None and time.perf_counter() < deadline_s:
        time.sleep(_RETRY_INTERVAL_S)
    return bgr


def played(path: Path) -> TimedFrames:
    """A video's frames, each when its time has come, as a camera would give them."""
    with open_media(path) as media:
        if not media.moves:
            raise InputError(f"{path} is a still. Give a video, or use `bcn predict`.")
        start_s = time.perf_counter()
        for image, time_s in media.timed_frames():
            time.sleep(max(0, start_s + time_s - time.perf_counter()))
            yield image, time_s


def newest(frames: TimedFrames) -> TimedFrames:
    """Gives the latest frame each time, and drops those that came while the last was in use."""
    latest: list[tuple[np.ndarray, float]] = []
    endings: list[Exception | None] = []
    news, stop = threading.Condition(), threading.Event()

    def read(source: Iterator[tuple[np.ndarray, float]]) -> None:
        ending = None
        try:
            with closing(frames):
                while not stop.is_set() and (frame := next(source, None)):
                    with news:
                        latest[:] = [frame]
                        news.notify()
        except Exception as error:  # raised again, in the thread that asked
            ending = error
        with news:
            endings.append(ending)
            news.notify()

    reader = threading.Thread(target=read, args=[frames], daemon=True)
    reader.start()
    try:
        while True:
            with news:
                news.wait_for(lambda: latest or endings)
                if not latest:
                    break
                frame = latest.pop()
            yield frame
        if endings[0]:
            raise endings[0]
    finally:
        stop.set()
        reader.join(PARTING_S)
