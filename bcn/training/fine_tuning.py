"""Defaults for `--init` that cannot undo what the starting model knows.

A part of the network learns only if the data can hold it in place. Photographs of people say
nothing of depth or of empty scenes, so a head that learned from them alone would forget both.
"""

from collections.abc import Sequence
from dataclasses import replace

from bcn.config import LiftedConfig, Part, PoseConfig, first_modern_preset
from bcn.core.recipe import Recipe
from bcn.data.store import Dataset
from bcn.evaluation.splits import training_indices

LEAST_POSES = 1000  # in 3D, for the lifter to learn from
PASSES, STEPS = 12, (20, 1000)
GENTLE = Recipe(batch_size=16, learning_rate=3e-4, schedule="cosine", warmup=0.1, clip_norm=20.0)


def starting_from(config: PoseConfig, start: PoseConfig, datasets: Sequence[Dataset]) -> PoseConfig:
    """The `modern` preset `config` as it suits the network of `start` and these datasets."""
    trained = [(each.labels, training_indices(each, config.protocol)) for each in datasets]
    poses = sum(int(labels["has_3d"][rows].all(axis=1).sum()) for labels, rows in trained)
    has_empty_scenes = not all(labels["person"][rows].all() for labels, rows in trained)
    teaches_everything = poses >= LEAST_POSES and has_empty_scenes
    if start.network.kind != "lifted":
        # A lifted network can take over a frozen backbone's head, but must learn the rest anew.
        renews = start.network.kind == "paper" or (teaches_everything and start.cache_features)
        first = first_modern_preset(gpu=not start.network.has_frozen_backbone)
        return config if renews else replace(first, network=start.network)
    if teaches_everything:
        return replace(config, network=replace(start.network, learns=LiftedConfig.learns))
    learns: tuple[Part, ...] = ("capsules", "lifter") if poses >= LEAST_POSES else ("capsules",)
    steps = PASSES * sum(len(rows) for _, rows in trained) // GENTLE.batch_size
    recipe = replace(GENTLE, steps=min(max(steps, STEPS[0]), STEPS[1]), validations=4)
    return replace(config, network=replace(start.network, learns=learns), recipe=recipe)
