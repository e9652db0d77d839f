"""Frames a second in steady state, and start-up apart, beside MediaPipe. Medians of whole commands.

python -m benchmarks.video_speed VIDEO... --mediapipe PYTHON

Start-up is the time for a video's first few frames. The rate is over all the others.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bcn.core.text_tables import aligned
from bcn.media.video import Video
from bcn.media.video_writer import VideoWriter
from benchmarks.footage import PEER

FIRST_FRAMES = 4


def copy_start(video: Path, path: Path) -> int:
    """Writes the first frames to `path`, and gives the number of all the video's."""
    with Video(video) as source, VideoWriter(path) as writer:
        for count, (image, time_s) in enumerate(source.timed_frames(), start=1):
            if count <= FIRST_FRAMES:
                writer.write(image, time_s)
    return count


def seconds(command: list[str | Path], video: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.perf_counter()
        subprocess.run([*command, video], check=True, capture_output=True, cwd=folder)
        return time.perf_counter() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--mediapipe", type=Path, help="a Python with mediapipe 0.10.14")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    predict = [sys.executable, "-m", "bcn", "predict", "--out=poses"]
    commands = {"bcn": [*predict, "--no-pictures"], "bcn, with the annotated MP4": predict}
    commands |= {"MediaPipe": [args.mediapipe.absolute(), PEER]} if args.mediapipe else {}
    with tempfile.TemporaryDirectory() as folder:
        pairs = [(Path(folder, f"{n}.mp4"), v.absolute()) for n, v in enumerate(args.videos)]
        frames = np.array([copy_start(video, start) - FIRST_FRAMES for start, video in pairs])
        rounds = [
            [
                [[seconds(command, v) for v in pair] for command in commands.values()]
                for pair in pairs
            ]
            for _ in range(args.repeats)
        ]
    start_s, whole_s = np.median(rounds, axis=0).T
    rows = [["frames/s", *(video.stem for video in args.videos), "all", "start-up (s)"]]
    for name, its_start_s, steady_s in zip(commands, start_s, whole_s - start_s, strict=True):
        rates = *frames / steady_s, frames.sum() / steady_s.sum()
        rows.append([name, *(f"{rate:.1f}" for rate in rates), f"{np.median(its_start_s):.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main()
