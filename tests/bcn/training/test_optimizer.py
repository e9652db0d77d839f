import numpy as np
import pytest
import tensorflow as tf

from bcn.core.recipe import Recipe
from bcn.training.optimizer import Optimizer


@pytest.mark.parametrize("transposed", [False, True])
def test_soap_undoes_correlated_inputs_that_adam_cannot(transposed):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.geomspace(1, 0.01, 8)
    curvature, target = mixing @ mixing.T, rng.normal(0, 0.5, (8, 12))

    def distance_left(name):
        weight = tf.Variable(tf.zeros((12, 8) if transposed else (8, 12)))
        apply = tf.function(Optimizer([weight], Recipe(optimizer=name)).apply)
        for step in range(120):
            offset = (weight.numpy().T if transposed else weight.numpy()) - target
            gradient = (curvature @ offset).astype("float32")
            gradient = tf.constant(gradient.T if transposed else gradient)
            apply([gradient], tf.constant(0.05), tf.constant(step))
        return np.abs(offset).mean()

    assert distance_left("soap") < 0.3 * distance_left("adam")


def run_reference_soap(weight, gradients, rate, clip_norm, l2):
    """One-sided SOAP in float64, with the first moment kept in the weight's own coordinates."""
    weight, mean, square, covariance = weight.astype(float), 0, 0, 0
    for step, gradient in enumerate(gradients.astype(float)):
        gradient = gradient * min(1, clip_norm / np.linalg.norm(gradient)) + l2 * weight
        covariance = 0.99 * covariance + gradient @ gradient.T
        if step in (0, 1, 5, 9, 13, 17, 21, 25, 50):
            basis = np.linalg.eigh(covariance)[1]
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * (basis.T @ gradient) ** 2
        scale = np.sqrt(square / (1 - 0.99 ** (step + 1))) * (1 - 0.9 ** (step + 1))
        weight = weight - rate * basis @ (basis.T @ mean / scale)
    return weight


@pytest.mark.parametrize("jit_compile", [False, True])
def test_soap_matches_a_numpy_reference(jit_compile):
    values = np.random.default_rng(0).normal(size=(53, 8, 12)).astype("float32")
    start, gradients = values[0], values[1:]
    weight = tf.Variable(start)
    recipe = Recipe(optimizer="soap", clip_norm=9.0, l2=0.1, precision="float32")
    apply = tf.function(Optimizer([weight], recipe, jit_compile).apply)
    for step, gradient in enumerate(gradients):
        apply([tf.constant(gradient)], tf.constant(0.01), tf.constant(step))
    expected = run_reference_soap(start, gradients, 0.01, recipe.clip_norm, recipe.l2)
    np.testing.assert_allclose(weight.numpy(), expected, atol=1e-4)


def test_soap_refresh_passes_a_nan_gradient_on_instead_of_raising():
    weight = tf.Variable(tf.zeros((8, 12)))
    optimizer = Optimizer([weight], Recipe(optimizer="soap"))
    optimizer.apply([tf.fill((8, 12), np.nan)], tf.constant(0.01), tf.constant(0))
    assert np.isnan(weight.numpy()).all()


def test_a_backbone_learns_in_proportion_to_its_size():
    weights = [
        tf.Variable([0.02] * 3, name=f"network/{part}/bias") for part in ("backbone", "head")
    ]
    optimizer = Optimizer(weights, Recipe(backbone_rate=4))
    optimizer.apply([tf.ones(3)] * 2, tf.constant(0.01), tf.constant(0))
    np.testing.assert_allclose([0.02 - w.numpy()[0] for w in weights], [0.0008, 0.01], rtol=1e-3)
