"""COCO keypoint JSON, in the layouts that COCO and labelling tools give. See docs/datasets.md."""

import re
from collections import defaultdict
from itertools import combinations
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.data.readers.joints import COCO_JOINTS
from bcn.data.readers.keypoints import (
    Person,
    Photo,
    SkipCounter,
    has_same_labels,
    human_joints,
    keypoint_source,
    select_labelled_joints,
    split_named,
)
from bcn.data.readers.source import Source, parsing
from bcn.data.readers.tree import Tree

MAX_JSON_BYTES = 1_000_000_000  # several times COCO's own training file

_NAMES = (
    r"(person_keypoints.*|(train|val|valid|validation|test)\d*|_annotations\.coco|annotations"
    r"|labels)\.json"
)
_IMAGES_LOOKED_FOR = 50
# Such as val2017, valid/images and images_test, but not val_masks.
_SPLIT_DIRECTORY = re.compile(
    r"(?:(?:images?|imgs?|data)[\W_]*)?(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?)"
    r"[\W_\d]*(?:images?|imgs?|data|set)?",
    re.IGNORECASE,
)
_BOOLEAN = TypeAdapter(bool)  # also parses 0, "0" and "false"


def is_coco(path: Path) -> bool:
    """Tells by its keys, without the time and memory that parsing it takes."""
    if path.suffix.lower() != ".json":
        return False
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(
            f"{path} is over {MAX_JSON_BYTES // 10**9} GB. Use a CSV, which is streamed."
        )
    text = path.read_bytes()
    return all(re.search(rb'"%b"\s*:\s*\[' % key, text) for key in (b"annotations", b"images"))


def find(tree: Tree) -> Source | None:
    given_by_name = not tree.folders
    named = tree.named(r".*\.json" if given_by_name else _NAMES)
    paths = [path for path in named if tree.root in path.parents[:2] and is_coco(path)]
    if not paths:
        return None
    by_split: dict[str, Path] = {}
    for path in paths:
        split = _split_of(path)
        if by_split.setdefault(split, path) != path:
            raise InputError(
                f"{by_split[split]} and {path} are both for the {split} split. Name one, or the "
                "folder of one set."
            )
    skips = SkipCounter()
    splits = {split: _photos(path, skips) for split, path in by_split.items()}
    _check_shared_images(tree, by_split, splits)
    _count_unread_files(tree, paths, skips)
    name = f"{tree.root.name}/{paths[0].name}" if given_by_name else tree.root.name
    return keypoint_source(f"{name}, COCO keypoints", splits, paths, skips)


def _check_shared_images(
    tree: Tree, paths: dict[str, Path], splits: dict[str, list[Photo]]
) -> None:
    """Raise `InputError` if two splits label one image differently and its name is ambiguous."""
    for first, second in combinations(splits, 2):
        by_path = {photo.path: photo for photo in splits[first]}
        conflicts = (
            photo.path
            for photo in splits[second]
            if photo.path in by_path and not has_same_labels(photo, by_path[photo.path])
        )
        if (image := next(conflicts, None)) is None:
            continue
        for other in (directory / image.name for directory in tree.folders):
            if other.is_file() and image.is_file() and not other.samefile(image):
                raise InputError(
                    f"{paths[first].name} and {paths[second].name} give {image.name} different "
                    f"labels, and it could be {image} or {other}. Put each split's images in a "
                    "directory named train, val or test."
                )


def _count_unread_files(tree: Tree, read_paths: list[Path], skips: SkipCounter) -> None:
    """Count the keypoint files, such as val_labels.json, that lie beside those that were read."""
    directories = {path.parent for path in read_paths}
    for path in tree.named(r".*\.json"):
        is_candidate = path.parent in directories and path not in read_paths
        if is_candidate and split_named(path.stem) and b'"keypoints"' in path.read_bytes():
            reason = "keypoint files that were not read. Name them train, val or test.json."
            skips.add_skip(reason, path)


def _split_of(path: Path) -> str:
    # Only the folder's whole name counts: a project called knee_test is no test split.
    folder = path.parent.name if path.parent.name.rstrip("0123456789").isalpha() else ""
    return split_named(path.stem) or split_named(folder) or "train"


