"""Unimodal, bimodal and trimodal features, from vectors or from sequences."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from bcn.layers.multimodal.transformer import CrossModalTransformer
from bcn.layers.types import Shape, Tensor


def modality_subsets(count: int) -> list[tuple[int, ...]]:
    """The modalities behind each feature, in the order of the encoders' output."""
    if count == 2:
        return [(0,), (1,), (0, 1)]
    if count == 3:
        return [(0,), (1,), (2,), (0, 1), (1, 2), (2, 0), (0, 1, 2)]
    raise ValueError(f"Multimodal routing takes 2 or 3 modalities, not {count}.")


@keras.saving.register_keras_serializable(package="bcn")
class MultimodalVectorEncoder(keras.layers.Layer):
    """One small network for each subset of the modalities, applied to their concatenation.

    Args:
        width: of the hidden layer, which is also the output.

    Call arguments:
        modalities: two or three tensors [batch, size].

    Returns:
        [batch, 3 or 7, width], ordered as `modality_subsets`.
    """

    def __init__(self, width: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(self, modalities_shape: Sequence[Shape]) -> None:
        self.networks = []
        for subset in modality_subsets(len(modalities_shape)):
            network = keras.layers.Dense(self.width, "relu", dtype=self.dtype_policy)
            network.build((None, sum(modalities_shape[index][-1] for index in subset)))
            self.networks.append(network)

    def call(self, modalities: Sequence[Tensor]) -> Tensor:
        encoded = [
            network(ops.concatenate([modalities[index] for index in subset], axis=-1))
            for network, subset in zip(
                self.networks, modality_subsets(len(modalities)), strict=True
            )
        ]
        return ops.stack(encoded, axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width}


@keras.saving.register_keras_serializable(package="bcn")
class MultimodalSequenceEncoder(keras.layers.Layer):
    """A `CrossModalTransformer` for each modality and each pair, in which the first asks.

    The trimodal feature is an affine map of three more, one for each pair the other way round.

    Args:
        width: to which each modality is projected, without a bias so that padding stays zero.
        depth, heads: of each Transformer.

    Call arguments:
        modalities: two or three tensors [batch, steps, size]. Their steps need not be aligned.

    Returns:
        [batch, 3 or 7, width], ordered as `modality_subsets`.
    """

    def __init__(self, width: int = 200, depth: int = 7, heads: int = 20, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.depth, self.heads = width, depth, heads

    @staticmethod
    def _streams(count: int) -> list[tuple[int, ...]]:
        """The target, and any source, of each Transformer."""
        direct = modality_subsets(count)[:6]
        return direct + [pair[::-1] for pair in direct[3:]]

    def build(self, modalities_shape: Sequence[Shape]) -> None:
        policy, count = self.dtype_policy, len(modalities_shape)
        self.projections = [
            keras.layers.Dense(self.width, use_bias=False, dtype=policy) for _ in range(count)
        ]
        for projection, shape in zip(self.projections, modalities_shape, strict=True):
            projection.build(shape)
        self.transformers = [
            CrossModalTransformer(self.depth, self.heads, dtype=policy)
            for _ in self._streams(count)
        ]
        for transformer in self.transformers:
            transformer.build((None, None, self.width))
        if count == 3:
            self.join = keras.layers.Dense(self.width, dtype=policy)
            self.join.build((None, 3 * self.width))

    def call(self, modalities: Sequence[Tensor]) -> Tensor:
        projected = [project(x) for project, x in zip(self.projections, modalities, strict=True)]
        encoded = [
            transformer(*(projected[index] for index in stream))
            for transformer, stream in zip(
                self.transformers, self._streams(len(modalities)), strict=True
            )
        ]
        if len(modalities) == 3:
            encoded[6:] = [self.join(ops.concatenate(encoded[6:], axis=-1))]
        return ops.stack(encoded, axis=1)

    def get_config(self) -> dict[str, Any]:
        names = ("width", "depth", "heads")
        return super().get_config() | {name: getattr(self, name) for name in names}
