"""The detection of boxes in another format, on seeded random keypoints with no images."""

import numpy as np
import pytest

from bcn.body.crop import box_around, grown
from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data.prepare.label_validation import check_labels
from bcn.data.readers import open_source
from tests.data.layouts import put
from tests.data.prepare.test_label_validation import write_coco


@pytest.fixture
def poses_px():
    """[30, 17, 2], with each person's joints in order from top to bottom."""
    rng = np.random.default_rng(0)
    points = np.stack([rng.random((30, 17)), np.sort(rng.random((30, 17)))], axis=-1)
    return rng.uniform(20, 400, (30, 1, 2)) + points * [120, 300]


@pytest.mark.parametrize(
    ("convert", "expected"),
    [
        (lambda x, y, w, h: (x, y, x + w, y + h), "x1, y1, x2, y2"),
        (lambda x, y, w, h: (x + w / 2, y + h / 2, w, h), "centre x, centre y, width, height"),
        (lambda x, y, w, h: (y, x, y + h, x + w), "y1, x1, y2, x2"),
        (lambda x, y, w, h: (y, x, h, w), "top, left, height, width"),
    ],
)
def test_check_labels_names_the_format_of_coco_boxes(convert, expected, poses_px, tmp_path):
    boxes_px = np.column_stack(convert(*grown(box_around(poses_px), 0.05).T))
    source = open_source(write_coco(tmp_path / "train.json", poses_px, boxes_px))
    with pytest.raises(InputError, match=rf"as \[{expected}\].\nConvert them to \[left, top"):
        check_labels(source, skip_model_check=True)


def test_check_labels_names_the_format_of_yolo_boxes(poses_px, tmp_path):
    for index, pose in enumerate(poses_px / 800):
        put(tmp_path / f"{index}.png", "")
        put(tmp_path / f"{index}.txt", " ".join(map(str, [0, *box_around(pose), *pose.flat])))
    settings = f"train: .\nkpt_shape: [17, 2]\nkpt_names: {list(SKELETON.joints)}"
    with pytest.raises(InputError, match=r"as \[left, top.*\nConvert them to \[centre x"):
        check_labels(open_source(put(tmp_path / "data.yaml", settings)), skip_model_check=True)


@pytest.mark.parametrize("margin", [0, 0.3, 1, None], ids=["tight", "loose", "very loose", "image"])
@pytest.mark.parametrize("joints", [range(17), range(4), [16]], ids=["all", "upper", "one"])
def test_check_labels_accepts_loose_boxes_and_few_joints(margin, joints, poses_px, tmp_path):
    image_boxes_px = np.tile([0, 0, 800, 800], (len(poses_px), 1))
    boxes_px = image_boxes_px if margin is None else grown(box_around(poses_px), margin)
    poses_px[:, np.setdiff1d(range(17), joints)] = 0
    source = open_source(write_coco(tmp_path / "train.json", poses_px, boxes_px))
    assert len(check_labels(source, skip_model_check=True).notes) == 1
