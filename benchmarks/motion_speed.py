"""What motion adds to predicting, and how it grows with the video. `benchmarks.motion` runs it.

A long video is a clip played forwards and backwards, at the preview's size, with the poses that it
gave once. So its figures are of everything but decoding and predicting.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from bcn import Pose, Predictor
from bcn.kinematics.measuring import motions
from bcn.kinematics.recording import PREVIEW_PX, Recording
from bcn.media.video import Video

LOOPED_FRAMES = 300


def finish(video: Path, frames: Iterator[tuple[np.ndarray, list[Pose]]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for motion in motions(Recording.of(video, frames, None)):
            motion.save(Path(folder, str(motion.person)))


def replay(video: Path, poses: list[list[Pose]], minutes: int) -> tuple[float, float]:
    """CPU seconds, and the process's most memory in MB."""
    with Video(video) as source:
        scale = PREVIEW_PX / max(source.stored_size_px)
        images = [cv2.resize(i, None, fx=scale, fy=scale) for i in source.frames(range(len(poses)))]
    step_s, order = poses[-1][0].time_s / (len(poses) - 1), list(range(len(poses)))
    frames = (
        (
            images[at],
            [
                replace(
                    p,
                    frame=frame,
                    time_s=frame * step_s,
                    pose_2d_px=scale * p.pose_2d_px,
                    box_xywh=scale * p.box_xywh,
                )
                for p in poses[at][:1]
            ],
        )
        for frame, at in enumerate(np.resize(order + order[::-1], round(60 * minutes / step_s)))
    )
    start_s = time.process_time()
    finish(video, frames)
    return time.process_time() - start_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report(video: Path, predictor: Predictor) -> None:
    def clocks_s() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time()])

    start_s = clocks_s()
    poses = [each for _, each in predictor.stream(video)]
    middle_s = clocks_s()
    finish(video, predictor.stream(video))
    ms = 1000 * np.array([middle_s - start_s, clocks_s() - middle_s]).T / len(poses)
    for clock, (alone, whole) in zip(("Wall", "CPU"), ms, strict=True):
        print(f"{clock} ms a frame: predicting {alone:.1f}, with motion and its files {whole:.1f}")
    report_growth(video, poses[:LOOPED_FRAMES])


def report_growth(video: Path, poses: list[list[Pose]]) -> None:
    for minutes in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            cpu_s, memory_mb = pool.submit(replay, video, poses, minutes).result()
        print(f"{minutes} min, after predicting: {cpu_s:.1f} s of CPU, {memory_mb:.0f} MB")
