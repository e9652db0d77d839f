"""Fit the coefficients by which `bcn.prediction.appearance` recognizes a person who returns.

python -m benchmarks.reid COCO_TRAIN_JSON BACKGROUNDS_DIRECTORY

Matching pairs show one rendered person in two postures. The others show two people of one rendered
scene, or of one photograph. The errors are those on each half of the scenes, fitted on the other.
"""

import argparse
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from bcn.core.text_tables import aligned
from bcn.data.render.backgrounds import read_backgrounds
from bcn.prediction.appearance import COEFFICIENTS, INTERCEPT, compare_appearances
from bcn.prediction.estimation import Estimator
from bcn.prediction.runtimes import shipped_model
from bcn.prediction.track import RETURN_LOG_ODDS, view_for
from benchmarks.reid_data import Scene, read_scenes, render_scenes

RENDERED_SCENE_COUNT, PHOTO_COUNT = 40, 150
# Each group of pairs has this fraction of the loss. The matches have half, so the prior is even.
GROUPS = {"same person": 0.5, "others, rendered": 0.25, "others, photographed": 0.25}
Appearances = list[tuple[np.ndarray, int]]


def describe_scene(estimator: Estimator, scene: Scene) -> Appearances:
    """Return each found person's appearance and index, from a crop like those of a video."""
    appearances = []
    for image, box_xywh, identity in scene:
        sighting = estimator.in_box(image, box_xywh)
        sighting = estimator.look(image, view_for(sighting, sighting.pose_2d_px))
        if sighting.found:
            appearances.append((sighting.appearance, identity))
    return appearances


def compare_pairs(scenes: Iterable[Appearances], other_group: int) -> np.ndarray:
    """Return rows [pairs, 5]: the group's index, the scene's half, and the three comparisons."""
    return np.array(
        [
            [other_group * (a_id != b_id), index % 2, *compare_appearances(a[None], b)[0]]
            for index, scene in enumerate(scenes)
            for (a, a_id), (b, b_id) in combinations(scene, 2)
        ]
    )


def fit_coefficients(groups: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the logistic regression's coefficients [4] for inputs [pairs, 4]."""
    weights = (np.array(list(GROUPS.values())) / np.bincount(groups))[groups]
    signed = np.where(groups == 0, -1, 1)[:, None] * inputs
    return minimize(lambda values: weights @ np.logaddexp(0, signed @ values), np.zeros(4)).x


def print_fit(pairs: np.ndarray) -> None:
    """Print the coefficients and error rates for the rows of `compare_pairs`."""
    groups, halves = pairs[:, :2].T.astype(int)
    inputs = np.column_stack([pairs[:, 2:], np.ones(len(pairs))])
    fits = np.array([fit_coefficients(groups[halves != n], inputs[halves != n]) for n in (0, 1)])
    rows = [["wrong decisions", *GROUPS], ["pairs", *map(str, np.bincount(groups))]]
    for name, values in {"current": [*COEFFICIENTS, INTERCEPT], "new fit": fits[halves]}.items():
        is_wrong = (np.vecdot(inputs, values) + RETURN_LOG_ODDS > 0) != (groups == 0)
        rows.append([name, *(f"{is_wrong[groups == n].mean():.1%}" for n in range(len(GROUPS)))])
    *coefficients, intercept = fit_coefficients(groups, inputs).round(1).tolist()
    print(aligned(rows))
    print(f"COEFFICIENTS, INTERCEPT = np.array({coefficients}), {intercept}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco_json", type=Path)
    parser.add_argument("backgrounds", type=Path)
    arguments, model = parser.parse_args(), shipped_model()
    estimator = Estimator(model.engine, model.info, detects=True)
    sources = (
        render_scenes(read_backgrounds(arguments.backgrounds), RENDERED_SCENE_COUNT),
        read_scenes(arguments.coco_json, PHOTO_COUNT),
    )
    pairs = [
        compare_pairs((describe_scene(estimator, scene) for scene in scenes), group)
        for group, scenes in enumerate(sources, start=1)
    ]
    print_fit(np.vstack(pairs))
