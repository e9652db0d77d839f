"""Every layout of the same scene gives the same samples, which are the scene's true ones."""

from functools import partial

import numpy as np
import pytest

from bcn.data.prepare import REPORT, prepare
from tests.data import layouts
from tests.data.scene import VIEWS

WORLD, MONO, D2 = "D3_Positions", "D3_Positions_mono", "D2_Positions"
official = layouts.write_official
# Each with how far its body frame may be off, in mm: without a calibration, up is approximate.
LAYOUTS = {
    "official": (official, 0.01),
    "official, flattened, no metadata": (partial(official, tree="flattened", metadata=False), 0.01),
    "official, by archive, world": (partial(official, tree="by archive", kinds=[WORLD]), 0.01),
    "official, mono and 2D": (partial(official, kinds=[MONO, D2]), 0.01),
    "official, mono alone": (partial(official, kinds=[MONO], metadata=False), 10),
    "official, world and 2D alone": (partial(official, kinds=[WORLD, D2], metadata=False), 0.01),
    "Moon": (layouts.write_moon, 0.01),
    "Moon, t is the position": (partial(layouts.write_moon, t_is_position=True), 0.01),
    "mmpose": (layouts.write_mmpose, 0.01),
    "h36m-fetch": (layouts.write_fetch, 10),
    "authors": (layouts.write_authors, 0.01),
}


def true_crop(view, frame):
    """The 2D pose as a share of the crop, and the crop by nearest-pixel sampling."""
    points = view.true_2d_px[frame]
    side = 1.2 * np.ptp(points, axis=0).max()
    corner = (points.min(axis=0) + points.max(axis=0) - side) / 2
    x, y = (corner[:, None] + side * (np.arange(256) + 0.5) / 256).astype(int)
    return (points - corner) / side, view.image(frame)[y][:, x]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gives_the_true_samples(layout, tmp_path):
    write, body_tolerance_mm = LAYOUTS[layout]
    dataset = prepare(write(tmp_path / "source"), tmp_path / "out")

    assert set(dataset.clips) == {view.key for view in VIEWS}
    assert sorted(dataset.description.axes) == ["body", "camera"]
    assert dataset.description.name.startswith(f"part of Human3.6M ({len(dataset)} frames, ")
    assert not dataset.description.complete_human36m
    assert "Look at" not in (tmp_path / "out" / REPORT).read_text()
    for view in VIEWS:
        indices = np.flatnonzero(dataset.clip_of_sample == dataset.clips.index(view.key))
        labels = dataset.labels[indices]
        frames = [frame for frame in view.kept if frame % 5 == 0 or layout != "authors"]
        assert labels["frame"].tolist() == frames
        assert labels["training"].tolist() == [frame % 5 == 0 for frame in frames]
        camera_mm = view.camera_mm[frames]
        np.testing.assert_allclose(labels["pose_camera_mm"], camera_mm - camera_mm[:, :1], atol=1)
        np.testing.assert_allclose(
            labels["pose_body_mm"], view.body_mm[frames], atol=body_tolerance_mm
        )
        for row, image in zip(labels, dataset.images(indices), strict=True):
            pose_2d, expected = true_crop(view, row["frame"])
            np.testing.assert_allclose(row["pose_2d"], pose_2d, atol=0.002)
            # Neighbouring frames differ by 25 grey levels, and a spot from its ground by over 60.
            difference = np.abs(image.astype(int) - expected).mean(axis=-1)
            assert difference.mean() < 4
            assert np.mean(difference > 60) < 0.003
