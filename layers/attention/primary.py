"""The first capsules of an attention-routing network."""

from typing import Any

import keras
from keras import ops

from bcn.layers.attention.routing import pose_normalization
from bcn.layers.types import Shape, Tensor

# U(±1/√fan_in), which the published networks start from.
FAN_IN_UNIFORM = keras.saving.serialize_keras_object(
    keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
)


@keras.saving.register_keras_serializable(package="bcn")
class PrimaryAttentionCapsules(keras.layers.Layer):
    """Turns a feature map into capsules: a convolution, then layer normalisation per capsule.

    Args:
        types: capsules at each position.
        dim: entries of a pose.
        kernel_size, strides: of the convolution, which has no padding and no bias.

    Call arguments:
        features: [batch, rows, columns, channels].

    Returns:
        Poses [batch, rows', columns', types, dim].
    """

    def __init__(
        self, types: int, dim: int, kernel_size: int = 1, strides: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.types, self.dim, self.kernel_size, self.strides = types, dim, kernel_size, strides
        self.convolution = keras.layers.Conv2D(
            types * dim,
            kernel_size,
            strides,
            use_bias=False,
            kernel_initializer=FAN_IN_UNIFORM,
            dtype=self.dtype_policy,
            name="convolution",
        )
        self.normalization = pose_normalization(dim, self.dtype_policy)

    def build(self, features_shape: Shape) -> None:
        self.convolution.build(features_shape)
        self.normalization.build(self.compute_output_shape(features_shape))

    def call(self, features: Tensor) -> Tensor:
        shape = self.compute_output_shape(features.shape)
        return self.normalization(ops.reshape(self.convolution(features), (-1, *shape[1:])))

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return (*self.convolution.compute_output_shape(features_shape)[:3], self.types, self.dim)

    def get_config(self) -> dict[str, Any]:
        names = ("types", "dim", "kernel_size", "strides")
        return super().get_config() | {name: getattr(self, name) for name in names}
