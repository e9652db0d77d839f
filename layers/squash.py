"""The capsule non-linearity of Sabour et al. (2017)."""

from keras import ops

from bcn.layers.types import Tensor


def squash(vectors: Tensor) -> Tensor:
    """Shrinks vectors [..., dim] to a length under 1, keeping their direction. Gives float32."""
    vectors = ops.cast(vectors, "float32")
    squared_length = ops.sum(ops.square(vectors), axis=-1, keepdims=True)
    # The epsilon is inside the root so that the gradient at a zero vector is finite.
    return vectors * (squared_length / (1 + squared_length) * ops.rsqrt(squared_length + 1e-9))
