"""Training, scoring and using a classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from bcn.core.runs import Run, open_run
from bcn.data.pipeline import Examples
from bcn.data.systems.image_sets import ImageSet, LabelledImages
from bcn.systems import batches, seen, weights
from bcn.systems.classify.config import ClassifyConfig
from bcn.systems.classify.model import Classifier
from bcn.training.loop import fit

TASK = "classify"


def _build(run: Run) -> Classifier:
    config, facts = run.config_as(ClassifyConfig), run.dataset
    return Classifier(
        config, facts["image_shape"], len(facts["classes"]), facts["mean"], facts["std"]
    )


def _facts(dataset: ImageSet) -> dict[str, Any]:
    images = dataset.train.images
    sample = images[:: max(1, images.size // 20_000_000)]
    return {
        "name": dataset.name,
        "fingerprint": dataset.train.fingerprint,
        "classes": list(dataset.classes),
        "image_shape": list(images.shape[1:]),
        "mean": sample.mean(axis=(0, 1, 2)).round(2).tolist(),
        "std": sample.std(axis=(0, 1, 2)).clip(1).round(2).tolist(),
    }


def probabilities(model: Classifier, images: np.ndarray) -> np.ndarray:
    """[count, classes], for uint8 images of the shape that the model was trained on."""
    logits = batches.predict(model, {"images": images}, min(len(images), 100))["logits"]
    return softmax(logits, axis=-1)


def _correct(model: Classifier, split: LabelledImages) -> np.ndarray:
    return probabilities(model, split.images).argmax(axis=-1) == split.labels


def evaluate(
    model: Classifier, name: str, classes: Sequence[str], test: LabelledImages
) -> dict[str, Any]:
    """Top-1 accuracy, in all and by class."""
    correct, labels = _correct(model, test), test.labels
    return {
        "dataset": name,
        "test_images": len(labels),
        "accuracy": correct.mean(),
        "class_accuracy": {
            classes[label]: correct[labels == label].mean() for label in np.unique(labels)
        },
        "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
    }


def train(folder: Path, config: ClassifyConfig, dataset: ImageSet) -> dict[str, Any]:
    """Trains or resumes, keeps the weights best on the validation images, and scores them."""
    images, labels = dataset.train.images, dataset.train.labels
    examples = Examples(
        len(labels), lambda rows, _: {"images": images[rows], "labels": labels[rows]}
    )
    with open_run(folder, TASK, config, _facts(dataset)) as run:
        seen.record(run, dataset.train, dataset.validation)
        if run.finished:  # its test images may have changed since
            return evaluate(load(run), dataset.name, dataset.classes, dataset.test)
        model = fit(
            run,
            lambda: _build(run),
            examples,
            config.recipe,
            lambda model: 1 - _correct(model, dataset.validation).mean(),
        )
        weights.save_weights(model, run)
        metrics = evaluate(model, dataset.name, dataset.classes, dataset.test)
        run.finish(metrics)
    return metrics


def load(run: Run) -> Classifier:
    model = _build(run)
    weights.load_weights(model, run)
    return model
