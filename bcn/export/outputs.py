"""What every export computes, and how it is checked against the Keras model."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bcn.body.geometry import AXES
from bcn.body.skeleton import KEYPOINTS, SKELETON
from bcn.core.errors import InputError
from bcn.models import PoseNetwork
from bcn.models.detector import Detector
from bcn.prediction.calibration import DRAWS, Calibration

Outputs = dict[str, tf.Tensor]

KEYPOINT_OUTPUTS = {
    "keypoints_3d_mm": "keypoint_pose_3d_mm",
    "keypoints_2d_px": "keypoint_pose_2d",
    "keypoint_error_2d_px": "keypoint_miss_2d",
    "keypoint_in_view": "keypoint_in_view",
    "keypoint_unoccluded": "keypoint_unoccluded",
    "keypoint_raw_covariance_mm2": "keypoint_covariance_mm2",
}


def describe(
    network: PoseNetwork, calibration: Calibration | None, aimed: bool = False
) -> dict[str, Any]:
    """What an export says about itself. `aimed` is `ModelCard.axes_follow_crop`."""
    has_keypoints = network.config.keypoint_count == len(KEYPOINTS)
    return {
        "joints": list(SKELETON.joints),
        **({"keypoints": list(KEYPOINTS.joints)} if has_keypoints else {}),
        "bones": [list(bone) for bone in SKELETON.bones],
        "units": "mm",
        "axes": AXES[network.config.axes] + aimed * ", as if the camera were aimed at the person",
        "calibration": calibration.source if calibration else "none",
    }


def foreign(path: Path) -> InputError:
    return InputError(
        f"{path} is not as bcn exported it, so it is left alone. Move it, or choose another --out."
    )


def error_bars(sampled: Mapping[str, tf.Tensor], calibration: Calibration | None) -> Outputs:
    """From `PoseNetwork.sample`. Only a calibrated spread is called a radius."""
    if calibration is None:
        return {"spread_mm": sampled["spread_mm"]}
    return {"radius_mm": calibration.radii_mm(sampled["spread_mm"])}


def presence(outputs: Mapping[str, tf.Tensor]) -> Outputs:
    return {name: outputs[name] for name in ("person_probability", "in_view") if name in outputs}


def get_keypoint_outputs(outputs: Mapping[str, tf.Tensor], size_px: int) -> Outputs:
    """Returns those of a network's `outputs` that have 27 rows, in an export's names and units."""
    return {
        exported_name: size_px * outputs[name] if exported_name.endswith("_px") else outputs[name]
        for exported_name, name in KEYPOINT_OUTPUTS.items()
        if name in outputs
    }


def input_signature(
    size_px: int, count: int | None = None, with_patches: bool = False
) -> list[tf.TensorSpec]:
    images = tf.TensorSpec((count, size_px, size_px, 3), tf.uint8, "images")
    return [images, tf.TensorSpec((None,), tf.int32, "patches")] if with_patches else [images]


def seen_by_backbone(network: Any, images: tf.Tensor, patches: tf.Tensor) -> Outputs:
    """For `LiftedNetwork.encode` and the detector. `patches` [count] are alike for each image."""
    patches = tf.tile(patches[None], [tf.shape(images)[0], 1])
    features = network.backbone(tf.cast(images, tf.float32) * (1 / 255), patches)
    return {"features": features, "patches": patches}


def frozen_function(
    network: PoseNetwork,
    calibration: Calibration | None,
    poses_only: bool = False,
    detector: Detector | None = None,
) -> Callable[..., Outputs]:
    """Maps uint8 crops of the network's size to poses and error bars, with no random operation.

    The dropout masks are constants, which converters keep and which give the same answer each time.
    With a `detector` it also finds people, and takes the only `patches` to look at.
    """
    drawn = [] if poses_only else network.draw_masks(DRAWS, seed=0)
    size_px = network.config.image_px

    def estimate(images: tf.Tensor, patches: tf.Tensor | None = None) -> Outputs:
        # Copied into the graph, since tf2onnx takes a captured tensor for an input.
        masks = [None if mask is None else tf.constant(mask.numpy()) for mask in drawn]
        inputs = seen_by_backbone(network, images, patches) if detector else images
        outputs = network(inputs) if poses_only else network.sample(inputs, DRAWS, masks)
        result = {
            "pose_3d_mm": outputs["pose_3d_mm"],
            "pose_2d_px": size_px * outputs["pose_2d"],
            **presence(outputs),
        }
        if "miss_2d" in outputs:
            result["miss_2d_px"] = size_px * outputs["miss_2d"]
        if not poses_only:
            result |= error_bars(outputs, calibration)
            result["raw_covariance_mm2"] = outputs["covariance_mm2"]
        result |= get_keypoint_outputs(outputs, size_px)
        if detector:
            votes = detector(**inputs)
            result["person_probability"] = tf.sigmoid(detector.confirm(votes, outputs))
            result["people"] = detector.people(votes) * [*[size_px] * 4, 1]
            first_tap = inputs["features"][..., : network.config.backbone_width]
            result["appearance"] = tf.matmul(outputs["routing"], first_tap)
        return result

    return estimate


def mean_difference_mm(
    network: PoseNetwork, images: np.ndarray, exported: Callable[[np.ndarray], Mapping[str, Any]]
) -> float:
    """The mean distance between the joints of an export and of the Keras model."""
    offsets = np.asarray(exported(images)["pose_3d_mm"]) - network(images)["pose_3d_mm"]
    return float(np.linalg.norm(offsets, axis=-1).mean())
