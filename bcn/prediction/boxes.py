"""Boxes that users give."""

import logging
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bcn.core.errors import InputError
from bcn.core.spreadsheets import read_rows

MAX_PEOPLE = 100
MAX_COORDINATE_PX = 1e6

# For each frame that has any, its boxes [people, 4].
Boxes = dict[int, np.ndarray]


def check_boxes(boxes_xywh: ArrayLike, place: str = "A box") -> np.ndarray:
    """One box [4], several or none, as [people, 4]."""
    try:
        boxes = np.asarray(boxes_xywh, float)
        boxes = boxes.reshape(0, 4) if boxes.shape == (0,) else np.atleast_2d(boxes)
    except (TypeError, ValueError):
        boxes = np.zeros((1, 0))
    if boxes.shape[1:] != (4,) or not (np.abs(boxes) < MAX_COORDINATE_PX).all():
        raise InputError(f"{place} must be four numbers, X,Y,W,H in pixels, not {boxes_xywh!s}.")
    if (boxes[:, 2:] < 2).any():
        raise InputError(
            f"{place} must be in pixels, and at least 2 wide and high: {boxes_xywh!s}."
        )
    if len(boxes) > MAX_PEOPLE:
        raise InputError(f"There are {len(boxes)} boxes in one image; the limit is {MAX_PEOPLE}.")
    return boxes


def warn_of_people_limit(name: str) -> None:
    """Log that the image or video `name` has reached MAX_PEOPLE."""
    logging.getLogger(__name__).warning(
        "%s reaches the limit of %d people in one frame, so any others are omitted. "
        "Crop it into parts to get everyone.",
        name,
        MAX_PEOPLE,
    )


def check_inside(boxes_xywh: np.ndarray, image: np.ndarray, name: str) -> None:
    height_px, width_px = image.shape[:2]
    for box in boxes_xywh:
        if (box[:2] >= (width_px, height_px)).any() or (box[:2] + box[2:] <= 0).any():
            raise InputError(
                f"The box {box.tolist()} lies outside {name}, which is "
                f"{width_px} x {height_px} pixels."
            )


def _folded_parts(name: str) -> tuple[str, ...]:
    """The same whatever the letter case, the slashes, or the way a Mac stores accents."""
    return Path(unicodedata.normalize("NFC", name).casefold().replace("\\", "/")).parts


def read_boxes(path: Path, inputs: list[Path]) -> dict[Path, Boxes]:
    """A CSV with the columns file, x, y, w, h and, for videos, frame.

    A file is named by any ending of its path, such as "a.jpg" or "day1/a.jpg", that is unique.
    """
    endings = defaultdict(list)
    for source in inputs:
        parts = _folded_parts(str(source.absolute()))
        for start in range(len(parts)):
            endings[parts[start:]].append(source)
    found: dict[Path, dict[int, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for row in read_rows(path, ["file", "x", "y", "w", "h"]):
        name = row["file"]
        matches = endings.get(_folded_parts(name), [])
        if len(matches) != 1:
            raise InputError(f"{row.place}: {name!r} names {len(matches)} of the inputs, not one.")
        frame = row.number("frame", missing=0)
        if frame < 0 or frame % 1:
            raise InputError(f"{row.place}: frame must be a whole number from 0, not {frame:g}.")
        box = check_boxes([row.number(column) for column in "xywh"], f"{row.place}: the box")
        found[matches[0]][int(frame)].append(box[0])
    if not found:
        raise InputError(f"{path} has a header and no boxes.")
    return {
        source: {frame: check_boxes(boxes) for frame, boxes in frames.items()}
        for source, frames in found.items()
    }
