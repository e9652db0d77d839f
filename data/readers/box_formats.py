"""The conventions for writing a box as four numbers."""

from enum import Enum

import numpy as np


class BoxFormat(Enum):
    """A convention, whose value describes it in messages."""

    XYWH = "left, top, width, height"
    XYXY = "x1, y1, x2, y2"
    CXCYWH = "centre x, centre y, width, height"
    YXYX = "y1, x1, y2, x2"
    YXHW = "top, left, height, width"


# Each matrix maps a format's four numbers, as a column, to left, top, width and height.
_TO_XYWH = {
    BoxFormat.XYWH: np.eye(4),
    BoxFormat.XYXY: np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 1, 0], [0, -1, 0, 1]]),
    BoxFormat.CXCYWH: np.array([[1, 0, -0.5, 0], [0, 1, 0, -0.5], [0, 0, 1, 0], [0, 0, 0, 1]]),
    BoxFormat.YXYX: np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, -1, 0, 1], [-1, 0, 1, 0]]),
    BoxFormat.YXHW: np.eye(4)[[1, 0, 3, 2]],
}


def reinterpret_boxes(
    boxes_xywh: np.ndarray, parsed_format: BoxFormat, new_format: BoxFormat
) -> np.ndarray:
    """Compute the boxes that the same four numbers denote in another format.

    Args:
        boxes_xywh: [N, 4], left, top, width and height, in any unit.
        parsed_format: The format that the file's numbers were parsed as.
        new_format: The format to parse them as instead.

    Returns:
        [N, 4], left, top, width and height, in the same unit.
    """
    return boxes_xywh @ (_TO_XYWH[new_format] @ np.linalg.inv(_TO_XYWH[parsed_format])).T
