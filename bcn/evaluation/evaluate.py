"""Running a model over a test set, and the contents of metrics.json."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from bcn.body import crop
from bcn.body.geometry import AXES
from bcn.body.skeleton import JOINT_COUNT, PELVIS
from bcn.core.progress import track
from bcn.data.store import Dataset
from bcn.evaluation import keypoints, metrics, splits, subjects, uncertainty
from bcn.evaluation.splits import Selection
from bcn.models import PoseNetwork
from bcn.prediction import calibration
from bcn.prediction.calibration import Calibration
from bcn.trained import TrainedModel

BATCH_SIZE = 64
SAMPLING_BATCH_SIZE = 4
# Sampling costs 50 passes through the capsules, and more frames than this add little.
UNCERTAINTY_FRAMES = 2000
MEAN_POSE_FRAMES = 50_000

HEADLINE = ("mpjpe_mm", "pa_mpjpe_mm", "mean_pose_mpjpe_mm")
COMPARED = ("mpjpe_mm", "pck", "oks")


def evenly_spread(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).astype(int)]


def _run(
    function: Callable[[tf.Tensor], Any],
    dataset: Dataset,
    indices: np.ndarray,
    size_px: int,
    batch_size: int,
) -> list[np.ndarray]:
    """The arrays that `function` gives for the images of `indices`."""
    spec = tf.TensorSpec((None, size_px, size_px, 3), tf.uint8)
    compiled = tf.function(function, input_signature=[spec], autograph=False)
    batches = np.split(indices, range(batch_size, len(indices), batch_size))
    outputs = [
        [array.numpy() for array in compiled(dataset.images(batch, size_px))]
        for batch in track(batches, "Evaluating batches", len(batches))
    ]
    return [np.concatenate(arrays) for arrays in zip(*outputs, strict=True)]


def measure(
    model: TrainedModel, dataset: Dataset, selection: Selection, reflection: bool = False
) -> tuple[dict[str, Any], Calibration | None]:
    """All of metrics.json, and the calibration from the test subjects, if they have 3D labels."""
    report = measure_errors(model, dataset, selection, reflection)
    if report["mpjpe_mm"] is None:
        return report | {"coverage_90": None}, None
    error_bars, calibrated = measure_uncertainty(model, dataset, selection)
    return report | error_bars, calibrated


def measure_errors(
    model: TrainedModel, dataset: Dataset, selection: Selection, reflection: bool = False
) -> dict[str, Any]:
    """The errors in 3D and the scores in 2D, each None without labels, and what was measured."""
    subjects.refuse_if_trained_on(dataset, selection, subjects.learned_by(model.run.dataset))
    network, indices = model.network, selection.indices
    if dataset.description.axes:
        dataset.poses_mm(network.config.axes)  # refuses other axes before the long part

    def poses(images: tf.Tensor) -> list[tf.Tensor]:
        outputs = network(images)
        return [outputs["pose_3d_mm"], outputs["pose_2d"]]

    poses_mm, poses_2d = _run(poses, dataset, indices, network.config.image_px, BATCH_SIZE)
    joints, complete = _labelled_in_3d(dataset, selection)
    report = _describe_data(model, dataset) | dict.fromkeys(HEADLINE)
    if complete.any():
        pair = poses_mm[complete], indices[complete]
        report |= _errors_3d(model, dataset, *pair, joints, reflection)
    protocol = _spell_out(model, dataset, selection, reflection)
    protocol["joints"] = len(joints) or len(keypoints.LIMB_JOINTS)
    return report | {"protocol": protocol} | _scores_2d(poses_2d, dataset, indices)


def _labelled_in_3d(dataset: Dataset, selection: Selection) -> tuple[list[int], np.ndarray]:
    """The joints that most samples have, and which of the selection's samples have them all."""
    has_3d = dataset.labels["has_3d"][selection.indices]
    counts = has_3d.sum(axis=0)
    joints = [joint for joint in selection.joints if counts[joint] > counts.max() / 2]
    return joints, has_3d[:, joints].all(axis=1) & (len(joints) > 2)


def _errors_3d(
    model: TrainedModel,
    dataset: Dataset,
    poses_mm: np.ndarray,
    indices: np.ndarray,
    joints: list[int],
    reflection: bool,
) -> dict[str, Any]:
    """MPJPE and PA-MPJPE, per activity and averaged over activities."""
    targets = dataset.poses_mm(model.config.network.axes)
    known = splits.training_indices(dataset, model.config.protocol)
    known = known[dataset.labels["has_3d"][known][:, joints].all(axis=1)]
    known = evenly_spread(known if len(known) else indices, MEAN_POSE_FRAMES)
    mean_pose = targets[known].mean(axis=0, dtype=float)[joints]
    pair = poses_mm[:, joints], targets[indices][:, joints]
    errors = (
        metrics.mpjpe(*pair),
        metrics.pa_mpjpe(*pair, reflection),
        metrics.mpjpe(mean_pose, pair[1]),
    )
    activities = dataset.column("activity")[indices]
    per_activity = {
        name: metrics.by_activity(its_errors, activities)
        for name, its_errors in zip(HEADLINE, errors, strict=True)
    }
    averages = {name: metrics.average_and_deviation(per_activity[name])[0] for name in HEADLINE}
    return averages | {"per_activity": per_activity}


