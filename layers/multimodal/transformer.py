"""The sequence encoder of multimodal routing."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from bcn.layers.types import Shape, Tensor


def position_codes(steps: int, width: int) -> np.ndarray:
    """[steps, width]: sines, then cosines, of the positions 1 to `steps`."""
    angles = np.outer(np.arange(1, steps + 1), np.geomspace(1, 1e-4, width // 2))
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


class PreNormBlock(keras.layers.Layer):
    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        policy = self.dtype_policy
        self.attention_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy)
        self.attention = keras.layers.MultiHeadAttention(heads, width // heads, dtype=policy)
        self.feed_norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy)
        self.widen = keras.layers.Dense(4 * width, "relu", dtype=policy)
        self.narrow = keras.layers.Dense(width, dtype=policy)

    def build(self, queries_shape: Shape) -> None:
        self.attention.build(queries_shape, queries_shape)
        for layer in (self.attention_norm, self.feed_norm, self.widen):
            layer.build(queries_shape)
        self.narrow.build(self.widen.compute_output_shape(queries_shape))

    def call(self, queries: Tensor, keys: Tensor, causal: bool = False) -> Tensor:
        normalize = self.attention_norm
        queries += self.attention(normalize(queries), normalize(keys), use_causal_mask=causal)
        return queries + self.narrow(self.widen(self.feed_norm(queries)))


@keras.saving.register_keras_serializable(package="bcn")
class CrossModalTransformer(keras.layers.Layer):
    """Sums up a sequence, by attention to itself or to another, as the output of its last step.

    It is a causal pre-norm Transformer. Queries into another sequence never interact, so only the
    last is computed: the output then depends on no earlier step of `target`.

    Args:
        depth: number of blocks.
        heads: of attention; it must divide the width, which must be even.

    Call arguments:
        target: [batch, steps, width]. A step whose first channel is exactly 0 is padding, and
            gets no position code. Pad at the front.
        source: [batch, other steps, width], optional.

    Returns:
        [batch, width].
    """

    def __init__(self, depth: int = 7, heads: int = 20, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth, self.heads = depth, heads

    def build(self, target_shape: Shape) -> None:
        width, policy = target_shape[-1], self.dtype_policy
        if width % self.heads or width % 2:
            raise ValueError(f"The width, {width}, must be even and a multiple of {self.heads}.")
        self.blocks = [PreNormBlock(width, self.heads, dtype=policy) for _ in range(self.depth)]
        self.normalization = keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy)
        for layer in (*self.blocks, self.normalization):
            layer.build((None, None, width))

    def _embed(self, sequence: Tensor) -> Tensor:
        codes = ops.cast(position_codes(*sequence.shape[1:]), sequence.dtype)
        is_real = ops.cast(ops.not_equal(sequence[..., :1], 0), sequence.dtype)
        return math.sqrt(sequence.shape[-1]) * sequence + is_real * codes

    def call(self, target: Tensor, source: Tensor | None = None) -> Tensor:
        hidden, blocks = self._embed(target), list(self.blocks)
        if source is None:
            for block in blocks[:-1]:
                hidden = block(hidden, hidden, causal=True)
            keys, blocks = hidden, blocks[-1:]
        else:
            keys = self._embed(source)
        last = hidden[:, -1:]  # which the causal mask lets see every key
        for block in blocks:
            last = block(last, keys)
        return self.normalization(last)[:, 0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "depth": self.depth, "heads": self.heads}
