import keras
import numpy as np
import pytest

from bcn.layers.attention import (
    AttentionCapsuleStack,
    AttentionRouting,
    ConvAttentionCapsules,
    DenseAttentionCapsules,
    PrimaryAttentionCapsules,
)
from tests.layers.attention import reference
from tests.layers.contract import as_numpy, check_layer_contract


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def assert_last_sample(outputs, expected):
    for output, value in zip(as_numpy(outputs), expected, strict=True):
        np.testing.assert_allclose(output[-1], value, atol=1e-4)


def three_layers(children, seed=0):
    layers = [
        ConvAttentionCapsules(3, 4, kernel_size=2),
        DenseAttentionCapsules(4, 4),
        DenseAttentionCapsules(3, 5, pose="vector"),
    ]
    stack = AttentionCapsuleStack(layers)
    stack.build(children.shape)
    reference.randomize(stack, np.random.default_rng(seed))
    return layers


@pytest.mark.parametrize(
    ("layer_class", "options", "shapes"),
    [
        (AttentionRouting, {"iterations": 3}, [(2, 5, 3, 4)]),
        (PrimaryAttentionCapsules, {"types": 2, "dim": 4, "kernel_size": 2}, [(2, 4, 3, 3)]),
        (
            DenseAttentionCapsules,
            {"capsules": 3, "dim": 5, "pose": "vector"},
            [(2, 6, 4), (2, 3, 5)],
        ),
        (ConvAttentionCapsules, {"capsules": 3, "dim": 4, "kernel_size": 2}, [(2, 3, 4, 2, 4)]),
    ],
)
def test_contract(layer_class, options, shapes):
    check_layer_contract(layer_class, options, *(normal(*shape) for shape in shapes))


def test_stack_contract():
    options = {"capsule_layers": [DenseAttentionCapsules(n, 4) for n in (3, 2)], "iterations": 3}
    check_layer_contract(AttentionCapsuleStack, options, normal(2, 5, 4))


@pytest.mark.parametrize("iterations", [1, 3])
def test_routing_of_given_votes_matches_loops(iterations):
    votes, layer = normal(2, 6, 3, 4), AttentionRouting(iterations)
    layer.build(votes.shape)
    reference.randomize(layer, np.random.default_rng(1))
    parents = np.zeros((3, 4))
    for _ in range(iterations):
        sums, couplings = reference.route(votes[-1], parents)
        parents = np.array([reference.normalize(row, layer.normalization) for row in sums])
    assert_last_sample(layer(votes), (parents, couplings))


def test_primary_capsules_take_consecutive_channels():
    features, layer = normal(2, 3, 2, 5), PrimaryAttentionCapsules(3, 4)
    layer.build(features.shape)
    reference.randomize(layer, np.random.default_rng(1))
    channels, (poses,) = (
        features @ layer.convolution.kernel.numpy()[0, 0],
        as_numpy(layer(features)),
    )
    for *place, capsule in np.ndindex(poses.shape[:4]):
        own = channels[*place, 4 * capsule : 4 * capsule + 4]
        expected = reference.normalize(own, layer.normalization)
        np.testing.assert_allclose(poses[*place, capsule], expected, atol=1e-4)


@pytest.mark.parametrize(("pose", "dim"), [("matrix", 9), ("vector", 5)])
@pytest.mark.parametrize("window", [None, {"kernel_size": 3, "strides": 2}, {"kernel_size": 2}])
def test_capsule_steps_match_loops(pose, dim, window):
    layer_class = ConvAttentionCapsules if window else DenseAttentionCapsules
    children, layer = normal(2, 6, 5, 2, 9), layer_class(3, dim, pose=pose, **window or {})
    layer.build(children.shape)
    reference.randomize(layer, np.random.default_rng(1))
    parents, _ = uniform = as_numpy(layer(children))
    assert_last_sample(uniform, reference.step(layer, children[-1]))
    _, couplings = routed = as_numpy(layer(children, parents))
    assert_last_sample(routed, reference.step(layer, children[-1], parents[-1]))
    np.testing.assert_allclose(couplings.sum(axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("schedule", ["concurrent", "sequential"])
@pytest.mark.parametrize("iterations", [2, 3, 5])
def test_schedules_match_loops_that_skip_no_step(schedule, iterations):
    children = normal(2, 3, 3, 2, 4)
    layers = three_layers(children)
    outputs = AttentionCapsuleStack(layers, iterations, schedule)(children)
    assert_last_sample(outputs, reference.stack(layers, children[-1], iterations, schedule))


@pytest.mark.parametrize("seed", range(3))
def test_schedules_coincide_at_one_iteration_or_one_layer(seed):
    children = normal(2, 3, 3, 2, 4, seed=seed)
    layers = three_layers(children, seed)

    def gap(layers, iterations):
        first, second = (
            as_numpy(AttentionCapsuleStack(layers, iterations, schedule)(children))[0]
            for schedule in ("concurrent", "sequential")
        )
        return np.abs(first - second).max()

    assert gap(layers, 1) == gap(layers[:1], 3) == 0
    assert gap(layers, 2) > 1e-4


def test_initial_weights_have_the_published_variance():
    keras.utils.set_random_seed(0)
    layer = ConvAttentionCapsules(32, 16)
    layer.build((None, 5, 5, 32, 16))
    assert layer.kernel.numpy().var() == pytest.approx(32 / (9 * 32 * 4), rel=0.02)


def test_a_pose_of_one_entry_is_not_normalised_away():
    votes = normal(2, 4, 3, 1)
    parents, _ = as_numpy(AttentionRouting(1)(votes))
    np.testing.assert_allclose(parents, votes.sum(axis=1) / 3, atol=1e-6)


def test_impossible_sizes_are_refused():
    with pytest.raises(ValueError, match="one square size"):
        DenseAttentionCapsules(3, 8).build((None, 5, 8))
    with pytest.raises(ValueError, match="does not fit"):
        ConvAttentionCapsules(3, 4).build((None, 2, 2, 5, 4))
    with pytest.raises(ValueError, match="at least 1"):
        AttentionRouting(0)
