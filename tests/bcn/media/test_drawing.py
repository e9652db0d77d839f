import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.media.drawing import bone_colour, draw_skeleton
from tests.data.scene import VIEWS

POSE_PX = VIEWS[0].pose_2d_px[0]


def drawn(pose_px, side_px=1000):
    image = np.zeros((side_px, side_px, 3), np.uint8)
    draw_skeleton(image, pose_px)
    return image


def test_each_side_has_its_own_colour():
    image, colours = drawn(POSE_PX), set()
    for name in ("left_ankle", "right_ankle", "head"):
        x, y = POSE_PX[SKELETON.index(name)].astype(int)
        assert tuple(image[y, x]) == bone_colour(SKELETON.index(name))
        colours.add(tuple(image[y, x]))
    assert len(colours) == 3


def test_lines_widen_with_the_person():
    assert drawn(2 * POSE_PX, 2000).any(-1).sum() > 3 * drawn(POSE_PX).any(-1).sum()


def test_unknown_joints_are_left_out():
    pose_px = POSE_PX.copy()
    pose_px[3], pose_px[6] = np.nan, 1e30
    assert 0 < drawn(pose_px).sum() < drawn(POSE_PX).sum()
    assert not drawn(POSE_PX * np.nan).any()
