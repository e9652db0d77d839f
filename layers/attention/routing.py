"""Inverted dot-product attention routing (Tsai, Srivastava, Goh and Salakhutdinov, 2020)."""

import math
from typing import Any

import keras
from keras import ops

from bcn.layers.types import Shape, Tensor


def attend(votes: Tensor, parents: Tensor, presence: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """One routing step: the parents compete for each child, then sum the votes they won.

    The softmax runs over the parents, the opposite of a Transformer's.

    Args:
        votes: [..., children, parents, dim].
        parents: [..., parents, dim], their poses before the step.
        presence: [..., children], an optional weight on each child's votes.

    Returns:
        The weighted sums [..., parents, dim] and the couplings [..., children, parents].
    """
    agreement = ops.sum(votes * ops.expand_dims(parents, -3), axis=-1)
    couplings = ops.softmax(agreement / math.sqrt(votes.shape[-1]), axis=-1)
    weights = couplings if presence is None else couplings * ops.expand_dims(presence, -1)
    return ops.sum(votes * ops.expand_dims(weights, -1), axis=-3), couplings


def pose_normalization(dim: int, dtype: keras.DTypePolicy) -> keras.layers.Layer:
    """Layer normalisation over a pose's entries. A pose of one entry would become a constant."""
    if dim == 1:
        return keras.layers.Identity(dtype=dtype, name="normalization")
    return keras.layers.LayerNormalization(epsilon=1e-5, dtype=dtype, name="normalization")


def check_iterations(iterations: int) -> None:
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}.")


@keras.saving.register_keras_serializable(package="bcn")
class AttentionRouting(keras.layers.Layer):
    """Routes given votes to parents by inverted dot-product attention.

    Parents start at zero, so the first iteration is uniform. Each iteration recomputes the
    agreement afresh and layer-normalises the parents, whose length therefore means nothing.

    Args:
        iterations: routing steps, the uniform one included.

    Call arguments:
        votes: [batch, children, parents, dim].

    Returns:
        Parents [batch, parents, dim], and couplings [batch, children, parents] that sum to 1
        over the parents.
    """

    def __init__(self, iterations: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_iterations(iterations)
        self.iterations = iterations
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, votes_shape: Shape) -> None:
        self.normalization = pose_normalization(votes_shape[-1], self.dtype_policy)
        self.normalization.build((votes_shape[0], *votes_shape[2:]))

    def call(self, votes: Tensor) -> tuple[Tensor, Tensor]:
        share = 1 / votes.shape[2]
        couplings = ops.ones_like(votes[..., 0]) * share
        parents = self.normalization(ops.sum(votes, axis=1) * share)
        for _ in range(self.iterations - 1):
            summed, couplings = attend(votes, parents)
            parents = self.normalization(summed)
        return parents, couplings

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "iterations": self.iterations}
