from typing import Any

import keras
from keras import ops

from bcn.layers.squash import squash
from bcn.layers.types import Shape, Tensor


@keras.saving.register_keras_serializable(package="bcn")
class RoutingByAgreement(keras.layers.Layer):
    """Dynamic routing (Sabour et al., 2017; Algorithm 1, steps 4 and 5), computed in float32.

    Gradients flow through the votes of the last pass only.

    Args:
        iterations: The number of passes. The couplings are updated between them.
        share_across_batch: In training, sum the agreement over the batch, as the authors' code
            does. Inference always routes each sample alone.

    Call arguments:
        votes: [batch, children, parents, dim].

    Returns:
        Parent capsules [batch, parents, dim], each shorter than 1, and couplings
        [batch, children, parents], which sum to 1 over the parents.

    >>> capsules, couplings = RoutingByAgreement()(keras.ops.ones((2, 32, 17, 16)))
    >>> capsules.shape == (2, 17, 16) and couplings.shape == (2, 32, 17)
    True
    """

    def __init__(
        self, iterations: int = 3, share_across_batch: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        if iterations < 1:
            raise ValueError(f"Routing needs at least one iteration, not {iterations}.")
        self.iterations = iterations
        self.share_across_batch = share_across_batch

    def compute_output_shape(self, input_shape: Shape) -> tuple[Shape, Shape]:
        batch, children, parents, dim = input_shape
        return (batch, parents, dim), (batch, children, parents)

    def call(self, votes: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        # With parents before children, both contractions are matrix-vector products.
        votes = ops.cast(ops.transpose(votes, (0, 2, 1, 3)), "float32")
        constant_votes = ops.stop_gradient(votes)
        logits = ops.zeros_like(constant_votes[..., 0])
        for _ in range(self.iterations - 1):
            capsules = _combine(ops.softmax(logits, axis=1), constant_votes)
            agreement = ops.einsum("bkjd,bkd->bkj", constant_votes, capsules)
            if training and self.share_across_batch:
                agreement = ops.sum(agreement, axis=0, keepdims=True)
            logits = logits + agreement
        couplings = ops.softmax(logits, axis=1)
        return (
            ops.cast(_combine(couplings, votes), self.compute_dtype),
            ops.cast(ops.transpose(couplings, (0, 2, 1)), self.compute_dtype),
        )

    def get_config(self) -> dict[str, Any]:
        options = {"iterations": self.iterations, "share_across_batch": self.share_across_batch}
        return {**super().get_config(), **options}


def _combine(couplings: Tensor, votes: Tensor) -> Tensor:
    return squash(ops.einsum("bkj,bkjd->bkd", couplings, votes))
