"""Adam and SGD on TensorFlow's fused kernels, and SOAP.

Keras' optimisers make several passes over each weight, and nearly all of the paper's 153 million
weights are bound by memory traffic. They also clip before gradients are summed over devices.
"""

from collections.abc import Sequence

import tensorflow as tf

from bcn.core.recipe import Recipe
from bcn.training.devices import is_mixed

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
MOMENTUM = 0.9
LEAST_SIZE = 1e-3  # so that a tensor of zeros can still learn
SOAP_SIDES = range(8, 1025)  # a larger matrix's eigenvectors take too long
SOAP_BETA_2, SOAP_REFRESH_STEPS = 0.99, 25


class Optimizer:
    """Updates `weights` from gradients that are already summed over the replicas.

    Args:
        weights: The variables to train.
        recipe: Names the algorithm and its settings.
        jit_compile: Whether XLA compiles the update. It never compiles SOAP's eigendecomposition,
            which it would turn into a serial Jacobi loop, many times slower than the native kernel.
    """

    def __init__(
        self, weights: Sequence[tf.Variable], recipe: Recipe, jit_compile: bool = False
    ) -> None:
        self.jit_compile = jit_compile
        self.weights = list(weights)
        self.recipe = recipe
        self.product_dtype = tf.bfloat16 if is_mixed(recipe.precision) else tf.float32
        self.slots = [
            [tf.Variable(tf.zeros(shape), trainable=False) for shape in self._slot_shapes(weight)]
            for weight in weights
        ]

    def _slot_shapes(self, weight: tf.Variable) -> list[tuple[int, ...]]:
        shape = tuple(weight.shape)
        if self.recipe.optimizer == "soap" and len(shape) == 2 and min(shape) in SOAP_SIDES:
            return [shape, shape, (min(shape),) * 2, (min(shape),) * 2]
        return [shape] * (1 if self.recipe.optimizer == "sgd" else 2)

    @property
    def variables(self) -> list[tf.Variable]:
        return [slot for slots in self.slots for slot in slots]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, step: tf.Tensor) -> None:
        """Makes update number `step`, counted from 0, on the calling replica."""
        if self.recipe.optimizer == "soap":
            is_early = (step < SOAP_REFRESH_STEPS) & (step % 4 == 1)
            is_due = is_early | (step % SOAP_REFRESH_STEPS == 0)
            tf.cond(is_due, lambda: self._refresh_bases(gradients), lambda: None)
        update_weights = self._update_weights
        if self.jit_compile:
            # A new function for each replica, since a traced one is bound to that one's variables.
            update_weights = tf.function(update_weights, jit_compile=True)
        update_weights(gradients, rate, step)

    def _regularize_gradients(self, gradients: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        """Apply `recipe.clip_norm`, and then `recipe.l2`."""
        if self.recipe.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self.recipe.clip_norm)
        if self.recipe.l2:
            pairs = zip(gradients, self.weights, strict=True)
            gradients = [gradient + self.recipe.l2 * weight for gradient, weight in pairs]
        return gradients

    def _refresh_bases(self, gradients: Sequence[tf.Tensor]) -> None:
        for slots, gradient in zip(self.slots, self._regularize_gradients(gradients), strict=True):
            if len(slots) == 4:
                _SoapState(slots, self.product_dtype).refresh_basis(gradient)

    def _update_weights(
        self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, step: tf.Tensor
    ) -> None:
        recipe, gradients = self.recipe, self._regularize_gradients(gradients)
        count = tf.cast(step + 1, tf.float32)
        adam = {"beta1": BETA_1, "beta2": BETA_2, "epsilon": EPSILON}
        adam |= {"beta1_power": BETA_1**count, "beta2_power": BETA_2**count}
        for weight, slots, gradient in zip(self.weights, self.slots, gradients, strict=True):
            its_rate = rate
            if recipe.backbone_rate and "/backbone/" in weight.name:
                size = tf.sqrt(2 * tf.nn.l2_loss(weight) / weight.shape.num_elements())
                its_rate = rate * recipe.backbone_rate * tf.maximum(size, LEAST_SIZE)
            if recipe.weight_decay and weight.shape.rank > 1:
                decay = its_rate * recipe.weight_decay * weight
                tf.raw_ops.AssignSubVariableOp(resource=weight.handle, value=decay)
            if len(slots) == 4:
                change = its_rate * _SoapState(slots, self.product_dtype).compute_direction(
                    gradient, step
                )
                tf.raw_ops.AssignSubVariableOp(resource=weight.handle, value=change)
            elif len(slots) == 2:
                m, v = (slot.handle for slot in slots)
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle, m=m, v=v, grad=gradient, lr=its_rate, **adam
                )
            else:
                tf.raw_ops.ResourceApplyMomentum(
                    var=weight.handle,
                    accum=slots[0].handle,
                    lr=its_rate,
                    grad=gradient,
                    momentum=MOMENTUM,
                )


