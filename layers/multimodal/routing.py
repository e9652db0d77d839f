"""Multimodal routing (Tsai, Ma, Yang, Salakhutdinov and Morency, 2020)."""

import math
from typing import Any

import keras
from keras import ops

from bcn.layers.attention.primary import FAN_IN_UNIFORM
from bcn.layers.attention.routing import attend
from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class FeaturePresence(keras.layers.Layer):
    """Maps each encoding, by its own affine map, to a feature and the probability of its presence.

    Args:
        dim: entries of a feature.

    Call arguments:
        encodings: [batch, features, width].

    Returns:
        Features [batch, features, dim] and presence [batch, features].
    """

    def __init__(self, dim: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim = dim

    def build(self, encodings_shape: Shape) -> None:
        self.affine = affine_per_feature(encodings_shape[1], self.dim + 1, self.dtype_policy)
        self.affine.build(encodings_shape)

    def call(self, encodings: Tensor) -> tuple[Tensor, Tensor]:
        mapped = self.affine(encodings)
        return mapped[..., :-1], ops.sigmoid(mapped[..., -1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "dim": self.dim}


def affine_per_feature(features: int, size: int, dtype: Any = None) -> keras.layers.Layer:
    """From [batch, features, width] to [batch, features, size], with no weights shared."""
    return keras.layers.EinsumDense(
        "biw,iwd->bid",
        (features, size),
        bias_axes="id",
        kernel_initializer=FAN_IN_UNIFORM,
        dtype=dtype,
    )


@keras.saving.register_keras_serializable(package="bcn")
class MultimodalRouting(keras.layers.Layer):
    """Routes features to one concept per class, so that each logit is a sum over the features.

    Concepts start as the plain sum of their votes over the number of concepts. An iteration then
    sets c_j = Σ_i p_i r_ij v_ij, by the step of `AttentionRouting`. Nothing is normalised, since
    that would end the additivity of logit_j = β_j · c_j.

    Args:
        concepts: number of logits.
        dim: entries of a concept.
        iterations: after the start. 0 is the baseline without routing: the couplings stay
            uniform, and each logit gets a bias.
        dropout: rate, on the concepts.

    Call arguments:
        features: [batch, features, feature_dim].
        presence: [batch, features], in [0, 1].

    Returns:
        Logits [batch, concepts]; concepts [batch, concepts, dim]; couplings [batch, features,
        concepts], which sum to 1 over the concepts; and contributions [batch, features, concepts],
        which outside training sum over the features to the logits, less any bias.
    """

    def __init__(
        self, concepts: int, dim: int = 64, iterations: int = 1, dropout: float = 0.5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.concepts, self.dim, self.iterations, self.dropout = concepts, dim, iterations, dropout
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(self, features_shape: Shape) -> None:
        _, count, size = features_shape
        self.kernel = self.add_weight(
            shape=(count, size, self.concepts, self.dim),
            initializer=keras.initializers.RandomNormal(
                stddev=math.sqrt(self.concepts / (count * size))
            ),
            name="kernel",
        )
        self.read_out = self.add_weight(
            shape=(self.concepts, self.dim),
            initializer="zeros" if self.iterations else keras.initializers.RandomUniform(0, 0.1),
            name="read_out",
        )
        if not self.iterations:
            self.bias = self.add_weight(shape=(self.concepts,), initializer="zeros", name="bias")

    def call(
        self, features: Tensor, presence: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        votes = ops.einsum("bif,ifjd->bijd", features, self.kernel)
        concepts = ops.sum(votes, axis=1) / self.concepts
        if not self.iterations:
            concepts = ops.zeros_like(concepts)  # which agree with every vote equally
        for _ in range(max(1, self.iterations)):
            concepts, couplings = attend(votes, self.drop(concepts, training=training), presence)
        logits = ops.sum(self.drop(concepts, training=training) * self.read_out, axis=-1)
        weights = ops.expand_dims(presence, -1) * couplings
        contributions = weights * ops.sum(votes * self.read_out, axis=-1)
        return logits if self.iterations else logits + self.bias, concepts, couplings, contributions

    def get_config(self) -> dict[str, Any]:
        names = ("concepts", "dim", "iterations", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}
