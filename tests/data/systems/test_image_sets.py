import gzip
import pickle

import numpy as np
import pytest
from PIL import Image

from bcn.core.errors import InputError
from bcn.data.systems.image_sets import read_image_set, read_image_splits
from bcn.data.systems.splits import hold_out

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
LABELS = np.arange(12) % 3
PLANES = np.array([np.concatenate([image[..., c].ravel() for c in range(3)]) for image in IMAGES])


def assert_read_whole(dataset, images=IMAGES):
    np.testing.assert_array_equal(dataset.test.images, images)
    np.testing.assert_array_equal(dataset.test.labels, LABELS)
    train, validation = (
        {x.tobytes() for x in s.images} for s in (dataset.train, dataset.validation)
    )
    assert not train & validation
    assert train | validation == {image.tobytes() for image in images}


def write_idx(folder, prefix="", compress=False):
    for split in ("train", "t10k"):
        for name, array in (("images-idx3", IMAGES[..., :20, 0]), ("labels-idx1", LABELS)):
            raw = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            raw += array.astype(np.uint8).tobytes()
            path = folder / f"{prefix}{split}-{name}-ubyte{'.gz' * compress}"
            path.write_bytes(gzip.compress(raw) if compress else raw)


def write_classes(folder, names=("cat", "dog"), count=4):
    for shade, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            Image.new("L", (30 + index, 20), 200 * shade).save(folder / name / f"{index}.PNG")
        (folder / name / "._0.PNG").write_text("left by macOS")
        (folder / name / "notes.txt").write_text("no image")


@pytest.mark.parametrize(
    ("files", "key", "meta", "names_key"),
    [
        (("data_batch_1", "test_batch"), b"labels", "batches.meta", b"label_names"),
        (("train", "test"), b"fine_labels", "meta", b"fine_label_names"),
    ],
)
def test_cifar_pickles(tmp_path, files, key, meta, names_key):
    (folder := tmp_path / "as-unpacked").mkdir()
    for name in files:
        fields = {b"data": PLANES, b"coarse_labels": [0] * 12, key: LABELS.tolist()}
        (folder / name).write_bytes(pickle.dumps(fields, 2))
    (folder / meta).write_bytes(pickle.dumps({names_key: [b"ant", b"bee", b"cow"]}, 2))
    dataset = read_image_set(tmp_path, 8)
    assert_read_whole(dataset)
    assert dataset.classes == ("ant", "bee", "cow")


@pytest.mark.parametrize(
    ("files", "labels"),
    [(("data_batch_1", "test_batch"), [LABELS]), (("train", "test"), [LABELS + 9, LABELS])],
)
def test_cifar_binary_files(tmp_path, files, labels):
    for name in files:
        np.column_stack([*labels, PLANES]).astype(np.uint8).tofile(tmp_path / f"{name}.bin")
    assert_read_whole(read_image_set(tmp_path, 8))
    (tmp_path / f"{files[0]}.bin").write_bytes(bytes(5000))
    with pytest.raises(InputError, match="not a whole CIFAR file"):
        read_image_set(tmp_path, 8)


@pytest.mark.parametrize("forms", [[False], [True], [False, True]])
def test_idx_files_packed_unpacked_or_both(tmp_path, forms):
    for compress in forms:
        write_idx(tmp_path, compress=compress)
    assert_read_whole(read_image_set(tmp_path, 8), IMAGES[..., :20, :1])


def test_idx_files_that_are_mixed_cut_or_alone(tmp_path):
    write_idx(tmp_path, compress=True)
    images = tmp_path / "train-images-idx3-ubyte.gz"
    images.write_bytes(images.read_bytes()[:500])
    with pytest.raises(InputError, match="not a whole IDX file"):
        read_image_set(tmp_path, 8)
    images.unlink()
    with pytest.raises(InputError, match="both an images and a labels file"):
        read_image_set(tmp_path, 8)
    for prefix in ("digits-", "letters-"):
        write_idx(tmp_path, prefix)
    with pytest.raises(InputError, match="two datasets"):
        read_image_set(tmp_path, 8)


def test_class_folders_are_split_by_class(tmp_path):
    write_classes(tmp_path)
    dataset = read_image_set(tmp_path, 8)
    assert dataset.classes == ("cat", "dog")
    for split, count in ((dataset.train, 4), (dataset.validation, 2), (dataset.test, 2)):
        assert split.images.shape == (count, 8, 8, 3)
        assert split.images[:, 0, 0, 0].tolist() == (200 * split.labels).tolist()


def test_class_folders_keep_their_own_splits(tmp_path):
    for split, count in (("Train", 5), ("val", 1), ("TEST", 3)):
        write_classes(tmp_path / split, count=count)
    dataset = read_image_set(tmp_path, 8)
    assert [len(s.labels) for s in (dataset.train, dataset.validation, dataset.test)] == [10, 2, 6]
    write_classes(tmp_path / "TEST", names=["Cow"])
    with pytest.raises(InputError, match="test images of 'Cow'"):
        read_image_set(tmp_path, 8)


def test_folders_without_enough(tmp_path):
    with pytest.raises(InputError, match="one sub-folder for each class"):
        read_image_set(tmp_path, 8)
    write_classes(tmp_path, count=1)
    with pytest.raises(InputError, match="too few images"):
        read_image_set(tmp_path, 8)


