"""Detecting people: the tiles that a picture is searched in, and the boxes that they give."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from bcn.body import crop
from bcn.prediction.boxes import MAX_PEOPLE

# The finest tiles show people down to a fifth of their side: 60 pixels in full HD.
FINEST_SHARE, LEAST_PERSON_SHARE = 1 / 6, 0.1875
FULL_HD_TILE_PX, SMALL_PICTURE_TILE_PX = 319, 384
PANORAMA_SHARE = 1 / 16  # in a long picture they are as small as its short side, down to this
LEVEL_RATIO, MOST_LEVELS, TILE_OVERLAP = 2.4, 4, 0.2
SLACK = 0.1  # so little of a further tile, or level, is not worth having
STRETCH = 1.15  # one row of tiles that are so much larger is better than two
PLAIN_SHARE = 0.3  # of a tile: nobody so large needs a finer one
LEAST_SCORE, SAME_BOX_IOU = 0.2, 0.5
# Fewer pixels show no pose. In a small picture, a share of its longer side does.
LEAST_PX, LEAST_PICTURE_SHARE = 45, 0.1
MAX_BOXES = 2 * MAX_PEOPLE  # each costs up to three inference passes
CUT_MARGIN = 0.02  # of a tile: a box this near its edge is of someone whom it cuts


def tiles(width_px: int, height_px: int) -> np.ndarray:
    """Windows [tiles, 3]: the whole picture, and then ever smaller, overlapping parts of it."""
    size_px = np.array([width_px, height_px])
    long_px = size_px.max()
    finest_px = np.clip(size_px.min(), PANORAMA_SHARE * long_px, FINEST_SHARE * long_px)
    finest_px = finest_px if finest_px > FULL_HD_TILE_PX else SMALL_PICTURE_TILE_PX
    levels = math.ceil(math.log(long_px / finest_px, LEVEL_RATIO) - SLACK)
    windows = []
    for side_px in np.geomspace(long_px, finest_px, 1 + max(levels, 0)):
        side_px = max(side_px, min(size_px)) if min(size_px) < STRETCH * side_px else side_px
        spare_px = (size_px - side_px).clip(0)
        counts = 1 + np.ceil(spare_px / side_px / (1 - TILE_OVERLAP) - SLACK).astype(int)
        across, down = map(np.linspace, (0, 0), spare_px, counts)
        windows += [[x, y, side_px] for y in down for x in across]
    return np.array(windows)


def least_size_px(edges: np.ndarray) -> float:
    return float(min(LEAST_PX, LEAST_PICTURE_SHARE * edges.max()))


def boxes_in_tile(
    people: np.ndarray, crop_px: int, tile: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Scored boxes [boxes, 5] in the picture, from an engine's "people" [patches, 5] for a tile.

    Someone whom the tile cuts is left to a larger one.
    """
    people = people[people[:, 4] > LEAST_SCORE]
    corners = people[:, :4].reshape(-1, 2, 2) / crop_px
    margins_px = (crop.edges_of(tile) - edges) * [1, 1, -1, -1]
    inner = np.array([CUT_MARGIN] * 2 + [1 - CUT_MARGIN] * 2)
    whole = crop.within(corners, np.where(margins_px > 1, inner, [-9, -9, 9, 9])).all(axis=1)
    boxes = crop.box_around(crop.from_crop(corners, tile).clip(edges[:2], edges[2:]))
    is_large = boxes[:, 2:].max(axis=1) >= least_size_px(edges)
    return np.column_stack([boxes, people[:, 4]])[whole & is_large & boxes[:, 2:].all(axis=1)]


def best_boxes(scored: Iterable[np.ndarray]) -> np.ndarray:
    """One scored box [people, 5] for each person in those of some tiles, the surest first."""
    boxes = np.vstack([np.zeros((0, 5)), *scored])
    kept = cv2.dnn.NMSBoxes(boxes[:, :4].tolist(), boxes[:, 4].tolist(), LEAST_SCORE, SAME_BOX_IOU)
    return boxes[list(kept)[:MAX_BOXES]]
