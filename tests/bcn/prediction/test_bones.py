import numpy as np
import pytest

import bcn
from bcn.body.skeleton import SKELETON
from tests.bcn.prediction.rectangles import rectangle_engine, scene, use
from tests.bcn.toys import standing_mm

PARENTS, CHILDREN = np.transpose(SKELETON.bones)
FRAME_COUNT = 12


def predict_with_short_bone(monkeypatch, joint, short_frames, **options):
    """Return the network's poses and the predicted ones, with one bone at a quarter in some."""
    raw_mm = np.tile(standing_mm(), (FRAME_COUNT, 1, 1))
    for index in SKELETON.indices(joint):
        moved = [index, *CHILDREN[index == PARENTS]]
        raw_mm[np.ix_(short_frames, moved)] -= 0.75 * (
            raw_mm[0, index] - raw_mm[0, SKELETON.parents[index]]
        )
    frame = 0
    use(monkeypatch, lambda *inputs: rectangle_engine(*inputs) | {"pose_3d_mm": raw_mm[[frame]]})
    follower, poses_mm = bcn.Predictor().follow(**options), []
    for frame in range(FRAME_COUNT):
        [pose] = follower.push(scene((175, 45, 50, 150)), frame / 10)
        poses_mm.append(pose.pose_3d_mm)
    return raw_mm, np.array(poses_mm)


def get_bones_mm(poses_mm):
    return poses_mm[:, CHILDREN] - poses_mm[:, PARENTS]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(
    ("joint", "short_frames"),
    [("right_wrist", [5, 6, 7]), ("left_knee", [0, 1, 2, 3]), ("head", [8]), ("wrist", [0, 1])],
)
def test_video_bone_stays_near_its_median(monkeypatch, joint, short_frames, smooth):
    _, poses_mm = predict_with_short_bone(monkeypatch, joint, short_frames, smooth=smooth)
    lengths_mm = np.linalg.norm(get_bones_mm(poses_mm), axis=-1)
    assert (lengths_mm / np.median(lengths_mm, axis=0)).min() > 0.65


def test_bone_constraint_changes_only_length_of_short_bone(monkeypatch):
    raw_mm, poses_mm = predict_with_short_bone(monkeypatch, "left_knee", [5])
    expected_mm = get_bones_mm(raw_mm)
    expected_mm[5, SKELETON.index("left_knee") == CHILDREN] *= 0.8 / 0.25
    np.testing.assert_allclose(get_bones_mm(poses_mm), expected_mm, atol=2)
