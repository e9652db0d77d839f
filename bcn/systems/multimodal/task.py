"""Training and running a multimodal model."""

from pathlib import Path
from typing import Any

import numpy as np

from bcn.core.runs import Run, open_run
from bcn.data.pipeline import Examples
from bcn.data.systems.modalities import MultimodalSet, Samples, ScoredSet
from bcn.systems import batches, seen, weights
from bcn.systems.multimodal import scores
from bcn.systems.multimodal.config import MultimodalConfig
from bcn.systems.multimodal.model import MultimodalModel, label_loss, model_inputs
from bcn.training.loop import fit

TASK = "multimodal"


def _build(run: Run) -> MultimodalModel:
    config, facts = run.config_as(MultimodalConfig), run.dataset
    shapes = dict(zip(facts["modalities"], facts["shapes"], strict=True))
    return MultimodalModel(config, shapes, facts["kind"], len(facts["concepts"]))


def outputs(model: MultimodalModel, samples: Samples) -> dict[str, np.ndarray]:
    return batches.predict(model, model_inputs(samples), min(len(samples), 64))


def metrics(dataset: ScoredSet, logits: np.ndarray) -> dict[str, Any]:
    """From the logits of the test samples."""
    found = scores.score(dataset.kind, dataset.concepts, dataset.test.labels, logits)
    return {"dataset": dataset.name, "test_samples": len(logits), "scores": found}


def train(folder: Path, config: MultimodalConfig, dataset: MultimodalSet) -> Run:
    """Trains or resumes, keeps the weights of least validation cross-entropy, and scores them."""
    arrays = model_inputs(dataset.train) | {"labels": dataset.train.labels}
    examples = Examples(
        len(dataset.train), lambda rows, _: {name: x[rows] for name, x in arrays.items()}
    )

    def build() -> MultimodalModel:
        model = _build(run)
        model.adapt(dataset.train)
        return model

    def validate(model: MultimodalModel) -> float:
        logits = outputs(model, dataset.validation)["logits"]
        return float(label_loss(dataset.kind, dataset.validation.labels, logits))

    facts = {"name": dataset.name, "fingerprint": dataset.train.fingerprint, **dataset.layout}
    with open_run(folder, TASK, config, facts) as run:
        seen.record(run, dataset.train, dataset.validation)
        if not run.finished:
            model = fit(run, build, examples, config.recipe, validate)
            weights.save_weights(model, run)
            run.finish(metrics(dataset, outputs(model, dataset.test)["logits"]))
    return run


def load(run: Run) -> MultimodalModel:
    model = _build(run)
    weights.load_weights(model, run)
    return model
