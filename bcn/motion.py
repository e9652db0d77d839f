"""The Python entry point for motion."""

from contextlib import closing
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.kinematics.measuring import motions
from bcn.kinematics.motion import Motion
from bcn.kinematics.recording import Recording, check_length
from bcn.kinematics.track import FEWEST_POSES, SHORTEST_STRETCH_S, stretches
from bcn.media.opening import open_media
from bcn.media.sources import EncodedMedia, MediaSource, resolve_source
from bcn.media.timing import check_capture_fps
from bcn.media.video import Video
from bcn.prediction.posing import Options
from bcn.predictor import Predictor

HEIGHT_RANGE_M = (0.5, 2.5)
FOCAL_RANGE_PX = (100, 100_000)


def measure_motion(
    video: EncodedMedia,
    height_m: float | None = None,
    focal_px: float | None = None,
    progress: bool = False,
    capture_fps: float | None = None,
) -> list[Motion]:
    """Joint angles with intervals, a path and a skeleton, for each person who stays in view.

        for motion in bcn.measure_motion("squats.mp4", height_m=1.78):
            print(motion.angles_deg["left_knee_flexion"])

    Args:
        video: A path, bytes or a binary file object.
        height_m: Of whoever fills the video most. By default, and for others, an average adult's.
        focal_px: The camera's. By default it is fitted.
        progress: Show the progress on standard error.
        capture_fps: The rate at which slow motion was recorded. By default, the rate in the file's
            tags, if any.
    """
    if height_m is not None and not _within(height_m, *HEIGHT_RANGE_M):
        raise InputError(f"Give the height in metres, such as 1.75, and not {height_m!r}.")
    if focal_px is not None and not _within(focal_px, *FOCAL_RANGE_PX):
        raise InputError(
            f"Give the focal length in pixels, not {focal_px!r}.\n"
            "That is its 35 mm equivalent, times the picture's diagonal in pixels, over 43.3."
        )
    check_capture_fps(capture_fps)
    path = resolve_source(video)
    recording = _record_video(path, focal_px, capture_fps, progress)
    if not stretches(np.arange(len(recording.time_s)), recording.time_s):
        raise InputError(
            f"{path} has too few frames: {len(recording.time_s)} in {recording.time_s[-1]:.2f} s.\n"
            f"Motion needs {FEWEST_POSES} frames and {SHORTEST_STRETCH_S} s at least, at 5 frames "
            "a second or more."
        )
    each = motions(recording, height_m and float(height_m))
    return list(track(each, "Fitting people", None) if progress else each)


def _within(value: object, least: float, most: float) -> bool:
    return isinstance(value, Real) and least <= float(value) < most


def _record_video(
    source: MediaSource, focal_px: float | None, capture_fps: float | None, progress: bool
) -> Recording:
    if isinstance(source, Path) and source.is_dir():
        raise InputError(f"{source} is a folder. Give one video.")
    with open_media(source, capture_fps, separate_fields=True) as media:
        if not media.moves:
            raise InputError(
                f"{source} is a still. Motion needs a video; for a pose, use `bcn predict`."
            )
        if isinstance(media, Video):
            check_length(source, (media.frame_count or 0) / media.fps * media.time_scale)
        options = Options(focal_px=focal_px)
        with closing(Predictor().stream_media(media, options, False, str(source))) as frames:
            shown = track(frames, "Finding poses", media.output_frame_count) if progress else frames
            recording = Recording.of(source, shown, focal_px)
    return replace(
        recording, damaged_frame_count=media.damaged_frame_count, notes=tuple(media.get_notes())
    )
