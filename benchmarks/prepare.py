"""What preparing costs: beside decoding a video, and as a dataset grows tenfold.

    python -m benchmarks.prepare PHOTO [video|scaling]

PHOTO is any picture of a room. It is the backdrop of sources written in Human3.6M's layouts.
"""

import argparse
import re
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import av
import cv2
import numpy as np

from bcn.data.human36m import CAMERAS
from bcn.data.prepare import prepare
from bcn.data.protocols import tested_frames
from bcn.data.readers.catalogue import ALL_VIEWS, frame_count, view_by_name
from bcn.media.images import read_image
from bcn.media.video import Video
from tests.data import layouts
from tests.data.scene import VIEWS, with_32_joints

VIDEO_FRAMES = 1000
REPEATS = 3
SMALL_FRAMES_PER_VIEW = 30  # about the size of the built-in set


def write_video(path: Path, backdrop: np.ndarray, quality: int) -> None:
    """A still camera with sensor noise, and a person-sized patch that moves."""
    random = np.random.default_rng(0)
    noise = random.integers(0, 6, (1100, 1000, 1), np.uint8).repeat(3, axis=-1)
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "crf": str(quality)}
        stream = container.add_stream("libx264", 50, options, width=1000, height=1002)
        for frame in range(VIDEO_FRAMES):
            image, left = backdrop.copy(), 350 + round(200 * np.sin(frame / 80))
            turn = cv2.getRotationMatrix2D((135, 225), frame / 4, 1)
            patch = cv2.warpAffine(backdrop[250:700, 330:600], turn, (270, 450))
            image[250:700, left : left + 270] = patch
            image = cv2.add(image, noise[random.integers(98) :][:1002])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode(None))


def processor_s(work: Callable[[], object]) -> float:
    started_s = time.process_time()
    work()
    return time.process_time() - started_s


def decode(path: Path) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass


def decode_to_rgb(path: Path) -> None:
    with Video(path, threads=1) as video:
        for _ in video.frames():
            pass


def measure_video(folder: Path, backdrop: np.ndarray, quality: int) -> None:
    video = folder / "video.mp4"
    write_video(video, backdrop, quality)
    jobs = {"decode": lambda: decode(video), "decode to RGB": lambda: decode_to_rgb(video)}
    for name, view in (("every 5th frame", VIEWS[0]), ("every frame", VIEWS[3])):
        view, source = replace(view, frame_count=VIDEO_FRAMES), folder / name
        stem = f"S{view.subject}/{{}}/{view.file_name}.{view.camera_id}"
        layouts.put(source / f"{stem.format('Videos')}.mp4", video.read_bytes())
        poses = with_32_joints(view.camera_mm)
        layouts.write_cdf(source / f"{stem.format('D3_Positions_mono')}.cdf", poses)
        jobs[name] = lambda source=source: prepare(source, Path(tempfile.mkdtemp(dir=folder)), 1)
    times_s = np.min([[processor_s(job) for job in jobs.values()] for _ in range(REPEATS)], axis=0)
    bare_s, rgb_s, fifths_s, all_s = times_s / VIDEO_FRAMES
    frames = sum(map(frame_count, ALL_VIEWS))
    each_crop_s = (all_s - fifths_s) / 0.8
    whole_s = fifths_s + each_crop_s * (whole_dataset_crops() / frames - 0.2)
    print(f"H.264 at {video.stat().st_size * 8 * 50 / VIDEO_FRAMES / 1e6:.1f} Mbit/s, ms a frame:")
    print(f"  decode {1000 * bare_s:.2f}, decode to RGB {1000 * rgb_s:.2f}")
    for name, each_s in (
        ("every 5th frame", fifths_s),
        ("every frame", all_s),
        ("Human3.6M's mix", whole_s),
    ):
        print(
            f"  prepare {name}: {1000 * each_s:.2f} = {each_s / bare_s:.2f}x, {each_s / rgb_s:.2f}x"
        )
    print(f"  all {frames:,} frames: {whole_s * frames / 60:.0f} core-minutes")


def whole_dataset_crops() -> int:
    total = 0
    for key in ALL_VIEWS:
        frames = np.arange(frame_count(key))
        total += np.sum(
            tested_frames(key.subject, key.take, key.camera, frames) | (frames % 5 == 0)
        )
    return int(total)


def write_frames(source: Path, backdrop: np.ndarray, frames_per_view: int) -> None:
    """All 840 views in mmpose's layout, with each view's images linked to one file."""
    jpeg, views = cv2.imencode(".jpg", backdrop[..., ::-1])[1].tobytes(), []
    for key in ALL_VIEWS:
        names = (f"{key.activity}{digit}" for digit in ("", " 1", " 2", " 3"))
        name = next(name for name in names if view_by_name(key.subject, name, key.camera) == key)
        view = replace(VIEWS[0], subject=int(key.subject[1:]), camera=CAMERAS.index(key.camera))
        views.append(replace(view, file_name=name, frame_count=5 * frames_per_view))
    arrays = layouts.mmpose_arrays(views, step=5)
    for names in arrays["imgname"].reshape(len(views), -1):
        first = layouts.put(source / "images" / names[0], jpeg)
        for name in names[1:]:
            (source / "images" / name).hardlink_to(first)
    np.savez(source / "h36m_train.npz", **arrays)


def prepare_alone(source: Path, out: Path) -> tuple[int, float, float, int]:
    """Samples, seconds, processor seconds and peak MB, for a process that does nothing else."""
    started_s, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
    count = len(prepare(source, out))
    after = resource.getrusage(resource.RUSAGE_SELF)
    used_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    # getrusage's peak would include the parent's.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return count, time.monotonic() - started_s, used_s, int(peak[1]) // 1000 if peak else 0


def measure_scaling(folder: Path, backdrop: np.ndarray) -> None:
    for times in (1, 10):
        source, out = folder / f"source{times}", folder / f"out{times}"
        write_frames(source, backdrop, times * SMALL_FRAMES_PER_VIEW)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            count, wall_s, used_s, peak_mb = process.submit(prepare_alone, source, out).result()
        each_bytes = sum(path.stat().st_size for path in out.rglob("*")) / count
        print(f"{count:,} images: {wall_s:.1f} s, {used_s:.1f} core-seconds, {peak_mb} MB at most")
        shutil.rmtree(out)
    crops = whole_dataset_crops()
    print(
        f"all {crops:,} crops: {used_s / count * crops / 60:.0f} core-minutes, "
        f"{each_bytes * crops / 1e9:.1f} GB at {each_bytes / 1000:.0f} kB each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", type=Path)
    parser.add_argument("part", nargs="?", choices=["video", "scaling"])
    args = parser.parse_args()
    backdrop = cv2.resize(read_image(args.photo), (1000, 1002))
    with tempfile.TemporaryDirectory() as folder:
        if args.part != "scaling":
            for quality in (23, 16):
                measure_video(Path(folder), backdrop, quality)
        if args.part != "video":
            measure_scaling(Path(folder), backdrop)


if __name__ == "__main__":
    main()
