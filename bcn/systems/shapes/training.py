"""Training the part layer, then the object layer on its frozen output."""

from dataclasses import dataclass, replace

import numpy as np

from bcn.core.runs import Run
from bcn.data.pipeline import Batch, Examples
from bcn.data.systems.clouds import CloudSet
from bcn.systems import weights
from bcn.systems.shapes import scores
from bcn.systems.shapes.config import ShapesConfig
from bcn.systems.shapes.inference import draw_parts, find_objects, find_parts, subsets
from bcn.systems.shapes.models import ObjectModel, PartModel
from bcn.training.loop import fit

TASK = "shapes"
_VALIDATION_DRAWS = 16


@dataclass(frozen=True)
class Capsules:
    """A trained run."""

    config: ShapesConfig
    parts: PartModel
    objects: ObjectModel


def _stage(run: Run, name: str) -> Run:
    """Each stage keeps its checkpoints, logs and weights in a folder of its own."""
    return replace(run, folder=run.folder / name)


def _train_parts(run: Run, config: ShapesConfig, dataset: CloudSet) -> PartModel:
    clouds, size = dataset.train.points, config.parts.points

    def validate(model: PartModel) -> float:
        rng = np.random.default_rng(0)
        points = subsets(dataset.validation.points, size, rng)
        patches = find_parts(model, points, rng)["patches"].reshape(len(points), -1, 3)
        return scores.chamfer_distances(points, rng.permutation(patches, axis=1)).mean()

    examples = Examples(len(clouds), lambda rows, rng: {"points": subsets(clouds[rows], size, rng)})
    return fit(run, lambda: PartModel(config.parts), examples, config.part_recipe, validate)


def _train_objects(
    run: Run, config: ShapesConfig, dataset: CloudSet, part_model: PartModel
) -> ObjectModel:
    objects, clouds = config.objects, dataset.train.points
    rng = np.random.default_rng(config.recipe.seed)
    halves = np.array_split(clouds, 2, axis=1)
    # Parts turn with their cloud and are seen only from its own axes, so nothing is rotated.
    stored = np.stack([draw_parts(part_model, h, objects.stored_draws, rng) for h in halves], 1)
    views = scores.two_views(dataset.validation.points, rng)
    held_out = [draw_parts(part_model, view.points, _VALIDATION_DRAWS, rng) for view in views]
    *_, setting = config.settings(_VALIDATION_DRAWS).values()
    target_points = 2 * config.parts.count * objects.grid**2

    def load(rows: np.ndarray, rng: np.random.Generator) -> Batch:
        halves, draws = rng.permutation(2), rng.permutation(objects.stored_draws)[: objects.draws]
        first = rng.integers(max(1, clouds.shape[1] - target_points))
        return {
            "parts": stored[np.ix_(rows, halves, draws)],
            "points": clouds[rows, first : first + target_points],
            "angle_deg": rng.choice(objects.angles_deg, len(rows)).astype(np.float32),
        }

    def validate(model: ObjectModel) -> float:
        rng = np.random.default_rng(0)
        found = [find_objects(model, parts, setting, rng) for parts in held_out]
        errors = scores.rotation_errors(views, [capsules.poses for capsules in found])
        ranks = scores.retrieval_ranks(*(capsules.features for capsules in found))
        return errors.mean() + (ranks > 1).mean()

    examples = Examples(len(clouds), load)
    return fit(run, lambda: ObjectModel(objects, part_model), examples, config.recipe, validate)


def train(run: Run, config: ShapesConfig, dataset: CloudSet) -> Capsules:
    """Trains or resumes both stages, without labels, and saves their weights."""
    print("Stage 1 of 2: points to parts.", flush=True)
    parts = _train_parts(_stage(run, "parts"), config, dataset)
    print("Stage 2 of 2: parts to object.", flush=True)
    objects = _train_objects(_stage(run, "objects"), config, dataset, parts)
    weights.save_weights(parts, run, "parts")
    weights.save_weights(objects, run, "objects")
    return Capsules(config, parts, objects)


def load(run: Run) -> Capsules:
    config = run.config_as(ShapesConfig)
    parts = PartModel(config.parts)
    weights.load_weights(parts, run, "parts")
    objects = ObjectModel(config.objects, parts)
    weights.load_weights(objects, run, "objects")
    return Capsules(config, parts, objects)
