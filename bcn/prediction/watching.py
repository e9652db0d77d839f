"""Choosing the few parts of a video's frame that the detector needs to search again."""

import math

import cv2
import numpy as np

from bcn.body import crop
from bcn.prediction import detection
from bcn.prediction.model import GRID
from bcn.prediction.sighting import View

SWEEP_S = 0.3  # a tile that keeps changing is searched this often
COMPARE_S = 0.08
REFRESH_S = 1.0  # so often, the tile that has waited longest is searched whatever it shows
THUMBNAIL_PX, SHADOW_PX = 192, 7
# In logarithms of brightness. A shadow changes neither hue nor, by much, fine detail.
HUE_CHANGE, DETAIL_CHANGE = 0.12, 0.3
SETTLING = 0.05  # how far the background follows the picture, at each comparison
CHANGED_SHARE = 0.06  # of the square around the smallest person that a tile can show
BODY_MARGIN = 0.2  # of a person's size, for hair and quick limbs
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 30)  # the offset drowns noise in the dark
_CONTEXT = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # in patches, around a change


class Watcher:
    """A newcomer changes the picture somewhere other than where the known people are."""

    def __init__(self, width_px: int, height_px: int) -> None:
        self._tiles = detection.tiles(width_px, height_px)
        self._scale = THUMBNAIL_PX / max(width_px, height_px)
        self._size_px = [max(1, round(self._scale * px)) for px in (width_px, height_px)]
        self._background: np.ndarray | None = None
        self._changed_s = np.full(self._size_px[::-1], -np.inf)
        # For each tile: when it was last searched at all, and whole; and how it needs to be.
        self._searched_s, self._whole_s = np.full((2, len(self._tiles)), -np.inf)
        self._has_changed, self._is_stale = np.full((2, len(self._tiles)), True)
        self._last_s = self._compared_s = self._refreshed_s = -math.inf

    def forget(self) -> None:
        """Has every tile searched whole, as when someone is lost who may be standing still."""
        self._is_stale[:] = True

    def due(
        self, image: np.ndarray, time_s: float, known_boxes: list[np.ndarray], is_idle: bool
    ) -> list[View]:
        """What to search in this frame: everything at first, and then a few tiles at most.

        With `is_idle`, a changed tile does not wait for COMPARE_S or SWEEP_S.
        """
        if is_idle or time_s - self._compared_s >= COMPARE_S:
            self._compare(image, time_s, known_boxes)
        if time_s - self._refreshed_s >= REFRESH_S:
            self._is_stale[self._whole_s.argmin()], self._refreshed_s = True, time_s
        step_s, self._last_s = min(time_s - self._last_s, SWEEP_S), time_s
        has_waited = is_idle | (time_s + step_s / 2 - self._searched_s >= SWEEP_S)
        due = np.flatnonzero((self._is_stale | self._has_changed) & has_waited)
        due = due[np.argsort(self._searched_s[due], kind="stable")]
        due = due[: math.ceil(len(self._tiles) * step_s / SWEEP_S)]
        views = list(map(self._view, due.tolist()))
        self._searched_s[due] = self._whole_s[due[self._is_stale[due]]] = time_s
        self._has_changed[due] = self._is_stale[due] = False
        return views

    def _view(self, index: int) -> View:
        tile = self._tiles[index]
        if self._is_stale[index]:
            return View(tile)
        places = np.argwhere(self._changes(index)) * GRID / (self._scale * tile[2])
        kept = np.zeros((GRID, GRID), np.uint8)
        kept[tuple(places.astype(int).clip(0, GRID - 1).T)] = 1
        return View(tile, kept=cv2.dilate(kept, _CONTEXT).ravel() > 0)

    def _changes(self, index: int) -> np.ndarray:
        """bool, over a tile's part of the thumbnail: since it was last searched."""
        region = self._region(self._tiles[index][[0, 1, 2, 2]])
        return self._changed_s[region] > self._searched_s[index]

    def _compare(self, image: np.ndarray, time_s: float, known_boxes: list[np.ndarray]) -> None:
        sampled = cv2.resize(image, [2 * px for px in self._size_px])
        thumbnail = _LOGARITHM[cv2.resize(sampled, self._size_px, interpolation=cv2.INTER_AREA)]
        self._background = thumbnail if self._background is None else self._background
        ratio = thumbnail - self._background
        light = cv2.cvtColor(ratio, cv2.COLOR_RGB2GRAY)
        changed = np.abs(light - cv2.blur(light, (SHADOW_PX, SHADOW_PX))) > DETAIL_CHANGE
        for channel in (0, 2):
            changed |= np.abs(ratio[..., channel] - light) > HUE_CHANGE
        following = np.where(changed, np.float32(1), np.float32(SETTLING))
        for box in known_boxes:
            following[self._region(crop.grown(box, BODY_MARGIN))] = 0
        self._background += following[..., None] * ratio
        self._changed_s[following == 1], self._compared_s = time_s, time_s
        least_px = self._scale * detection.LEAST_PERSON_SHARE * self._tiles[:, 2]
        counts = [np.count_nonzero(self._changes(index)) for index in range(len(self._tiles))]
        self._has_changed = counts > CHANGED_SHARE * least_px**2

    def _region(self, box: np.ndarray) -> tuple[slice, slice]:
        ends = (self._scale * np.array([box[:2], box[:2] + box[2:]])).clip(0).round()
        (left, top), (right, bottom) = ends.astype(int)
        return slice(top, bottom), slice(left, right)
