"""Look-alike, partial and damaged sources are read rightly or refused by name."""

import json
import shutil

import h5py
import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.prepare import REPORT, prepare
from bcn.data.readers import mmpose, open_source
from tests.data import layouts
from tests.data.scene import VIEWS, with_32_joints

FEW = VIEWS[:2]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def refusal(source):
    with pytest.raises(InputError) as error:
        prepare(source, source.parent / "out")
    return str(error.value)


def prepared(source):
    return prepare(source, source.parent / "out"), (source.parent / "out" / REPORT).read_text()


def with_annotations(source, arrays, save=np.savez):
    layouts.write_mmpose(source, FEW)
    shutil.rmtree(source / "annotation_body3d")
    save(source / "h36m_train.npz", **arrays)
    return source


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        (None, "is empty"),
        ("notes.txt", "no dataset that bcn reads"),
        ("Videos_S1.tgz", "Unpack"),
        ("h36m_train.pkl", "H36M-Toolbox"),
        ("joints.csv", "call it labels.csv"),
    ],
)
def test_a_folder_without_a_dataset(name, advice, source):
    if name:
        layouts.put(source / name, "")
    assert advice in refusal(source)
    assert not (source.parent / "out").exists()


def test_links_are_followed_once(source, tmp_path):
    layouts.write_mmpose(tmp_path / "other disk", FEW)
    (source / "link").symlink_to(tmp_path / "other disk")
    (source / "loop").symlink_to(source)
    assert open_source(source).clip_count == len(FEW)


@pytest.mark.parametrize(
    ("kinds", "advice"),
    [
        (["D3_Positions_mono_universal"], "same limbs"),
        (["D2_Positions"], "no 3D poses"),
        (["D3_Positions"], "metadata.xml"),
    ],
)
def test_a_download_without_enough_poses(kinds, advice, source):
    assert advice in refusal(layouts.write_official(source, FEW, kinds=kinds, metadata=False))


def test_poses_without_videos_give_way_to_a_layout_with_frames(source):
    shutil.rmtree(layouts.write_official(source, FEW) / "S1/Videos")
    assert "not its videos" in refusal(source)
    assert open_source(layouts.write_fetch(source, FEW)).layout == "h36m-fetch layout"


def test_segment_videos_are_not_taken_for_footage(source):
    layouts.write_official(source, FEW, kinds=["D3_Positions_mono"])
    layouts.put(source / "S1/MySegments/ground_truth_bs/TakingPhoto 1.54138969.mp4", "a mask")
    assert "Nothing was skipped" in prepared(source)[1]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (layouts.cut_short, "Photo 1.54138969.cdf"),
        (lambda path: layouts.cut_short(path, 0.99), "Photo 1.54138969.cdf"),
        (lambda path: layouts.write_cdf(path, with_32_joints(VIEWS[0].camera_mm[1:])), "disagree"),
        (lambda path: layouts.write_cdf(path, np.ones((7, 24, 3))), "not Human3.6M's 32 joints"),
    ],
)
def test_a_bad_cdf_costs_only_its_view(damage, reason, source):
    layouts.write_official(source, FEW, kinds=["D3_Positions_mono", "D2_Positions"])
    damage(source / "S1/MyPoseFeatures/D3_Positions_mono/Photo 1.54138969.cdf")
    dataset, report = prepared(source)
    assert dataset.clips == [VIEWS[1].key]
    assert reason in report


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a: {"S": np.ones((10, 24, 4)), "part": np.ones((10, 24, 3))}, "24 joints"),
        (lambda a: {"imgname": ["S4_Seq2_Cam0_001033.jpg"] * 10}, "MPI-INF-3DHP"),
        (lambda a: {"imgname": a["imgname"][:-3]}, "cannot be paired"),
        (lambda a: {"imgname": a["imgname"].astype(object)}, "h36m_train.npz"),
        (lambda a: {"S": 1000 * a["S"]}, "Check the unit"),
        (lambda a: {"S": a["S"] - a["S"][:, :1] + [0, 0, 0.5, 0]}, "from their 2D ones"),
        (lambda a: {key: in_3dhp_order(a[key]) for key in ("S", "part")}, "joint order"),
    ],
)
def test_look_alike_npz_files(change, reason, source):
    arrays = layouts.mmpose_arrays(FEW)
    assert reason in refusal(with_annotations(source, arrays | change(arrays)))


def in_3dhp_order(poses):
    return poses[:, [10, 8, 14, 15, 16, 11, 12, 13, 1, 2, 3, 4, 5, 6, 0, 7, 9]]


def test_npz_rows_in_any_order_and_storage(source, monkeypatch):
    monkeypatch.setattr(mmpose, "_CHUNK_ROWS", 3)
    order = np.random.default_rng(0).permutation(10)
    arrays = {key: array[order] for key, array in layouts.mmpose_arrays(FEW).items()}
    arrays["S"] = np.asfortranarray(arrays["S"])
    clips = open_source(with_annotations(source, arrays, np.savez_compressed)).clips()
    found = {clip.key: clip for clip in clips}
    for view in FEW:
        np.testing.assert_allclose(found[view.key].pose_2d_px, view.pose_2d_px[list(view.kept)])
        assert found[view.key].reprojection_px.max() < 0.5


def test_h36m_fetchs_own_choice_of_frames_is_kept_whole(source):
    dataset, _ = prepared(layouts.write_fetch(source, VIEWS[:1], frames=[0, 2, 3, 6]))
    assert dataset.labels["frame"].tolist() == [0, 2, 3, 6]
    assert dataset.labels["training"].all()


def test_h5_datasets_of_different_lengths(source):
    with h5py.File(next(layouts.write_fetch(source, VIEWS[:1]).rglob("annot.h5")), "a") as file:
        file["frame"] = file.pop("frame")[1:]
    assert "differ in length" in refusal(source)


def test_moon_with_a_missing_file_loses_only_that_subject(source):
    layouts.write_moon(source, VIEWS[1:3])
    (source / "annotations/Human36M_subject7_camera.json").unlink()
    dataset, report = prepared(source)
    assert dataset.clips == [VIEWS[1].key]
    assert "S7: Human36M_subject7_camera.json is missing" in report


def test_moon_with_dummy_cameras(source):
    dummy = {"R": np.eye(3).tolist(), "t": [0, 0, 0], "f": [1, 1], "c": [0, 0]}
    path = layouts.write_moon(source, FEW) / "annotations/Human36M_subject1_camera.json"
    path.write_text(json.dumps(dict.fromkeys("1234", dummy)))
    assert "does not hold Human3.6M's cameras" in refusal(source)


def test_the_authors_folders_alone_give_only_the_body_frame(source):
    dataset, _ = prepared(layouts.write_authors(source, FEW, metadata=False))
    assert dataset.description.axes == ["body"]
    assert np.isnan(dataset.labels["pose_camera_mm"]).all()
