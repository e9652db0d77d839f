import numpy as np
from scipy.linalg import fractional_matrix_power
from scipy.spatial.transform import Rotation

from bcn.layers.geometric import AxesAgreement, poses
from tests.layers.contract import as_numpy, check_layer_contract
from tests.layers.geometric.reference import matrix, perceptron, random_poses
from tests.layers.geometric.test_capsules import assert_close, capsules, randomized, turns


def inputs(rng):
    return capsules(rng, 2, 6), random_poses(rng, 2), turns(rng, 2, 3)


def nearest(axes):
    return Rotation.align_vectors(axes.T, np.eye(3))[0].as_matrix()


def test_contract():
    check_layer_contract(
        AxesAgreement, {"features": 3, "width": 4}, *inputs(np.random.default_rng(0))
    )


def test_nearest_rotation_matches_scipy():
    matrices = np.random.default_rng(0).normal(size=(20, 3, 3)).astype("float32")
    [found] = as_numpy(poses.to_matrix(poses.nearest_rotation(matrices)))
    assert_close(found, [nearest(each) for each in matrices])


def test_axes_agreement_matches_loops():
    rng, layer = np.random.default_rng(0), AxesAgreement(3, 8, steps=2)
    given = inputs(rng)
    pose, feature, votes = (output[1] for output in randomized(layer, rng, *given))
    parts, start, its_turns = (array[1] for array in given)
    centred = parts[:, :3] - parts[:, :3].mean(axis=0)
    white = centred @ fractional_matrix_power(centred.T @ centred / 6 + 1e-4 * np.eye(3), -0.5)

    def look(embed, project, view):
        seen = [
            [
                *(p[:3] - start[:3]) @ view / 0.4,
                *(matrix(p)[:3, :3].T @ view).flat,
                *p[7:],
                *w @ view,
            ]
            for p, w in zip(parts, white, strict=True)
        ]
        return perceptron(project, perceptron(embed, np.array(seen)).clip(0).mean(axis=0))

    views = [(matrix(start) @ matrix(np.r_[0, 0, 0, turn]))[:3, :3] for turn in its_turns]
    for found in votes:
        axes = [v @ look(layer.pose_embed, layer.pose_project, v).reshape(3, 3) for v in views]
        assert_close(found, axes)
        views = list(map(nearest, axes))
    agreed = nearest(np.mean(axes, axis=0))
    assert_close(matrix(pose)[:3], np.c_[agreed, start[:3]])
    assert_close(feature, look(layer.feature_embed, layer.feature_project, agreed))
