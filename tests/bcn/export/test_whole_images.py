"""The SavedModel's graph against `bcn.prediction`, with the same engine under both."""

import numpy as np
import pytest
import tensorflow as tf

import bcn
from bcn.export.whole_images import WholeImages
from bcn.prediction.model import GRID
from tests.bcn.prediction.rectangles import INFO, rectangle_engine, scene, use

SHAPES = {"pose_2d_px": (17, 2), "pose_3d_mm": (17, 3), "raw_covariance_mm2": (17, 3, 3)}
SHAPES |= {"person_probability": (), "in_view": (17,), "miss_2d_px": (17,), "people": (GRID**2, 5)}


def engine(crops, patches):
    """Its poses depend on the crop's content and on the patches, and its heads point to red."""
    outputs = rectangle_engine(crops)
    red = np.argwhere((crops[0, ..., 0] > 128) & (crops[0, ..., 1] < 128))[:, ::-1]
    if len(red):
        outputs["pose_2d_px"][0, 7:] = red.mean(axis=0)
    depth_mm = np.linspace(0, 1, 17) * (crops.mean() + patches.mean())
    outputs["pose_3d_mm"][0] = np.column_stack([outputs["pose_2d_px"][0], depth_mm])
    outputs["people"] = np.pad(outputs["people"], [(0, 0), (0, GRID**2), (0, 0)])[:, : GRID**2]
    outputs["people"][..., 4] *= 1 - outputs["people"][..., 0] / 1000  # no ties
    outputs["person_probability"] *= 0.9
    outputs["miss_2d_px"] = np.linspace(3, 9, 17)[None]
    return {name: np.float32(value) for name, value in outputs.items()}


def graph_engine(crops, patches):
    values = tf.numpy_function(
        lambda *inputs: list(map(engine(*inputs).get, SHAPES)), [crops, patches], [tf.float32] * 7
    )
    return {n: tf.ensure_shape(v, (1, *SHAPES[n])) for n, v in zip(SHAPES, values, strict=True)}


@pytest.fixture(scope="module")
def whole_images():
    images = tf.TensorSpec((None, None, None, 3), tf.uint8)
    everyone = WholeImages(graph_engine, INFO.image_px, INFO.calibration)
    return tf.function(lambda batch: everyone(batch), [images], autograph=False)


@pytest.mark.parametrize("size", [(400, 240), (1100, 700)])
def test_the_graph_finds_the_poses_that_prediction_finds(whole_images, size, monkeypatch):
    use(monkeypatch, engine)
    lying = (200, 150, 120, 60), (215, 175, 8, 8, 255, 0, 0)
    images = [scene(size=size), scene((20, 30, 60, 180), *lying, size=size)]
    people = whole_images(np.array(images))
    poses = [pose for pose in bcn.Predictor().predict(images) if pose.person_found]
    assert people["image"].numpy().tolist() == [pose.frame for pose in poses] == [1, 1]
    for name in ("pose_2d_px", "pose_3d_mm", "radius_mm", "score"):
        expected = [getattr(pose, name) for pose in poses]
        np.testing.assert_allclose(people[name], expected, rtol=0.05, atol=2 * (name != "score"))
