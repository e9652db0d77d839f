import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.readers.cameras import find_rig, read_rig
from bcn.data.readers.tree import scan
from tests.data import layouts
from tests.data.scene import VIEWS

WRITERS = {
    "metadata.xml": layouts.write_metadata,
    "camera-parameters.json": layouts.write_karfly,
    "cameras.pkl": layouts.write_mmpose_cameras,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_convention_gives_the_same_cameras(name, tmp_path):
    calibration = read_rig(WRITERS[name](tmp_path / name))
    for view in VIEWS:
        camera = calibration.camera(view.key.subject, view.camera_id)
        np.testing.assert_allclose(camera.from_world(view.world_mm), view.camera_mm, atol=1e-6)
        np.testing.assert_allclose(camera.project(view.camera_mm), view.pose_2d_px, atol=1e-6)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_calibration_is_named(name, tmp_path):
    layouts.cut_short(WRITERS[name](tmp_path / name))
    with pytest.raises(InputError, match=name):
        read_rig(tmp_path / name)


def test_a_calibration_beside_the_source_is_found(tmp_path):
    path = layouts.write_metadata(tmp_path / "metadata.xml")
    (tmp_path / "extracted").mkdir()
    assert find_rig(scan(tmp_path / "extracted")).files == (path,)
