"""Protocols 1 to 3 as Tome et al. (2017) define them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bcn.core.errors import InputError
from bcn.data.human36m import CAMERAS, FRONTAL_CAMERA, SUBJECTS, TAKES, TEST_SUBJECTS


@dataclass(frozen=True)
class Protocol:
    """Which frames are tested, and how they are scored. Every other subject is trained on."""

    test_subjects: tuple[str, ...]
    cameras: tuple[str, ...]
    takes: tuple[int, ...]
    frame_step: int
    joint_count: int
    aligned: bool

    @property
    def train_subjects(self) -> tuple[str, ...]:
        return tuple(subject for subject in SUBJECTS if subject not in self.test_subjects)

    def tests_clip(self, subject: str, take: int, camera: str) -> bool:
        return subject in self.test_subjects and take in self.takes and camera in self.cameras


PROTOCOLS = {
    1: Protocol(TEST_SUBJECTS, CAMERAS, TAKES, frame_step=5, joint_count=17, aligned=False),
    2: Protocol(("S11",), CAMERAS, TAKES, frame_step=64, joint_count=14, aligned=True),
    3: Protocol(TEST_SUBJECTS, (FRONTAL_CAMERA,), (1,), frame_step=1, joint_count=14, aligned=True),
}


def check_split(number: int, split: str) -> None:
    if split != "protocols":
        raise InputError(
            f"Protocol {number} needs Human3.6M's subjects, and this data has its own split."
        )


def check_test_subjects(number: int, present: Collection[str]) -> None:
    if missing := [name for name in PROTOCOLS[number].test_subjects if name not in present]:
        raise InputError(
            f"Protocol {number} tests {' and '.join(missing)}, whose frames this data lacks."
        )


def tested_frames(subject: str, take: int, camera: str, frames: np.ndarray) -> np.ndarray:
    """Which of a clip's `frames` [N], counted from 0, some protocol tests: bool [N]."""
    tested = np.zeros(len(frames), bool)
    for protocol in PROTOCOLS.values():
        if protocol.tests_clip(subject, take, camera):
            tested |= frames % protocol.frame_step == 0
    return tested
