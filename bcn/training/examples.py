"""What a pose network trains and validates on, from one dataset or several."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from bcn.config import LiftedConfig, PoseConfig
from bcn.core.errors import InputError
from bcn.data.batch_augmentation import BatchAugmenter, BatchSource
from bcn.data.pipeline import Batch, Examples
from bcn.data.store import Dataset
from bcn.evaluation import splits
from bcn.evaluation.evaluate import BATCH_SIZE, evenly_spread
from bcn.models.lifted import REHEARSAL
from bcn.training.feature_cache import FeatureCache

VALIDATION_SAMPLES = 1024
FRESH_VALIDATION_SAMPLES = 96  # of each dataset; a backbone that learns makes each one costly
# A person with fewer joints or pixels teaches little, and costs as much as any other.
LEAST_JOINTS, LEAST_WINDOW_PX = 6, 56


@dataclass(frozen=True)
class Part:
    """A dataset, and the samples of it that train."""

    dataset: Dataset
    indices: np.ndarray


@dataclass(frozen=True)
class Supply:
    """`validation` makes the same batches each time, and there may be none."""

    examples: Examples
    validation: Sequence[Callable[[], Batch]]


def training_part(dataset: Dataset, config: PoseConfig) -> Part:
    indices = splits.training_indices(dataset, config.protocol)
    labels, name = dataset.labels, dataset.description.name
    if not len(indices):
        raise InputError(f"{name} holds only test subjects. Add some to train on.")
    if not config.network.finds_people:
        indices = indices[labels["person"][indices]]
    if dataset.description.axes or not config.network.takes_partial_labels:
        dataset.poses_mm(config.network.axes)  # refuses labels in other axes
    if config.network.takes_partial_labels:
        tiny = labels["window_px"][indices, 2] < LEAST_WINDOW_PX * (
            labels["wide_bytes"][indices] > 0
        )
        poor = tiny | (labels["has_2d"][indices].sum(axis=1) < LEAST_JOINTS)
        return Part(dataset, indices if poor.all() else indices[~poor])
    indices = splits.wholly_labelled(dataset, indices)
    if not len(indices):
        raise InputError(f"No pose of {name} has all 17 joints. It suits only --init pretrained.")
    return Part(dataset, indices)


def _mixed(parts: Sequence[Part]) -> tuple[int, Callable[[np.ndarray], list[tuple[int, int]]]]:
    """Numbers the examples so that each part has an equal share, repeating the smaller ones.

    Returns:
        Their count, and a function from their numbers to (part, sample) pairs.
    """

    def locate(numbers: np.ndarray) -> list[tuple[int, int]]:
        places, owners = np.divmod(numbers, len(parts))
        return [
            (owner, parts[owner].indices[place % len(parts[owner].indices)])
            for owner, place in zip(owners, places, strict=True)
        ]

    return len(parts) * max(len(part.indices) for part in parts), locate


def stored_crops(parts: Sequence[Part], config: PoseConfig) -> Supply:
    """For networks that need whole labels, and augment on the device."""
    network = config.network
    held_out = [
        splits.wholly_labelled(p.dataset, splits.validation_indices(p.dataset)) for p in parts
    ]
    caches = [
        FeatureCache(part.dataset, np.union1d(part.indices, others), network)  # type: ignore[arg-type]
        for part, others in zip(parts, held_out, strict=True)
        if config.cache_features
    ]

    def load_from(owner: int, indices: np.ndarray) -> Batch:
        dataset = parts[owner].dataset
        labels = {
            "pose_3d_mm": dataset.poses_mm(network.axes)[indices],
            "pose_2d": dataset.labels["pose_2d"][indices],
            "person": dataset.labels["person"][indices].astype(np.float32),
        }
        if caches:
            return labels | {"features": caches[owner][indices]}
        return labels | {"images": dataset.images(indices, network.image_px)}

    def load(numbers: np.ndarray, _: np.random.Generator) -> Batch:
        owners, indices = np.transpose(locate(numbers))
        batches = [load_from(owner, indices[owners == owner]) for owner in np.unique(owners)]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    count, locate = _mixed(parts)
    return Supply(Examples(count, load), _in_batches(load_from, held_out, VALIDATION_SAMPLES))


def fresh_examples(parts: Sequence[Part], config: LiftedConfig) -> Supply:
    """For the lifted network: new crops, any labels, and poses to rehearse on."""
    motion_mm = [m for part in parts if len(m := part.dataset.motion_mm(part.indices))]
    rehearsals = config.rehearsals if motion_mm and "lifter" in config.learns else 0
    reads_images = set(config.learns) != {"lifter"} or not rehearsals
    augmenter = BatchAugmenter(
        image_px=config.image_px,
        augments_crops=config.augment,
        grid_size=config.image_px // config.patch_px,
        patch_fraction=config.kept_patches,
        simulation_prefix=REHEARSAL,
    )

    def load(numbers: np.ndarray, rng: np.random.Generator) -> BatchSource:
        samples = [(parts[owner].dataset, index) for owner, index in locate(numbers)]
        poses_mm = None
        if rehearsals:
            [pose_rng] = rng.spawn(1)  # so that the crops do not depend on `config.rehearsals`
            library_mm = motion_mm[pose_rng.integers(len(motion_mm))]
            rows = pose_rng.integers(len(library_mm), size=(len(numbers), rehearsals))
            poses_mm = np.asarray(library_mm[rows])
        return BatchSource.from_samples(samples if reads_images else [], poses_mm)

    def load_from(owner: int, indices: np.ndarray) -> Batch:
        samples = [(parts[owner].dataset, index) for index in indices]
        return augmenter.build_crops(samples, np.random.default_rng(indices))

    count, locate = _mixed(parts)
    held_out = [splits.validation_indices(part.dataset) for part in parts] if reads_images else []
    validation = _in_batches(load_from, held_out, FRESH_VALIDATION_SAMPLES)
    examples = Examples(count, load, uneven=["patches"], augment=augmenter.build_batch)
    return Supply(examples, validation)


def _in_batches(
    load_from: Callable[[int, np.ndarray], Batch], held_out: Sequence[np.ndarray], most: int
) -> list[Callable[[], Batch]]:
    spread = [evenly_spread(indices, most) for indices in held_out]
    return [
        functools.partial(load_from, owner, indices[start : start + BATCH_SIZE])
        for owner, indices in enumerate(spread)
        for start in range(0, len(indices), BATCH_SIZE)
    ]


def supply(parts: Sequence[Part], config: PoseConfig) -> Supply:
    if config.network.takes_partial_labels:
        return fresh_examples(parts, cast(LiftedConfig, config.network))
    return stored_crops(parts, config)
