"""What the readers of COCO and YOLO share: photos of people with 2D keypoints, in splits."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from bcn.core.errors import InputError
from bcn.data.readers.joints import (
    MIN_VISIBILITY,
    in_our_order,
    match_joints,
    placeholders,
    with_pelvis,
)
from bcn.data.readers.source import Clip, Photos, Skipped, Source
from bcn.data.store import ClipKey

MAX_PEOPLE = 2_000_000
_READER_VERSION = 2
_PHOTOS_PER_TAKE = 100
_FEWEST_JOINTS = 4  # an animal's or a face's keypoints may well include a nose and a neck
_FEWEST_PHOTOS_TO_VALIDATE = 500
_VALIDATION_SHARE = 0.03


@dataclass(frozen=True)
class Person:
    """`pose` [17, 2], `box` (x, y, width, height) and `area` are NaN where not labelled."""

    pose: np.ndarray
    box: np.ndarray
    area: float


@dataclass(frozen=True)
class Photo:
    """`size_px` is the width and height that the labels were made for, if they say."""

    path: Path
    people: list[Person]
    size_px: tuple[int, int] | None = None


class SkipCounter:
    """Counts the labels that a reader leaves out, by reason, for the report."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first_locations: dict[str, str] = {}

    def add_skip(self, reason: str, location: object, count: int = 1) -> None:
        """Record `count` labels at `location`, such as a file and line, as skipped for `reason`."""
        self._counts[reason] += count
        self._first_locations.setdefault(reason, str(location))

    def list_skipped(self) -> list[Skipped]:
        """Return one entry for each reason, with its count and first location."""
        return [
            Skipped(f"{count:,} in all, first {self._first_locations[reason]}", reason)
            for reason, count in self._counts.items()
        ]


def select_labelled_joints(
    keypoints: np.ndarray, joints: dict[int, int], location: str, skips: SkipCounter
) -> np.ndarray | None:
    """Select the skeleton's joints from one person's keypoints.

    Args:
        keypoints: [K, 3]: x, y, and a visibility flag or a confidence.
        joints: The result of `human_joints` for the keypoints' names.
        location: The file and line or annotation, for the report.
        skips: Counts a person who has keypoints, but none that can be used.

    Returns:
        [17, 2] in the unit of `keypoints`, NaN where unlabelled; None if no joint is labelled.
    """
    pose = in_our_order(keypoints, joints)
    is_labelled = pose[:, 2:] >= MIN_VISIBILITY
    if is_labelled.any():
        if low_count := int(((pose[:, 2:] > 0) & ~is_labelled).sum()):
            skips.add_skip(f"joints with a confidence under {MIN_VISIBILITY}.", location, low_count)
        return np.where(is_labelled, pose[:, :2], np.nan)
    if (keypoints[:, 2] > 0).any():
        reason = f"people with no skeleton joint of visibility {MIN_VISIBILITY} or more."
        skips.add_skip(reason, location)
    return None


def split_named(name: str) -> str | None:
    """The split that a name such as person_keypoints_val2017 tells of."""
    words = set(re.findall("[a-z]+", name.casefold()))
    for split, names in (
        ("train", {"train", "training", "trainval"}),
        ("validation", {"val", "valid", "validation"}),
        ("test", {"test", "testing"}),
    ):
        if words & names:
            return split
    return None


def human_joints(names: Sequence[object], place: object) -> dict[int, int]:
    """As `match_joints`, but none unless the names are those of a body."""
    positions = match_joints(names, place)
    return positions if len(positions) >= _FEWEST_JOINTS else {}


