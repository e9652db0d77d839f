"""The modern network in each format, and what an export may replace."""

import json
import os
import shutil
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from bcn.core.errors import InputError
from bcn.export import convert
from bcn.export.engines import import_onnxruntime, open_export
from bcn.export.outputs import describe, frozen_function
from bcn.export.saved_model import export_saved_model
from bcn.models.detector import Detector
from bcn.prediction.calibration import Calibration
from bcn.prediction.model import ModelInfo, description_path
from bcn.trained import new_network
from tests.bcn import toys

CALIBRATION = Calibration([2.0] * 17, [5.0] * 17, "a test")
INFO = ModelInfo(toys.MODERN.image_px, "camera", True, True, CALIBRATION, "nothing")
IMAGES = toys.random_batch(INFO.image_px, 2)["images"]


def shaken(network):
    rng = np.random.default_rng(0)
    for weight in network.weights:  # the backbone starts empty
        weight.assign_add(rng.normal(0, 0.1, weight.shape).astype(weight.dtype))
    return network


@pytest.fixture(scope="module")
def network():
    keras.utils.set_random_seed(0)
    return shaken(new_network(toys.MODERN))


@pytest.fixture(scope="module")
def expected(network):
    outputs = tf.nest.map_structure(np.array, frozen_function(network, CALIBRATION)(IMAGES))
    assert np.abs(np.diff(outputs["pose_3d_mm"], axis=0)).mean() > 1
    return outputs


def assert_close(actual, expected, share):
    for name, values in actual.items():
        assert np.abs(values - expected[name]).mean() <= share * np.abs(expected[name]).mean(), name


@pytest.mark.parametrize(("name", "share"), [("model.onnx", 1e-4), ("model-int8.tflite", 0.05)])
def test_the_modern_network_as_onnx_and_litert(network, expected, name, share, tmp_path):
    path = tmp_path / name
    convert.export(network, INFO, path, int8="int8" in name)
    exported = open_export(path)(IMAGES)
    assert set(exported) == set(expected)
    assert_close(exported, expected, share)
    assert ModelInfo.from_plain(json.loads(description_path(path).read_text())["model"]) == INFO

    convert.check_replaceable(path)
    description_path(path).write_text(json.dumps(describe(network, CALIBRATION)))  # as in 0.1
    convert.check_replaceable(path)


def test_litert_finds_people_in_any_patches(tmp_path):
    keras.utils.set_random_seed(0)
    network, detector = shaken(new_network(toys.LIFTED)), Detector(toys.LIFTED)
    convert.export(network, INFO, tmp_path / "model.tflite", detector=detector)
    exported = open_export(tmp_path / "model.tflite")
    direct = frozen_function(network, CALIBRATION, detector=detector)
    for patches in (np.int32([0, 1, 3]), np.int32([1, 2])):
        expected = tf.nest.map_structure(np.array, direct(IMAGES, tf.constant(patches)))
        assert expected["people"].shape == (2, len(patches), 5)
        assert_close(exported(IMAGES, patches), expected, 1e-3)


@pytest.mark.parametrize(
    "files",
    [
        {"model.onnx": "theirs"},
        {"model.onnx.json": '{"joints": 3}'},
        {"model.onnx": "theirs", "model.onnx.json": {}},
        {"model.onnx": "their pose_3d_mm", "model.onnx.json": {"sha256": "0"}},
    ],
)
def test_a_foreign_file_is_left_alone(network, files, tmp_path):
    for name, text in files.items():
        described = text if isinstance(text, str) else json.dumps(describe(network, None) | text)
        (tmp_path / name).write_text(described)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="not as bcn exported it"):
        convert.export(network, INFO, tmp_path / "model.onnx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_saved_model_replaces_only_its_own_files(network, expected, tiny_run, tmp_path):
    path = shutil.copytree(tiny_run / "saved_model", tmp_path / "saved_model")
    notes = [path / "notes.txt", path / "variables/notes.txt"]
    for note in notes:
        note.write_text("mine")
    assert export_saved_model(network, CALIBRATION, path) < 0.05
    assert [note.read_text() for note in notes] == ["mine"] * 2
    assert list(tmp_path.iterdir()) == [path]
    model = tf.saved_model.load(path)
    poses = model.serving_default(IMAGES)
    assert "person_probability" in poses
    radii = {"radius_mm": model.sample(IMAGES, 50, 0)["radius_mm"]}
    assert_close(poses | radii, expected, 1e-4)


def test_a_foreign_saved_model_is_left_alone(network, tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    before = (tmp_path / "saved_model.pb").read_bytes()
    with pytest.raises(InputError, match="not as bcn exported it"):
        export_saved_model(network, None, tmp_path)
    assert (tmp_path / "saved_model.pb").read_bytes() == before


def test_onnx_runtime_starts_with_its_telemetry_off(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    (tmp_path / "onnxruntime.py").write_text(
        "import os; SWITCH = os.getenv('ORT_DISABLE_TELEMETRY')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with mock.patch.dict(sys.modules):
        sys.modules.pop("onnxruntime", None)
        assert import_onnxruntime.__wrapped__().SWITCH == "1"
    assert "ORT_DISABLE_TELEMETRY" not in os.environ
