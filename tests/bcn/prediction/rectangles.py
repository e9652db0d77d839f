"""An engine that finds bright rectangles, for testing everything around the network."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bcn.body.skeleton import SKELETON
from bcn.cli.main import main
from bcn.media.video_writer import VideoWriter
from bcn.prediction.calibration import Calibration
from bcn.prediction.model import Model, ModelInfo

INFO = ModelInfo(196, "camera", True, True, Calibration([50.0] * 17, [0.0] * 17))
# Where the joints lie in a rectangle: upright and symmetric, with hips and knees at its corners.
PLACES = np.random.default_rng(0).random((17, 2)) * [1, 0.2]
PLACES[[3, 6], 1] = 0.9
PLACES[[0, 1, 2, 4, 5]] = [[0.5, 0.5], [0, 0], [1, 1], [1, 0], [0, 1]]
PLACES = (PLACES + PLACES[SKELETON.mirror] * [-1, 1] + [1, 0]) / 2


def rectangle_engine(crops, patches=None):
    """Rectangles of different colours are told apart. The pose is that of the middle one."""
    [crop] = crops
    colours, boxes = (crop > 128) @ np.array([1, 2, 4], np.uint8), np.zeros((0, 4))
    for colour in np.flatnonzero(np.bincount(colours.ravel())[1:]) + 1:
        stats = cv2.connectedComponentsWithStats((colours == colour).astype(np.uint8))[2][1:, :4]
        boxes = np.vstack([boxes, stats[(stats[:, 3] >= len(crop) / 10) & (stats[:, 2] > 3)]])
    offsets = np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - len(crop) / 2).sum(axis=1)
    x, y, width, height = boxes[offsets.argmin()] if len(boxes) else (0, 0, len(crop), len(crop))
    people = np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:], np.ones(len(boxes))])
    return {
        "pose_2d_px": (PLACES * [width, height] + [x, y])[None],
        "pose_3d_mm": np.pad((PLACES - 0.5) * 1000, [(0, 0), (0, 1)])[None],
        "raw_covariance_mm2": np.tile(np.eye(3), (1, 17, 1, 1)),
        "person_probability": np.array([float(len(boxes) > 0)]),
        "in_view": np.ones((1, 17)),
        "appearance": np.ones((1, 17, 1)),
        "people": people[None],
    }


def use(monkeypatch, engine=rectangle_engine, info=INFO, fingerprint=""):
    monkeypatch.setattr("bcn.predictor.shipped_model", lambda: Model(engine, info, fingerprint))


def scene(*boxes, size=(400, 240)):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for x, y, width, height, *colour in boxes:
        image[max(y, 0) : y + height, max(x, 0) : max(x + width, 0)] = colour or 255
    return image


def photo(name, x=100):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene((x, 40, 50, 150))).save(name)


def clip(name, times_s):
    with VideoWriter(Path(name)) as writer:
        for time_s in times_s:
            writer.write(scene((round(30 + 20 * time_s), 40, 50, 150)), time_s)


def predict(*arguments, status=0, out="out"):
    assert main(["predict", *arguments, f"--out={out}"]) == status
    return json.loads(Path(out, "poses.json").read_text())
