from typing import Any

import keras
from keras import ops

from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class JointCapsules(keras.layers.Layer):
    """One capsule for each joint, routed over the positions of an image.

    Each position votes for each joint, and says how sure it is. A joint takes a softmax over the
    positions, so its weights are a heat map of where it is. Further iterations favour the positions
    whose votes agree with the capsule.

    Args:
        joints: The number of capsules.
        capsule_dim: The numbers in a vote.
        iterations: The number of passes.

    Call arguments:
        features: [batch, positions, channels].

    Returns:
        Capsules [batch, joints, capsule_dim], and the logarithms [batch, joints, positions] of
        routing weights that sum to 1 over the positions. Both are float32.

    >>> capsules, log_weights = JointCapsules(17, 16)(keras.ops.ones((2, 196, 64)))
    >>> capsules.shape == (2, 17, 16) and log_weights.shape == (2, 17, 196)
    True
    """

    def __init__(self, joints: int, capsule_dim: int, iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if iterations < 1:
            raise ValueError(f"Routing needs at least one iteration, not {iterations}.")
        self.joints = joints
        self.capsule_dim = capsule_dim
        self.iterations = iterations
        policy = self.dtype_policy
        self.voting = keras.layers.Dense(joints * capsule_dim, dtype=policy, name="votes")
        # A bias would cancel in the softmax.
        self.scoring = keras.layers.Dense(joints, use_bias=False, dtype=policy, name="scores")

    def build(self, input_shape: Shape) -> None:
        self.voting.build(input_shape)
        self.scoring.build(input_shape)

    def compute_output_spec(self, features: Tensor) -> tuple[Tensor, Tensor]:
        batch, positions, _ = features.shape
        return (
            keras.KerasTensor((batch, self.joints, self.capsule_dim), "float32"),
            keras.KerasTensor((batch, self.joints, positions), "float32"),
        )

    def _kernel(self) -> Tensor:
        kernel = ops.cast(self.voting.kernel, "float32")
        return ops.reshape(kernel, (-1, self.joints, self.capsule_dim))

    def pool(self, features: Tensor, weights: Tensor) -> Tensor:
        """The capsules under other weights [batch, joints, positions] that sum to 1."""
        # Votes are linear in the features, so the features can be averaged first.
        # The votes [batch, positions, joints, capsule_dim] are never formed.
        bias = ops.reshape(ops.cast(self.voting.bias, "float32"), (self.joints, self.capsule_dim))
        pooled = ops.matmul(weights, ops.cast(features, "float32"))
        return ops.einsum("bkc,ckd->bkd", pooled, self._kernel()) + bias

    def call(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = ops.transpose(ops.cast(self.scoring(features), "float32"), (0, 2, 1))
        features = ops.cast(features, "float32")
        capsules = self.pool(features, ops.softmax(logits, axis=-1))
        for _ in range(self.iterations - 1):
            query = ops.einsum("bkd,ckd->bkc", capsules, self._kernel()) / self.capsule_dim
            logits = logits + ops.einsum("bkc,bpc->bkp", query, features)
            capsules = self.pool(features, ops.softmax(logits, axis=-1))
        return capsules, ops.log_softmax(logits, axis=-1)

    def get_config(self) -> dict[str, Any]:
        options = ("joints", "capsule_dim", "iterations")
        return {**super().get_config(), **{name: getattr(self, name) for name in options}}
