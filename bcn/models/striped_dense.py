"""A dense layer for the heat-map head, whose one matrix is 93% of the paper's weights."""

import math
from typing import Any

import keras
from keras import ops

from bcn.layers.types import Shape, Tensor

STRIPE_WEIGHTS = 2**21


class StripedDense(keras.layers.Layer):
    """`keras.layers.Dense`, with its kernel stored as stripes of columns, 8 MB each.

    A stripe's gradient is used and freed while it is still in the processor's cache, so the whole
    570 MB gradient never exists. Initial values are Glorot-uniform for the whole kernel.
    """

    def __init__(self, units: int, activation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: Shape) -> None:
        inputs = input_shape[-1]
        limit, width = math.sqrt(6 / (inputs + self.units)), max(1, STRIPE_WEIGHTS // inputs)
        self.stripes = [
            self.add_weight(
                (inputs, min(width, self.units - start)),
                keras.initializers.RandomUniform(-limit, limit),
                name=f"kernel_{start}",
            )
            for start in range(0, self.units, width)
        ]
        self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def call(self, inputs: Tensor) -> Tensor:
        products = [ops.matmul(inputs, stripe) for stripe in self.stripes]
        return self.activation(ops.concatenate(products, axis=-1) + self.bias)
