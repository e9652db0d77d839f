"""A frozen backbone's features for a whole dataset, computed once and kept on disk."""

import hashlib
import math
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from bcn.config import ModernConfig
from bcn.core.errors import InputError
from bcn.core.files import atomic, cached
from bcn.core.progress import track
from bcn.data.store import Dataset
from bcn.models.dinov2 import load_dinov2, weights_sha256
from bcn.models.modern import pack_features
from bcn.models.transformer import Backbone
from bcn.training import devices

BATCH_SIZE = 8
SHARD_SAMPLES = 1024


class FeatureCache:
    """`cache[indices]` gives `pack_features`' int8 [N, patches, channels] for dataset `indices`.

    It is filled in shards on creation, and resumes where it was interrupted.
    """

    def __init__(self, dataset: Dataset, indices: np.ndarray, config: ModernConfig) -> None:
        self._indices = np.unique(indices)
        self._shards = np.split(
            self._indices, range(SHARD_SAMPLES, len(self._indices), SHARD_SAMPLES)
        )
        patches = (config.image_px // config.patch_px) ** 2
        self._shape = (patches, len(config.taps) * config.backbone_width)
        self.folder = cached(
            f"features/{self._key(dataset, config)}",
            self._whole,
            lambda folder: self._fill(folder, dataset, config),
        )

    def _key(self, dataset: Dataset, config: ModernConfig) -> str:
        """The fingerprint covers the labels and each JPEG's length. A few crops stand for more."""
        what = (dataset.fingerprint, weights_sha256(), config.backbone_heads, config.taps)
        digest = hashlib.sha256(repr((*what, self._shape)).encode() + self._indices.tobytes())
        some = self._indices[:: len(self._indices) // BATCH_SIZE + 1]
        digest.update(dataset.images(some, config.image_px).tobytes())
        return digest.hexdigest()[:16]

    def _missing(self, folder: Path) -> list[int]:
        sizes = {path.name: path.stat().st_size for path in folder.glob("[0-9]*.int8")}
        return [
            number
            for number, shard in enumerate(self._shards)
            if sizes.get(f"{number}.int8") != len(shard) * math.prod(self._shape)
        ]

    def _whole(self, folder: Path) -> Path:
        if self._missing(folder):
            raise FileNotFoundError(folder)
        return folder

    def _fill(self, folder: Path, dataset: Dataset, config: ModernConfig) -> None:
        shards, missing = self._shards, self._missing(folder)
        needed = sum(len(shards[number]) for number in missing) * np.prod(self._shape)
        if needed > shutil.disk_usage(folder).free:
            raise InputError(
                f"Caching features needs {needed / 1e9:.0f} GB in {folder.parent}. Point "
                "BCN_CACHE at a larger disk, or use --set cache_features=false."
            )
        with devices.precision_scope("auto"):
            backbone = Backbone(config)
        backbone.build()
        load_dinov2(backbone)

        @tf.function(jit_compile=devices.has_gpu())
        def features(images: tf.Tensor) -> tf.Tensor:
            return pack_features(backbone(tf.cast(images, tf.float32) / 255))

        for number in track(missing, f"Caching features, {SHARD_SAMPLES} at a time", len(missing)):
            with atomic(folder / f"{number}.int8") as partial, partial.open("wb") as file:
                for start in range(0, len(shards[number]), BATCH_SIZE):
                    batch = shards[number][start : start + BATCH_SIZE]
                    file.write(features(dataset.images(batch, config.image_px)).numpy())

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        features = np.empty((len(indices), *self._shape), np.int8)
        for row, place in zip(features, np.searchsorted(self._indices, indices), strict=True):
            shard, within = divmod(int(place), SHARD_SAMPLES)
            with (self.folder / f"{shard}.int8").open("rb", buffering=0) as file:
                file.seek(within * row.nbytes)
                file.readinto(row.data)
        return features
