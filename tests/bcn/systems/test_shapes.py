import json

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.transform import Rotation
from scipy.special import log_softmax

from bcn.cli.main import main
from bcn.data.systems.clouds import procedural_clouds
from bcn.layers.geometric import poses
from bcn.systems.shapes import scores
from bcn.systems.shapes.config import Objects, Parts
from bcn.systems.shapes.models import ObjectModel, PartModel, contrastive_loss, part_set_distance

TINY = [
    "procedural_shapes=3",
    "parts.points=32",
    "parts.count=3",
    "parts.rounds=1",
    "parts.width=4",
    "parts.grid=2",
    "objects.width=4",
    "objects.steps=1",
    *(
        f"{name}.{text}"
        for name in ("recipe", "part_recipe")
        for text in ("xla=false", "validations=1")
    ),
]


def poses_of(rotations):
    return np.pad(np.roll(rotations.as_quat(), 1, axis=1), ((0, 0), (3, 0)))


def test_rotation_error_is_the_angle_over_pi_whatever_the_own_axes():
    rng = np.random.default_rng(0)
    views = scores.two_views(np.zeros((3, 4, 3)), rng)
    own_axes = Rotation.from_quat(rng.normal(size=(3, 4)))
    slip = Rotation.from_euler("y", [[0], [45], [180]], degrees=True)
    found = [views[0].rotations * own_axes, views[1].rotations * own_axes * slip]
    errors = scores.rotation_errors(views, list(map(poses_of, found)))
    np.testing.assert_allclose(errors, [0, 0.25, 1], atol=1e-6)


@pytest.mark.parametrize(("same_points", "shared"), [(False, 0), (True, 20)])
def test_views_share_points_only_when_asked(same_points, shared):
    rng = np.random.default_rng(0)
    views = scores.two_views(rng.normal(size=(1, 20, 3)), rng, same_points)
    first, second = (view.rotations.inv().apply(view.points[0]) for view in views)
    assert (np.abs(first[:, None] - second).max(axis=2) < 1e-5).sum() == shared


def test_the_baseline_is_perfect_on_shared_points():
    clouds = procedural_clouds(3, "test").points[:, :300]
    views = scores.two_views(clouds, np.random.default_rng(0), same_points=True)
    poses = [scores.pca_poses(view.points) for view in views]
    found = scores.score(views, poses, [scores.distance_histograms(view.points) for view in views])
    np.testing.assert_allclose(found, [[0, 1, 0]] * 3, atol=1e-4)


def test_retrieval_ranks_give_no_credit_for_ties():
    database = np.array([[0.0], [1], [5]])
    assert scores.retrieval_ranks(database, np.array([[0.1], [0.2], [-1]])).tolist() == [1, 2, 3]
    assert scores.retrieval_ranks(database * 0, database * 0).tolist() == [3, 3, 3]


def test_sets_of_parts_have_no_order():
    patches = np.random.default_rng(0).normal(size=(1, 4, 5, 3)).astype("float32")
    assert float(part_set_distance(patches, patches[:, ::-1, ::-1])[0]) == 0
    assert float(part_set_distance(patches, patches.reshape(1, 5, 4, 3))[0]) > 0.1


def test_contrastive_loss_matches_loops():
    first, second = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")
    terms = [
        log_softmax([-np.sum((query - row) ** 2) for row in database])[own]
        for queries, database in ((first, second), (second, first))
        for own, query in enumerate(queries)
    ]
    assert float(contrastive_loss(first, second)) == pytest.approx(-np.mean(terms), rel=1e-5)


def test_axis_votes_learn_from_the_other_half_even_half_a_turn_away():
    model = ObjectModel(Objects(votes="axes", width=4), PartModel(Parts(width=4)))
    pose = np.eye(7, dtype="float32")[None, [3, 6]]  # no turn, and half a turn about z
    votes = tf.Variable(poses.to_matrix(pose[..., 3:])[:, :, None, None])
    with tf.GradientTape() as tape:
        loss = model._disagreement(pose, votes)
    slope = tape.gradient(loss, votes)[0, 0, 0, 0]
    np.testing.assert_allclose(slope, np.diag([2, 2, 0]) / 3, atol=1e-6)


def test_command_trains_and_the_saved_run_scores_the_same(tmp_path):
    options = ["--steps=2", "--batch-size=2", *(f"--set={text}" for text in TINY)]
    assert main(["shapes", "--out", str(tmp_path), "--draws=2", *options]) == 0
    assert main(["shapes", "--model", str(tmp_path), "--draws=2"]) == 0
    first, again = (
        json.loads((folder / "metrics.json").read_text())
        for folder in (tmp_path, tmp_path / "on-procedural")
    )
    assert first == again
    assert list(first["settings"])[:7] == [*"ABCDE", "own x1", "own x2"]
    table = np.genfromtxt(tmp_path / "shapes.csv", delimiter=",", names=True, max_rows=3)
    asymmetric = table["rotation_error"][table["symmetric"] == 0]
    assert first["symmetric_shapes"] == 3 - len(asymmetric)
    assert first["settings"]["A"]["asymmetric_rotation_error"] == pytest.approx(
        asymmetric.mean(), abs=1e-3
    )
    with np.load(tmp_path / "capsules.npz") as capsules:
        np.testing.assert_allclose(np.linalg.norm(capsules["poses"][:, 3:], axis=1), [1] * 3, 1e-5)
    assert all((tmp_path / f"{n}.png").exists() for n in ("parts", "reconstructions", "aligned"))

    learned = procedural_clouds(3, "train").points
    np.savez(tmp_path / "own.npz", points=[*learned, *learned[:2, :, ::-1]], names=list("abcde"))
    data = f"--data={tmp_path / 'own.npz'}"
    assert main(["shapes", "--model", str(tmp_path), "--draws=1", data]) == 0
    scored = (tmp_path / "on-own" / "shapes.csv").read_text().splitlines()[1:]
    assert {line[0] for line in scored} == {"d", "e"}
    with np.load(tmp_path / "on-own" / "capsules.npz") as capsules:
        assert capsules["names"].tolist() == list("abcde")
