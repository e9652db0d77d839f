"""Scoring a run under every setting, and encoding shapes with it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bcn.core import text_tables
from bcn.core.files import atomic
from bcn.data.systems.clouds import Clouds
from bcn.systems.shapes import pictures, scores
from bcn.systems.shapes.inference import draw_parts, find_objects
from bcn.systems.shapes.symmetry import forgiving_errors
from bcn.systems.shapes.training import Capsules

BASELINE = "PCA, histogram"
TOP_K = (1, 10)
CAPSULES_NAME = "capsules.npz"
SCORE_NAMES = ("shapes.csv", "parts.png", "reconstructions.png", "aligned.png")
_SCORE_COLUMNS = ("rotation_error", "retrieval_rank", "aligned_chamfer", "symmetry_aware_error")


@dataclass(frozen=True)
class Protocol:
    """`trials` pairs of views of each shape, with up to `draws` draws of parts from each view."""

    draws: int = 32
    trials: int = 1
    same_points: bool = False


def _summary(results: np.ndarray, is_symmetric: np.ndarray) -> dict[str, float]:
    """Of `scores.score` and the symmetry-aware error, over [trials, shapes]."""
    errors, ranks, chamfer, forgiving = np.moveaxis(results, -1, 0)
    groups = {"asymmetric_rotation_error": ~is_symmetric, "symmetry_aware_error": is_symmetric}
    return {
        "mean_rotation_error": errors.mean(),
        "median_rotation_error": np.median(errors),
        **{name: forgiving[:, rows].mean() for name, rows in groups.items() if rows.any()},
        **{f"top_{k}": (ranks <= k).mean() for k in TOP_K},
        "aligned_chamfer": chamfer.mean(),
    }


def evaluate(
    capsules: Capsules, clouds: Clouds, name: str, protocol: Protocol, folder: Path
) -> dict[str, Any]:
    """Writes the files `SCORE_NAMES` to `folder`, and gives the metrics."""
    rng = np.random.default_rng(0)
    settings = capsules.config.settings(protocol.draws)
    labels, scored, slips = (*settings, BASELINE), [], []
    for _ in range(protocol.trials):
        views = scores.two_views(clouds.points, rng, protocol.same_points)
        parts = [draw_parts(capsules.parts, view.points, protocol.draws, rng) for view in views]
        for label in labels:
            if label == BASELINE:
                poses = [scores.pca_poses(view.points) for view in views]
                features = [scores.distance_histograms(view.points) for view in views]
            else:
                found = [find_objects(capsules.objects, p, settings[label], rng) for p in parts]
                poses, features = [each.poses for each in found], [each.features for each in found]
            scored.append(scores.score(views, poses, features))
            slips.append(scores.slips(views, poses))
    is_symmetric, forgiving = forgiving_errors(clouds.points, slips)
    table = np.dstack([scored, forgiving])
    results = {label: table[index :: len(labels)] for index, label in enumerate(labels)}

    text_tables.write_csv(
        folder / "shapes.csv",
        ("shape", "setting", "trial", *_SCORE_COLUMNS, "symmetric"),
        (
            (shape, label, trial, *row, int(symmetric))
            for label, trials in results.items()
            for trial, rows in enumerate(trials, start=1)
            for shape, row, symmetric in zip(clouds.names, rows, is_symmetric, strict=True)
        ),
    )
    pictures.draw_all(capsules, clouds.names, views, found, folder)
    return {
        "dataset": name,
        "shapes": len(clouds),
        "symmetric_shapes": int(is_symmetric.sum()),
        "points_per_view": views[0].points.shape[1],
        **asdict(protocol),
        "settings": {
            label: (asdict(settings[label]) if label in settings else {})
            | _summary(trials, is_symmetric)
            for label, trials in results.items()
        },
    }


def encode(capsules: Capsules, clouds: Clouds, draws: int, folder: Path) -> None:
    """Writes the object capsule of each cloud as it was read, under the run's own setting."""
    rng = np.random.default_rng(0)
    *_, setting = capsules.config.settings(draws).values()
    parts = draw_parts(capsules.parts, clouds.points, draws, rng)
    found = find_objects(capsules.objects, parts, setting, rng)
    with atomic(folder / CAPSULES_NAME) as partial:
        np.savez(partial, names=clouds.names, poses=found.poses, features=found.features)
