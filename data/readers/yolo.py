"""YOLO-pose folders: a data.yaml, with a text file of labels for each image."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import nan
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from bcn.core.errors import InputError
from bcn.data.readers.box_formats import BoxFormat
from bcn.data.readers.joints import COCO_JOINTS
from bcn.data.readers.keypoints import (
    Person,
    Photo,
    SkipCounter,
    human_joints,
    keypoint_source,
    select_labelled_joints,
    split_named,
)
from bcn.data.readers.source import Source, parsing
from bcn.data.readers.tree import Tree, files_in
from bcn.media.images import IMAGE_SUFFIXES

_MAX_YAML_BYTES = 1_000_000
_SPLIT_KEY = re.compile(r"[a-z]+[\W_]?\d*", re.IGNORECASE)  # val2017, but not val_ratio
_COCO_MIRROR = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
_BOX_NUMBERS = 5  # the class, and the box's centre and size


def find(tree: Tree) -> Source | None:
    paths = [
        path
        for path in tree.named(r".*\.ya?ml")
        if path.parent == tree.root
        and path.stat().st_size <= _MAX_YAML_BYTES
        and b"kpt_shape" in path.read_bytes()
    ]
    if not paths:
        return None
    if len(paths) > 1:
        raise InputError(f"{tree.root} has both {paths[0].name} and {paths[1].name}. Name one.")
    path, skips = paths[0], SkipCounter()
    with parsing(path, "a YOLO-pose data.yaml", "Mend it."):
        fields = yaml.safe_load(path.read_bytes())
        count, numbers = map(int, fields["kpt_shape"])
        if numbers not in (2, 3):
            raise InputError(f"The kpt_shape of {path} must end in 2 or 3, as [17, 3] does.")
        joints = _joints_by_class(path, fields, count)
        images = {
            split: list(dict.fromkeys(i for key in keys for i in _images(path, fields, key)))
            for split, keys in _find_split_keys(path, fields, skips).items()
        }
    for split in (split for split, found in images.items() if not found):
        skips.add_skip("splits that list no images.", f"{split} in {path}")
    labels = {image: _label_file(image) for found in images.values() for image in found}
    _check_label_files(labels, path.parent, skips)
    people = {
        image: list(_people(label, joints, (count, numbers), skips))
        for image, label in labels.items()
        if label.is_file()  # an image of nobody needs none
    }
    splits = {
        split: [Photo(image, people.get(image, [])) for image in found]
        for split, found in images.items()
    }
    files = [path, *labels.values()]
    bare = [image for image in labels if image not in people]
    notes = [f"Images with no label file: {len(bare):,}, first {bare[0].name}."] if bare else []
    layout = f"{tree.root.name}, YOLO pose"
    source = keypoint_source(layout, splits, files, skips, notes, in_shares=True)
    return replace(source, box_format=BoxFormat.CXCYWH)


def _parse_split(name: str) -> str | None:
    """Return the split that the whole of a key or directory `name` denotes, if any."""
    return split_named(name) if _SPLIT_KEY.fullmatch(name) else None


def _find_split_keys(
    path: Path, fields: dict[str, Any], skips: SkipCounter
) -> dict[str, list[str]]:
    """Find the keys of each split, and count the other keys that list images."""
    keys_by_split, other_keys = defaultdict(list), []
    for key, value in fields.items():
        if value and (split := _parse_split(str(key))):
            keys_by_split[split].append(key)
        elif key != "path" and isinstance(value, str):
            with suppress(InputError, OSError, ValueError):  # most such values are not paths
                other_keys += [key] * any(map(Path.is_file, _images(path, fields, key)))
    if not keys_by_split and len(other_keys) == 1:  # CVAT names the key after the user's subset
        return {"train": other_keys}
    if not keys_by_split:
        raise InputError(f"{path} has no train, val or test key. Add one, as in train: images")
    for key in other_keys:
        skips.add_skip("keys that list images but are not train, val or test.", f"{key} in {path}")
    return keys_by_split


def _check_label_files(labels: dict[Path, Path], root: Path, skips: SkipCounter) -> None:
    """Raise `InputError` if two images share a label file, and count the files with no image."""
    image_by_label: dict[Path, Path] = {}
    for image, label in labels.items():
        if (other := image_by_label.setdefault(label, image)) != image and label.is_file():
            raise InputError(f"{label} could label {other} or {image}. Rename or remove one.")
    for directory in sorted({label.parent for label in image_by_label} - {root}):
        for file in files_in(directory):
            is_label_file = file.suffix.lower() == ".txt" and file.stem != "classes"
            if is_label_file and file not in image_by_label:
                skips.add_skip("label files that match no image of any split.", file)


def _joints_by_class(path: Path, fields: dict[str, Any], count: int) -> dict[int, dict[int, int]]:
    """What `human_joints` gives for each class: nothing for one that is not of people."""
    classes = fields.get("names") or range(int(fields.get("nc", 1)))
    classes = [classes] if isinstance(classes, str) else classes
    classes = classes if isinstance(classes, dict) else dict(enumerate(classes))
    names = fields.get("kpt_names")
    if not names:
        # Some tools write 0, 1, 2... whatever the joints are.
        mirrors = (_COCO_MIRROR, sorted(_COCO_MIRROR))
        if count != len(COCO_JOINTS) or (fields.get("flip_idx") or _COCO_MIRROR) not in mirrors:
            raise InputError(
                f"The {count} keypoints of {path} are not COCO's. List their names under kpt_names."
            )
        names = COCO_JOINTS
    if not isinstance(names, dict):
        persons = [number for number, name in classes.items() if str(name).casefold() == "person"]
        names = dict.fromkeys(persons or classes, names)
    names = {str(key): listed for key, listed in names.items()}
    joints = {}
    for number, name in classes.items():
        listed = names.get(str(number)) or names.get(str(name)) or ()
        if listed and len(listed) != count:
            raise InputError(f"{path} has {len(listed)} kpt_names for {count} keypoints. Mend it.")
        joints[int(number)] = human_joints(listed, path)
    if not any(joints.values()):
        raise InputError(f"The kpt_names of {path} must be a body's, such as left_knee.")
    return joints


def _images(path: Path, fields: dict[str, Any], key: str) -> Iterator[Path]:
    """A split is one or more folders, or text files that list images."""
    directory = path.parent
    root = _join_path(directory, fields.get("path") or "")
    for entry in fields[key] if isinstance(fields[key], list) else [fields[key]]:
        location = _resolve_entry(str(entry), [root], path)
        if not location.exists():
            raise InputError(f"{path} has {key}: {entry}, which does not exist. Mend or remove it.")
        if location.is_dir():
            files = sorted(location.rglob("[!.]*"))
            yield from (file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)
        else:
            with parsing(location, "a UTF-8 list of images", "Save it so."):
                lines = location.read_text(encoding="utf-8-sig").splitlines()
            for line in filter(None, map(str.strip, lines)):
                yield _resolve_entry(line, [location.parent, root], path)


def _join_path(directory: Path, entry: object) -> Path:
    return Path(os.path.normpath(directory / str(entry).replace("\\", "/")))


def _resolve_entry(entry: str, bases: list[Path], yaml_path: Path) -> Path:
    """Resolve a split's path, or a line of an image list, against `bases` or beside `yaml_path`.

    Exports hold paths from elsewhere: `path` and absolute paths are often another machine's,
    Roboflow writes ../train for train, and CVAT writes data/images for images.

    Returns:
        The path that exists, or else the one under the first of `bases`.

    Raises:
        InputError: If `entry` exists both outside the directory of `yaml_path` and inside it, as
            it does in a copy whose paths still name the original.
    """
    directory, entry = yaml_path.parent, entry.replace("\\", "/")
    literal_paths = [_join_path(base, entry) for base in bases]
    literal = next(filter(os.path.exists, literal_paths), None)
    if literal and literal.is_relative_to(directory):
        return literal
    if PureWindowsPath(entry).root:  # absolute, on either platform
        suffixes = _list_suffixes(entry, yaml_path.name)
    else:
        suffixes = [entry.removeprefix("../"), entry, entry.removeprefix("data/")]
    local = next(filter(os.path.exists, (_join_path(directory, s) for s in suffixes)), None)
    if literal and local and not literal.samefile(local):
        raise InputError(
            f"{entry} in {yaml_path} could be {literal} or {local}. To read the latter, remove "
            "the path key and use relative paths; to read the former, rename the latter."
        )
    return local or literal or literal_paths[0]


def _list_suffixes(entry: str, yaml_name: str) -> list[str]:
    """List the trailing parts of the absolute path `entry` that identify it, longest first."""
    parts = PureWindowsPath(entry).parts[1:]
    # In valid/images/a.jpg, the split's directory is what tells it from a training image.
    min_length = next((n for n, part in enumerate(parts[:-4:-1], 1) if _parse_split(part)), 1)
    suffixes = ["/".join(parts[-length:]) for length in range(len(parts), min_length - 1, -1)]
    # Any dataset has an images/, so that name alone matches only in a copy of the dataset.
    is_copy = os.path.exists(Path(entry).parent / yaml_name)  # noqa: PTH110 - never raises
    return [suffix for suffix in suffixes if is_copy or suffix.casefold() != "images"]


def _label_file(image: Path) -> Path:
    """Under labels/ in place of the last images/, or else beside the image."""
    before, found, after = image.as_posix().rpartition("/images/")
    return (Path(before, "labels", after) if found else image).with_suffix(".txt")


def _people(
    path: Path, joints: dict[int, dict[int, int]], shape: tuple[int, int], skips: SkipCounter
) -> Iterator[Person]:
    expected = _BOX_NUMBERS + shape[0] * shape[1]
    with parsing(path, "UTF-8 text", "Save it so."):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(lines, start=1):
        try:
            values = np.array(line.split(), float)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}. Write numbers like 0.25.") from error
        if len(values) in (0, _BOX_NUMBERS):
            continue
        if len(values) != expected:
            raise InputError(
                f"{path}, line {number} has {len(values)} numbers, and kpt_shape calls for "
                f"{expected}. Mend one of them."
            )
        if values[0] not in joints:
            raise InputError(f"{path}, line {number}: class {values[0]:g} is not among the names.")
        class_id, location = int(values[0]), f"{path}, line {number}"
        keypoints = values[_BOX_NUMBERS:].reshape(shape)
        if shape[1] == 2:  # with no visibility, (0, 0) or a negative value marks an unlabelled one
            is_labelled = (keypoints.min(axis=1) >= 0) & keypoints.any(axis=1)
            keypoints = np.column_stack([keypoints, is_labelled])
        if not joints[class_id]:
            if keypoints[:, 2].any():
                reason = f"objects of class {class_id} with keypoints. If they are people, list "
                skips.add_skip(f"{reason}their joints under kpt_names: {class_id}.", location)
            continue
        pose = select_labelled_joints(keypoints, joints[class_id], location, skips)
        if pose is not None:
            centre, size = values[1:3], values[3:5]
            yield Person(pose, np.concatenate([centre - size / 2, size]), nan)
