"""The rows of a CSV or JSON table of labels, whether a user or `bcn predict` wrote it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from math import nan
from pathlib import Path

import numpy as np

from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.core.spreadsheets import original_text, read_rows
from bcn.data.readers.confidences import find_confidence_columns, parse_confidences
from bcn.data.readers.joints import in_our_order, match_joints, placeholders

MAX_JSON_BYTES = 500_000_000

_TEXT_FIELDS = ("file", "path", "frame", "person_found", "subject", "activity", "split")
_JOINT_COLUMN = re.compile(r"(.+)_([xyzuv])(?:_mm|_px)?")


@dataclass(frozen=True)
class Record:
    """One person in one image. Whatever is not given is "" or NaN.

    Attributes:
        place: For the start of a message.
        pose: [17, 5]: x, y and z in mm, then u and v in px.
        up: [3], in the axes of the pose.
        box: [4], x, y, width and height in px.
        confidences: [17] for each column suffix, on the table's scale; NaN for a joint that has
            no coordinates.
    """

    place: str
    texts: dict[str, str]
    pose: np.ndarray
    up: np.ndarray
    box: np.ndarray
    in_body_axes: bool = False
    confidences: dict[str, np.ndarray] = field(default_factory=dict)


def read_records(path: Path) -> Iterator[Record]:
    return _json_records(path) if path.suffix.lower() == ".json" else _csv_records(path)


def _csv_records(path: Path) -> Iterator[Record]:
    columns: dict[tuple[int, int], str] = {}
    for row in read_rows(path, ["file"]):
        if not columns:
            columns, confidence_columns = _pose_columns(path, row.cells)
        pose = np.full((JOINT_COUNT, 6), nan)
        for position, name in columns.items():
            pose[position] = row.number(name, missing=nan)
        pose[pose[:, 5] == 0] = nan
        confidences = {
            suffix: np.where(_has_coordinates(pose), parse_confidences(row, by_joint), nan)
            for suffix, by_joint in confidence_columns.items()
        }
        if np.isfinite(pose[:, 5]).any():
            confidences["v"] = np.where(_has_coordinates(pose), pose[:, 5], nan)
        up = np.array([row.number(f"up_{axis}", missing=nan) for axis in "xyz"])
        box = np.array([row.number(f"box_{part}", missing=nan) for part in "xywh"])
        texts = {name: row[name] for name in _TEXT_FIELDS}
        if texts["person_found"]:
            texts |= {name: original_text(texts[name]) for name in ("file", "path")}
        yield Record(row.place, texts, pose[:, :5], up, box, confidences=confidences)


def _has_coordinates(pose: np.ndarray) -> np.ndarray:
    """Return bool [17]: whether a joint of `pose` [17, 6] has a position in 2D or in 3D."""
    xyz, uv = pose[:, :3], pose[:, 3:5]
    has_3d = np.isfinite(xyz).all(axis=1) & xyz.any(axis=1) & ~placeholders(xyz)
    return has_3d | (np.isfinite(uv).all(axis=1) & ~placeholders(uv))


def _pose_columns(
    path: Path, headings: Collection[str]
) -> tuple[dict[tuple[int, int], str], dict[str, dict[int, str]]]:
    """Find each joint's x, y, z, u, v and visibility by position, and the confidence columns."""
    by_name: dict[str, dict[str, str]] = defaultdict(dict)
    for heading in headings:
        match = _JOINT_COLUMN.fullmatch(heading)
        if match and (other := by_name[match[1]].setdefault(match[2], heading)) != heading:
            raise InputError(f"{path} has both {other} and {heading}. Remove one.")
    names = list(by_name)
    found = {joint: names[at] for joint, at in match_joints(names, path).items()}
    letters = {letter for name in found.values() for letter in by_name[name]}
    in_mm = any(column.endswith("_mm") for n in found.values() for column in by_name[n].values())
    if not found or ("u" not in letters and ("z" in letters or in_mm)):
        raise InputError(
            f"{path} has no columns such as left_knee_u and left_knee_v, which place the joints in "
            "the image. Name the columns in a row above the data."
        )
    # With neither u nor z, x and y are pixels, and a v is COCO's visibility.
    order, groups = ("xyzuv", ("xyz", "uv")) if "u" in letters else ("...xyv", ("xy",))
    for name in found.values():
        for group in groups:
            if 0 < len(lacking := [a for a in group if a not in by_name[name]]) < len(group):
                raise InputError(f"{path} has no column named {name}_{lacking[0]}. Add it.")
    columns = {
        (joint, order.index(letter)): column
        for joint, name in found.items()
        for letter, column in by_name[name].items()
    }
    return columns, find_confidence_columns(found, headings, has_3d="z" in letters)


def _json_records(path: Path) -> Iterator[Record]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(
            f"{path} is over {MAX_JSON_BYTES // 10**6} MB. Use a CSV, which is streamed."
        )
    fields = read_json(path)
    if not isinstance(fields, dict) or not isinstance(fields.get("poses"), list):
        raise InputError(f'{path} must be COCO keypoints, or an object with a list named "poses".')
    names = fields.get("joints", list(SKELETON.joints))
    if not isinstance(names, list) or not (joints := match_joints(names, path)):
        raise InputError(f'The "joints" of {path} must be a list of names such as left_knee.')
    in_body_axes = str(fields.get("axes")).startswith("body")
    for number, item in enumerate(fields["poses"], start=1):
        place = f"{path}, pose {number}"
        if not isinstance(item, dict):
            raise InputError(f"{place} must be an object with file and pose_2d_px.")
        item = {"pose_3d_mm": None, "up": None, "box_xywh": None, **item}
        pose_3d_mm = _array(place, item, "pose_3d_mm", (len(names), 3))
        pose_2d_px = _array(place, item, "pose_2d_px", (len(names), 2))
        yield Record(
            place,
            {n: "" if item.get(n) is None else str(item[n]).strip() for n in _TEXT_FIELDS},
            in_our_order(np.hstack([pose_3d_mm, pose_2d_px]), joints),
            _array(place, item, "up", (3,)),
            _array(place, item, "box_xywh", (4,)),
            in_body_axes,
        )


def _array(place: str, item: dict, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """NaN wherever the file has null: for a number, a joint or the whole."""
    try:
        if item[name] is None:
            return np.full(shape, nan)
        array = np.array([np.full(shape[1:], nan) if v is None else v for v in item[name]], float)
        if array.shape == shape:
            return array
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{place} needs {name} as {' by '.join(map(str, shape))} numbers.")
