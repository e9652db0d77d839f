"""The shards in some directories, as a weighted population of people."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from release.shards import Shard

load_shard = functools.cache(Shard.load)


@functools.cache
def _get_cumulative_weights(path: Path) -> np.ndarray:
    return np.cumsum(load_shard(path).people["sampling_weight"], dtype=float)


def get_source(path: Path) -> str:
    return path.name.partition("-")[0]


def list_shards(directories: Sequence[Path]) -> list[Path]:
    """Returns the complete shards. One in a later directory replaces any of the same name."""
    by_name = {path.name: path for parent in directories for path in parent.glob("[a-z]*-*.npz")}
    return [by_name[name] for name in sorted(by_name)]


def sample_people(
    paths: Sequence[Path], mixture: Mapping[str, float], count: int, rng: np.random.Generator
) -> list[tuple[Shard, int]]:
    """Returns `count` (shard, record index) pairs. Sources with no shard yet are left out.

    Args:
        mixture: Each source's fraction. Within a source, records follow their `sampling_weight`.
    """
    paths = [path for path in paths if get_source(path) in mixture]
    sources = np.array(list(map(get_source, paths)))
    totals = np.array([_get_cumulative_weights(path)[-1] for path in paths])
    odds = totals / ((sources[:, None] == sources) @ totals + 1e-9) * [mixture[s] for s in sources]
    choices = rng.choice(len(paths), count, p=odds / odds.sum())
    return [
        (
            load_shard(paths[i]),
            int(np.searchsorted(_get_cumulative_weights(paths[i]), value, "right")),
        )
        for i, value in zip(choices, rng.random(count) * totals[choices], strict=True)
    ]


def decode_people(rows: Sequence[tuple[Shard, int]]) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the RGB images and the `PERSON` records of (shard, record index) pairs."""
    people = np.array([shard.people[index] for shard, index in rows])
    images = [shard.decode_image(shard.people["image_index"][index]) for shard, index in rows]
    return images, people
