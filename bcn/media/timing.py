"""From a container's timestamps to the times at which frames were captured."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from numbers import Real

import av
import numpy as np

from bcn.core.errors import InputError

DEFAULT_FPS = 25
CAPTURE_FPS_TAG = "com.android.capture.fps"
CAPTURE_FPS_RANGE = (0.001, 10_000)
# In MPEG streams a longer step is a new recording. It is FFmpeg's `dts_delta_threshold`.
MAX_TIMESTAMP_STEP_S = 10
# A clock that goes back further than this has started again, as where recordings were joined.
_CLOCK_RESET_S = 0.5
# Phones tag real-time video too, and record it at down to half the tagged rate in low light.
# Their slow motion is at least 4 times slower than real time, from over 30 frames/s.
_MIN_RETIMING_RATIO, _MAX_NORMAL_CAPTURE_FPS = 3.5, 30


def check_capture_fps(capture_fps: object) -> None:
    """Raise `InputError` unless `capture_fps` is None or a number in `CAPTURE_FPS_RANGE`."""
    min_fps, max_fps = CAPTURE_FPS_RANGE
    is_number = isinstance(capture_fps, Real)
    if capture_fps is not None and not (is_number and min_fps <= capture_fps <= max_fps):  # type: ignore[operator]
        raise InputError(
            f"The capture rate must be in frames per second, from {min_fps} to {max_fps}, such as "
            f"240, not {capture_fps!r}."
        )


def parse_capture_fps(metadata: dict[str, str]) -> float | None:
    """Return the capture rate in a container's tags, or None if there is no valid one."""
    try:  # Matroska stores the names of tags in upper case
        capture_fps = float(
            {name.lower(): text for name, text in metadata.items()}[CAPTURE_FPS_TAG]
        )
        check_capture_fps(capture_fps)
    except (KeyError, ValueError):
        return None
    return capture_fps


def is_retimed(tagged_fps: float, playback_fps: float) -> bool:
    """Return whether the two rates show slow motion or time-lapse, and not real-time video."""
    if tagged_fps > playback_fps * _MIN_RETIMING_RATIO:
        return tagged_fps > _MAX_NORMAL_CAPTURE_FPS
    return tagged_fps < playback_fps / _MIN_RETIMING_RATIO


def estimate_frame_rate(times_s: Sequence[float]) -> float | None:
    """Estimate the nominal frame rate, which dropped frames and pauses do not change.

    Args:
        times_s: Presentation times, in any order.

    Returns:
        Frames per second, or None for fewer than two distinct times.
    """
    intervals_s = np.sort(np.diff(np.unique(times_s)))
    if not intervals_s.size:
        return None
    median_s = intervals_s[(len(intervals_s) - 1) // 2]
    # The mean cancels the rounding of a coarse time base, which the median keeps.
    return float(1 / intervals_s[np.abs(intervals_s - median_s) < median_s / 2].mean())


def assign_times(
    frames: Iterable[av.VideoFrame], default_fps: float, allows_discontinuities: bool
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Give each frame a strictly increasing time, continuous across joined recordings.

    Args:
        frames: In presentation order.
        default_fps: Spaces the frames that have neither a usable timestamp nor a duration.
        allows_discontinuities: Whether the container's clock may also jump forward.

    Yields:
        Each frame with its playback time in seconds from the first.
    """
    max_step_s = MAX_TIMESTAMP_STEP_S if allows_discontinuities else math.inf
    start_s = last_s = None
    due_s = Fraction(0)
    for frame in frames:
        time_base = frame.time_base or Fraction(1)
        time_s, tick_s = due_s, Fraction(time_base.numerator, time_base.denominator)
        if frame.pts is not None:
            clock_s = frame.pts * tick_s
            if start_s is None or not (
                -_CLOCK_RESET_S <= clock_s - start_s - (last_s or 0) <= max_step_s
            ):
                start_s = clock_s - due_s
            if last_s is None or clock_s - start_s > last_s:
                time_s = clock_s - start_s
        yield frame, float(time_s)
        last_s, due_s = time_s, time_s + (frame.duration * tick_s or 1 / Fraction(default_fps))
