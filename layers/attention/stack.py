"""The order in which the layers of an attention-routing network take their steps."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import keras

from bcn.layers.attention.capsules import DenseAttentionCapsules
from bcn.layers.attention.routing import check_iterations
from bcn.layers.types import Shape, Tensor

Schedule = Literal["concurrent", "sequential"]


@keras.saving.register_keras_serializable(package="bcn")
class AttentionCapsuleStack(keras.layers.Layer):
    """Routes through several capsule layers.

    Args:
        capsule_layers: dense or convolutional attention capsules, lowest first.
        iterations: steps of each layer, the uniform one included.
        schedule: "sequential" finishes a layer before it starts the next. "concurrent" makes one
            uniform pass upwards, then updates all layers together from the values of the
            iteration before. News then climbs one layer an iteration, so only the routing of the
            top `iterations - 1` layers reaches the output. Steps that cannot are skipped.

    Call arguments:
        children: the primary capsules.

    Returns:
        The top layer's parents and couplings.
    """

    def __init__(
        self,
        capsule_layers: Sequence[DenseAttentionCapsules],
        iterations: int = 2,
        schedule: Schedule = "concurrent",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_iterations(iterations)
        if schedule not in ("concurrent", "sequential"):
            raise ValueError(f"schedule must be 'concurrent' or 'sequential', not {schedule!r}.")
        self.capsule_layers = list(capsule_layers)
        self.iterations, self.schedule = iterations, schedule

    def build(self, children_shape: Shape) -> None:
        for layer in self.capsule_layers:
            if not layer.built:
                layer.build(children_shape)
            children_shape, _ = layer.compute_output_shape(children_shape)

    def call(self, children: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        depth = len(self.capsule_layers)
        if self.schedule == "sequential":
            order = [level for level in range(depth) for _ in range(self.iterations)]
        else:
            # Going downwards, each layer reads its children before they are replaced.
            order = list(range(depth))
            for remaining in range(self.iterations - 1, 0, -1):
                order += reversed(range(depth)[-remaining:])
        poses = [children] + [None] * depth
        couplings = [None] * depth
        for level in order:
            poses[level + 1], couplings[level] = self.capsule_layers[level](
                poses[level], parents=poses[level + 1], training=training
            )
        return poses[-1], couplings[-1]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "capsule_layers": [keras.layers.serialize(layer) for layer in self.capsule_layers],
            "iterations": self.iterations,
            "schedule": self.schedule,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options = dict(config)
        return cls(list(map(keras.layers.deserialize, options.pop("capsule_layers"))), **options)
