"""Cuts found, and false ones, in short clips that are edited from rendered videos.

python -m benchmarks.cuts RENDERS_DIRECTORY [--trials N]

The directory is the output of `benchmarks.motion_renders`. Each clip has an event in its middle,
and counts as split if no person's number is found both before the event and at the end.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from bcn import Predictor
from bcn.core.text_tables import aligned
from bcn.media.video import Video

FPS, FRAME_COUNT, EVENT_INDEX, FRAME_PX = 24, 15, 6, 480
MIN_JUMP_MM = 200  # the mean displacement of the joints across a jump cut
Frames = list[np.ndarray]


class ClipEditor:
    """Makes clips of FRAME_COUNT frames, each with one event at EVENT_INDEX."""

    def __init__(self, directory: Path) -> None:
        self._rng = np.random.default_rng(0)
        self._videos, self._joints_mm = [], []
        for path in sorted(directory.glob("*.mp4")):
            with Video(path) as video:
                scale = FRAME_PX / max(video.stored_size_px)
                self._videos.append(
                    [
                        cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                        for image in video.frames()
                    ]
                )
            self._joints_mm.append(np.load(path.with_suffix(".npz"))["world_mm"])

    def sample_clip(self, video_index: int | None = None) -> Frames:
        """Return consecutive frames of one video, by default a random one."""
        index = self._rng.integers(len(self._videos)) if video_index is None else video_index
        start = self._rng.integers(len(self._videos[index]) - FRAME_COUNT)
        return self._videos[index][start : start + FRAME_COUNT]

    def make_scene_cut(self) -> Frames:
        """Join two videos of the same size."""
        while True:
            first, second = map(self.sample_clip, self._rng.choice(len(self._videos), 2, False))
            if first[0].shape == second[0].shape:
                return first[:EVENT_INDEX] + second[EVENT_INDEX:]

    def make_jump_cut(self) -> Frames:
        """Join two parts of one video whose poses are at least MIN_JUMP_MM apart."""
        while True:
            index = self._rng.integers(len(self._videos))
            frames, joints_mm = self._videos[index], self._joints_mm[index]
            end, start = self._rng.integers(EVENT_INDEX, len(frames) - FRAME_COUNT, 2)
            if np.linalg.norm(joints_mm[end - 1] - joints_mm[start], axis=1).mean() > MIN_JUMP_MM:
                return (frames[end - EVENT_INDEX : end] + frames[start:])[:FRAME_COUNT]

    def make_flash(self) -> Frames:
        """Brighten one to five frames, up to saturation."""
        frames, gain = self.sample_clip(), np.exp(self._rng.uniform(0.4, 2.5))
        for index in EVENT_INDEX + np.arange(self._rng.integers(1, 6)):
            frames[index] = cv2.convertScaleAbs(frames[index], alpha=gain, beta=10 * gain)
        return frames

    def make_pan(self) -> Frames:
        """Pan away by up to 40% of the width and back in 0.25 s, with motion blur."""
        frames = self.sample_clip()
        phase = ((np.arange(FRAME_COUNT) - EVENT_INDEX + 1) / 6).clip(0, 1)
        shifts_px = self._rng.uniform(0.1, 0.4) * frames[0].shape[1] * np.sin(np.pi * phase)
        blurs_px = 1 + np.abs(np.diff(shifts_px, prepend=0)) / 2
        return [
            cv2.blur(_shift_image(image, shift_px, 0), (int(blur_px), 1))
            for image, shift_px, blur_px in zip(frames, shifts_px, blurs_px, strict=True)
        ]

    def make_occlusion(self) -> Frames:
        """Pass a magnified part of another video across the frame, in two to five frames."""
        frames = self.sample_clip()
        height_px, width_px = frames[0].shape[:2]
        texture = cv2.resize(self.sample_clip()[0][100:200, 100:200], (width_px, height_px))
        lefts_px = np.linspace(-width_px, width_px, self._rng.integers(4, 8)).astype(int)[1:-1]
        for index, left_px in enumerate(lefts_px, EVENT_INDEX):
            columns = slice(max(left_px, 0), left_px + width_px)
            frames[index] = frames[index].copy()
            frames[index][:, columns] = np.roll(texture, left_px, axis=1)[:, columns]
        return frames

    def make_freeze(self) -> Frames:
        """Repeat one frame three to six times, in place of those that follow it."""
        frames, repeat_count = self.sample_clip(), self._rng.integers(3, 7)
        frames[EVENT_INDEX : EVENT_INDEX + repeat_count] = [frames[EVENT_INDEX - 1]] * repeat_count
        return frames

    def make_bump(self) -> Frames:
        """Shift the camera once, by 3% to 15% of the width."""
        frames = self.sample_clip()
        shift_px = self._rng.uniform(0.03, 0.15) * frames[0].shape[1]
        return frames[:EVENT_INDEX] + [_shift_image(f, shift_px, 0) for f in frames[EVENT_INDEX:]]

    def generate_clips(self, make: Callable[[], Frames], count: int) -> Iterator[Frames]:
        """Yield clips with sensor noise, and every second one with the shake of a hand."""
        for trial in range(count):
            shake_px = trial % 2 * self._rng.normal(0, 1.5, (FRAME_COUNT, 2)).cumsum(axis=0)
            frames = make()
            noise = self._rng.integers(0, 12, frames[0].shape, np.uint8)
            # A repeated frame repeats its shake and noise too.
            indices = [list(map(id, frames)).index(id(image)) for image in frames]
            yield [
                cv2.add(_shift_image(frames[n], *shake_px[n]), np.roll(noise, 7 * n, 0))
                for n in indices
            ]

    def get_events(self) -> dict[str, Callable[[], Frames]]:
        """Return the method that makes each kind of clip, by name."""
        return {
            "scene cut": self.make_scene_cut,
            "jump cut": self.make_jump_cut,
            "no event": self.sample_clip,
            "flash": self.make_flash,
            "fast pan": self.make_pan,
            "close occluder": self.make_occlusion,
            "freeze": self.make_freeze,
            "camera bump": self.make_bump,
        }


def _shift_image(image: np.ndarray, x_px: float, y_px: float) -> np.ndarray:
    matrix = np.array([[1, 0, x_px], [0, 1, y_px]], float)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def is_split(predictor: Predictor, frames: Frames) -> bool:
    """Test whether everyone who is found before the event is gone from the last frame."""
    poses = predictor.predict(frames, fps=FPS)
    before = {pose.person for pose in poses if pose.frame < EVENT_INDEX and pose.person_found}
    after = {pose.person for pose in poses if pose.frame == FRAME_COUNT - 1 and pose.person_found}
    return not before & after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("renders", type=Path)
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    editor, predictor = ClipEditor(arguments.renders), Predictor()
    rows = [["", f"split, of {arguments.trials}"]]
    for name, make in editor.get_events().items():
        clips = editor.generate_clips(make, arguments.trials)
        rows.append([name, str(sum(is_split(predictor, frames) for frames in clips))])
    print(aligned(rows))
