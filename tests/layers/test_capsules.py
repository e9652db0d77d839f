from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.special import softmax

from bcn import layers
from tests.layers.contract import as_numpy, check_layer_contract

STORED = Path(__file__).parents[1] / "bcn" / "stored" / "format-1" / "layers"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def plain_squash(vector):
    length = np.linalg.norm(vector)
    return vector / length * length**2 / (1 + length**2)


@pytest.mark.parametrize(
    ("layer_class", "options", "shape"),
    [
        (layers.CapsuleEncapsulate, {"capsule_dim": 4}, (3, 2, 2, 6)),
        (layers.InverseGraphics, {"parents": 3, "vote_dim": 5, "dropout": 0.3}, (3, 6, 4)),
        (layers.RoutingByAgreement, {"iterations": 3, "share_across_batch": True}, (3, 6, 2, 4)),
        (layers.JointCapsules, {"joints": 3, "capsule_dim": 4, "iterations": 2}, (3, 6, 5)),
        (layers.MonteCarloDropout, {"rate": 0.5, "seed": 1}, (3, 6)),
    ],
)
def test_contract(layer_class, options, shape):
    check_layer_contract(layer_class, options, normal(*shape))


@pytest.mark.parametrize("scale", [1e-2, 1, 1e3])
def test_squash_keeps_direction_and_stays_under_one(scale):
    vectors = scale * normal(20, 8)
    [squashed] = as_numpy(layers.squash(vectors))
    np.testing.assert_allclose(squashed, [plain_squash(v) for v in vectors], rtol=1e-4)
    assert np.linalg.norm(squashed, axis=-1).max() <= 1 + 1e-6


def test_encapsulate_names_a_size_that_does_not_divide():
    with pytest.raises(ValueError, match="capsules of 5"):
        layers.CapsuleEncapsulate(5)(normal(1, 2, 2, 3))


@pytest.mark.parametrize("normalize", [False, True])
def test_votes_and_prior_match_plain_loops(normalize):
    layer = layers.InverseGraphics(3, 5, initial_deviation=0.5, normalize=normalize)
    capsules = normal(2, 4, 2)
    votes, a, b, loss = as_numpy([layer(capsules), layer.a, layer.b, layer.losses])
    if normalize:  # 4 children of mean square length 1 have a norm of 2
        capsules = np.stack([2 * sample / np.linalg.norm(sample) for sample in capsules])
    pairs = list(np.ndindex(4, 3))
    for j, k in pairs:
        np.testing.assert_allclose(votes[:, j, k], capsules[:, j] @ a[j, k], atol=1e-5)
    prior = np.mean([np.linalg.norm(b[pair] @ a[pair].T - np.eye(2)) ** 2 for pair in pairs])
    assert loss == pytest.approx(0.5 * np.exp(-1) * prior + 1, rel=1e-5)


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_routing_matches_a_plain_loop(iterations):
    votes = normal(2, 6, 3, 4, seed=iterations)
    capsules, couplings = as_numpy(layers.RoutingByAgreement(iterations)(votes))
    for sample, its_votes in enumerate(votes):
        logits = np.zeros((6, 3))
        for _ in range(iterations):
            weights = softmax(logits, axis=1)
            outputs = [plain_squash(weights[:, k] @ its_votes[:, k]) for k in range(3)]
            logits = logits + [[its_votes[j, k] @ outputs[k] for k in range(3)] for j in range(6)]
        np.testing.assert_allclose(capsules[sample], outputs, atol=1e-5)
        np.testing.assert_allclose(couplings[sample], weights, atol=1e-5)
    np.testing.assert_allclose(couplings.sum(axis=2), 1, atol=1e-5)


@pytest.mark.parametrize("iterations", [1, 3])
def test_joint_capsules_match_a_plain_loop_over_votes(iterations):
    layer, features = layers.JointCapsules(3, 4, iterations), normal(1, 6, 5)
    layer(features)
    layer.voting.bias.assign(normal(12))
    capsules, log_weights, votes, scores = as_numpy(
        [layer(features), layer.voting(features), layer.scoring(features)]
    )
    for joint in range(3):
        its_votes, logits = votes[0].reshape(6, 3, 4)[:, joint], scores[0, :, joint]
        for _ in range(iterations):
            weights = softmax(logits)
            logits = logits + its_votes @ (weights @ its_votes) / 4
        np.testing.assert_allclose(capsules[0, joint], weights @ its_votes, atol=1e-5)
        np.testing.assert_allclose(np.exp(log_weights[0, joint]), weights, atol=1e-5)


