import math
from typing import Any

import keras
from keras import ops

from bcn.layers.squash import squash
from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class CapsuleEncapsulate(keras.layers.Layer):
    """Cuts a feature map into capsules, row by row, and squashes each (Algorithm 1, step 2).

    Args:
        capsule_dim: The numbers in a capsule. It must divide the size of one feature map.

    Call arguments:
        features: [batch, ...].

    Returns:
        Capsules [batch, capsules, capsule_dim], each shorter than 1.

    >>> CapsuleEncapsulate(8)(keras.ops.ones((2, 16, 16, 16))).shape == (2, 512, 8)
    True
    """

    def __init__(self, capsule_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.capsule_dim = capsule_dim

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if None in input_shape[1:] or math.prod(input_shape[1:]) % self.capsule_dim:
            raise ValueError(
                f"Features of shape {tuple(input_shape[1:])} cannot be cut into capsules of "
                f"{self.capsule_dim}: their size must be known, and a multiple of capsule_dim."
            )
        return (input_shape[0], math.prod(input_shape[1:]) // self.capsule_dim, self.capsule_dim)

    def call(self, features: Tensor) -> Tensor:
        capsules = ops.reshape(features, (-1, *self.compute_output_shape(features.shape)[1:]))
        return ops.cast(squash(capsules), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "capsule_dim": self.capsule_dim}
