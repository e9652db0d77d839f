"""What every reader gives: a `Source` of labelled `Clip`s whose pixels have not been read yet."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from bcn.core.errors import InputError
from bcn.data.readers.box_formats import BoxFormat
from bcn.data.store import ClipKey


@dataclass(frozen=True)
class Photos:
    """What users' own data says of its N people, besides their joints.

    Attributes:
        boxes_px: [N, 4], the labelled x, y, width and height; NaN without one.
        areas_px: [N], the labelled area; likewise.
        sizes_px: The width and height that an image's labels were made for, where they say.
        in_shares: These and the 2D joints are shares of the image's width and height, not pixels.
    """

    boxes_px: np.ndarray
    areas_px: np.ndarray
    sizes_px: Mapping[Path, tuple[int, int]] = field(default_factory=dict)
    in_shares: bool = False


@dataclass(frozen=True)
class Clip:
    """The N frames of one view that are worth keeping. Labels may hold NaN.

    Attributes:
        frames: [N], rising, counted from 0 in the take.
        training: bool [N], false for frames that are kept only because a protocol tests them.
        pose_2d_px: [N, 17, 2] in the upright image.
        pose_camera_mm: [N, 17, 3] from the pelvis, or None if the source cannot give it.
        pose_body_mm: Likewise.
        images: A video, or the N image files.
        image_sizes: The (width, height) that the labels were made for; empty if not known.
        reprojection_px: [N], how far the 3D labels land from the 2D ones; None if the 2D labels
            were made from them.
        photos: Set for users' own data, where a joint that is NaN is only unlabelled.
    """

    key: ClipKey
    frames: np.ndarray
    training: np.ndarray
    pose_2d_px: np.ndarray
    pose_camera_mm: np.ndarray | None
    pose_body_mm: np.ndarray | None
    images: Path | Sequence[Path]
    image_sizes: Collection[tuple[int, int]]
    reprojection_px: np.ndarray | None
    photos: Photos | None = None


@dataclass(frozen=True)
class Skipped:
    """Something that could not be used, and why."""

    what: str
    why: str

    def __str__(self) -> str:
        return f"{self.what}: {self.why}"


@dataclass(frozen=True)
class Source:
    """A recognised dataset.

    Attributes:
        layout: Its name in reports, such as "mmpose layout".
        clips: Reads labels, a few clips at a time.
        clip_count: About how many clips there are, for showing progress.
        files: Lists every file that the clips depend on, in a fixed order.
        reprojection: What `Clip.reprojection_px` compares.
        split, test_subjects, validation_subjects, notes: As in `Description`.
        sample_nouns: What one and several samples of own data are called.
        reader_version: Incremented when a reader's output changes, to invalidate cached datasets.
        box_format: The format that the reader parses the source's boxes as.
    """

    layout: str
    clips: Callable[[], Iterator[Clip | Skipped]]
    clip_count: int
    files: Callable[[], Iterable[Path]]
    reprojection: str = "3D joints projected by the camera, against the 2D labels"
    split: Literal["protocols", "own"] = "protocols"
    test_subjects: Sequence[str] = ()
    validation_subjects: Sequence[str] = ()
    notes: Sequence[str] = ()
    sample_nouns: tuple[str, str] = ("image", "images")
    reader_version: int = 1
    box_format: BoxFormat = BoxFormat.XYWH


def describe(key: ClipKey) -> str:
    camera = f", camera {key.camera}" if key.camera else ""
    return f"{key.subject} {key.activity}, take {key.take}{camera}"


@contextmanager
def parsing(path: Path, expected: str, remedy: str = "Copy it again.") -> Iterator[None]:
    """Turns whatever a library raises on a damaged or foreign file into a message that names it."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{path} is damaged or is not {expected} ({cause}). {remedy}") from error


def clip_or_skipped(key: ClipKey, read: Callable[..., Clip], *arguments: object) -> Clip | Skipped:
    """`read(key, *arguments)`, so that one bad view does not stop the rest."""
    try:
        return read(key, *arguments)
    except InputError as error:
        return Skipped(describe(key), str(error))
