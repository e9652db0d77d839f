import json
import re

import numpy as np
import pytest

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data.prepare import REPORT, open_dataset, prepare
from bcn.data.readers import open_source, own
from tests.data.layouts import joints_px, own_records, put, write_csv
from tests.data.scene import VIEWS, placement

VIEW = VIEWS[0]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def prepare_csv(source, records):
    write_csv(source / "labels.csv", records)
    return prepare(source, source.parent / "out")


def test_a_csv_gives_camera_poses_and_its_own_split(source):
    dataset = prepare_csv(source, own_records(source))
    description = dataset.description
    assert (description.split, description.test_subjects) == ("own", ["test"])
    assert description.name == "own data (4 images, source/labels.csv)"
    assert description.axes == ["camera"]
    assert dataset.column("subject").tolist() == ["train", "train", "train", "test"]
    expected = VIEW.camera_mm[:4] - VIEW.camera_mm[:4, :1]
    np.testing.assert_allclose(dataset.poses_mm("camera"), expected, atol=0.02)


def test_up_gives_the_body_frame(source):
    up = dict(zip(("up_x", "up_y", "up_z"), placement(1, 0)[0][:, 2], strict=True))
    dataset = prepare_csv(source, [record | up for record in own_records(source)])
    np.testing.assert_allclose(dataset.poses_mm("body"), VIEW.body_mm[:4], atol=0.1)


def test_json_in_another_joint_order_equals_the_csv(source, tmp_path):
    records = own_records(source)
    poses = [
        {
            "file": record["file"].replace("/", "\\"),
            "split": record["split"].upper(),
            "pose_3d_mm": VIEW.camera_mm[frame, ::-1].round(2).tolist(),
            "pose_2d_px": VIEW.pose_2d_px[frame, ::-1].round(2).tolist(),
        }
        for frame, record in enumerate(records)
    ]
    path = put(source / "poses.json", json.dumps({"joints": SKELETON.joints[::-1], "poses": poses}))
    assert prepare(path, tmp_path / "json").fingerprint == prepare_csv(source, records).fingerprint


def test_large_groups_are_split_into_takes(source, monkeypatch):
    monkeypatch.setattr(own, "_IMAGES_PER_TAKE", 2)
    dataset = prepare_csv(source, own_records(source, count=6))
    assert dataset.column("take").tolist() == [1, 1, 2, 2, 3, 1]


def test_a_subject_typed_two_ways_is_one_person(source):
    records = own_records(source)
    for record, name in zip(records, ["Zoë B", "zoë  b", "Zoe\u0308\xa0B", "Ben"], strict=True):
        record["subject"] = name
    assert prepare_csv(source, records).column("subject").tolist() == ["Zoë B"] * 3 + ["Ben"]


def joint_columns(joint, axes, value):
    return {f"{joint}_{axis}": value for axis in axes}


def without(record, *parts):
    return {name: value for name, value in record.items() if not set(name.split("_")) & set(parts)}


@pytest.mark.parametrize("blank", ["", "NaN", -9999, -999, -1, 0])
def test_a_blank_or_placeholder_costs_only_its_joint(blank, source):
    records = own_records(source)
    records[1] |= joint_columns("left_wrist", "xyzuv", blank)
    records[2]["nose_z"] = ""
    labels = prepare_csv(source, records).labels
    assert np.argwhere(~labels["has_2d"]).tolist() == [[1, 13]]
    assert np.argwhere(~labels["has_3d"]).tolist() == [[1, 13], [2, 9]]
    assert (np.isnan(labels["pose_2d"]) == ~labels["has_2d"][..., None]).all()
    assert (np.isnan(labels["pose_camera_mm"]) == ~labels["has_3d"][..., None]).all()
    report = (source.parent / "out" / REPORT).read_text()
    assert ["nose", "4", "3"] in map(str.split, report.splitlines())


def test_limbs_alone_are_centred_between_the_hips(source):
    absent = "pelvis", "spine", "thorax", "nose", "head"
    dataset = prepare_csv(source, [without(record, *absent) for record in own_records(source)])
    expected = VIEW.camera_mm[:4] - VIEW.camera_mm[:4, [1, 4]].mean(axis=1, keepdims=True)
    expected[:, 7:11] = np.nan
    np.testing.assert_allclose(dataset.poses_mm("camera"), expected, atol=0.02)


def test_3d_that_cannot_be_centred_leaves_the_2d(source):
    records = own_records(source)
    records[0] |= joint_columns("pelvis", "xyz", "") | joint_columns("left_hip", "xyz", "")
    labels = prepare_csv(source, records).labels
    assert labels["has_3d"].sum(axis=1).tolist() == [0, 17, 17, 17]
    assert labels["has_2d"].all()


@pytest.mark.parametrize("letters", ["uv", "xy"])
def test_2d_alone(letters, source):
    rename = {
        f"{joint}_{a}": f"{joint}_{b}"
        for joint in SKELETON.joints
        for a, b in zip("uv", letters, strict=True)
    }
    records = [without(record, *"xyz") for record in own_records(source)]
    dataset = prepare_csv(source, [{rename.get(k, k): v for k, v in r.items()} for r in records])
    assert dataset.description.axes == []
    assert not dataset.labels["has_3d"].any()
    np.testing.assert_allclose(joints_px(dataset), VIEW.pose_2d_px[:4], atol=0.01)


def test_json_with_some_joints_and_a_box(source):
    own_records(source)
    pose = {
        "file": "photos/0.jpg",
        "pose_2d_px": [[510, 420], None],
        "box_xywh": [500, 400, 50, 100],
    }
    put(source / "labels.json", json.dumps({"joints": ["L Knee", "nose"], "poses": [pose]}))
    (row,) = prepare(source, source.parent / "out").labels
    assert np.flatnonzero(row["has_2d"]).tolist() == [SKELETON.index("left_knee")]
    assert row["window_px"].tolist() == [465, 390, 120]


