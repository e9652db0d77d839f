import numpy as np
import pytest

from bcn.body import crop
from bcn.body.turns import turn_matrix, turns_to_upright
from tests.bcn.toys import standing_px


@pytest.mark.parametrize("turns", range(4))
def test_points_turn_as_numpy_turns_an_image(turns):
    image = np.zeros((5, 5))
    image[0, 1] = 1
    x, y = (turn_matrix(turns)[:2, :2] @ [-1, -2]).round().astype(int) + 2
    assert np.rot90(image, turns)[y, x] == 1


@pytest.mark.parametrize(("turns", "needed"), [(0, 0), (0.5, 0), (0.8, 3), (2, 2), (3.2, 1)])
def test_a_person_is_turned_upright_even_without_legs(turns, needed):
    pose = standing_px() @ turn_matrix(turns)[:2, :2].T
    assert turns_to_upright(pose) == needed
    pose[:7] = np.nan
    assert turns_to_upright(pose) == needed
    assert turns_to_upright(np.full((17, 2), np.nan)) == 0


def test_the_box_of_a_cut_body_reaches_the_cut():
    pose = standing_px()
    x, y, _, height = crop.box_within(crop.along_bones(pose), np.array([-999, -999, 999, 30]))
    assert (x, y) == tuple(pose.min(axis=0))
    assert 22 < y + height <= 30
