import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from bcn.body.crop import box_around, crop, from_crop, to_crop, window_around


def test_the_window_is_a_square_with_a_margin():
    box = box_around(np.array([[10.0, 20], [30, 120], [15, 50]]))
    np.testing.assert_allclose(box, [10, 20, 20, 100])
    np.testing.assert_allclose(window_around(box), [-40, 10, 120])


def test_points_go_to_the_crop_and_back():
    points = np.random.default_rng(0).uniform(-50, 900, (6, 17, 2))
    windows = window_around(box_around(points))
    shares = to_crop(points, windows)
    assert np.abs(shares - 0.5).max() == pytest.approx(0.5 / 1.2)
    np.testing.assert_allclose(from_crop(shares, windows), points)


@pytest.mark.parametrize("side_px", [30, 64, 100, 150, 333, 700])
@pytest.mark.parametrize("seed", range(3))
def test_pixels_land_where_their_points_do(side_px, seed):
    random = np.random.default_rng(seed)
    point = random.uniform(150, 250, 2)
    window = np.array([*(point - side_px * random.uniform(0.3, 0.7, 2)), side_px])
    y, x = np.mgrid[:400, :400] + 0.5
    spot = np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / (2 * (side_px / 25) ** 2))
    image = np.rint(255 * spot).astype(np.uint8)[..., None].repeat(3, axis=-1)
    found = np.array(center_of_mass(crop(image, window, 64)[..., 0]))[::-1] + 0.5
    np.testing.assert_allclose(found, 64 * to_crop(point[None], window)[0], atol=0.05)


def test_past_the_edge_is_black():
    white = np.full((100, 100, 3), 255, np.uint8)
    image = crop(white, np.array([-50.0, 0, 100]), 10)
    assert (image[:, :5] == 0).all()
    assert (image[:, 5:] == 255).all()
    assert not crop(white, np.array([500.0, -500, 100]), 10).any()


def test_a_large_reduction_does_not_alias():
    stripes = np.zeros((1000, 1000, 3), np.uint8)
    stripes[:, ::2] = 255
    np.testing.assert_allclose(crop(stripes, np.array([100.3, 100, 530]), 64), 128, atol=8)
