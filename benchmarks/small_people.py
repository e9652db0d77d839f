"""How many small people are found in full HD.

python -m benchmarks.small_people COCO_JSON SCENES_FOLDER [--validation]

Photographs are shrunk until one standing person in each has the stated height, and pasted over
scenes of nobody. With --validation, only the images that training holds out are used.
"""

import argparse
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from bcn import Predictor
from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.media.images import read_image
from benchmarks.everyone import ON_SOMEONE_IOU, by_image

HEIGHTS_PX, CELL_PX, ROWS, COLUMNS = (60, 75, 90), 270, 4, 7
PICTURES = 4


def is_standing(person: dict) -> bool:
    *_, width_px, height_px = person["bbox"]
    is_whole = np.isfinite(person["pose"][SKELETON.indices("shoulder", "ankle")]).all()
    return is_whole and height_px > max(1.6 * width_px, *HEIGHTS_PX)


def mosaic(people: list[dict], scenes: list[Path], height_px: int) -> tuple[np.ndarray, np.ndarray]:
    """A picture, and the boxes [people, 4] in it."""
    tiles = np.array([cv2.resize(read_image(path), (480, 360)) for path in scenes[:12]])
    picture, boxes = tiles.reshape(3, 4, 360, 480, 3).swapaxes(1, 2).reshape(1080, 1920, 3), []
    for person, cell in zip(people, np.ndindex(ROWS, COLUMNS), strict=False):
        box, (top, left) = np.array(person["bbox"]), CELL_PX * np.array(cell)
        window = crop.window_around(box, CELL_PX / height_px)
        photo = read_image(person["path"])
        part, shown = (crop.crop(each, window, CELL_PX) for each in (photo, np.ones_like(photo)))
        np.copyto(picture[top : top + CELL_PX, left : left + CELL_PX], part, where=shown > 0)
        boxes.append((box - [*window[:2], 0, 0]) * CELL_PX / window[2] + [left, top, 0, 0])
    return picture, np.array(boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--validation", action="store_true")
    args, predictor, cells = parser.parse_args(), Predictor(mirror=False), ROWS * COLUMNS
    everyone = (each for some in by_image(args.labels, args.validation).values() for each in some)
    people = list(islice(filter(is_standing, everyone), PICTURES * cells))
    scenes = sorted(args.scenes.iterdir())
    for height_px in HEIGHTS_PX:
        found = 0
        for first in range(0, len(people), cells):
            picture, boxes = mosaic(people[first : first + cells], scenes[first:], height_px)
            poses = [pose for pose in predictor.predict(picture) if pose.person_found]
            overlaps = crop.overlap(boxes, np.reshape([pose.box_xywh for pose in poses], (-1, 4)))
            found += (overlaps > ON_SOMEONE_IOU).any(axis=1).sum()
        print(f"{height_px} px: {found / len(people):.0%} of {len(people)} people are found")


if __name__ == "__main__":
    main()
