"""A vision transformer that holds DINOv2's weights.

The forward pass is written as plain matrix products, so that it takes LoRA on every dense layer,
skips patches, and quantises to int8.
"""

import math
from typing import Any

import cv2
import keras
import numpy as np
from keras import ops

from bcn.config import PatchConfig
from bcn.layers.types import Shape, Tensor

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], "float32")
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], "float32")


class Linear(keras.layers.Layer):
    """A dense layer on [rows, inputs]. Given a `lora_rank`, only a change of that rank learns."""

    def __init__(self, units: int, lora_rank: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.lora_rank = lora_rank

    def build(self, input_shape: Shape) -> None:
        inputs, learned = input_shape[-1], self.lora_rank is None
        start = keras.initializers.RandomNormal(stddev=0.02) if learned else "zeros"
        self.kernel = self.add_weight((inputs, self.units), start, trainable=learned, name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", trainable=learned, name="bias")
        if self.lora_rank:
            self.down = self.add_weight((inputs, self.lora_rank), "glorot_uniform", name="down")
            self.up = self.add_weight((self.lora_rank, self.units), "zeros", name="up")

    def call(self, inputs: Tensor) -> Tensor:
        outputs = ops.add(ops.matmul(inputs, self.kernel), self.bias)
        if self.lora_rank:
            outputs = outputs + ops.matmul(ops.matmul(inputs, self.down), self.up)
        return outputs


def standardise(tokens: Tensor) -> Tensor:
    """Layer normalisation without its gain and offset, which the next dense layer absorbs."""
    centred = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + 1e-6)


def leading_axes(tokens: Tensor) -> tuple[Any, Any]:
    """The first two of [N, count, ...], for a reshape. LiteRT is quicker if they are constants."""
    return (-1, ops.shape(tokens)[1]) if tokens.shape[0] is None else (tokens.shape[0], -1)


def resize_positions(table: Tensor, grid: int) -> Tensor:
    """Resamples a position table [rows², width] to [grid², width], by bicubic interpolation."""
    rows = math.isqrt(table.shape[0])
    if rows == grid:
        return table
    weights = cv2.resize(np.eye(rows, dtype="float32"), (rows, grid), interpolation=cv2.INTER_CUBIC)
    return ops.matmul(np.kron(weights, weights), table)


def compute_attention(qkv: Tensor) -> Tensor:
    """Maps queries, keys and values [N, tokens, 3 * heads, depth] to [N, tokens, heads, depth]."""
    query, key, value = ops.split(ops.swapaxes(qkv, 1, 2), 3, axis=1)
    weights = ops.softmax(ops.matmul(query * qkv.shape[-1] ** -0.5, ops.swapaxes(key, -1, -2)))
    return ops.swapaxes(ops.matmul(weights, value), 1, 2)


class Block(keras.layers.Layer):
    """A pre-norm transformer block on float32 tokens [N, tokens, width].

    A `light` one has ReLU and half the hidden units, and trains in two thirds of the time.
    A trainer may replace `attention_function` with a fused kernel.
    """

    def __init__(
        self, heads: int, lora_rank: int | None = None, light: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.heads = heads
        self.lora_rank = lora_rank
        self.light = light
        self.attention_function = compute_attention

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]

        def linear(name: str, inputs: int, units: int) -> Linear:
            layer = Linear(units, self.lora_rank, dtype=self.dtype_policy, name=name)
            layer.build((None, inputs))
            return layer

        self.qkv = linear("qkv", width, 3 * width)
        self.merge = linear("merge", width, width)
        self.expand = linear("expand", width, (2 if self.light else 4) * width)
        self.contract = linear("contract", self.expand.units, width)

    def call(self, tokens: Tensor) -> Tensor:
        leading, width = leading_axes(tokens), tokens.shape[2]
        depth = width // self.heads
        # As one matrix, so that oneDNN fuses each product with its bias and activation.
        rows = ops.reshape(tokens, (-1, width))
        qkv = ops.reshape(self.qkv(standardise(rows)), (*leading, 3 * self.heads, depth))
        attended = ops.reshape(self.attention_function(qkv), (-1, width))
        rows = rows + ops.cast(self.merge(attended), "float32")
        hidden = self.expand(standardise(rows))
        rows = rows + ops.cast(self.contract(self._activate(hidden)), "float32")
        return ops.reshape(rows, (*leading, width))

    def _activate(self, hidden: Tensor) -> Tensor:
        if self.light:
            return ops.relu(hidden)
        if self.compute_dtype == "float32" or self.lora_rank == 0:
            return ops.gelu(hidden, approximate=False)
        # Where a gradient keeps it from being fused, TensorFlow's GELU is slow in bfloat16.
        hidden = ops.cast(hidden, "float32")
        return hidden * (0.5 + 0.5 * ops.erf(hidden * 0.5**0.5))


class Backbone(keras.layers.Layer):
    """Images [N, px, px, 3] in [0, 1] to the tapped blocks' patches [N, patches, taps * width]."""

    def __init__(self, config: PatchConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config
        self.grid = config.image_px // config.patch_px
        policy = self.dtype_policy
        self.embed = Linear(config.backbone_width, 0, dtype=policy, name="embed")
        self.blocks = [
            Block(config.backbone_heads, rank, dtype=policy, name=f"block_{index}")
            for index, rank in enumerate(config.block_ranks)
        ]

    def build(self, input_shape: Shape | None = None) -> None:
        shape = (1 + self.grid**2, self.config.backbone_width)
        self.embed.build((None, 3 * self.config.patch_px**2))
        # The first row is the class token, with its position added.
        self.positions = self.add_weight(
            shape, "zeros", trainable=False, autocast=False, name="positions"
        )
        for block in self.blocks:
            block.build((None, *shape))

    def call(
        self, images: Tensor, kept: Tensor | None = None, block_scales: Tensor | None = None
    ) -> Tensor:
        """Computes the features of square images, whose side is any multiple of `patch_px`.

        Args:
            kept: [N, count], the indices of the only patches to read, row after row from 0.
            block_scales: [N, blocks], factors on each block's update, for stochastic depth.
        """
        patch_px = self.config.patch_px
        grid = images.shape[1] // patch_px
        patches = ops.swapaxes(ops.reshape(images, (-1, patch_px, grid, 3 * patch_px)), 1, 2)
        patches = ops.reshape(patches, (-1, 3 * patch_px**2))
        positions, leading = resize_positions(self.positions[1:], grid), (-1, grid**2)
        if kept is not None:
            firsts = grid**2 * ops.arange(ops.shape(kept)[0], dtype="int32")[:, None]
            patches = ops.take(patches, ops.reshape(firsts + kept, (-1,)), axis=0)
            positions, leading = ops.take(positions, kept, axis=0), leading_axes(kept)
        mean, deviation = (np.tile(rgb, patch_px**2) for rgb in (IMAGENET_MEAN, IMAGENET_DEVIATION))
        tokens = ops.cast(self.embed((patches - mean) / deviation), "float32")
        tokens = ops.reshape(tokens, (*leading, self.config.backbone_width)) + positions
        class_tokens = ops.tile(self.positions[None, :1], (ops.shape(images)[0], 1, 1))
        tokens = ops.concatenate([class_tokens, tokens], axis=1)
        tapped = []
        for number, block in enumerate(self.blocks, start=1):
            updated = block(tokens)
            if block_scales is not None:
                updated = tokens + block_scales[:, number - 1, None, None] * (updated - tokens)
            tokens = updated
            if number in self.config.taps:
                tapped.append(standardise(tokens[:, 1:]))
        return ops.concatenate(tapped, axis=-1)
