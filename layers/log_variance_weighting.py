from typing import Any

import keras
from keras import ops

from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class LogVarianceWeighting(keras.layers.Layer):
    """Adds `0.5 * exp(-s) * loss + s` to the model's loss, with s learned (equation 22).

    Give each task its own layer, and the tasks balance themselves. The factor 0.5 is in the
    authors' code and not in the paper.

    Args:
        initial_log_variance: Where s starts.

    Call arguments:
        loss: A task's loss, of any shape. Its mean is weighted.

    Returns:
        That mean, unweighted: a float32 scalar.
    """

    def __init__(self, initial_log_variance: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.initial_log_variance = initial_log_variance
        self.log_variance = self.add_weight(
            name="log_variance",
            shape=(),
            initializer=keras.initializers.Constant(initial_log_variance),
            dtype="float32",
            autocast=False,
        )
        self.built = True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return ()

    def call(self, loss: Tensor) -> Tensor:
        loss = ops.mean(ops.cast(loss, "float32"))
        self.add_loss(0.5 * ops.exp(-self.log_variance) * loss + self.log_variance)
        return loss

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "initial_log_variance": self.initial_log_variance}
