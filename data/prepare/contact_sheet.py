"""A page of stored crops with their labels drawn on, which shows at a glance if they match."""

from itertools import islice, zip_longest
from math import ceil
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bcn.core.files import atomic
from bcn.data.readers.catalogue import SHIFTED_TAKES
from bcn.data.store import Dataset
from bcn.media.drawing import draw_skeleton

_TILES, _COLUMNS = 42, 7
_CAPTION_PX = 20


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    indices = _choose(dataset)
    side, columns = dataset.description.crop_px, min(_COLUMNS, len(indices))
    pitch = side + _CAPTION_PX
    sheet = np.full((ceil(len(indices) / columns) * pitch, columns * side, 3), 255, np.uint8)
    for position, (index, image) in enumerate(zip(indices, dataset.images(indices), strict=True)):
        row, key = dataset.labels[index], dataset.clips[dataset.clip_of_sample[index]]
        draw_skeleton(image, row["pose_2d"] * side)
        tile = np.pad(image, [(0, _CAPTION_PX), (0, 0), (0, 0)], constant_values=255)
        caption = f"{key.subject} {key.activity} {key.take} {key.camera} #{row['frame']}"
        cv2.putText(
            tile, caption, (3, pitch - 6), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (0, 0, 0), 1, cv2.LINE_AA
        )
        top, left = position // columns * pitch, position % columns * side
        sheet[top : top + pitch, left : left + side] = tile
    with atomic(path) as partial:
        Image.fromarray(sheet).save(partial, quality=90)


def _choose(dataset: Dataset) -> list[int]:
    """Samples from each subject in turn, and from each of S9's corrected takes."""
    random = np.random.default_rng(0)
    groups: dict[object, list[int]] = {}
    for number, key in enumerate(dataset.clips):
        take = key.subject, key.activity, key.take
        groups.setdefault(take if take in SHIFTED_TAKES else key.subject, []).append(number)
    draws = []
    for clips in islice(groups.values(), _TILES):
        samples = np.flatnonzero(np.isin(dataset.clip_of_sample, clips))
        draws.append(random.choice(samples, min(_TILES, len(samples)), replace=False).tolist())
    in_turn = (index for turn in zip_longest(*draws) for index in turn if index is not None)
    return sorted(islice(in_turn, _TILES))
