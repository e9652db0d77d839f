"""IDF1 on videos with MOTChallenge labels beside them, by py-motmetrics.

pip install motmetrics
python -m benchmarks.tracking VIDEO...

Those labels bound the whole body, hidden parts included, so a pose is scored by the extent of all
of its joints, with a margin. A match needs an IoU of 0.5.
"""

import sys
from pathlib import Path

import motmetrics
import numpy as np

from bcn import Pose, Predictor
from bcn.body import crop
from bcn.prediction.following import BODY_BEYOND_JOINTS

LEAST_IOU = 0.5
METRICS = ["idf1", "idp", "idr", "recall", "precision", "num_switches", "num_unique_objects"]


def body_boxes(poses: list[Pose]) -> np.ndarray:
    boxes = crop.box_around(np.reshape([pose.pose_2d_px for pose in poses], (-1, 17, 2)))
    return crop.grown(boxes, BODY_BEYOND_JOINTS)


def accumulate(frames: list[list[Pose]], labels: np.ndarray) -> motmetrics.MOTAccumulator:
    """Labels are rows of frame from 1, identity, box, and a flag that is 0 for one to ignore."""
    events = motmetrics.MOTAccumulator(auto_id=True)
    for frame, poses in enumerate(frames, start=1):
        rows, found = labels[labels[:, 0] == frame], [pose for pose in poses if pose.person_found]
        iou, counts = crop.overlap(rows[:, 2:6], body_boxes(found)), rows[:, 6] != 0
        matches = iou >= LEAST_IOU
        scored = matches[counts].any(axis=0) | ~matches[~counts].any(axis=0)
        numbers = np.array([pose.person for pose in found])[scored]
        events.update(
            rows[counts, 1], numbers, np.where(matches, 1 - iou, np.nan)[counts][:, scored]
        )
    return events


if __name__ == "__main__":
    videos, predictor = list(map(Path, sys.argv[1:])), Predictor()
    events = [
        accumulate(
            [poses for _, poses in predictor.stream(video)],
            np.loadtxt(video.with_suffix(".txt"), delimiter=","),
        )
        for video in videos
    ]
    names = [video.stem for video in videos]
    print(
        motmetrics.metrics.create().compute_many(events, METRICS, names=names).round(3).to_string()
    )