def test_dropout_masks_follow_their_seed_and_keep_the_mean():
    layer = layers.MonteCarloDropout(0.3)
    layer.build((None, 500))
    first, again, other, stream = as_numpy(
        [layer.draw_masks(40, *key) for key in ((1,), (1,), (2,), (1, 1))]
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (first != stream).any()
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.02)
    assert first.mean() == pytest.approx(1, abs=0.02)


def test_plain_fit_learns_the_prior_and_each_log_variance():
    images, targets = keras.Input((4, 4, 2)), keras.Input((3,))
    graphics, weighting = layers.InverseGraphics(3, 6), layers.LogVarianceWeighting()
    capsules, _ = layers.RoutingByAgreement()(graphics(layers.CapsuleEncapsulate(4)(images)))
    guesses = keras.ops.sum(capsules, axis=-1)
    model = keras.Model([images, targets], weighting(keras.ops.square(guesses - targets)))
    model.compile(keras.optimizers.Adam(0.03))
    [before] = as_numpy(graphics.inversion_error())
    model.fit([normal(8, 4, 4, 2), 0.1 * normal(8, 3)], batch_size=2, epochs=15, verbose=0)
    after, *log_variances = as_numpy(
        [graphics.inversion_error(), weighting.log_variance, graphics.prior_weighting.log_variance]
    )
    assert after < 0.1 * before
    assert max(log_variances) < 0.5


def stack(capsules, stages):
    """The capsules after each of `stages`, which are pairs of parents and their size."""
    found = []
    for parents, dim in stages:
        capsules, _ = layers.RoutingByAgreement()(layers.InverseGraphics(parents, dim)(capsules))
        found.append(capsules)
    return found


@pytest.mark.parametrize("scale", [0.01, 1, 100])
@pytest.mark.parametrize(
    ("children", "stages"),
    [(50, [(10, 16)] * 3), (1152, [(32, 8), (16, 16), (10, 16)]), (8, [(64, 4), (4, 32), (8, 8)])],
)
def test_stacked_capsules_start_neither_vanished_nor_saturated(scale, children, stages):
    keras.utils.set_random_seed(0)
    for capsules in as_numpy(stack(layers.squash(scale * normal(4, children, 8)), stages)):
        assert 0.02 < np.linalg.norm(capsules, axis=-1).mean() < 0.2


def test_three_stages_learn_with_default_options():
    keras.utils.set_random_seed(0)
    labels = np.arange(1200) % 4
    inputs = 0.1 * (normal(4, 32)[labels] + 0.5 * normal(1200, 32, seed=1))
    features = keras.Input((32,))
    *_, capsules = stack(layers.CapsuleEncapsulate(4)(features), [(4, 8)] * 3)
    model = keras.Model(features, keras.layers.Dense(4)(keras.layers.Flatten()(capsules)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(inputs[200:], labels[200:], batch_size=10, epochs=3, verbose=0)
    assert np.mean(model.predict_on_batch(inputs[:200]).argmax(axis=1) == labels[:200]) > 0.9


def test_a_model_saved_by_a_release_computes_what_it_did():
    model = keras.saving.load_model(STORED / "two_stages.keras")
    with np.load(STORED / "two_stages.npz") as stored:
        np.testing.assert_allclose(model(stored["inputs"]), stored["outputs"], rtol=1e-4)


def test_weights_without_a_gain_name_the_option(tmp_path):
    plain, default = (
        keras.Sequential([keras.Input((4, 2)), layers.InverseGraphics(3, 5, normalize=normalize)])
        for normalize in (False, True)
    )
    plain.save_weights(tmp_path / "plain.weights.h5")
    with pytest.raises(ValueError, match="normalize=False"):
        default.load_weights(tmp_path / "plain.weights.h5")
