"""What `bcn predict` writes can be given back as labels."""

import numpy as np
import pytest

from bcn.body.geometry import AXES
from bcn.core.errors import InputError
from bcn.data.prepare import REPORT, prepare
from bcn.prediction.records import header, write_records
from tests.data.layouts import joints_px, put
from tests.data.scene import VIEWS

VIEW = VIEWS[0]
POSE_MM = VIEW.camera_mm[0] - VIEW.camera_mm[0, 0]
TABLES = ["poses.csv", "poses.json"]


def record(file, **changes):
    return {
        **{"file": file, "frame": 0, "person": 0, "person_found": True, "box_xywh": [1, 2, 30, 40]},
        **{"pose_3d_mm": POSE_MM.tolist(), "pose_2d_px": VIEW.pose_2d_px[0].tolist()},
        **{"radius_mm": [50] * 17, "score": 0.9, "visible": [True] * 17, **changes},
    }


def write(folder, records, axes="camera"):
    write_records(folder, header(AXES[axes]), records, {"skipped": []}, "radius_mm")
    return folder


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("results", "where", "working"),
    [
        ("far/away", {"path": "../../photos/=a.jpg"}, "far"),
        ("photos/out/1", {}, "."),
        ("far/away", {}, "photos"),
    ],
    ids=["by its path", "above the results", "in the working folder"],
)
def test_poses_round_trip(table, results, where, working, tmp_path, monkeypatch):
    put(tmp_path / "photos/=a.jpg", VIEW.jpeg(0))
    nobody = record("b.jpg", person_found=False, pose_3d_mm=None, pose_2d_px=None)
    folder = write(tmp_path / results, [record("=a.jpg", **where), nobody, record("c.mp4")])
    monkeypatch.chdir(tmp_path / working)
    dataset = prepare(folder / table, tmp_path / "out")
    np.testing.assert_allclose(dataset.poses_mm("camera"), [POSE_MM], atol=0.01)
    np.testing.assert_allclose(joints_px(dataset), VIEW.pose_2d_px[:1], atol=0.01)
    assert "model-labelled" in dataset.description.notes[0]
    assert "c.mp4: frames of a video cannot be labels" in (dataset.folder / REPORT).read_text()


def test_a_later_page_is_not_taken_for_the_first(tmp_path):
    put(tmp_path / "a.tif", VIEW.jpeg(0))
    with pytest.raises(InputError, match="Save them as images"):
        prepare(write(tmp_path, [record("a.tif", frame=1)]) / "poses.csv", tmp_path / "out")


def test_a_file_that_could_be_either_of_two_is_refused(tmp_path):
    put(tmp_path / "a.jpg", "")
    put(tmp_path / "photos/a.jpg", "")
    with pytest.raises(InputError, match="could be"):
        prepare(write(tmp_path / "photos/out", [record("a.jpg")]) / "poses.csv", tmp_path / "set")


def test_poses_in_the_body_axes_stay_in_them(tmp_path):
    put(tmp_path / "a.jpg", VIEW.jpeg(0))
    write(tmp_path, [record("a.jpg", pose_3d_mm=VIEW.body_mm[0].tolist())], axes="body")
    dataset = prepare(tmp_path / "poses.json", tmp_path / "out")
    assert dataset.description.axes == ["body"]
    np.testing.assert_allclose(dataset.poses_mm("body"), VIEW.body_mm[:1], atol=0.01)
    with pytest.raises(InputError, match="x points right"):  # the table does not state its axes
        prepare(tmp_path / "poses.csv", tmp_path / "other")
