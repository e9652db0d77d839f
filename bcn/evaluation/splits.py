"""Which samples of a dataset train a model, and which test it."""

from dataclasses import dataclass

import numpy as np

from bcn.body.skeleton import JOINT_COUNT, JOINTS_14_OF_17
from bcn.core.errors import InputError
from bcn.data.protocols import PROTOCOLS, check_split, check_test_subjects
from bcn.data.store import Dataset


@dataclass(frozen=True)
class Selection:
    """Test samples and how they are scored.

    Attributes:
        name: Such as "Protocol 1".
        frame_step: None where the frames are whatever the data holds.
        aligned: Whether the protocol's own figure is the one after Procrustes alignment.
        shares_subjects: Whether its people may be in the training samples too.
    """

    name: str
    indices: np.ndarray
    frame_step: int | None = None
    joint_count: int = JOINT_COUNT
    aligned: bool = False
    shares_subjects: bool = False

    @property
    def joints(self) -> list[int]:
        return list(range(JOINT_COUNT)) if self.joint_count == JOINT_COUNT else JOINTS_14_OF_17


def _of_test_subjects(dataset: Dataset, protocol: int) -> np.ndarray:
    own = dataset.description.split == "own"
    subjects = dataset.description.test_subjects if own else PROTOCOLS[protocol].test_subjects
    return np.isin(dataset.column("subject"), list(subjects))


def training_indices(dataset: Dataset, protocol: int) -> np.ndarray:
    indices = np.flatnonzero(~_of_test_subjects(dataset, protocol) & dataset.labels["training"])
    return np.setdiff1d(indices, validation_indices(dataset), assume_unique=True)


def wholly_labelled(dataset: Dataset, indices: np.ndarray) -> np.ndarray:
    """Those of `indices` that have all 17 joints, in 2D and in 3D."""
    return indices[(dataset.labels["has_2d"][indices] & dataset.labels["has_3d"][indices]).all(-1)]


def validation_indices(dataset: Dataset) -> np.ndarray:
    subjects = list(dataset.description.validation_subjects)
    return np.flatnonzero(np.isin(dataset.column("subject"), subjects))


def subjects_of(dataset: Dataset, indices: np.ndarray) -> list[str]:
    keys = (dataset.clips[clip] for clip in np.unique(dataset.clip_of_sample[indices]))
    return list(dict.fromkeys(key.subject for key in keys))


def by_protocol(dataset: Dataset, number: int) -> Selection:
    """A protocol's test frames. Refuses data that lacks its subjects or its frames."""
    protocol, name = PROTOCOLS[number], f"Protocol {number}"
    check_split(number, dataset.description.split)
    tested = [protocol.tests_clip(key.subject, key.take, key.camera) for key in dataset.clips]
    in_clips = np.array(tested)[dataset.clip_of_sample]
    indices = np.flatnonzero(in_clips & (dataset.labels["frame"] % protocol.frame_step == 0))
    check_test_subjects(number, subjects_of(dataset, indices))
    # A few gaps are frames that could not be read. Many mean that the source was thinned.
    within_clip = np.diff(dataset.clip_of_sample[indices]) == 0
    steps = np.diff(dataset.labels["frame"][indices])[within_clip]
    if not len(steps) or np.mean(steps == protocol.frame_step) < 0.95:
        raise InputError(
            f"{name} needs {describe_step(protocol.frame_step)}, and this data has fewer."
        )
    return Selection(name, indices, protocol.frame_step, protocol.joint_count, protocol.aligned)


def best_available(dataset: Dataset, protocol: int) -> Selection:
    """The protocol if the data supports it, and else whatever held-out frames it has, if any."""
    name = "The data's own split"
    if dataset.description.split == "protocols":
        try:
            return by_protocol(dataset, protocol)
        except InputError as error:
            name = f"No standard protocol ({str(error).rstrip('.')})"
    held_out = _of_test_subjects(dataset, protocol) & dataset.labels["person"]
    return Selection(name, np.flatnonzero(held_out & dataset.labels["training"]))


def set_aside(indices: np.ndarray) -> tuple[np.ndarray, Selection]:
    """For data with no test subject: four fifths to train on, and the last fifth to test."""
    count = len(indices) - len(indices) // 5
    name = "The last fifth of the samples, set aside"
    return indices[:count], Selection(name, indices[count:], shares_subjects=True)


def describe_step(frame_step: int | None) -> str:
    if frame_step is None:
        return "the frames that the data holds"
    return "every frame" if frame_step == 1 else f"every {frame_step}th frame"
