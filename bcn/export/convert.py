"""ONNX and LiteRT exports, in float or int8."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from bcn.core import settings
from bcn.core.files import atomic, read_json, write_json
from bcn.core.native_logs import quiet_native_logs
from bcn.data.render.renderer import SIZE_RANGE_PX
from bcn.data.render.wild import example_images
from bcn.export import onnx_graph, outputs
from bcn.export.engines import open_export
from bcn.models import PoseNetwork
from bcn.models.detector import Detector
from bcn.prediction.model import GRID, ModelInfo, description_path, file_digest

SUFFIXES = {"onnx": ".onnx", "litert": ".tflite"}
CHECK_IMAGES = 16


def export(
    network: PoseNetwork,
    info: ModelInfo,
    path: Path,
    int8: bool = False,
    poses_only: bool = False,
    detector: Detector | None = None,
) -> None:
    """Writes the format of `path`'s suffix, with its description beside it as JSON.

    With `int8`, weights are stored in 8 bits and activations are quantised as they are computed,
    so no calibration images are needed. For `detector`, see `outputs.frozen_function`.
    """
    check_replaceable(path)
    description = outputs.describe(network, info.calibration, info.axes_follow_crop)
    function = outputs.frozen_function(network, info.calibration, poses_only, detector)
    is_onnx = path.suffix == SUFFIXES["onnx"]
    inputs = outputs.input_signature(info.image_px, None if is_onnx else 1, bool(detector))
    with atomic(path) as partial, quiet_native_logs(), contextlib.redirect_stdout(io.StringIO()):
        if is_onnx:
            properties = {name: json.dumps(value) for name, value in description.items()}
            onnx_graph.write(function, inputs, partial, int8, properties)
        else:
            write_litert(function, inputs, int8, partial)
        description |= {"model": settings.to_plain(info), "sha256": file_digest(partial)}
        # The description is made first, so that a full disk leaves the earlier pair as it was.
        write_json(description_path(path), description)


def check_replaceable(path: Path) -> None:
    """Refuses unless the file and its description, where they exist, are as bcn exported them."""
    beside, description = description_path(path), {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        description = dict(read_json(beside))
    is_described = {"joints", "bones", "units", "axes", "calibration"} <= set(description)
    if beside.exists() and not is_described:
        raise outputs.foreign(beside)
    if not path.exists():
        return
    if "sha256" in description:
        is_ours = file_digest(path) == description["sha256"]
    else:  # version 0.1 stated no checksum
        is_ours = is_described and b"pose_3d_mm" in path.read_bytes()
    if not is_ours:
        raise outputs.foreign(path)


def check(network: PoseNetwork, path: Path, with_patches: bool = False) -> float:
    """The mean distance in mm between the export's joints and the Keras model's, on renders."""
    size_px = network.config.image_px
    renders = example_images(CHECK_IMAGES, max(size_px, SIZE_RANGE_PX[0]))
    images = np.array([cv2.resize(image, (size_px, size_px)) for image in renders])
    engine, patches = open_export(path), [np.arange(GRID**2)] * with_patches
    return outputs.mean_difference_mm(network, images, lambda crops: engine(crops, *patches))


def write_litert(function: Any, inputs: list[tf.TensorSpec], int8: bool, path: Path) -> None:
    concrete = tf.function(function, inputs, autograph=False).get_concrete_function()
    module = tf.Module()
    module.weights = list(concrete.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    path.write_bytes(converter.convert())
