"""Impossible labels are found row by row, and odd but real poses are not."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data.prepare import REPORT, anatomy, prepare
from bcn.data.readers.joints import placeholders
from tests.data import layouts
from tests.data.scene import STANDING_MM, VIEWS

VIEW = VIEWS[3]
LEFT_LEG_FIRST = [0, 4, 5, 6, 1, 2, 3, *range(7, 17)]
ARMS_FOR_LEGS = [0, 14, 15, 16, 11, 12, 13, 7, 8, 9, 10, 4, 5, 6, 1, 2, 3]
ORDERS = [
    (LEFT_LEG_FIRST, "left leg on the right"),
    (ARMS_FOR_LEGS, "arms longer than their legs"),
    (SKELETON.mirror, "mirror image"),
]


def reordered(record, order):
    return record | {
        f"{joint}_{axis}": record[f"{SKELETON.joints[other]}_{axis}"]
        for joint, other in zip(SKELETON.joints, order, strict=True)
        for axis in "xyzuv"
    }


def in_metres(record):
    return {k: v / 1000 if k.endswith(("_x", "_y", "_z")) else v for k, v in record.items()}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (in_metres, "impossible lengths"),
        (lambda record: record | {"left_wrist_z": 0}, "impossible lengths"),
        (lambda record: record | {"left_wrist_u": -5000}, "far from their 2D ones"),
        *((lambda record, o=order: reordered(record, o), reason) for order, reason in ORDERS),
    ],
)
def test_a_wrong_row_of_own_data_costs_only_itself(change, reason, tmp_path):
    records = layouts.own_records(tmp_path / "own")
    records[1] = change(records[1])
    layouts.write_csv(tmp_path / "own/labels.csv", records)
    assert prepare(tmp_path / "own", tmp_path / "out").labels["frame"].tolist() == [0, 2, 0]
    line = (tmp_path / "out" / REPORT).read_text().splitlines()[-1]
    assert reason in line
    assert "photos/1.jpg" in line


def prepare_mmpose(tmp_path, arrays):
    source = layouts.write_mmpose(tmp_path / "source", [VIEW])
    for path in list(source.rglob("*.npz")):
        path.unlink()
    np.savez(source / "h36m_test.npz", **arrays)
    return prepare(source, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "value"), [("S", -9999), ("part", -9999), ("part", -5000), ("part", 0)]
)
def test_a_placeholder_in_human36m_costs_its_frame(name, value, tmp_path):
    arrays = layouts.mmpose_arrays([VIEW])
    arrays[name][2, 13, :-1] = value
    assert prepare_mmpose(tmp_path, arrays).labels["frame"].tolist() == [0, 1, 3, 4, 5, 6]


@pytest.mark.parametrize(("order", "reason"), ORDERS)
def test_human36m_in_another_order_is_refused(order, reason, tmp_path):
    arrays = layouts.mmpose_arrays([VIEW])
    with pytest.raises(InputError, match=reason):
        prepare_mmpose(tmp_path, arrays | {name: arrays[name][:, order] for name in ("S", "part")})


def test_2d_labels_with_the_legs_exchanged_are_refused(tmp_path):
    record = reordered(layouts.own_records(tmp_path / "own", count=1)[0], LEFT_LEG_FIRST)
    record = {k: v for k, v in record.items() if not k.endswith(("_x", "_y", "_z"))}
    layouts.write_csv(tmp_path / "own/labels.csv", [record] * 10)
    with pytest.raises(InputError, match="left leg on the right"):
        prepare(tmp_path / "own", tmp_path / "out")


def test_a_lopsided_arm_is_noise_in_one_row_and_a_fault_in_many(tmp_path):
    record = layouts.own_records(tmp_path / "own", count=1)[0]
    for axis in "xyzuv":
        record[f"left_wrist_{axis}"] += record[f"left_elbow_{axis}"]
        record[f"left_wrist_{axis}"] /= 2
    layouts.write_csv(tmp_path / "own/labels.csv", [record])
    assert len(prepare(tmp_path / "own", tmp_path / "one")) == 1
    layouts.write_csv(tmp_path / "own/labels.csv", [record] * 10)
    with pytest.raises(InputError, match="on the other side"):
        prepare(tmp_path / "own", tmp_path / "many")


def turned(pose, joints, about, axis, degrees):
    pose = pose.copy()
    turn = Rotation.from_euler(axis, degrees, degrees=True)
    pose[joints] = pose[about] + turn.apply(pose[joints] - pose[about])
    return pose


def test_odd_bodies_and_poses_pass():
    standing, everything = STANDING_MM - STANDING_MM[0], list(range(17))
    kneeling = turned(turned(standing, [3], 2, "y", 130), [6], 5, "y", 130)
    poses = [
        0.35 * standing,  # a baby
        1.45 * standing,
        turned(standing, everything, 0, "x", 180),
        turned(standing, everything[7:], 0, "z", 100),  # twisted
        turned(standing, everything[7:], 0, "y", -90),  # bent over backwards
        turned(standing, [9, 10], 8, "z", 100),  # looking behind
        turned(turned(standing, [3], 2, "y", -25), [6], 5, "y", -25),  # knees overstretched
        turned(turned(kneeling, [2, 3], 1, "z", -100), [5, 6], 4, "z", 100),  # knees turned out
    ]
    faults = [
        anatomy.out_of_proportion(np.array(poses)),
        *anatomy.misordered(np.array(poses)).values(),
    ]
    assert not np.any(faults)


def test_real_places_are_not_placeholders():
    assert not placeholders(np.array([[999, 999], [0, 5], [-1, 20]])).any()
    assert not placeholders(np.array([[0, 0, 0], [-999, 20, 4000]])).any()