class _SoapState:
    """Adam for one matrix, in the eigenbasis of its gradient's covariance on the shorter side.

    This is the one-sided SOAP of Vyas et al. (2024). A transformer's features are strongly
    correlated, which plain Adam cannot undo.
    """

    def __init__(self, slots: Sequence[tf.Variable], product_dtype: tf.DType) -> None:
        self.mean, self.square, self.covariance, self.basis = slots
        self.product_dtype = product_dtype
        self.on_left = self.mean.shape[0] <= self.mean.shape[1]

    def refresh_basis(self, gradient: tf.Tensor) -> None:
        """Recompute the eigenbasis, with this step's `gradient`, and rotate the mean into it."""
        covariance = self._compute_covariance(gradient)
        covariance /= tf.linalg.trace(covariance) + 1e-30
        # `eigh` raises on NaN. The training loop reports that as divergence, with its step.
        basis = tf.linalg.eigh(tf.where(tf.math.is_finite(covariance), covariance, 0.0))[1]
        mean = self._rotate_matrix(self.mean, tf.matmul(self.basis, basis, transpose_a=True))
        _assign_variable(self.mean, mean)
        _assign_variable(self.basis, basis)

    def compute_direction(self, gradient: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Add `gradient` to the moments, and return the update for a learning rate of 1."""
        _assign_variable(self.covariance, self._compute_covariance(gradient))
        gradient = self._rotate_matrix(gradient, self.basis)
        mean = BETA_1 * self.mean + gradient
        square = SOAP_BETA_2 * self.square + tf.square(gradient)
        _assign_variable(self.mean, mean)
        _assign_variable(self.square, square)
        count = tf.cast(step + 1, tf.float32)
        unbias = (1 - BETA_1) / (1 - BETA_1**count)
        unbias *= tf.sqrt((1 - SOAP_BETA_2**count) / (1 - SOAP_BETA_2))
        direction = mean * tf.math.rsqrt(square + 1e-16)
        return self._rotate_matrix(direction, unbias * self.basis, inverse=True)

    def _compute_covariance(self, gradient: tf.Tensor) -> tf.Tensor:
        transposes = {"transpose_a": not self.on_left, "transpose_b": self.on_left}
        outer_product = self._multiply_matrices(gradient, gradient, **transposes)
        return SOAP_BETA_2 * self.covariance + outer_product

    def _rotate_matrix(
        self, matrix: tf.Tensor, rotation: tf.Tensor, inverse: bool = False
    ) -> tf.Tensor:
        if self.on_left:
            return self._multiply_matrices(rotation, matrix, transpose_a=not inverse)
        return self._multiply_matrices(matrix, rotation, transpose_b=inverse)

    def _multiply_matrices(self, *pair: tf.Tensor, **transposes: bool) -> tf.Tensor:
        left, right = (tf.cast(tf.convert_to_tensor(each), self.product_dtype) for each in pair)
        return tf.cast(tf.matmul(left, right, **transposes), tf.float32)


def _assign_variable(variable: tf.Variable, value: tf.Tensor) -> None:
    """Assign to the calling replica's copy alone."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
