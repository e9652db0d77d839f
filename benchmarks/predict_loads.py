"""Time and memory for larger jobs, each made from one upright video of one person.

python -m benchmarks.predict_loads VIDEO PHOTOS_FOLDER [--only NAME...] [--minutes M]

Times are of whole commands, less that of a command on one blank pixel. "hour" feeds M minutes of
the video's first frames, to and fro at 2 a second, through `Predictor.stream`.
"""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bcn import Predictor
from bcn.body import crop
from bcn.media.video import Video
from bcn.media.video_writer import VideoWriter

FRAMES, PHOTOS, FPS = 120, 1000, 30
JOBS = ("five", "4k", "photos", "48mp", "stream", "hour")


def command(folder: Path, *inputs: Path) -> tuple[float, float]:
    """Its seconds, and its peak memory in GB."""
    out = tempfile.mkdtemp(dir=folder)
    words = [sys.executable, "-m", "bcn", "predict", "--no-pictures", "--out", out, *inputs]
    start_s = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - start_s, usage.ru_maxrss / 1e6


def video_of(frames: Iterable[np.ndarray], path: Path) -> Path:
    with VideoWriter(path, FPS) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def inputs_for(job: str, frames: list[np.ndarray], photos: Path, folder: Path) -> list[Path]:
    if job == "photos":
        return sorted(photos.iterdir())[:PHOTOS]
    if job == "48mp":
        Image.fromarray(frames[0]).resize((6000, 8000)).save(folder / "large.jpg")
        return [folder / "large.jpg"]
    if job == "4k":
        return [video_of((cv2.resize(frame, (2160, 3840)) for frame in frames), folder / "4k.mp4")]
    window = crop.window_around(Predictor().predict(frames[0])[0].box_xywh, 1.5)
    strips = [crop.crop(frame, window, 720)[:, 168:552] for frame in frames]
    rows = (np.hstack([strips[(n + 17 * k) % FRAMES] for k in range(5)]) for n in range(FRAMES))
    return [video_of(rows, folder / "five.mp4")]


def stream(frames: list[np.ndarray]) -> str:
    times_s = [time.perf_counter() for _ in Predictor().stream(frames, fps=FPS)][4:]
    return f"{(len(times_s) - 1) / np.ptp(times_s):.1f} frames/s, one frame at a time"


def hour(frames: list[np.ndarray], minutes: int) -> str:
    looped = itertools.islice(itertools.cycle(frames + frames[::-1]), 120 * minutes)
    peaks_mb = [
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        for _, poses in Predictor().stream(looped, fps=2)
        if (poses[0].frame + 1) % (12 * minutes) == 0
    ]
    return f"peak MB after each tenth: {peaks_mb}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--minutes", type=int, default=60)
    args = parser.parse_args()
    with Video(args.video) as video, tempfile.TemporaryDirectory() as name:
        step = max(1, round(video.fps / FPS))
        frames, folder = list(video.frames(range(0, step * FRAMES, step))), Path(name)
        Image.new("RGB", (1, 1)).save(folder / "blank.png")
        start_s = min(command(folder, folder / "blank.png")[0] for _ in range(3))
        for job in args.only:
            if job in ("stream", "hour"):
                print(f"{job}:", stream(frames) if job == "stream" else hour(frames, args.minutes))
                continue
            inputs = inputs_for(job, frames, args.photos, folder)
            seconds, peak_gb = command(folder, *inputs)
            count = FRAMES if inputs[0].suffix == ".mp4" else len(inputs)
            rate = count / (seconds - start_s)
            print(
                f"{job}: {rate:.1f} images/s, {1 / rate:.2f} s each, {peak_gb:.2f} GB", flush=True
            )


if __name__ == "__main__":
    main()
