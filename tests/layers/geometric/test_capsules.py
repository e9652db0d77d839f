import keras
import numpy as np
import pytest

from bcn.layers.geometric import (
    FoldingDecoder,
    MultiViewAgreement,
    ObjectToParts,
    PartsToObject,
    PointsToParts,
    poses,
)
from tests.layers.contract import as_numpy, check_layer_contract
from tests.layers.geometric import reference
from tests.layers.geometric.reference import matrix, move, random_poses


def points(rng, *shape):
    return rng.normal(0, 0.5, (*shape, 3)).astype("float32")


def capsules(rng, *shape):
    return np.concatenate([random_poses(rng, *shape), points(rng, *shape)], axis=-1)


def turns(rng, *shape):
    return random_poses(rng, *shape)[..., 3:]


def randomized(layer, rng, *inputs):
    layer.build(inputs[0].shape)
    layer.set_weights([rng.normal(0, 0.25, weight.shape) for weight in layer.weights])
    return as_numpy(layer(*inputs))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=5e-4)


_RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("layer_class", "options", "inputs"),
    [
        (FoldingDecoder, {"grid": 2, "width": 4}, [capsules(_RNG, 2, 3)]),
        (ObjectToParts, {"parts": 3, "part_features": 2, "width": 4}, [capsules(_RNG, 2)]),
        (
            MultiViewAgreement,
            {"features": 3, "embed_widths": (4,), "project_width": 4},
            [points(_RNG, 2, 5), random_poses(_RNG, 2), turns(_RNG, 2, 2)],
        ),
        (
            PointsToParts,
            {"features": 2, "rounds": 1, "neighbours": 4, "grid": 2, "width": 4, "sigma": 1.0},
            [points(_RNG, 2, 9), random_poses(_RNG, 2, 3), turns(_RNG, 2, 3, 2)],
        ),
        (
            PartsToObject,
            {"features": 3, "width": 4},
            [capsules(_RNG, 2, 2, 3), random_poses(_RNG, 2, 2), turns(_RNG, 2, 2, 2)],
        ),
    ],
)
def test_contract(layer_class, options, inputs):
    check_layer_contract(layer_class, options, *inputs)


@pytest.mark.parametrize("elements", [points, capsules])
def test_agreement_matches_loops(elements):
    rng, layer = np.random.default_rng(0), MultiViewAgreement(3, (5, 6), 7, steps=2, extent=0.5)
    inputs = [elements(rng, 2, 6), random_poses(rng, 2), turns(rng, 2, 3), rng.random((2, 6), "f4")]
    votes, *others = randomized(layer, rng, *inputs)
    members, pose, views, weights = (array[1] for array in inputs)
    expected = reference.agreement(layer, members, matrix(pose), views, weights)
    for found, value in zip((matrix(votes), *others), expected, strict=True):
        assert_close(found[1], value)


@pytest.mark.parametrize("neighbours", [None, 5])
def test_points_to_parts_matches_loops(neighbours):
    rng = np.random.default_rng(0)
    layer = PointsToParts(3, rounds=2, sigma=1.0, neighbours=neighbours, grid=2, width=8)
    inputs = [points(rng, 2, 12), random_poses(rng, 2, 3), turns(rng, 2, 3, 2)]
    parts, patches, routing = randomized(layer, rng, *inputs)
    expected, expected_routing = reference.points_to_parts(layer, *(array[1] for array in inputs))
    assert_close(routing[1], expected_routing)
    for part, patch, (pose, feature) in zip(parts[1], patches[1], expected, strict=True):
        assert_close(matrix(part), pose)
        assert_close(part[7:], feature)
        assert_close(patch, reference.fold(layer.decoder, pose, feature))


def test_parts_to_object_pools_the_votes_of_all_draws():
    rng, layer = np.random.default_rng(0), PartsToObject(3, 8)
    inputs = [capsules(rng, 2, 3, 4), random_poses(rng, 2, 3), turns(rng, 2, 3, 2)]
    _, features, rotation = randomized(layer, rng, *inputs)
    draws = [
        reference.agreement(layer.encoder, parts, matrix(start), views, np.ones(4))
        for parts, start, views in zip(*(array[1] for array in inputs), strict=True)
    ]
    votes, expected, confidence = map(np.concatenate, zip(*draws, strict=True))
    assert_close(features[1], expected)
    assert_close(rotation[1], np.average(votes[:, :3, :3], axis=0, weights=confidence))


def test_object_to_parts_matches_loops():
    rng, layer = np.random.default_rng(0), ObjectToParts(4, 2, 8)
    objects = capsules(rng, 2)
    (parts,) = randomized(layer, rng, objects)
    heads = reference.perceptron(layer.heads, objects[1, 7:]).reshape(4, 9) + np.eye(9)[3]
    assert_close(matrix(parts[1]), matrix(objects[1]) @ matrix(heads))
    assert_close(parts[1, :, 7:], heads[:, 7:])


@pytest.mark.parametrize("seed", range(3))
def test_poses_move_with_a_rigid_motion_while_features_stay(seed):
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    to_parts, to_object = PointsToParts(3, 2, 1.0, 12, 2, 8), PartsToObject(4, 8, steps=2)
    cloud, motion = points(rng, 2, 30), random_poses(rng)
    starts, views = random_poses(rng, 2, 5), turns(rng, 2, 5, 3)

    def encode(cloud, starts):
        parts, _, routing = as_numpy(to_parts(cloud, starts[:, :4], views[:, :4]))
        pose, features, _ = as_numpy(to_object(parts[:, None], starts[:, 4:], views[:, 4:]))
        return [matrix(parts), matrix(pose)], [parts[..., 7:], routing, features]

    before = encode(cloud, starts)
    after = encode(
        move(matrix(motion), cloud).astype("f4"), *as_numpy(poses.compose(motion, starts))
    )
    for old, new in zip(before[0], after[0], strict=True):
        assert_close(new, matrix(motion) @ old)
    for old, new in zip(before[1], after[1], strict=True):
        assert_close(new, old)


def test_an_element_of_weight_zero_is_absent():
    rng, layer = np.random.default_rng(0), MultiViewAgreement(3)
    cloud, pose, views = points(rng, 1, 6), random_poses(rng, 1), turns(rng, 1, 2)
    weighted = randomized(layer, rng, cloud, pose, views, np.float32([[1, 1, 1, 0, 0, 0]]))
    for found, expected in zip(weighted, as_numpy(layer(cloud[:, :3], pose, views)), strict=True):
        assert_close(found, expected)
