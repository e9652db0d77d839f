import keras
import numpy as np
import pytest
from keras import ops
from scipy.spatial.transform import Rotation

from bcn.layers.geometric import poses
from bcn.layers.geometric.agreement import agreed_feature, agreed_pose
from bcn.layers.geometric.distances import chamfer, farthest_points
from bcn.layers.geometric.objects import half_turns, principal_pose
from tests.layers.geometric.reference import matrix, move, random_poses


def call(function, *arrays):
    tensors = (ops.convert_to_tensor(np.asarray(array, "float32")) for array in arrays)
    return ops.convert_to_numpy(function(*tensors))


@pytest.mark.parametrize("seed", range(3))
def test_poses_act_as_their_matrices(seed):
    rng = np.random.default_rng(seed)
    (first, second), points = random_poses(rng, 2), rng.normal(size=(5, 3))
    composed = matrix(call(poses.compose, first, second))
    np.testing.assert_allclose(composed, matrix(first) @ matrix(second), atol=1e-5)
    moved = call(poses.to_world, first, points)
    np.testing.assert_allclose(moved, move(matrix(first), points), atol=1e-5)
    np.testing.assert_allclose(call(poses.to_local, first, moved), points, atol=1e-5)


def test_matrices_convert_to_quaternions_even_at_half_turns():
    turns = np.vstack([np.eye(4), random_poses(np.random.default_rng(0), 50)[:, 3:]])
    again = call(poses.to_quaternion, matrix(turns)[:, :3, :3])
    np.testing.assert_allclose(np.abs(np.sum(again * turns, axis=1)), 1, atol=1e-5)


def test_random_turns_are_uniform_in_angle_and_rotations_over_all():
    def angles_deg(turns):
        return np.degrees(2 * np.arccos(np.abs(ops.convert_to_numpy(turns)[:, 0])))

    seed = keras.random.SeedGenerator(0)
    turned = angles_deg(poses.random_turns((4000,), 45, seed))
    np.testing.assert_allclose(np.quantile(turned, [0.25, 0.5, 1]), [11.25, 22.5, 45], atol=1.2)
    chance = angles_deg(poses.random_rotations((4000,), seed)).mean() / 180
    assert chance == pytest.approx(1 / 2 + 2 / np.pi**2, abs=0.01)


def test_chamfer_matches_loops():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(7, 3)), rng.normal(size=(4, 3))
    expected = sum(
        np.mean([min(np.sum((x - y) ** 2) for y in other) for x in own])
        for own, other in ((first, second), (second, first))
    )
    assert call(chamfer, first, second) == pytest.approx(expected, rel=1e-5)


def test_farthest_points_on_a_line():
    line = np.outer([1, 2, 10, 6, 0.5], [1, 0, 0])
    assert call(lambda points: farthest_points(points, 4), line)[:, 0].tolist() == [1, 10, 6, 2]


def test_the_four_views_of_the_principal_pose_move_with_the_points():
    rng = np.random.default_rng(0)
    points, motion = rng.normal(size=(30, 3)) * [1, 3, 0.3], matrix(random_poses(rng))
    before, after = (
        matrix(call(principal_pose, cloud)) @ matrix(ops.convert_to_numpy(half_turns(4)))
        for cloud in (points, move(motion, points))
    )
    gaps = np.abs((motion @ before)[:, None] - after).max(axis=(2, 3))
    assert sorted(gaps.argmin(axis=1)) == [0, 1, 2, 3]
    assert gaps.min(axis=1).max() < 1e-4
    assert (np.diff(move(np.linalg.inv(before[0]), points).std(axis=0)) < 0).all()


@pytest.mark.parametrize(("confidence", "expected_deg"), [((1, 1, 1), 0), ((1, 1, 5), 180)])
def test_agreed_pose_averages_one_mode_and_never_two(confidence, expected_deg):
    turns = np.roll(Rotation.from_euler("z", [[-2], [2], [180]], degrees=True).as_quat(), 1, axis=1)
    turns[1] *= -1  # the same rotation
    found = matrix(call(agreed_pose, np.pad(turns, ((0, 0), (3, 0))), confidence))[:3, :3]
    assert np.degrees(Rotation.from_matrix(found).magnitude()) == pytest.approx(
        expected_deg, abs=0.1
    )


def test_training_noise_is_as_wide_as_the_disagreement():
    votes = np.tile([[1, 5], [3, 5]], (4000, 1, 1))
    noisy = call(lambda votes: agreed_feature(votes, keras.random.SeedGenerator(0)), votes)
    np.testing.assert_allclose([noisy.mean(axis=0), noisy.std(axis=0)], [[2, 5], [1, 0]], atol=0.05)