def _scores_2d(poses_2d: np.ndarray, dataset: Dataset, indices: np.ndarray) -> dict[str, Any]:
    labels, areas = dataset.labels["pose_2d"][indices], dataset.labels["area"][indices]
    boxes = crop.box_within(labels, dataset.labels["picture_edges"][indices])
    areas = np.where(areas > 0, areas, keypoints.AREA_PER_BOX * boxes[:, 2] * boxes[:, 3] + 1e-9)
    similarities = keypoints.oks(poses_2d, labels, areas)
    return {"pck": keypoints.pck(poses_2d, labels), "oks": keypoints.oks_score(similarities)}


def training_error_mm(network: PoseNetwork, dataset: Dataset, indices: np.ndarray) -> float:
    """MPJPE on one batch of training frames, for when nothing is held out."""
    indices = evenly_spread(indices, BATCH_SIZE)
    poses = network(dataset.images(indices, network.config.image_px))["pose_3d_mm"].numpy()
    return float(metrics.mpjpe(poses, dataset.poses_mm(network.config.axes)[indices]).mean())


def _describe_data(model: TrainedModel, dataset: Dataset) -> dict[str, Any]:
    notes = list(dataset.description.notes)
    if (
        model.axes_follow_crop
        and dataset.description.axes
        and not dataset.description.axes_follow_crop
    ):
        notes.append(
            "This model's z axis passes through the person and the labels' does not, which adds "
            "to MPJPE for people off the centre. PA-MPJPE is unaffected."
        )
    return {
        "dataset": dataset.description.name,
        "complete_human36m": dataset.description.complete_human36m,
        "dataset_notes": notes,
    }


def _spell_out(
    model: TrainedModel, dataset: Dataset, selection: Selection, reflection: bool
) -> dict[str, Any]:
    mirroring = "allowed" if reflection else "forbidden"
    return {
        "name": selection.name,
        "model": model.describe(),
        "trained_on": model.trained_on,
        "trained_subjects": list(model.trained_subjects),
        "subjects": splits.subjects_of(dataset, selection.indices),
        "cameras": np.unique(dataset.column("camera")[selection.indices]).tolist(),
        "takes": np.unique(dataset.column("take")[selection.indices]).tolist(),
        "step": selection.frame_step,
        "frames": len(selection.indices),
        "axes": AXES[model.network.config.axes],
        "alignment": f"MPJPE: none. PA-MPJPE: similarity per frame, reflection {mirroring}",
        "headline": "pa_mpjpe_mm" if selection.aligned else "mpjpe_mm",
    }


def measure_uncertainty(
    model: TrainedModel, dataset: Dataset, selection: Selection
) -> tuple[dict[str, Any], Calibration | None]:
    """The error bars' part of metrics.json, and the calibration from all the test subjects."""
    joints, complete = _labelled_in_3d(dataset, replace(selection, joint_count=JOINT_COUNT))
    joints = [joint for joint in joints if joint != PELVIS]
    network, indices = model.network, evenly_spread(selection.indices[complete], UNCERTAINTY_FRAMES)
    masks = network.draw_masks(calibration.DRAWS, seed=0)

    def sample(images: tf.Tensor) -> list[tf.Tensor]:
        outputs = network.sample(images, calibration.DRAWS, masks)
        return [outputs[name] for name in ("pose_3d_mm", "covariance_mm2", "spread_mm")]

    size_px = network.config.image_px
    poses, covariance, spreads = _run(sample, dataset, indices, size_px, SAMPLING_BATCH_SIZE)
    residuals = dataset.poses_mm(network.config.axes)[indices] - poses
    results = uncertainty.assess(
        residuals[:, joints], covariance[:, joints], dataset.column("subject")[indices]
    )
    report: dict[str, Any] = {
        "coverage_90": results["calibrated"]["coverage_90"] if "calibrated" in results else None,
        "uncertainty": {"frames": len(indices), "draws": calibration.DRAWS, "methods": results},
        "homoscedastic_variances": {
            task: float(np.exp(s)) for task, s in network.log_variances().items()
        },
    }
    if "checkpoint" in model.run.dataset:
        report["homoscedastic_variances"] = {}  # an import does not bring them
    if model.calibration:
        radii = model.calibration.radii_mm(spreads)[:, joints]
        errors = np.linalg.norm(residuals, axis=-1)[:, joints]
        report["uncertainty"]["stored_calibration"] = {
            "source": model.calibration.source,
            "coverage_90": float(np.mean(errors <= radii)),
            "mean_radius_mm": float(radii.mean()),
        }
    if len(indices) < calibration.MIN_SAMPLES:
        return report, None
    people = ", ".join(splits.subjects_of(dataset, indices))
    source = f"{len(indices)} frames of {people} in {dataset.description.name}"
    return report, calibration.calibrate(np.linalg.norm(residuals, axis=-1), spreads, source=source)


def nothing_measured(dataset_name: str, reason: str) -> dict[str, Any]:
    """metrics.json for a run with no test data."""
    blanks = dict.fromkeys((*HEADLINE, "coverage_90", "protocol"))
    return {"dataset": dataset_name, **blanks, "not_evaluated": reason}
