"""COCO keypoint JSON and YOLO-pose folders, from one photo whose labels are known."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data.prepare import CONTACT_SHEET, REPORT, cutting, prepare
from bcn.data.readers import open_source
from tests.data.layouts import joints_px, put

PARTS = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
NAMES = ["nose", *(f"{side}_{part}" for part in PARTS for side in ("left", "right"))]
SIZE = np.array([200, 100])
BOX = [60, 20, 40, 50]
POINTS = {
    **{"nose": (80, 24), "left_eye": (82, 22), "left_shoulder": (90, 32)},
    **{"left_hip": (86, 60), "right_hip": (74, 62), "right_knee": (70, 104)},
}
EXPECTED_PX = [(POINTS | {"pelvis": (80, 61)}).get(name, (np.nan,) * 2) for name in SKELETON.joints]


def photo(path):
    """Grey, with a red spot on the nose."""
    image = cv2.circle(np.full((100, 200, 3), 128, np.uint8), POINTS["nose"], 3, (0, 0, 255), -1)
    put(path, cv2.imencode(".png", image)[1].tobytes())


def person(names=NAMES, points=POINTS, **changes):
    keypoints = [n for name in names for n in ((*points[name], 1) if name in points else (9, 9, 0))]
    return {
        "image_id": 0,
        "category_id": 1,
        "bbox": BOX,
        "area": 900,
        "keypoints": keypoints,
    } | changes


def coco(path, files, names=NAMES, people=None, width=200):
    fields = {
        "images": [
            {"id": i, "file_name": f, "width": width, "height": 100} for i, f in enumerate(files)
        ],
        "annotations": people or [person(names, image_id=i) for i in range(len(files))],
        "categories": [{"id": 0, "name": "dog"}, {"id": 1, "name": "person", "keypoints": names}],
    }
    return put(path, json.dumps(fields))


def yolo_line(names=NAMES, numbers=3, number=0):
    points = [(*(POINTS[n] / SIZE), 2) if n in POINTS else (0, 0, 0) for n in names]
    return " ".join(map(str, [number, 0.4, 0.45, 0.2, 0.5, *np.array(points)[:, :numbers].flat]))


def assert_is_the_person(dataset, subjects):
    assert dataset.column("subject").tolist() == subjects
    assert dataset.description.axes == []
    assert not dataset.labels["has_3d"].any()
    np.testing.assert_allclose(joints_px(dataset), [EXPECTED_PX] * len(subjects), atol=1e-3)
    row = dataset.labels[0]
    assert (row["has_2d"] == np.isfinite(EXPECTED_PX)[:, 0]).all()
    np.testing.assert_allclose(row["window_px"], (50, 15, 60))
    np.testing.assert_allclose(60 * row["box"], (10, 5, 40, 50), rtol=1e-5)
    np.testing.assert_allclose(60 * row["picture_edges"], (-50, -15, 150, 85), rtol=1e-5)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def read_report(dataset):
    return (dataset.folder / REPORT).read_text()


def prepared(path, root):
    return prepare(path, root.parent / "out")


@pytest.mark.parametrize(
    ("labels", "images", "held_out"),
    [
        ("{}.json", "images", "test"),
        ("annotations/person_keypoints_{}2017.json", "{}2017", "val"),
        ("annotations/person_keypoints_{}2017.json", "images/{}2017", "val"),
        ("{}/_annotations.coco.json", "{}", "valid"),
    ],
)
def test_cocos_layouts(labels, images, held_out, root):
    for split in ("train", held_out):
        photo(root / images.format(split) / f"{split}.png")
        coco(root / labels.format(split), [f"{split}.png"])
    put(root / "annotations/instances_train2017.json", '{"images": [], "annotations": []}')
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train", "test"])
    assert dataset.description.name == "own data (2 people, set, COCO keypoints)"
    assert (dataset.description.test_subjects, dataset.description.validation_subjects) == (
        ["test"],
        [],
    )
    assert dataset.labels["area"][0] == 0.25
    assert (dataset.folder / CONTACT_SHEET).is_file()


def test_crop_and_surroundings_show_the_labelled_place(root):
    photo(root / "a.png")
    dataset = prepared(coco(root / "mine.json", ["a.png"]), root)
    nose = dataset.labels["pose_2d"][0, SKELETON.index("nose")]
    wide, side_in_crops = dataset.surroundings(0)
    assert (wide.shape, side_in_crops) == ((120, 120, 3), 2)
    for image, share in ((dataset.images([0])[0], nose), (wide, 0.25 + nose / 2)):
        red = np.argwhere((image[..., 0] > 180) & (image[..., 1] < 70))[:, ::-1]
        np.testing.assert_allclose(red.mean(axis=0) / len(image), share, atol=0.012)


def test_joints_are_matched_by_name(root):
    points = {"head_top": (80, 21), "Neck": (80, 30), "R. Knee": (70, 65), "wrist_l": (95, 50)}
    photo(root / "a.png")
    coco(root / "train.json", ["a.png"], list(points), [person(points, points, bbox=None)])
    dataset = prepared(root, root)
    joints = [SKELETON.index(name) for name in ("head", "thorax", "right_knee", "left_wrist")]
    np.testing.assert_allclose(joints_px(dataset)[0, joints], list(points.values()), atol=1e-3)
    assert dataset.labels["window_px"][0, 2] == pytest.approx(1.2 * 44)
    assert np.isnan(dataset.labels["box"]).all()


def test_only_people_with_keypoints_are_kept_and_their_photo_is_read_once(root, monkeypatch):
    read, read_image = [], cutting.read_image
    monkeypatch.setattr(cutting, "read_image", lambda path: read.append(path) or read_image(path))
    photo(root / "a.png")
    others = [person(iscrowd=1), person(points={}), person(keypoints=None), person(category_id=0)]
    coco(root / "train.json", ["a.png", "nobody.png"], people=[person(), *others, person()])
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train"] * 2)
    assert len(read) == 1
    crowds, dogs = read_report(dataset).partition("Skipped:\n")[2].splitlines()
    assert "1 in all" in crowds and "annotation 2" in crowds and "iscrowd" in crowds
    assert "1 in all" in dogs and "annotation 5" in dogs and "category 0" in dogs


def subjects_of(root):
    clips = open_source(root).clips()
    return {image.name: clip.key.subject for clip in clips for image in clip.images}


def test_a_stable_part_of_a_large_training_split_validates(root):
    files = [f"{number}.png" for number in range(1000)]
    coco(root / "train.json", files[:499])
    assert set(subjects_of(root).values()) == {"train"}
    coco(root / "train.json", files)
    subjects = subjects_of(root)
    assert 15 < list(subjects.values()).count("validation") < 45
    coco(root / "train.json", files[:400:-1])
    assert subjects_of(root).items() <= subjects.items()
    coco(root / "val.json", ["v.png"])
    coco(root / "test.json", ["999.png"])
    held_out = {name: subject for name, subject in subjects_of(root).items() if subject != "train"}
    assert held_out == {"v.png": "validation", "999.png": "test"}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"width": 400}, "is 200 x 100, and its labels are for 400 x 100"),
        ({"names": list("abcdef")}, "names such as left_shoulder"),
        ({"people": [person(keypoints=[1, 2] * 17)]}, "34 numbers for 17 keypoints"),
        ({"people": [person(image_id=7)]}, "labels image 7"),
        ({"people": [person(category_id=7)]}, "category 7"),
        ({"people": [person(bbox="wide")]}, "is not COCO keypoint JSON"),
        ({"people": [person(points={})]}, "labels no joint"),
    ],
)
def test_mistakes_in_coco_are_named(options, reason, root):
    photo(root / "a.png")
    with pytest.raises(InputError, match=reason):
        prepared(coco(root / "train.json", ["a.png"], **options), root)


@pytest.mark.parametrize(
    ("settings", "folder", "line"),
    [
        (
            "path: /elsewhere\ntrain: images/train\nval: [images/val]\nkpt_shape: [17, 3]",
            "{0}/{1}",
            yolo_line(),
        ),
        (
            "train: ../train/images\nval: ../val/images\nkpt_shape: [17, 2]",
            "{1}/{0}",
            yolo_line(numbers=2),
        ),
        (
            "train: train.txt\nval: val.txt\nkpt_shape: [17, 3]\n"
            f"names: [cat, man]\nkpt_names: {{1: {NAMES[::-1]}}}",
            "{0}/{1}",
            f"{yolo_line()}\n\n1 .5 .5 .1 .1\r\n{yolo_line(NAMES[::-1], number=1)}",
        ),
    ],
    ids=["ultralytics", "roboflow", "lists and names"],
)
def test_yolos_layouts(settings, folder, line, root):
    for split in ("train", "val"):
        images = folder.format("images", split)
        photo(root / images / "a.b.png")
        photo(root / images / "nobody.png")
        put(root / folder.format("labels", split) / "a.b.txt", line)
        put(root / f"{split}.txt", f"./{images}/a.b.png\n")
    put(root / "data.yaml", settings)
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train", "test"])
    assert ("nobody.png" in str(dataset.description.notes)) == ("train.txt" not in settings)


def yolo(root, settings, line):
    photo(root / "images/a.png")
    put(root / "labels/a.txt", line)
    return put(root / "data.yaml", f"train: images\n{settings}")


def test_training_images_given_again_are_no_test_split(root):
    assert_is_the_person(
        prepared(yolo(root, "val: images\nkpt_shape: [17, 3]", yolo_line()), root), ["train"]
    )


@pytest.mark.parametrize(
    ("settings", "line", "reason"),
    [
        ("kpt_shape: [21, 3]", "", "not COCO's"),
        (f"kpt_shape: [17, 3]\nflip_idx: {SKELETON.mirror}", "", "not COCO's"),
        ("kpt_shape: [17, 3", "", "is not a YOLO-pose data.yaml"),
        ("kpt_shape: [17, 3]\nval: gone", "", "val: gone, which does not exist"),
        ("kpt_shape: [17, 2]", yolo_line(), "line 1 has 56 numbers"),
        ("kpt_shape: [17, 3]", yolo_line().replace(".", ","), "like 0.25"),
        ("kpt_shape: [17, 3]", yolo_line(number=3), "class 3"),
    ],
    ids=range(7),
)
def test_mistakes_in_yolo_are_named(settings, line, reason, root):
    with pytest.raises(InputError, match=reason):
        prepared(yolo(root, settings, line), root)


@pytest.mark.parametrize("iscrowd", ["0", "false", False, None])
def test_coco_reader_parses_numbers_written_as_text(iscrowd, root):
    photo(root / "a.png")
    annotation = {
        key: list(map(str, value)) if isinstance(value, list) else str(value)
        for key, value in person().items()
    }
    coco(root / "train.json", ["a.png"], people=[annotation | {"iscrowd": iscrowd}], width="200.0")
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train"])
    assert "Nothing was skipped" in read_report(dataset)


def test_coco_and_yolo_readers_treat_low_confidence_as_unlabelled(root):
    keypoints = np.array([(*POINTS[n], 0.9) if n in POINTS else (70, 40, 0.01) for n in NAMES])
    normalized = (keypoints / [*SIZE, 1]).flat
    yolo(root, "kpt_shape: [17, 3]", " ".join(map(str, [0, 0.4, 0.45, 0.2, 0.5, *normalized])))
    coco(root / "a.json", ["a.png"], people=[person(keypoints=keypoints.ravel().tolist())])
    for name in ("data.yaml", "a.json"):
        dataset = prepare(root / name, root.parent / name)
        assert_is_the_person(dataset, ["train"])
        assert re.search("8 in all.*joints with a confidence under 0.5", read_report(dataset))


def write_same_named_splits(root, validation_directory):
    for directory in ("images", validation_directory):
        photo(root / directory / "a.png")
    coco(root / "train.json", ["a.png"])
    coco(root / "val.json", ["a.png"], people=[person(points=POINTS | {"nose": (70, 30)})])


@pytest.mark.parametrize("directory", ["val", "validation", "val_images", "Valid/images"])
def test_coco_reader_prefers_the_image_directory_named_for_the_split(directory, root):
    write_same_named_splits(root, directory)
    images = {clip.key.subject: clip.images for clip in open_source(root).clips()}
    assert images == {"train": [root / "images/a.png"], "test": [root / directory / "a.png"]}


def test_coco_reader_refuses_an_image_name_that_is_ambiguous_between_splits(root):
    write_same_named_splits(root, "holdout")
    with pytest.raises(InputError, match=r"a.png different labels.*holdout"):
        open_source(root)


def test_coco_reader_counts_conflicting_labels_and_unread_files(root):
    write_same_named_splits(root, "images")
    coco(root / "test_labels.json", ["a.png"])
    report = read_report(prepared(root, root))
    assert "also in another split, with other labels" in report
    assert "test_labels.json: keypoint files that were not read" in report


def write_yolo_splits(root, settings):
    for split in ("Train", "Validation"):
        photo(root / f"images/{split}/a.png")
        put(root / f"labels/{split}/a.txt", yolo_line())
        put(root / f"{split}.txt", f"data/images/{split}/a.png\n")
    put(root / "data.yaml", f"kpt_shape: [17, 3]\n{settings}")


@pytest.mark.parametrize(
    "settings",
    [
        "train: images/Train\nvalidation: images/Validation",
        "path: .\nTrain: Train.txt\nValidation: Validation.txt\nval_ratio: 0.2",
        "train: C:\\set\\images\\Train\nval: /absent/set/images/Validation",
    ],
    ids=["validation key", "cvat", "absolute paths from elsewhere"],
)
def test_yolo_reader_finds_both_splits(settings, root):
    write_yolo_splits(root, settings)
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train", "test"])
    assert "Nothing was skipped" in read_report(dataset)


def test_yolo_reader_trains_on_a_single_subset_of_any_name(root):
    write_yolo_splits(root, "default: Train.txt")
    assert_is_the_person(prepared(root, root), ["train"])


def test_yolo_reader_counts_unread_classes_keys_and_label_files(root):
    write_yolo_splits(root, "train: images/Train\ndev: images/Validation\nnames: [person, lying]")
    put(root / "labels/Train/a.txt", "\n".join(yolo_line(number=n) for n in (0, 1, 1)))
    put(root / "labels/Train/b.txt", yolo_line())
    dataset = prepared(root, root)
    key, label_file, objects = read_report(dataset).partition("Skipped:\n")[2].splitlines()
    assert len(dataset) == 1
    assert "dev in" in key and "b.txt" in label_file
    assert "2 in all" in objects and "class 1" in objects


@pytest.mark.parametrize(
    "names",
    ["names: [sitting, lying]", f"names: [person, lying]\nkpt_names: {{0: {NAMES}, '1': {NAMES}}}"],
    ids=["no person class", "kpt_names"],
)
def test_yolo_reader_reads_several_classes_of_people(names, root):
    lines = f"{yolo_line()}\n{yolo_line(number=1)}"
    dataset = prepared(yolo(root, f"kpt_shape: [17, 3]\n{names}", lines), root)
    assert_is_the_person(dataset, ["train"] * 2)


@pytest.mark.parametrize(
    "settings", ["path: {}\ntrain: images/Train", "train: {}/images/Train", "train: absolute.txt"]
)
def test_yolo_reader_refuses_a_copy_that_names_its_original(settings, root):
    write_yolo_splits(root, settings.format(root))
    put(root / "absolute.txt", str(root / "images/Train/a.png"))
    assert_is_the_person(prepared(root, root), ["train"])
    with pytest.raises(InputError, match=r"could be .*set.images.* or .*copy.images"):
        open_source(shutil.copytree(root, root.parent / "copy"))


def test_yolo_reader_refuses_two_images_with_one_label_file(root):
    photo(root / "images/a.jpg")
    with pytest.raises(InputError, match=r"a.txt could label .*a.jpg or .*a.png"):
        open_source(yolo(root, "kpt_shape: [17, 3]", yolo_line()))


@pytest.mark.parametrize("labels", ["data.yaml", "coco"])
def test_readers_ignore_and_count_a_split_that_contains_the_training_split(labels, root):
    write_yolo_splits(root, "train: images/Train\nval: images")
    if labels == "coco":
        (root / "data.yaml").unlink()
        coco(root / "train.json", ["Train/a.png"])
        coco(root / "val.json", ["Train/a.png", "Validation/a.png"])
    dataset = prepared(root, root)
    assert_is_the_person(dataset, ["train"])
    assert re.search("1 in all.*Validation.*lists every training image", read_report(dataset))


@pytest.mark.parametrize(
    "entry",
    ["val: /absent/valid/images", "test: C:\\data\\test\\images", "val: /absent/holdout/images"],
)
def test_yolo_reader_refuses_a_missing_split_that_ends_in_images(entry, root):
    write_yolo_splits(root, f"train: images/Train\n{entry}")
    with pytest.raises(InputError, match="images, which does not exist"):
        open_source(root)


def test_yolo_reader_does_not_match_a_missing_validation_image_to_a_training_image(root):
    put(root / "val.txt", "/absent/valid/images/a.png")
    source = open_source(yolo(root, "val: val.txt\nkpt_shape: [17, 3]", yolo_line()))
    assert source.notes == ["Images with no label file: 1, first a.png."]


def test_yolo_reader_reads_a_split_in_another_directory(root):
    photo(root.parent / "holdout/images/b.png")
    put(root.parent / "holdout/labels/b.txt", yolo_line())
    yolo(root, f"val: {root.parent}/holdout/images\nkpt_shape: [17, 3]", yolo_line())
    assert subjects_of(root) == {"a.png": "train", "b.png": "test"}


def test_yolo_reader_refuses_a_copy_that_names_the_images_directory_of_its_original(root):
    yolo(root, f"val: {root}/images\nkpt_shape: [17, 3]", yolo_line())
    with pytest.raises(InputError, match="could be"):
        open_source(shutil.copytree(root, root.parent / "copy"))