@pytest.mark.parametrize("seed", range(5))
def test_hold_out_parts_every_group(seed):
    groups = np.random.default_rng(seed).integers(6, size=500)
    kept, held = hold_out(groups, 0.2, 50)
    assert sorted([*kept, *held]) == list(range(500))
    np.testing.assert_allclose(np.bincount(groups[held]), np.bincount(groups) / 10, atol=1)


def test_a_class_called_train_is_no_split(tmp_path):
    write_classes(tmp_path, names=("bus", "train"))
    assert read_image_set(tmp_path, 8).classes == ("bus", "train")


def test_a_test_split_alone_can_be_scored_but_not_trained_on(tmp_path):
    write_classes(tmp_path / "test")
    assert len(read_image_splits(tmp_path, (8, 8, 3))[0]["test"]) == 8
    with pytest.raises(InputError, match="no training images"):
        read_image_set(tmp_path, 8)


def sizes(dataset):
    return [len(split) for split in (dataset.train, dataset.validation, dataset.test)]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"training_set": 5, "test_set": 3}, [8, 2, 6]),
        ({"train": 5, "eval": 3}, [8, 2, 6]),
        ({"train": 5, "eval": 2, "test": 3}, [10, 4, 6]),
        ({"TrainData": 5, "dev": 2, "held-out": 3}, [10, 4, 6]),
        ({"trainset": 5, "val2017": 2, "Test Images": 3}, [10, 4, 6]),
        ({"seg_train/seg_train": 5, "seg_test/seg_test": 3}, [8, 2, 6]),
        ({"archive/train": 5, "archive/test": 3}, [8, 2, 6]),
    ],
)
def test_splits_as_people_name_them(tmp_path, counts, expected):
    for name, count in counts.items():
        write_classes(tmp_path / name, count=count)
    dataset = read_image_set(tmp_path, 8)
    assert (dataset.classes, sizes(dataset)) == (("cat", "dog"), expected)


def test_splits_inside_the_classes(tmp_path):
    for name in ("cat", "dog"):
        write_classes(tmp_path / name, names=("train", "test"))
    dataset = read_image_set(tmp_path, 8)
    assert (dataset.classes, sizes(dataset)) == (("cat", "dog"), [6, 2, 8])
    assert (dataset.test.images == 200).all()


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train/a train/b unseen/a", "'unseen' is not one"),
        ("train/a val/a test/a eval/a", "'eval' beside a validation and a test"),
        ("train/a train/b test", "split 'test' .* no class folders"),
        ("training_set test_set", "'test_set' .* named like a split"),
        ("a b test", "'test' .* named like a split"),
        ("fit/a fit/b check/a check/b", "'check' and 'fit' .* same names"),
        ("a/train a/test b/train b/other", "'b/other' is not one"),
    ],
)
def test_unclear_splits_are_refused_by_name(tmp_path, folders, message):
    write_classes(tmp_path, folders.split(), count=0)
    for folder in folders.split():
        Image.new("L", (4, 4)).save(tmp_path / folder / "0.png")
    with pytest.raises(InputError, match=message):
        read_image_set(tmp_path, 8)


def test_classes_that_only_sound_like_splits(tmp_path):
    write_classes(tmp_path, names=("bullet_train", "test tube"))
    assert read_image_set(tmp_path, 8).classes == ("bullet_train", "test tube")


def test_links_are_followed_once_and_skipped_files_are_named(tmp_path, capsys):
    write_classes(data := tmp_path / "data", names=["cat"])
    write_classes(tmp_path / "disk", names=["dog"])
    (data / "dog").symlink_to(tmp_path / "disk" / "dog")
    (data / "cat" / "up").symlink_to(tmp_path)
    Image.new("L", (4, 4)).save(data / "loose.png")
    assert sizes(read_image_set(data, 8)) == [4, 2, 2]
    said = capsys.readouterr().err
    assert "notes.txt and 1 more" in said
    assert "loose.png: not an image" in said
    (data / "test").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="test is a link to nothing"):
        read_image_set(data, 8)


def test_idx_files_of_other_splits(tmp_path):
    write_idx(tmp_path)
    for file in list(tmp_path.glob("t10k-*")):
        file.with_name(file.name.replace("t10k", "val")).write_bytes(file.read_bytes())
    assert sizes(read_image_set(tmp_path, 8)) == [12, 12, 12]
    (tmp_path / "extra-images-idx3-ubyte").touch()
    with pytest.raises(InputError, match=r"extra-images.* names no split"):
        read_image_set(tmp_path, 8)


def test_cifar_class_names_are_whole_lines(tmp_path):
    np.column_stack([LABELS, PLANES]).astype(np.uint8).tofile(tmp_path / "data_batch_1.bin")
    (names := tmp_path / "batches.meta.txt").write_text("\ufeffred ant\r\nbee \r\ncow\r\n\r\n")
    assert read_image_set(tmp_path, 8).classes == ("red ant", "bee", "cow")
    names.write_text("ant, bee, cow")
    with pytest.raises(InputError, match="names 1 classes of 3"):
        read_image_set(tmp_path, 8)