def test_the_crop_follows_the_joints_inside_the_picture(source):
    record = without(own_records(source)[0], *"xyz") | {"left_ankle_v": 1100}
    dataset = prepare_csv(source, [record])
    height_px = np.ptp(np.delete(VIEW.pose_2d_px[0], 6, axis=0)[:, 1])
    assert dataset.labels["window_px"][0, 2] == pytest.approx(1.2 * height_px, abs=0.02)
    assert joints_px(dataset)[0, 6, 1] == pytest.approx(1100, abs=0.01)


def scaled(record, factor, axes):
    return {
        k: v * factor if k.endswith(tuple(f"_{a}" for a in axes)) else v for k, v in record.items()
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda record: scaled(record, 0.001, "xyz"), "Check the unit"),
        (lambda record: scaled(record, -1, "y"), "y down"),
        (lambda record: scaled(record, 0.001, "uv"), "crop would be 0.4.* px wide"),
        (lambda record: scaled(record, 4, "uv"), "lies outside it"),
        (lambda record: without(record, *"xyz") | {"head_u": -5000}, "far from the rest"),
        (lambda record: record | {"head_u": ""}, "half of a joint"),
        (lambda record: without(record, "z"), "no column named pelvis_z"),
        (lambda record: without(record, *"uv"), "no columns such as left_knee_u"),
        (lambda record: record | {"subject": "Ana"}, "both the training and the test split"),
        (lambda record: record | {"split": "maybe"}, "line 2: split is 'maybe'"),
        (lambda record: record | {"head_u": "left"}, "line 2: head_u is 'left'"),
        (lambda record: record | {"file": "a.jpg\0"}, "NUL character"),
        (lambda record: record | {"file": "gone.jpg"}, "missing, first .*gone.jpg"),
    ],
)
def test_mistakes_are_named(change, reason, source):
    with pytest.raises(InputError, match=reason):
        prepare_csv(source, [change(record) for record in own_records(source)])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ([], "list named"),
        ({"poses": []}, "lists no images"),
        ({"poses": [{"file": "a.jpg", "pose_3d_mm": [[0, 0, 0]] * 24}]}, "pose 1 .* 17 by 3"),
        ({"joints": ["a", "b"], "poses": []}, "names such as left_knee"),
    ],
)
def test_mistakes_in_json_are_named(fields, reason, source):
    with pytest.raises(InputError, match=reason):
        open_source(put(source / "labels.json", json.dumps(fields)))


@pytest.mark.parametrize("suffix", ["confidence", "score", "likelihood", "visibility"])
def test_table_reader_treats_low_confidence_as_unlabelled(suffix, source):
    confidences = {f"nose_{suffix}": 0.01, f"head_{suffix}": 0.9, f"spine_{suffix}": ""}
    dataset = prepare_csv(source, [without(own_records(source)[0], *"xyz") | confidences])
    assert np.flatnonzero(~dataset.labels["has_2d"]).tolist() == [SKELETON.index("nose")]


def build_2d_record(source):
    return without(own_records(source)[0], *"xyz")


@pytest.mark.parametrize(
    ("suffix", "low", "high", "threshold"),
    [
        ("visibility", "FALSE", "TRUE", 0.5),
        ("vis", "no", "Yes", 0.5),
        ("visible", 0, 1, 0.5),
        ("visibility", 0, 2, 0.5),
        ("score", 0.45, 1.2, 0.5),
        ("confidence", 1, 95, 50),
    ],
)
def test_table_reader_drops_and_counts_low_confidence_joints(suffix, low, high, threshold, source):
    record = build_2d_record(source)
    dataset = prepare_csv(source, [record | {f"nose_{suffix}": value} for value in (low, high)])
    assert np.argwhere(~dataset.labels["has_2d"]).tolist() == [[0, SKELETON.index("nose")]]
    expected = f"1 in all, first .*line 2: joints whose _{suffix} column is under {threshold}"
    assert re.search(expected, (dataset.folder / REPORT).read_text())


def test_table_reader_scales_each_confidence_suffix_separately(source):
    record = build_2d_record(source) | {"nose_confidence": 95, "nose_visible": 1}
    assert prepare_csv(source, [record]).labels["has_2d"].all()


def test_table_reader_refuses_an_unrecognized_visibility(source):
    with pytest.raises(InputError, match=r"nose_visibility is 'partly'.*true and false"):
        prepare_csv(source, [build_2d_record(source) | {"nose_visibility": "partly"}])


def test_table_reader_ignores_visible_in_3d_tables_and_predictions(source, tmp_path):
    records = own_records(source)[0], build_2d_record(source) | {"person_found": "True"}
    for index, record in enumerate(records):
        path = write_csv(source / "poses.csv", [record | {"nose_visible": 0.01}])
        assert prepare(path, tmp_path / str(index)).labels["has_2d"].all()


@pytest.mark.parametrize(
    ("columns", "is_reading_changed"),
    [
        ({}, False),
        ({"nose_confidence": 0.9}, False),
        ({"nose_confidence": 0, "nose_u": 0, "nose_v": 0}, False),
        ({"nose_confidence": 0.1}, True),
        ({"nose_confidence": 1, "head_confidence": 95}, True),
    ],
)
def test_cache_key_changes_only_if_confidences_drop_a_joint(columns, is_reading_changed, source):
    write_csv(source / "labels.csv", [build_2d_record(source) | columns])
    assert open_dataset(source).folder.name.endswith("-v2") == is_reading_changed