def _photos(path: Path, skips: SkipCounter) -> list[Photo]:
    fields = read_json(path)
    with parsing(path, "COCO keypoint JSON", "Export it again."):
        images = {_normalize_id(image["id"]): image for image in fields["images"]}
        if len(images) < len(fields["images"]):
            raise InputError(f"{path} gives one id to two images. Give each its own.")
        people = _people(path, fields, skips)
        if unknown := [image_id for image_id in people if image_id not in images]:
            raise InputError(f"{path} labels image {unknown[0]}, which its images lack. Add it.")
        names = {
            i: images[i]["file_name"].strip().replace("\\", "/") for i in images if i in people
        }
        folder = _image_folder(path, list(names.values()))
        return [Photo(folder / name, people[i], _size(images[i])) for i, name in names.items()]


def _normalize_id(value: object) -> str:
    """Return one spelling for 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _size(image: dict[str, Any]) -> tuple[int, int] | None:
    width, height = (round(float(image.get(key) or 0)) for key in ("width", "height"))
    return (width, height) if width and height else None


def _people(path: Path, fields: dict[str, Any], skips: SkipCounter) -> dict[str, list[Person]]:
    """By image id. Annotations that have keypoints and are left out are counted in `skips`."""
    categories = fields.get("categories", ())
    names = {_normalize_id(c["id"]): c.get("keypoints") or () for c in categories}
    joints = {category: human_joints(names[category], path) for category in names}
    if not any(joints.values()):
        raise InputError(
            f'No category of {path} lists "keypoints" with names such as {COCO_JOINTS[5]} and '
            f"{COCO_JOINTS[14]}. Export the keypoints, and name them so."
        )
    people = defaultdict(list)
    for number, item in enumerate(fields["annotations"], start=1):
        location, category = f"{path}, annotation {number}", _normalize_id(item["category_id"])
        if category not in names:
            raise InputError(
                f"{location} is of category {category}, which its categories lack. Add it."
            )
        points = np.array(item.get("keypoints") or (), float)
        if not points.any():
            continue
        if _BOOLEAN.validate_python(item.get("iscrowd") or False):
            skips.add_skip("annotations with keypoints that are marked iscrowd.", location)
            continue
        if not joints[category]:
            reason = f'annotations of category {category}, whose "keypoints" name no human joints.'
            skips.add_skip(reason, location)
            continue
        if points.size != 3 * len(names[category]):
            raise InputError(
                f"{location} has {points.size} numbers for {len(names[category])} keypoints. "
                "Give x, y and visibility for each."
            )
        pose = select_labelled_joints(points.reshape(-1, 3), joints[category], location, skips)
        if pose is not None:
            box = np.array(item.get("bbox") or [nan] * 4, float).reshape(4)
            person = Person(pose, box, float(item.get("area") or 0) or nan)
            people[_normalize_id(item["image_id"])].append(person)
    return people


def _image_folder(path: Path, names: list[str]) -> Path:
    """A directory named for the split that holds most of the images, or else the fullest one."""
    root = path.parent.parent if path.parent.name.casefold() == "annotations" else path.parent
    stem = path.stem.removeprefix("person_keypoints_")
    sampled_names = names[:: 1 + len(names) // _IMAGES_LOOKED_FOR]

    def count_images(directory: Path) -> int:
        return sum((directory / name).is_file() for name in sampled_names)

    exact = [root / stem, root / "images" / stem]
    split_directories = [*exact, *_find_split_directories(root, split_named(stem))]
    if 2 * count_images(best := max(split_directories, key=count_images)) > len(sampled_names):
        return best
    return max([*exact, root, root / "images", root / "data", path.parent], key=count_images)


def _find_split_directories(root: Path, split: str | None) -> list[Path]:
    """Find the directories, up to two levels below `root`, that are named for `split`."""
    if split is None:
        return []
    return [
        directory
        for directory in (*sorted(root.glob("*/")), *sorted(root.glob("*/*/")))
        if _SPLIT_DIRECTORY.fullmatch(name := directory.relative_to(root).as_posix())
        and split_named(name) == split
    ]
