"""Training a pose model: from a config and datasets to a finished run folder."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from bcn.body.skeleton import JOINT_COUNT
from bcn.config import LiftedConfig, PoseConfig
from bcn.core.errors import InputError
from bcn.core.runs import Run, open_run
from bcn.data.pipeline import Batch
from bcn.data.store import Dataset, joint_fingerprint
from bcn.evaluation import evaluate, splits, subjects
from bcn.evaluation.splits import Selection
from bcn.model_card import TASK, ModelCard
from bcn.models import PoseNetwork
from bcn.prediction.calibration import can_hold_out
from bcn.reports.figures import draw_predictions, draw_uncertainty
from bcn.trained import TrainedModel, copy_weights, new_network
from bcn.training import examples
from bcn.training.examples import Part
from bcn.training.loop import Validate, fit

TRUSTED_CALIBRATIONS = ("several people", "inherited", "one person", "renders")  # the best first


def train(
    folder: Path,
    config: PoseConfig,
    dataset: Dataset,
    source: Path | None,
    others: Sequence[Dataset] = (),
    input_worker_count: int | None = None,
) -> Run:
    """Trains, evaluates and exports, unless `folder` holds that run finished already.

    Args:
        source: The path that `dataset` was opened from, or None for the built-in data.
        others: To mix with it. Each dataset fills an equal share of the batches.
        input_worker_count: The processes that augment crops; by default, from the hardware.
    """
    parts, selections = zip(*(_split(each, config) for each in (dataset, *others)), strict=True)
    if not (config.init or any(part.dataset.description.axes for part in parts)):
        raise InputError(
            "2D labels alone cannot teach depth. Add --init pretrained, or --data with 3D labels."
        )
    network = config.network
    has_extra_outputs = isinstance(network, LiftedConfig) and (
        network.keypoint_count > JOINT_COUNT or network.predicts_occlusion
    )
    if has_extra_outputs and not config.init:
        raise InputError(
            "Datasets label only the 17 joints, so network.keypoint_count=27 and "
            "network.predicts_occlusion need an --init that has learned those outputs."
        )
    facts = _facts(config, parts, source)
    for part, selection in zip(parts, selections, strict=True):
        subjects.refuse_if_trained_on(part.dataset, selection, facts["learned"])
    with open_run(folder, TASK, config, facts) as run:
        if run.finished:
            print(f"{folder} is already trained. To train it again, use another folder.")
            return run
        count = sum(len(part.indices) for part in parts)
        print(f"Training {folder} on {count:,} images of {facts['name']}.", flush=True)
        start = TrainedModel.load(config.init) if config.init else None
        network = _fit(run, config, parts, start, input_worker_count)
        model = TrainedModel(run, config, None, network)
        run.finish(_evaluate_and_save(model, parts, selections, start))
    return run


def _split(dataset: Dataset, config: PoseConfig) -> tuple[Part, Selection]:
    part, selection = (
        examples.training_part(dataset, config),
        splits.best_available(dataset, config.protocol),
    )
    if len(selection.indices) or not (config.init and config.network.takes_partial_labels):
        return part, selection
    indices, selection = splits.set_aside(part.indices)
    return Part(dataset, indices), selection


def _facts(config: PoseConfig, parts: Sequence[Part], source: Path | None) -> dict[str, Any]:
    start = ModelCard.read(config.init) if config.init else None
    learned = subjects.learned_by(start.run.dataset) if start else []
    learned += [
        {
            "name": part.dataset.description.name,
            "fingerprint": part.dataset.fingerprint,
            "source": part.dataset.source,
            "subjects": splits.subjects_of(part.dataset, part.indices),
        }
        for part in parts
    ]
    descriptions = [part.dataset.description for part in parts]
    aimed = [description.axes_follow_crop for description in descriptions if description.axes]
    return {
        "name": " and ".join(description.name for description in descriptions),
        "fingerprint": joint_fingerprint([part.dataset for part in parts]),
        "path": source and str(source.resolve()),
        "trained_subjects": list(dict.fromkeys(s for data in learned for s in data["subjects"])),
        "learned": learned,
        # A lifter's rehearsals are all seen by cameras that are aimed at the person.
        "axes_follow_crop": config.network.takes_partial_labels or all(aimed),
    }


def _fit(
    run: Run,
    config: PoseConfig,
    parts: Sequence[Part],
    start: TrainedModel | None,
    input_worker_count: int | None,
) -> PoseNetwork:
    if start and not any(run.folder.rglob("latest.npz")):
        copy_weights(start.network, new_network(config.network))  # a mismatch shows at once
    supply = examples.supply(parts, config)

    def initialise(network: PoseNetwork) -> None:
        if start:
            copy_weights(start.network, network)
        else:
            network.load_backbone()

    validate = _validator(supply.validation) if supply.validation else None
    return fit(
        run,
        lambda: new_network(config.network),
        supply.examples,
        config.recipe,
        validate,
        initialise,
        input_worker_count,
    )


def _validator(batches: Sequence[Callable[[], Batch]]) -> Validate:
    @tf.function(reduce_retracing=True, autograph=False)
    def total_error_mm(network: PoseNetwork, batch: Batch) -> tf.Tensor:
        return tf.reduce_sum(batch["person"] * network.validation_error_mm(batch))

    def validate(network: PoseNetwork) -> float:
        total_mm = people = 0.0
        for load in batches:
            batch = load()
            total_mm += float(total_error_mm(network, batch))
            people += float(batch["person"].sum())
        return total_mm / people

    return validate


def _who_calibrates(dataset: Dataset, selection: Selection) -> str:
    if dataset.description.axes_follow_crop:
        return "renders"
    is_varied = can_hold_out(dataset.column("subject")[selection.indices])
    return "several people" if is_varied else "one person"


def _evaluate_and_save(
    model: TrainedModel,
    parts: Sequence[Part],
    selections: Sequence[Selection],
    start: TrainedModel | None,
) -> dict[str, Any]:
    """The metrics are those of the first dataset with a test set, and hold the others' too."""
    folder, reports = model.run.folder, []
    tested = [(p.dataset, s) for p, s in zip(parts, selections, strict=True) if len(s.indices)]
    # A spread that is learned keeps its meaning through training, which that of dropout does not.
    keeps_meaning = model.config.network.takes_partial_labels
    same_kind = start and start.config.network.kind == model.config.network.kind
    inherited = start.calibration if start and same_kind and keeps_meaning else None
    calibrations = {"inherited": inherited}
    for dataset, selection in tested:
        report, measured = evaluate.measure(model, dataset, selection)
        if start and start.config.network.axes == model.config.network.axes:
            before = evaluate.measure_errors(start, dataset, selection)
            report["starting_model"] = {name: before[name] for name in evaluate.COMPARED}
        reports.append(report)
        if measured and not selection.shares_subjects:
            calibrations.setdefault(_who_calibrates(dataset, selection), measured)
    calibration = next(filter(None, map(calibrations.get, TRUSTED_CALIBRATIONS)), None)
    model = dataclasses.replace(model, calibration=calibration)
    if reports:
        metrics = reports[0] | ({"other_data": reports[1:]} if reports[1:] else {})
        if "uncertainty" in metrics:
            draw_uncertainty(metrics, folder / "uncertainty.png")
        draw_predictions(
            model, tested[0][0], tested[0][1].indices, "test", folder / "predictions.png"
        )
    else:
        dataset, indices = parts[0].dataset, parts[0].indices
        metrics = evaluate.nothing_measured(dataset.description.name, "it has no test subject")
        if len(whole := splits.wholly_labelled(dataset, indices)):
            metrics["training_mpjpe_mm"] = evaluate.training_error_mm(model.network, dataset, whole)
        draw_predictions(model, dataset, indices, "training", folder / "predictions.png")
    model.save()
    return metrics | {
        "calibration": calibration and calibration.source,
        "calibration_is_inherited": bool(inherited) and calibration is inherited,
    }
