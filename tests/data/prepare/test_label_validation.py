"""The check of whole sets of labels, with the shipped model on rendered people."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.cli.main import main
from bcn.core.errors import InputError
from bcn.data.motion.activities import perform
from bcn.data.prepare import REPORT, job, label_validation, open_dataset, prepare
from bcn.data.render import looks, scenery
from bcn.data.render.renderer import Renderer
from bcn.data.render.staging import Staged
from bcn.data.store import ORIGIN
from bcn.data.viewpoints import camera_rotation
from tests.data.layouts import put, write_csv

PERSON_COUNT, RENDER_PX = 10, 160
IMAGE_SIZE_PX = np.array([400, 200])
WRISTS_FOR_ELBOWS = [*range(12), 13, 12, 14, 16, 15]


@pytest.fixture(scope="module")
def rendered_people(tmp_path_factory):
    """A directory of N.png, with people alternately at the left and right, and their joints."""
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("rendered")
    times = np.linspace(0.1, 0.9, PERSON_COUNT // 2)
    poses = np.concatenate([perform(name, times, rng) for name in ("Greeting", "Walking")])
    bodies = looks.random_people(rng, PERSON_COUNT)
    rotations = camera_rotation(np.linspace(-35, 35, PERSON_COUNT), np.zeros(1), np.zeros(1))
    staged = Staged.of(poses, bodies, rotations, np.tile([0, 0, 4], (PERSON_COUNT, 1)))
    geometry, labels = staged.seen_through(crop.window_around(crop.box_around(staged.rays), 1.3))
    scene = bodies | looks.random_outfits(rng, bodies) | looks.random_lights(rng, PERSON_COUNT)
    scene |= geometry | scenery.plain_scenery(PERSON_COUNT, RENDER_PX)
    corners_px = np.array([(20 + 150 * (index % 2), 10) for index in range(PERSON_COUNT)])
    for index, image in enumerate(Renderer(RENDER_PX).render(scene)):
        padding = np.column_stack(
            [corners_px[index], IMAGE_SIZE_PX - corners_px[index] - RENDER_PX]
        )
        padded = np.pad(image, [*padding[::-1], (0, 0)], "edge")
        Image.fromarray(padded).save(directory / f"{index}.png")
    return directory, RENDER_PX * labels["pose_2d"] + corners_px[:, None]


@pytest.fixture
def source(rendered_people, tmp_path, monkeypatch):
    monkeypatch.setattr(label_validation, "_MAX_SEARCHED_IMAGES", 3)
    return shutil.copytree(rendered_people[0], tmp_path / "source")


@pytest.fixture
def poses_px(rendered_people):
    return rendered_people[1]


def write_coco(path, poses_px, boxes_px=None):
    boxes = [None] * len(poses_px) if boxes_px is None else boxes_px.tolist()
    annotations = [
        {"image_id": index, "category_id": 1, "bbox": boxes[index], "keypoints": keypoints}
        for index, pose in enumerate(poses_px)
        for keypoints in [np.column_stack([pose, [2] * 17]).ravel().tolist()]
    ]
    fields = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(len(poses_px))],
        "annotations": annotations,
        "categories": [{"id": 1, "keypoints": SKELETON.joints}],
    }
    return put(path, json.dumps(fields))


def write_table(path, poses_px):
    columns = [f"{joint}_{axis}" for joint in SKELETON.joints for axis in "uv"]
    records = [
        {"file": f"{index}.png", **dict(zip(columns, pose.flat, strict=True))}
        for index, pose in enumerate(poses_px)
    ]
    return write_csv(path, records)


def test_prepare_accepts_correct_labels_and_reports_their_score(source, poses_px, tmp_path):
    write_coco(source / "train.json", poses_px, crop.box_around(poses_px))
    dataset = prepare(source, tmp_path / "out")
    assert (len(dataset), dataset.description.notes) == (PERSON_COUNT, [])
    assert "of 10 sampled people" in (dataset.folder / REPORT).read_text()


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda poses: 100 * poses / IMAGE_SIZE_PX, "in per cent"),
        (lambda poses: poses / 2, r"about (1\.[89]|2|2\.[12]) times"),
        (lambda poses: poses * 4, r"about 0\.2\d times"),
        (lambda poses: poses[..., ::-1], "x and y are swapped"),
        (lambda poses: poses[:, SKELETON.mirror], "left and right are swapped"),
        (lambda poses: poses[:, WRISTS_FOR_ELBOWS], "another order .*elbow lies on the .*wrist"),
        (lambda poses: np.roll(poses, 1, axis=0), "other images"),
    ],
    ids=["per cent", "half scale", "outside the image", "axes", "sides", "two joints", "images"],
)
def test_prepare_refuses_wrong_labels_with_their_cause(corrupt, cause, source, poses_px, tmp_path):
    write_table(source / "labels.csv", corrupt(poses_px))
    with pytest.raises(InputError, match=cause):
        prepare(source, tmp_path / "out")
    assert not (tmp_path / "out" / ORIGIN).exists()


def test_open_dataset_refuses_yolo_keypoints_in_an_unstated_order(source, poses_px):
    for index, pose in enumerate(poses_px / IMAGE_SIZE_PX):
        box = crop.box_around(pose)
        values = [0, *(box[:2] + box[2:] / 2), *box[2:], *pose.flat]
        put(source / f"{index}.txt", " ".join(map(str, values)))
    put(source / "data.yaml", "train: .\nkpt_shape: [17, 2]")
    with pytest.raises(InputError, match="another order"):
        open_dataset(source)


def test_prepare_checks_each_split_separately(source, poses_px, tmp_path):
    write_coco(source / "train.json", poses_px[:2])
    shutil.copytree(source, source / "val", ignore=shutil.ignore_patterns("*.json"))
    write_coco(source / "val.json", poses_px[:, SKELETON.mirror])
    with pytest.raises(InputError, match=r"The test labels .* left and right"):
        prepare(source, tmp_path / "out")


@pytest.mark.parametrize("scale", [1, 100], ids=["0 to 1", "per cent"])
def test_prepare_refuses_normalized_keypoints_beside_pixel_boxes(scale, source, poses_px, tmp_path):
    write_coco(source / "train.json", scale * poses_px / IMAGE_SIZE_PX, crop.box_around(poses_px))
    with pytest.raises(InputError, match=r"10 of 10 train people do not fit(.|\n)*per cent"):
        prepare(source, tmp_path / "out", skip_model_check=True)


def test_prepare_skips_one_person_whose_keypoints_collapse_in_their_box(source, poses_px, tmp_path):
    poses = np.stack([poses_px[0], poses_px[1] / IMAGE_SIZE_PX, poses_px[2]])
    write_coco(source / "train.json", poses, np.tile([0, 0, *IMAGE_SIZE_PX], (3, 1)))
    dataset = prepare(source, tmp_path / "out")
    assert dataset.labels["frame"].tolist() == [0, 2]
    assert "1 sample do not fit their box" in (dataset.folder / REPORT).read_text()


def test_prepare_accepts_images_where_the_model_finds_nobody(source, poses_px, tmp_path):
    for path in source.glob("*.png"):
        Image.new("RGB", IMAGE_SIZE_PX.tolist(), "gray").save(path)
    dataset = prepare(write_table(source / "labels.csv", poses_px), tmp_path / "out")
    assert len(dataset) == PERSON_COUNT
    assert "labels are not verified" in dataset.description.notes[0]


def test_skip_model_check_accepts_labels_with_a_note(source, poses_px, tmp_path, capsys):
    write_table(source / "labels.csv", poses_px[:, WRISTS_FOR_ELBOWS])
    command = ["prepare", str(source), f"--out={tmp_path}/out"]
    assert main(command) == 2
    assert "--skip-model-check" in capsys.readouterr().err
    assert main([*command, "--skip-model-check"]) == 0
    assert "not compared" in open_dataset(tmp_path / "out").description.notes[0]


def test_open_dataset_checks_a_cache_entry_from_before_the_check(source, poses_px, monkeypatch):
    write_table(source / "labels.csv", poses_px[:, WRISTS_FOR_ELBOWS])
    with monkeypatch.context() as patch:
        patch.setattr(job, "check_labels", lambda *_: label_validation.LabelCheck())
        origin = open_dataset(source).folder / ORIGIN
    fields = json.loads(origin.read_text())
    del fields["labels_checked"]
    origin.write_text(json.dumps(fields))
    with pytest.raises(InputError, match="another order"):
        open_dataset(source)
