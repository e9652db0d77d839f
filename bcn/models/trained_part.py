"""A network on a pretrained backbone, stored small: only what training changed."""

from pathlib import Path

import numpy as np

from bcn.models.network import PoseNetwork

_CHANGE, _STEP = ":change", ":step"


def save(network: PoseNetwork, untrained: PoseNetwork, path: Path) -> None:
    """In float16, but for the backbone's matrices, whose change is in 8 bits for each column.

    Args:
        untrained: The same network after `load_backbone` alone.
    """
    arrays = {}
    for weight, first in zip(network.weights, untrained.weights, strict=True):
        change = weight.numpy() - first.numpy()
        in_backbone = "/backbone/" in weight.path
        if in_backbone and not change.any():
            continue
        if in_backbone and weight.name == "kernel":
            step = np.abs(change).max(axis=0) / 127 + 1e-12
            arrays[weight.path + _CHANGE] = np.rint(change / step).astype(np.int8)
            arrays[weight.path + _STEP] = step
        else:
            arrays[weight.path] = weight.numpy().astype(np.float16)
    np.savez_compressed(path, **arrays)


def load(network: PoseNetwork, path: Path) -> None:
    network.load_backbone()
    with np.load(path) as arrays:
        for weight in network.weights:
            if weight.path + _CHANGE in arrays:
                weight.assign_add(arrays[weight.path + _CHANGE] * arrays[weight.path + _STEP])
            elif weight.path in arrays or "/backbone/" not in weight.path:
                weight.assign(arrays[weight.path].astype(np.float32))
