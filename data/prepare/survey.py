"""How large a source is and what preparing it will cost, from its labels and a few of its clips."""

import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import numpy as np

from bcn.data.prepare.cutting import store_clip
from bcn.data.protocols import PROTOCOLS
from bcn.data.readers.source import Clip, Source

TRIAL_CLIPS = 3


@dataclass(frozen=True)
class Survey:
    """Of data with Human3.6M's subjects.

    Attributes:
        training_frames: Under Protocol 1.
        test_frames: By the protocol's number.
        preparing_s: On one core.
    """

    subjects: Sequence[str]
    training_frames: int
    test_frames: Counter[int]
    preparing_s: float = 0.0
    prepared_bytes: float = 0.0


def survey(source: Source) -> Survey:
    subjects, tested = Counter[str](), Counter[int]()
    training = decoded = 0  # a video costs all of its frames, whichever are kept
    trials: list[tuple[int, int, float, int]] = []
    every = source.clip_count // TRIAL_CLIPS | 1  # odd, so that the cameras differ
    for number, clip in enumerate(clip for clip in source.clips() if isinstance(clip, Clip)):
        key = clip.key
        subjects[key.subject] += len(clip.frames)
        decoded += _decoded_frames(clip)
        if key.subject not in PROTOCOLS[1].test_subjects:
            training += int(clip.training.sum())
        for name, protocol in PROTOCOLS.items():
            if protocol.tests_clip(key.subject, key.take, key.camera):
                tested[name] += int(np.sum(clip.frames % protocol.frame_step == 0))
        if len(trials) < TRIAL_CLIPS and number >= len(trials) * every:
            stored, seconds, size = _try(clip)
            if stored == len(clip.frames):  # a damaged one tells nothing of the rest
                trials.append((_decoded_frames(clip), stored, seconds, size))
    tried_decoded, tried_kept, seconds, size = np.sum([[1e-9, 1e-9, 0, 0], *trials], axis=0)
    costs = seconds * decoded / tried_decoded, size * subjects.total() / tried_kept
    return Survey(list(subjects), training, tested, *costs)


def _decoded_frames(clip: Clip) -> int:
    is_video = isinstance(clip.images, Path)
    return int(clip.frames.max(initial=0)) + 1 if is_video else len(clip.frames)


def _try(clip: Clip) -> tuple[int, float, int]:
    """The frames that were stored, the seconds and the bytes."""
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.perf_counter()
        stored = len(store_clip(clip, Path(folder), Event()).frames)
        seconds = time.perf_counter() - start_s
        return stored, seconds, sum(file.stat().st_size for file in Path(folder).glob("clips/*"))