def keypoint_source(
    layout: str,
    splits: dict[str, list[Photo]],
    label_files: Sequence[Path],
    skips: SkipCounter,
    notes: Sequence[str] = (),
    in_shares: bool = False,
) -> Source:
    """The photos of `splits`, which are named as by `split_named`."""
    train, validation, test = (
        [photo for photo in splits.get(name, []) if photo.people]
        for name in ("train", "validation", "test")
    )
    people = sum(len(photo.people) for photo in (*train, *validation, *test))
    if not people:
        cause = next((f"Skipped {item}" for item in skips.list_skipped()), "Export the keypoints.")
        raise InputError(f"{label_files[0]} labels no joint of any person. {cause}")
    if people > MAX_PEOPLE:
        raise InputError(f"{layout} has over {MAX_PEOPLE:,} people. Divide it into several sets.")
    listed_photos = [*train, *validation, *test]
    # Tools that demand every split are often given the training images again.
    validation, test = (
        photos if not train or _without(train, photos) else [] for photos in (validation, test)
    )
    if not test:
        validation, test = [], validation
    validation = _without(validation, test)
    train = _without(train, validation + test)
    if not validation and len(train) >= _FEWEST_PHOTOS_TO_VALIDATE:
        validation = [photo for photo in train if validates(photo.path)]
        train = [photo for photo in train if not validates(photo.path)]
    _count_lost_labels(listed_photos, [*train, *validation, *test], skips)
    takes = {
        ClipKey(subject, "All", take, ""): photos[start : start + _PHOTOS_PER_TAKE]
        for subject, photos in {"train": train, "validation": validation, "test": test}.items()
        for take, start in enumerate(range(0, len(photos), _PHOTOS_PER_TAKE), start=1)
    }

    def files() -> Iterator[Path]:
        yield from label_files
        yield from (photo.path for photos in takes.values() for photo in photos)

    return Source(
        layout=layout,
        clips=lambda: chain(
            (_clip(key, photos, in_shares) for key, photos in takes.items()), skips.list_skipped()
        ),
        clip_count=len(takes),
        files=files,
        split="own",
        test_subjects=["test"],
        validation_subjects=["validation"],
        notes=notes,
        sample_nouns=("person", "people"),
        reader_version=_READER_VERSION,
    )


def has_same_labels(photo: Photo, other: Photo) -> bool:
    """Return whether two entries label the same joints of the same people, in any order."""
    first, second = ({person.pose.tobytes() for person in each.people} for each in (photo, other))
    return first == second


def _count_lost_labels(listed: list[Photo], kept: list[Photo], skips: SkipCounter) -> None:
    """Count the people of `listed` whose labels are not in `kept`, because splits overlap."""
    kept_ids, kept_by_path = set(map(id, kept)), {photo.path: photo for photo in kept}
    for photo in listed:
        if photo.path not in kept_by_path:
            reason = "people in a split that is ignored because it lists every training image."
            skips.add_skip(reason, photo.path, len(photo.people))
        elif id(photo) not in kept_ids and not has_same_labels(photo, kept_by_path[photo.path]):
            reason = "people whose image is also in another split, with other labels."
            skips.add_skip(reason, photo.path, len(photo.people))


def _without(photos: list[Photo], others: list[Photo]) -> list[Photo]:
    paths = {photo.path for photo in others}
    return [photo for photo in photos if photo.path not in paths]


def validates(path: Path) -> bool:
    """Goes by the name alone, so a photo keeps its side when others are added or it is moved."""
    name = path.name.partition(".rf.")[0]  # Roboflow's altered copies stay together
    digest = hashlib.sha256(os.fsencode(name)).digest()
    return int.from_bytes(digest[:4]) < _VALIDATION_SHARE * 2**32


def _clip(key: ClipKey, photos: list[Photo], in_shares: bool) -> Clip:
    people = [person for photo in photos for person in photo.people]
    poses = np.array([person.pose for person in people])
    poses[placeholders(poses)] = np.nan
    return Clip(
        key=key,
        frames=np.arange(len(people)),
        training=np.ones(len(people), bool),
        pose_2d_px=with_pelvis(poses),
        pose_camera_mm=None,
        pose_body_mm=None,
        images=[photo.path for photo in photos for _ in photo.people],
        image_sizes=(),
        reprojection_px=None,
        photos=Photos(
            boxes_px=np.array([person.box for person in people]),
            areas_px=np.array([person.area for person in people]),
            sizes_px={photo.path: photo.size_px for photo in photos if photo.size_px},
            in_shares=in_shares,
        ),
    )
