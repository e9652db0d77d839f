"""Detection of boxes that are written in another format than their reader expects."""

from collections.abc import Sequence

import numpy as np

from bcn.data.prepare.agreement import SIGNIFICANCE, compute_p_value
from bcn.data.prepare.checks import is_valid_box
from bcn.data.readers.box_formats import BoxFormat, reinterpret_boxes

# In box sides. A joint at 0.5 from the centre is on the box's edge.
_MAX_JOINT_OFFSET = 0.6
_MIN_CENTRING_GAIN = 0.1
_MIN_WIN_RATIO = 3
_MIN_WIN_FRACTION = 0.25


@np.errstate(all="ignore")
def count_format_votes(
    poses: np.ndarray, boxes_xywh: np.ndarray, parsed_format: BoxFormat
) -> np.ndarray:
    """Compare each `BoxFormat` with `parsed_format`, person by person.

    A box fits better if the joints' extent is more nearly centred in it. Unlike overlap, this does
    not favour the smaller box when boxes are loose or few joints are labelled.

    Args:
        poses: [N, 17, 2], NaN where unlabelled.
        boxes_xywh: [N, 4] in the same unit, NaN where unlabelled.
        parsed_format: The format that the reader parsed the boxes as.

    Returns:
        int [F, 3]: for each format, the people whom it fits better, those whom it fits worse or
        not at all, and all who have a box and joints.
    """
    corners = np.stack([np.fmin.reduce(poses, axis=1), np.fmax.reduce(poses, axis=1)])
    is_compared = is_valid_box(boxes_xywh) & np.isfinite(corners).all(axis=(0, 2))
    corners, boxes_xywh = corners[:, is_compared], boxes_xywh[is_compared]
    boxes = np.stack([reinterpret_boxes(boxes_xywh, parsed_format, each) for each in BoxFormat])
    offsets = (corners[:, None] - boxes[..., :2]) / boxes[..., 2:] - 0.5  # [2, F, N, 2]
    errors = np.linalg.norm(offsets.mean(axis=0), axis=-1)
    gains = errors[list(BoxFormat).index(parsed_format)] - errors
    contains_joints = is_valid_box(boxes) & (abs(offsets) < _MAX_JOINT_OFFSET).all(axis=(0, 3))
    wins = contains_joints & (gains > _MIN_CENTRING_GAIN)
    losses = ~contains_joints | (gains < -_MIN_CENTRING_GAIN)
    return np.stack([wins, losses, np.ones_like(wins)], axis=-1).sum(axis=1)


def find_better_format(votes: Sequence[np.ndarray]) -> BoxFormat | None:
    """Find the format that fits a split significantly better than the parsed one, by a sign test.

    Args:
        votes: The result of `count_format_votes` for each clip of the split.

    Returns:
        The best such format, or None if there is none.
    """
    totals = np.sum(votes, axis=0)
    best = int((totals[:, 0] - totals[:, 1]).argmax())
    win_count, loss_count, person_count = totals[best]
    is_better = (
        win_count > max(_MIN_WIN_RATIO * loss_count, _MIN_WIN_FRACTION * person_count)
        and compute_p_value(win_count, win_count + loss_count, 0.5) < SIGNIFICANCE
    )
    return list(BoxFormat)[best] if is_better else None
