"""Telling from the background whether the camera moves."""

import cv2
import numpy as np

LOOK_EVERY_S, NEW_KEY_S = 0.2, 2.0
MOST_CORNERS, FEWEST_CORNERS = 150, 12
BOX_MARGIN = 0.25  # of a person's size, for flesh, clothes and what they hold
MOVED_DIAGONALS = 0.006  # about 30 mm at 4 m, through a phone
# Two points of the picture, as shares of it, whose drift shows shifts, turns and zooms.
PROBES = np.array([[0.25, 0.25], [0.75, 0.75]])


class Background:
    """Follows corners that are clear of everyone, from one key picture to the next.

    Attributes:
        drifts: For each look, its time and then how far the probes have moved, in diagonals. They
            are NaN where there was too little background to tell.
    """

    def __init__(self) -> None:
        self.drifts: list[np.ndarray] = []
        self._key, self._corners = np.zeros((0, 0), np.uint8), np.zeros((0, 2), np.float32)
        self._key_s, self._key_drift = -np.inf, np.zeros(PROBES.size)

    def look(self, image: np.ndarray, boxes_xywh: np.ndarray, time_s: float) -> None:
        if self.drifts and time_s - self.drifts[-1][0] < LOOK_EVERY_S:
            return
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        clear = np.full_like(grey, 255)
        for box in boxes_xywh:
            margin_px = BOX_MARGIN * box[2:].max()
            left, top = (box[:2] - margin_px).clip(0).astype(int)
            right, bottom = (box[:2] + box[2:] + margin_px).clip(0).astype(int)
            clear[top:bottom, left:right] = 0
        move = self._move(grey, clear)
        self.drifts.append(np.array([time_s, *(self._key_drift + move)]))
        if time_s - self._key_s >= NEW_KEY_S or not np.abs(move).max() < MOVED_DIAGONALS:
            corners = cv2.goodFeaturesToTrack(grey, MOST_CORNERS, 0.02, 12, mask=clear)
            self._corners = (
                np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
            )
            self._key, self._key_s = grey, time_s
            self._key_drift = self._key_drift + np.nan_to_num(move)

    def _move(self, grey: np.ndarray, clear: np.ndarray) -> np.ndarray:
        """Of the probes, since the key picture. A cut or a blurred pan counts as a long one."""
        lost, unknown = np.ones(PROBES.size), np.full(PROBES.size, np.nan)
        if grey.shape != self._key.shape:
            return lost if self.drifts else unknown
        corners = self._corners[clear[*self._corners.astype(int).T[::-1]] > 0]
        if len(corners) < FEWEST_CORNERS:
            return unknown
        moved, found, _ = cv2.calcOpticalFlowPyrLK(self._key, grey, corners, None)
        pairs = corners[found.ravel() > 0], moved[found.ravel() > 0]
        if len(pairs[0]) < FEWEST_CORNERS / 2:
            return lost
        matrix, agree = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=1.0)
        if matrix is None or agree.sum() < max(FEWEST_CORNERS / 2, len(corners) / 5):
            return lost
        probes_px = PROBES * grey.shape[::-1]
        moves_px = probes_px @ matrix[:, :2].T + matrix[:, 2] - probes_px
        return moves_px.ravel() / np.hypot(*grey.shape)


def first_move_s(drifts: np.ndarray) -> float | None:
    """Of some rows of `Background.drifts`, the time by which the camera has moved, if it does."""
    ranges = np.fmax.accumulate(drifts[:, 1:]) - np.fmin.accumulate(drifts[:, 1:])
    moved = (ranges > MOVED_DIAGONALS).any(axis=1)
    return float(drifts[moved.argmax(), 0]) if moved.any() else None
