"""Backgrounds for rendered people: views of photographs, and clutter."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from bcn.body import crop
from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.data.render import looks, scenery
from bcn.data.render.looks import Arrays
from bcn.media.images import IMAGE_SUFFIXES, read_image

MAX_PHOTOS = 3000  # they are held in memory, at up to 2 MB each
LONGEST_SIDE_PX = 900


def read_backgrounds(folder: Path) -> list[np.ndarray]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not 0 < len(paths) <= MAX_PHOTOS:
        raise InputError(f"{folder} holds {len(paths)} images; give from 1 to {MAX_PHOTOS}.")
    photos = []
    for path in track(paths, "Reading backgrounds", len(paths)):
        photo = read_image(path)
        scale = min(1.0, LONGEST_SIDE_PX / max(photo.shape))
        photos.append(cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return photos


def random_backgrounds(
    photos: Sequence[np.ndarray], count: int, size_px: int, rng: np.random.Generator
) -> Arrays:
    backdrops = np.empty((count, size_px, size_px, 3), np.uint8)
    shapes = scenery.random_shapes(rng, count, scenery.BACKGROUND_SHAPES, half_sizes=(0.025, 0.4))
    for backdrop, its_shapes in zip(backdrops, shapes, strict=True):
        if photos and rng.random() < 0.93:
            backdrop[:] = _random_view(photos, size_px, rng)
            if rng.random() < 0.2:
                horizon = int(size_px * rng.uniform(0.4, 0.85))
                floor = _random_view(photos, size_px, rng)
                backdrop[horizon:] = floor[horizon:]
            its_shapes[rng.random(len(its_shapes)) > rng.uniform(-1, 0.4), :2] = scenery.FAR_AWAY
        else:
            blotches = 255 * looks.random_colours(rng, *rng.integers(1, 7, 2))
            backdrop[:] = cv2.resize(blotches.astype(np.uint8), (size_px, size_px))
            its_shapes[rng.random(len(its_shapes)) > rng.uniform(-0.3, 2), :2] = scenery.FAR_AWAY
    return {"backdrop": backdrops, "shapes": shapes}


def _random_view(
    photos: Sequence[np.ndarray], size_px: int, rng: np.random.Generator
) -> np.ndarray:
    photo = photos[int(rng.integers(len(photos)))]
    side_px = min(photo.shape[:2]) * rng.uniform(0.35, 1)
    corner_px = rng.random(2) * (np.array(photo.shape[1::-1]) - side_px)
    view = crop.crop(photo, np.array([*corner_px, side_px]), size_px)[:, :: rng.choice([-1, 1])]
    return (
        np.rot90(view[..., rng.permutation(3)], int(rng.integers(4)))
        if rng.random() < 0.25
        else view
    )
