"""What poses.json and poses.csv hold."""

import csv
import json
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from bcn.body.skeleton import SKELETON
from bcn.core.files import atomic
from bcn.core.spreadsheets import spreadsheet_text
from bcn.prediction.pose import Pose

FORMAT_VERSION = 1
JSON_NAME, CSV_NAME = "poses.json", "poses.csv"
# New columns go last, so that each keeps its place, and earlier files are a part of the table.
_ADDED_COLUMNS: tuple[str, ...] = ("time_s", "path", "score")
_ADDED_COLUMNS += tuple(f"{joint}_visible" for joint in SKELETON.joints)

Record = dict[str, Any]


def header(axes: str) -> Record:
    skeleton = {"joints": SKELETON.joints, "bones": SKELETON.bones}
    return {"format_version": FORMAT_VERSION, **skeleton, "axes": axes, "units": "mm"}


def pose_record(pose: Pose, error_bar: str) -> Record:
    """`error_bar` is the attribute of `Pose` to write: "radius_mm" or "spread_mm"."""
    record: Record = {"file": pose.file, "frame": pose.frame, "person": pose.person}
    record["person_found"] = pose.person_found
    for name in ("box_xywh", "pose_3d_mm", "pose_2d_px", error_bar, "visible"):
        array = getattr(pose, name)
        record[name] = None if array is None else array.astype(float).round(2).tolist()
    score = None if pose.score is None else round(pose.score, 3)
    return record | {"score": score, "time_s": round(pose.time_s, 6)}


def error_bar_of(record: Record) -> str:
    return "radius_mm" if "radius_mm" in record else "spread_mm"


def _columns(error_bar: str) -> list[str]:
    parts = ("x_mm", "y_mm", "z_mm", "u_px", "v_px", error_bar)
    return [
        *("file", "frame", "person", "person_found", "box_x", "box_y", "box_w", "box_h"),
        *(f"{joint}_{part}" for joint in SKELETON.joints for part in parts),
        *_ADDED_COLUMNS,
    ]


def _row(record: Record) -> list[str]:
    numbers = [""] * (6 * len(SKELETON))
    if record["person_found"]:
        bars_mm = record[error_bar_of(record)]
        joints = zip(record["pose_3d_mm"], record["pose_2d_px"], bars_mm, strict=True)
        numbers = [str(number) for mm, px, bar in joints for number in (*mm, *px, bar)]
    who = (str(record[name]).lower() for name in ("frame", "person", "person_found"))
    box = map(str, record["box_xywh"] or [""] * 4)
    values = [record.get(name) for name in ("time_s", "path", "score")]
    values += record.get("visible") or [None] * len(SKELETON)
    added = ("" if value is None else _cell(str(value)) for value in values)
    return [_cell(record["file"]), *who, *box, *numbers, *added]


def _cell(text: str) -> str:
    return spreadsheet_text(text).encode(errors="backslashreplace").decode()


def is_table_of(path: Path, records: Iterable[Record]) -> bool:
    """Whether a CSV file is just what this or an earlier bcn writes for `records`."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            columns = next(rows, [])
            starts = [_columns(bar)[: -len(_ADDED_COLUMNS)] for bar in ("radius_mm", "spread_mm")]
            return columns[: len(starts[0])] in starts and all(
                row and record and row == _row(record)[: len(columns)]
                for row, record in zip_longest(rows, records)
            )
    except (csv.Error, KeyError, TypeError, ValueError):
        return False


def write_records(
    folder: Path, head: Record, records: Iterable[Record], tail: Mapping[str, Any], error_bar: str
) -> None:
    """Replaces both files. `head` and `tail` are the fields before and after "poses"."""
    with atomic(folder / CSV_NAME) as csv_path, atomic(folder / JSON_NAME) as json_path:
        with (
            json_path.open("w", encoding="utf-8") as json_file,
            csv_path.open("w", encoding="utf-8", newline="") as csv_file,
        ):
            table = csv.writer(csv_file)
            table.writerow(_columns(error_bar))
            json_file.write(json.dumps(head)[:-1] + ', "poses": [')
            for count, record in enumerate(records):
                json_file.write("," * bool(count) + "\n" + json.dumps(record))
                table.writerow(_row(record))
            json_file.write("\n], " + json.dumps(tail)[1:] + "\n")
        # So the table either matches poses.json or is absent, wherever the process dies.
        (folder / CSV_NAME).unlink(missing_ok=True)
