import math
from typing import Any

import keras
from keras import ops

from bcn.layers.log_variance_weighting import LogVarianceWeighting
from bcn.layers.monte_carlo_dropout import MonteCarloDropout
from bcn.layers.types import Shape, Tensor

# Longer sums make routing sharp while the votes are still noise, and stacks learn slowly.
_INITIAL_SUM = 0.2


@keras.saving.register_keras_serializable(package="bcn")
class InverseGraphics(keras.layers.Layer):
    """Each child capsule votes for each parent through its own matrix A (Algorithm 1, step 3).

    With `prior`, each A is paired with a learned B, and the mean of |B A - I|^2 (equation 17) joins
    the model's loss under a learned weight. Both are stored as [children, parents, dim, vote_dim].

    Args:
        parents: The number of parent capsules.
        vote_dim: The numbers in a vote.
        dropout: The share of components dropped from each parent's own copy of the children.
        prior: Whether to learn B and add the prior.
        initial_deviation: Of the normal distribution that A and B start from. By default, the
            one at which evenly routed votes sum to a length near 0.2, whatever the sizes.
        normalize: Whether to scale each sample's children by one factor, so that their root mean
            square length is a learned `gain`. Squashing squares a short length, so without this
            capsules vanish within two stages. The paper has False, and a deviation of 0.01.

    Call arguments:
        capsules: [batch, children, dim].
        training: Whether to apply dropout.
        masks: From `layer.clone_dropout.draw_masks`, for Monte Carlo sampling.
        add_prior: False leaves the prior out of a graph that is only for inference.

    Returns:
        Votes [batch, children, parents, vote_dim].

    >>> InverseGraphics(17, 16)(keras.ops.ones((2, 32, 8))).shape == (2, 32, 17, 16)
    True
    """

    def __init__(
        self,
        parents: int,
        vote_dim: int,
        dropout: float = 0.0,
        prior: bool = True,
        initial_deviation: float | None = None,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parents = parents
        self.vote_dim = vote_dim
        self.dropout = dropout
        self.prior = prior
        self.initial_deviation = initial_deviation
        self.normalize = normalize
        self.clone_dropout = MonteCarloDropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.prior_weighting = LogVarianceWeighting(name="prior") if prior else None

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 3 or None in input_shape[1:]:
            raise ValueError(f"Expected capsules [batch, children, dim], got {input_shape}.")
        batch, children, dim = input_shape
        deviation = self.initial_deviation
        if deviation is None:
            deviation = _INITIAL_SUM * self.parents / math.sqrt(children * self.vote_dim)

        def add_matrices(name: str) -> keras.Variable:
            return self.add_weight(
                name=name,
                shape=(children, self.parents, dim, self.vote_dim),
                initializer=keras.initializers.RandomNormal(stddev=deviation),
                autocast=False,
            )

        self.a = add_matrices("a")
        self.b = add_matrices("b") if self.prior else None
        if self.normalize:
            self.gain = self.add_weight(name="gain", shape=(), initializer="ones", autocast=False)
        self.clone_dropout.build((batch, children, self.parents, dim))

    def inversion_error(self) -> Tensor:
        """The mean over all pairs of |B A - I|^2: a float32 scalar."""
        a, b = ops.cast(self.a, "float32"), ops.cast(self.b, "float32")
        residual = ops.einsum("jksd,jktd->jkst", b, a) - ops.eye(a.shape[2], dtype="float32")
        return ops.mean(ops.sum(ops.square(residual), axis=(2, 3)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], self.parents, self.vote_dim)

    def call(
        self,
        capsules: Tensor,
        training: bool = False,
        masks: Tensor | None = None,
        add_prior: bool = True,
    ) -> Tensor:
        if add_prior and self.prior_weighting is not None:
            self.prior_weighting(self.inversion_error())
        if self.normalize:
            capsules = self._normalized(capsules)
        a = ops.cast(self.a, self.compute_dtype)
        if masks is None and not (training and self.dropout):
            return ops.einsum("bjs,jksd->bjkd", capsules, a)
        clones = ops.tile(ops.expand_dims(capsules, 2), (1, 1, self.parents, 1))
        clones = self.clone_dropout(clones, training=training, masks=masks)
        return ops.einsum("bjks,jksd->bjkd", clones, a)

    def _normalized(self, capsules: Tensor) -> Tensor:
        capsules = ops.cast(capsules, "float32")
        squared_lengths = ops.sum(ops.square(capsules), axis=2, keepdims=True)
        factor = self.gain * ops.rsqrt(ops.mean(squared_lengths, axis=1, keepdims=True) + 1e-12)
        return ops.cast(capsules * factor, self.compute_dtype)

    def load_own_variables(self, store: Any) -> None:
        if self.normalize and len(store.keys()) == 1 + self.prior:
            raise ValueError("These weights have no gain. Create the layer with normalize=False.")
        super().load_own_variables(store)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "InverseGraphics":
        # A saved layer that does not name the option was trained without it.
        return cls(**{"normalize": False, **config})

    def get_config(self) -> dict[str, Any]:
        options = ("parents", "vote_dim", "dropout", "prior", "initial_deviation", "normalize")
        return {**super().get_config(), **{name: getattr(self, name) for name in options}}
