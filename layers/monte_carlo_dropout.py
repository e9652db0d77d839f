from typing import Any

import keras
from keras import ops

from bcn.layers.types import Shape, Tensor


class _GivenSeed(keras.random.SeedGenerator):
    """Lets a tensor be the seed, such as an export's input, where Keras takes only an int."""

    def __init__(self, seed: int | Tensor, stream: int, dtype: str) -> None:
        self._pair = ops.stack([ops.cast(number, dtype) for number in (seed, stream)])

    def next(self, ordered: bool = True) -> Tensor:
        return self._pair


@keras.saving.register_keras_serializable(package="bcn")
class MonteCarloDropout(keras.layers.Layer):
    """Inverted dropout that can also be sampled at inference, without `training=True`.

    A set of masks is a set of networks drawn from the posterior. Every input goes through the
    same ones, so its draws do not depend on its place in the batch.

    Args:
        rate: The share of numbers that is dropped.
        seed: Seeds the masks of training.

    Call arguments:
        inputs: [batch, ...]. With `masks`: [batch * draws, ...], each input repeated in a row.
        training: Whether to drop at random.
        masks: The result of `draw_masks`.

    >>> dropout = MonteCarloDropout(0.5)
    >>> dropout.build((None, 3))
    >>> inputs = keras.ops.repeat(keras.ops.ones((2, 3)), 10, axis=0)
    >>> dropout(inputs, masks=dropout.draw_masks(10, seed=0)).shape == (20, 3)
    True
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise ValueError(f"The dropout rate must be at least 0 and under 1, not {rate}.")
        self.rate = rate
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def build(self, input_shape: Shape) -> None:
        self.mask_shape = tuple(input_shape[1:])

    def draw_masks(self, draws: int | Tensor, seed: int | Tensor, stream: int = 0) -> Tensor:
        """Scaled masks [draws, ...], fixed by `seed`. Give each layer its own `stream`."""
        return self._masks(draws, _GivenSeed(seed, stream, self.seed_generator.state.dtype))

    def _masks(self, count: int | Tensor, seed: keras.random.SeedGenerator) -> Tensor:
        uniform = keras.random.uniform((count, *self.mask_shape), dtype="float32", seed=seed)
        return ops.cast(uniform >= self.rate, self.compute_dtype) * (1 / (1 - self.rate))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, inputs: Tensor, training: bool = False, masks: Tensor | None = None) -> Tensor:
        if masks is not None:
            by_draw = ops.reshape(inputs, (-1, ops.shape(masks)[0], *self.mask_shape))
            return ops.reshape(by_draw * masks, (-1, *self.mask_shape))
        if training and self.rate:
            return inputs * self._masks(ops.shape(inputs)[0], self.seed_generator)
        return inputs

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate, "seed": self.seed}
