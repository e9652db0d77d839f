"""The SavedModel, which needs TensorFlow alone."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from bcn.export import outputs
from bcn.export.outputs import Outputs
from bcn.export.whole_images import WholeImages
from bcn.models import PoseNetwork
from bcn.models.detector import Detector
from bcn.prediction.calibration import Calibration

IMAGES = tf.TensorSpec((None, None, None, 3), tf.uint8, "images")
MAX_SAMPLES = 10_000
SIGNATURES = ("serving_default", "sample", "metadata")
GRAPH_FILE = "saved_model.pb"


def export_saved_model(
    network: PoseNetwork,
    calibration: Calibration | None,
    path: Path,
    aimed: bool = False,
    detector: Detector | None = None,
) -> float:
    """Writes it, loads it back, and gives its mean distance in mm from the Keras model.

    It replaces the files of an earlier export, and leaves any others in the folder. With a
    `detector`, it gains the signature "whole_images".
    """
    _check_replaceable(path)
    size_px = network.config.image_px

    def serving_default(images: tf.Tensor) -> Outputs:
        result = network(_fit_to_square(images, size_px))
        pose_2d_px = _to_pixels(result["pose_2d"], images)
        return {"pose_3d_mm": result["pose_3d_mm"], "pose_2d_px": pose_2d_px} | outputs.presence(
            result
        )

    def sample(images: tf.Tensor, samples: tf.Tensor, seed: tf.Tensor) -> Outputs:
        allowed = (samples >= 1) & (samples <= MAX_SAMPLES)
        with tf.control_dependencies([tf.Assert(allowed, [f"samples must be 1 to {MAX_SAMPLES}"])]):
            samples = tf.identity(samples)
        masks = network.draw_masks(samples, seed)
        result = network.sample(_fit_to_square(images, size_px), samples, masks)
        return {
            "pose_3d_mm": result["draws_3d_mm"],
            "pose_2d_px": _to_pixels(result["draws_2d"], images),
            **outputs.error_bars(result, calibration),
        }

    description = outputs.describe(network, calibration, aimed)
    scalars = [tf.TensorSpec((), tf.int32, name) for name in ("samples", "seed")]
    module = tf.Module()
    module.serving_default = tf.function(serving_default, [IMAGES], autograph=False)
    module.sample = tf.function(sample, [IMAGES, *scalars], autograph=False)
    module.metadata = tf.function(
        lambda: {name: tf.constant(value) for name, value in description.items()}, []
    )
    signatures = {name: getattr(module, name).get_concrete_function() for name in SIGNATURES}
    if detector and calibration:
        engine = outputs.frozen_function(network, calibration, detector=detector)
        everyone = WholeImages(engine, size_px, calibration)
        module.whole_images = tf.function(
            lambda images: everyone(images), [IMAGES], autograph=False
        )
        signatures["whole_images"] = module.whole_images.get_concrete_function()
    # Only what inference reads, which leaves out the heat-map head: 93% of the paper's weights.
    module.weights = [list(signature.variables) for signature in signatures.values()]
    for name, value in description.items():
        setattr(module, name, tf.Variable(value, trainable=False))
    partial = path.with_name(f".partial-{path.name}")
    try:
        tf.saved_model.save(module, str(partial), signatures)
        # The graph goes first, since it is what marks the files as bcn's.
        for part in sorted(partial.rglob("*"), key=lambda part: part.name != GRAPH_FILE):
            target = path / part.relative_to(partial)
            (target if part.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if part.is_file():
                shutil.move(part, target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    images = np.random.default_rng(0).integers(256, size=(1, size_px, size_px, 3), dtype=np.uint8)
    loaded = tf.saved_model.load(path)
    return outputs.mean_difference_mm(network, images, loaded.serving_default)


def _check_replaceable(path: Path) -> None:
    patterns = ("saved_model.pb*", "fingerprint.pb", "variables/variables.*")
    if not path.is_file() and not any(any(path.glob(pattern)) for pattern in patterns):
        return
    try:
        graphs = SavedModel.FromString((path / GRAPH_FILE).read_bytes()).meta_graphs
    except (OSError, DecodeError) as error:
        raise outputs.foreign(path) from error
    signatures = graphs[0].signature_def if graphs else {}
    if not set(SIGNATURES) <= set(signatures) or "pose_3d_mm" not in signatures["sample"].outputs:
        raise outputs.foreign(path)


def _fit_to_square(images: tf.Tensor, size_px: int) -> tf.Tensor:
    """Centres crops on a black square, as `bcn.body.crop` does, and resizes that."""
    shape = tf.shape(images)[1:3]
    side = tf.reduce_max(shape)
    top, left = tf.unstack((side - shape) // 2)
    square = tf.image.pad_to_bounding_box(images, top, left, side, side)
    return tf.cond(
        side > size_px,
        lambda: tf.image.resize(square, (size_px, size_px), "area"),
        lambda: tf.image.resize(square, (size_px, size_px), "bilinear"),
    )


def _to_pixels(pose_2d: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    width_height = tf.shape(images)[2:0:-1]
    side = tf.reduce_max(width_height)
    return pose_2d * tf.cast(side, tf.float32) - tf.cast((side - width_height) // 2, tf.float32)
