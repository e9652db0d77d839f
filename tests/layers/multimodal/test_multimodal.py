import numpy as np
import pytest
from scipy.special import expit, softmax

from bcn.layers.multimodal import (
    CrossModalTransformer,
    FeaturePresence,
    MultimodalRouting,
    MultimodalSequenceEncoder,
    MultimodalVectorEncoder,
)
from tests.layers.attention.reference import normalize, randomize, route
from tests.layers.contract import as_numpy, check_layer_contract


def arrays(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype("float32") for shape in shapes]


def randomized(layer, *inputs):
    layer(*inputs)
    randomize(layer, np.random.default_rng(1))
    return layer


@pytest.mark.parametrize(
    ("layer_class", "options", "inputs"),
    [
        (FeaturePresence, {"dim": 3}, arrays((2, 7, 4))),
        (MultimodalRouting, {"concepts": 3, "dim": 4, "iterations": 2}, arrays((2, 7, 5), (2, 7))),
        (MultimodalVectorEncoder, {"width": 4}, [arrays((2, 3), (2, 2), (2, 5))]),
        (CrossModalTransformer, {"depth": 1, "heads": 2}, arrays((2, 3, 4), (2, 5, 4))),
        (
            MultimodalSequenceEncoder,
            {"width": 4, "depth": 1, "heads": 1},
            [arrays((2, 3, 2), (2, 2, 3))],
        ),
    ],
)
def test_contract(layer_class, options, inputs):
    check_layer_contract(layer_class, options, *inputs)


@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_routing_matches_loops(iterations):
    features, scores = arrays((2, 7, 5), (2, 7))
    presence = expit(scores)
    layer = randomized(MultimodalRouting(3, 4, iterations), features, presence)
    kernel, read_out, *bias = layer.get_weights()
    votes = np.array([[features[1, i] @ kernel[i, :, j] for j in range(3)] for i in range(7)])
    concepts = votes.sum(axis=0) / 3  # without the presence
    for _ in range(iterations):
        concepts, couplings = route(votes, concepts, presence[1])
    if not iterations:
        couplings, concepts = 1 / 3, sum(presence[1, i] * votes[i] / 3 for i in range(7))
    logits = np.array([read_out[j] @ concepts[j] for j in range(3)]) + sum(bias)
    found = as_numpy(layer(features, presence))
    for output, expected in zip(found, (logits, concepts, couplings), strict=False):
        np.testing.assert_allclose(output[1], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_contributions_sum_to_the_logit_and_weights_to_the_presence(seed):
    count, concepts, iterations = np.random.default_rng(seed).integers(2, 8, 3).tolist()
    features, scores = arrays((4, count, 5), (4, count), seed=seed)
    presence = expit(scores)
    layer = randomized(MultimodalRouting(concepts, 4, iterations), features, presence)
    logits, _, couplings, contributions = as_numpy(layer(features, presence))
    np.testing.assert_allclose(contributions.sum(axis=1), logits, atol=1e-4)
    np.testing.assert_allclose((presence[..., None] * couplings).sum(axis=2), presence, atol=1e-5)


def test_each_feature_has_its_own_affine_map():
    (encodings,) = arrays((2, 3, 4))
    layer = randomized(FeaturePresence(5), encodings)
    (kernel, bias), (features, presence) = layer.get_weights(), as_numpy(layer(encodings))
    for i in range(3):
        mapped = encodings[:, i] @ kernel[i] + bias[i]
        np.testing.assert_allclose(features[:, i], mapped[:, :5], atol=1e-5)
        np.testing.assert_allclose(presence[:, i], expit(mapped[:, 5]), atol=1e-5)


def test_vector_encoder_matches_loops():
    inputs = arrays((2, 3), (2, 2), (2, 5))
    layer = randomized(MultimodalVectorEncoder(4), inputs)
    t, a, v = inputs
    for index, subset in enumerate([[t], [a], [v], [t, a], [a, v], [v, t], [t, a, v]]):
        kernel, bias = layer.networks[index].get_weights()
        expected = np.maximum(np.hstack(subset) @ kernel + bias, 0)
        np.testing.assert_allclose(as_numpy(layer(inputs))[0][:, index], expected, atol=1e-5)


def embed(sequence):
    half = sequence.shape[1] // 2
    embedded = np.sqrt(2 * half) * sequence
    for step in np.flatnonzero(sequence[:, 0]):
        angles = [(step + 1) * 10000 ** (-k / (half - 1)) for k in range(half)]
        embedded[step] += np.r_[np.sin(angles), np.cos(angles)]
    return embedded


def transform_every_step(layer, target, source=None):
    """The published encoder, with all its queries and its mask, for one sample."""
    hidden = embed(target)
    for block in layer.blocks:
        wq, bq, wk, bk, wv, bv, wo, bo = block.attention.get_weights()
        queries, keys = (
            np.array([normalize(row, block.attention_norm) for row in rows])
            for rows in (hidden, hidden if source is None else embed(source))
        )
        for step, query in enumerate(queries):
            seen = keys[: step + abs(len(keys) - len(queries)) + 1]
            for head in range(layer.heads):
                scores = (seen @ wk[:, head] + bk[head]) @ (query @ wq[:, head] + bq[head])
                attention = softmax(scores / np.sqrt(wq.shape[-1]))
                hidden[step] += attention @ (seen @ wv[:, head] + bv[head]) @ wo[head]
            hidden[step] += bo
            (w1, b1), (w2, b2) = block.widen.get_weights(), block.narrow.get_weights()
            wide = np.maximum(normalize(hidden[step], block.feed_norm) @ w1 + b1, 0)
            hidden[step] += wide @ w2 + b2
    return normalize(hidden[-1], layer.normalization)


@pytest.mark.parametrize("source_steps", [None, 2, 6])
def test_transformer_matches_one_that_computes_every_step(source_steps):
    inputs = arrays(*((1, steps, 6) for steps in (4, source_steps) if steps))
    for sequence in inputs:
        sequence[:, 0] = 0  # padding
    layer = randomized(CrossModalTransformer(3, 2), *inputs)
    expected = transform_every_step(layer, *(sequence[0] for sequence in inputs))
    np.testing.assert_allclose(as_numpy(layer(*inputs))[0][0], expected, atol=1e-4)


def test_sequence_encoder_matches_loops():
    inputs = arrays((1, 3, 2), (1, 5, 3), (1, 2, 4))
    layer = randomized(MultimodalSequenceEncoder(4, 1, 2), inputs)
    t, a, v = (x[0] @ p.kernel.numpy() for x, p in zip(inputs, layer.projections, strict=True))
    streams = [(t,), (a,), (v,), (t, a), (a, v), (v, t), (a, t), (v, a), (t, v)]
    encoded = [
        transform_every_step(n, *s) for n, s in zip(layer.transformers, streams, strict=True)
    ]
    kernel, bias = layer.join.get_weights()
    expected = [*encoded[:6], np.hstack(encoded[6:]) @ kernel + bias]
    np.testing.assert_allclose(as_numpy(layer(inputs))[0][0], expected, atol=1e-4)
