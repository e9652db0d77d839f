"""The CPU-bound part of a batch for the lifted network: crops, patches and simulated keypoints.

Input workers import this module, so it must not import TensorFlow or Keras.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcn.data import fresh_crops
from bcn.data.rehearsal import rehearse
from bcn.data.store import Dataset

PATCH_FRACTION_FACTORS = (0.7, 0.9, 1.15)  # a standing person needs fewer than a leaping one
ALL_PATCHES_PROBABILITY = 0.1  # so that the network is also trained on whole crops


@dataclass(frozen=True)
class BatchSource:
    """What one batch is made from. It holds no image, so it is cheap to send to a worker.

    Attributes:
        samples: N pairs of a dataset and an index into it; empty for a batch with no crops.
        poses_mm: [N, poses, 17, 3] with y up, to simulate keypoints from; None for no simulation.
    """

    samples: Sequence[tuple[Dataset, int]]
    poses_mm: np.ndarray | None

    @classmethod
    def from_samples(
        cls, samples: Sequence[tuple[Dataset, int]], poses_mm: np.ndarray | None
    ) -> "BatchSource":
        """Create a source whose datasets hold only the rows that `samples` refers to.

        Args:
            samples: As the attribute, with datasets of any size.
            poses_mm: As the attribute.

        Returns:
            A source for the same samples, whose size does not depend on that of the datasets.
        """
        indices: dict[Dataset, list[int]] = {dataset: [] for dataset, _ in samples}
        renumbered = []
        for dataset, index in samples:
            renumbered.append((dataset, len(indices[dataset])))
            indices[dataset].append(index)
        subsets = {dataset: dataset.select_samples(rows) for dataset, rows in indices.items()}
        return cls([(subsets[dataset], index) for dataset, index in renumbered], poses_mm)


@dataclass(frozen=True)
class BatchAugmenter:
    """The settings that turn a `BatchSource` into a batch.

    Attributes:
        image_px: The side of each crop.
        augments_crops: False for the crops as they were stored.
        grid_size: The number of patches along a crop's side.
        patch_fraction: The typical fraction of patches to select; 1 for no selection.
        simulation_prefix: Precedes the name of each array of simulated keypoints.
    """

    image_px: int
    augments_crops: bool
    grid_size: int
    patch_fraction: float
    simulation_prefix: str

    def build_batch(
        self, source: BatchSource, rng: np.random.Generator, step_rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Build a training batch, or one replica's shard of it.

        Args:
            source: The samples and poses to use.
            rng: This shard's generator.
            step_rng: Equal in all shards of a step. The patch count comes from it, so that no
                replica waits for another that has more patches.

        Returns:
            The arrays of `build_crops`, if `source` has samples; int32 "patches" [N, count], if
            `patch_fraction` is under 1 too; and those of `rehearse` [N, poses, 17, ...], if it
            has poses.
        """
        batch = {}
        if source.samples:
            batch = self.build_crops(source.samples, rng)
            if self.patch_fraction < 1:
                count = self._sample_patch_count(step_rng)
                batch["patches"] = fresh_crops.patches_near_people(
                    batch, self.grid_size, count, rng
                )
        if source.poses_mm is not None:
            batch_shape, pose_shape = source.poses_mm.shape[:2], source.poses_mm.shape[2:]
            for name, array in rehearse(source.poses_mm.reshape(-1, *pose_shape), rng).items():
                batch[self.simulation_prefix + name] = array.reshape(*batch_shape, *array.shape[1:])
        return batch

    def build_crops(
        self, samples: Sequence[tuple[Dataset, int]], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Build the crops and labels of `samples`.

        Args:
            samples: N pairs of a dataset and an index into it.
            rng: The source of all randomness.

        Returns:
            The arrays of `fresh_crops.stored_crop`, each with a first axis of N.
        """
        return fresh_crops.stack(
            [
                fresh_crops.fresh_crop(dataset, index, self.image_px, rng)
                if self.augments_crops
                else fresh_crops.stored_crop(dataset, index, self.image_px)
                for dataset, index in samples
            ]
        )

    def _sample_patch_count(self, rng: np.random.Generator) -> int:
        fraction = min(1, self.patch_fraction * rng.choice(PATCH_FRACTION_FACTORS))
        if rng.random() < ALL_PATCHES_PROBABILITY:
            fraction = 1
        return max(1, round(fraction * self.grid_size**2))
