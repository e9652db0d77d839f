"""Weights by their Keras paths, stored in files that are small enough to copy between machines."""

from pathlib import Path
from typing import Any

import numpy as np

from bcn.core.files import atomic

Weights = dict[str, Any]

MAX_PART_BYTES = 15_000_000
_ROW_SCALES, _COLUMN_SCALES = ":row_scales", ":column_scales"


def get_weights(*layers: Any) -> Weights:
    return {weight.path: weight.numpy() for layer in layers for weight in layer.weights}


def save_weights(weights: Weights, directory: Path, int8: bool = False) -> None:
    """Replaces `directory`. All is float16, but with `int8` the backbone's matrices are int8."""
    parts: list[Weights] = [{}]
    for path, value in weights.items():
        array = np.asarray(value, np.float32)
        arrays = {path: array.astype(np.float16)}
        if int8 and "/backbone/block_" in path and array.ndim == 2:
            rows = np.sqrt(np.mean(np.square(array), axis=1, keepdims=True)) + 1e-12
            columns = np.abs(array / rows).max(axis=0) / 127 + 1e-12
            arrays = {path + _ROW_SCALES: rows, path + _COLUMN_SCALES: columns}
            arrays[path] = np.rint(array / rows / columns).astype(np.int8)
        if sum(each.nbytes for each in (parts[-1] | arrays).values()) > MAX_PART_BYTES:
            parts.append({})
        parts[-1] |= arrays
    with atomic(directory) as partial:
        partial.mkdir()
        for index, part in enumerate(parts):
            (np.savez_compressed if int8 else np.savez)(partial / f"part-{index}.npz", **part)


def load_weights(directory: Path) -> Weights:
    """Returns float32 arrays."""
    arrays: Weights = {}
    for path in directory.glob("part-*.npz"):
        with np.load(path) as part:
            arrays |= part
    return {
        path: np.float32(array)
        * arrays.get(path + _ROW_SCALES, 1)
        * arrays.get(path + _COLUMN_SCALES, 1)
        for path, array in arrays.items()
        if ":" not in path
    }
