import numpy as np
import pytest

from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.body.turns import turn_matrix
from bcn.prediction.sighting import Sighting, View
from tests.bcn.toys import standing_mm

WINDOW, EDGES = np.array([50.0, 20.0, 200.0]), np.array([0, 0, 300, 240])
WRIST, ANKLE = SKELETON.index("left_wrist"), SKELETON.index("left_ankle")


def outputs(pose_mm, **changes):
    """What a perfect model gives for a crop of 100 pixels."""
    return {
        "pose_2d_px": 50 + pose_mm[:, :2] / 20,
        "pose_3d_mm": pose_mm,
        "raw_covariance_mm2": np.tile(100.0 * np.eye(3), (17, 1, 1)),
        "person_probability": np.array(0.9),
        "in_view": np.ones(17),
        "miss_2d_px": np.ones(17),
    } | changes


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_or_mirrored_look_is_put_back(turns, mirrored):
    seen_mm = standing_mm() @ turn_matrix(turns).T
    seen_mm = seen_mm[SKELETON.mirror] * [-1, 1, 1] if mirrored else seen_mm
    sighting = Sighting.of(outputs(seen_mm), 100, View(WINDOW, turns, mirrored), EDGES)
    np.testing.assert_allclose(sighting.pose_3d_mm, standing_mm(), atol=1e-6)
    np.testing.assert_allclose(sighting.pose_2d_px, standing_mm()[:, :2] / 10 + [150, 120])
    assert sighting.next_view().turns == 0


def test_disagreement_widens_only_its_own_joint():
    other_mm = standing_mm()
    other_mm[WRIST, 2] += 300
    first, second = (
        Sighting.of(outputs(mm), 100, View(WINDOW), EDGES) for mm in (standing_mm(), other_mm)
    )
    spread_mm = first.merged(second).spread_mm
    assert spread_mm[WRIST] == pytest.approx(np.sqrt(100 + 150**2 / 3))
    np.testing.assert_allclose(np.delete(spread_mm, WRIST), 10)


def test_a_joint_that_the_picture_cuts_off_is_placed_outside_it():
    unseen = outputs(standing_mm(), in_view=1.0 * (np.arange(17) != ANKLE))
    edges = np.array([0, 0, 300, 215])
    sighting = Sighting.of(unseen, 100, View(WINDOW), edges).with_unseen_joints_outside()
    inside = crop.within(sighting.pose_2d_px, edges)
    assert np.flatnonzero(~inside).tolist() == [ANKLE]
    np.testing.assert_array_equal(sighting.visible > 0.5, inside)
