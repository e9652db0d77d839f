"""Attention routing in plain loops, for one sample."""

import math

import numpy as np
from scipy.special import softmax


def randomize(layer, rng):
    """Random weights, so that gains of 1 and offsets of 0 hide nothing."""
    layer.set_weights([rng.normal(0, 0.5, weight.shape) for weight in layer.weights])


def normalize(vector, layer):
    gain, offset = layer.get_weights()
    return (vector - vector.mean()) / math.sqrt(vector.var() + 1e-5) * gain + offset


def route(votes, parents, presence=None):
    children, count, dim = votes.shape
    sums, couplings = np.zeros((count, dim)), np.zeros((children, count))
    for i in range(children):
        couplings[i] = softmax([parents[j] @ votes[i, j] / math.sqrt(dim) for j in range(count)])
        for j in range(count):
            sums[j] += (1 if presence is None else presence[i]) * couplings[i, j] * votes[i, j]
    return sums, couplings


def dense_step(layer, children, parents=None):
    kernel, side = layer.kernel.numpy(), math.isqrt(layer.dim)
    children = children.reshape(len(kernel), -1)
    votes = np.zeros((len(children), layer.capsules, layer.dim))
    for i, j in np.ndindex(votes.shape[:2]):
        if layer.pose == "matrix":
            votes[i, j] = (children[i].reshape(side, side) @ kernel[i, :, j]).ravel()
        else:
            votes[i, j] = kernel[i, :, j].T @ children[i]
    sums, couplings = route(votes, np.zeros(votes.shape[1:]) if parents is None else parents)
    return np.array([normalize(row, layer.normalization) for row in sums]), couplings


def step(layer, children, parents=None):
    if not hasattr(layer, "kernel_size"):
        return dense_step(layer, children, parents)
    size = layer.kernel_size
    tops, lefts = (range(0, length - size + 1, layer.strides) for length in children.shape[:2])
    results = [
        [
            dense_step(
                layer,
                children[top : top + size, left : left + size],
                None if parents is None else parents[row, column],
            )
            for column, left in enumerate(lefts)
        ]
        for row, top in enumerate(tops)
    ]
    return tuple(np.array([[cell[part] for cell in row] for row in results]) for part in (0, 1))


def stack(layers, children, iterations, schedule):
    poses = [children]
    for layer in layers:
        parents = None
        for _ in range(iterations if schedule == "sequential" else 1):
            parents, couplings = step(layer, poses[-1], parents)
        poses.append(parents)
    for _ in range(iterations - 1 if schedule == "concurrent" else 0):
        results = [step(layer, poses[n], poses[n + 1]) for n, layer in enumerate(layers)]
        poses, couplings = [children, *(result[0] for result in results)], results[-1][1]
    return poses[-1], couplings
