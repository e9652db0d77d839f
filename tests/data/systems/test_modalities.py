import pickle

import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.systems.modalities import read_multimodal_set, read_multimodal_splits

VECTORS = np.arange(24.0).reshape(12, 2)
LABELS = np.arange(12) % 2


def read_pickle(folder, labels):
    count = len(labels)
    audio = np.ones((count, 9, 3))
    audio[0, 0, 0] = -np.inf
    split = {"vision": np.ones((count, 7, 2)), "labels": labels, "audio": audio}
    split |= {"text": np.ones((count, 5, 4)), "id": np.array([[b"clip", b"0.5", b"2"]] * count)}
    (folder / "mosei.pkl").write_bytes(
        pickle.dumps(dict.fromkeys(("test", "train", "valid"), split))
    )
    return read_multimodal_set(folder / "mosei.pkl")


def read_arrays(folder, arrays, modalities=()):
    np.savez(folder / "own.npz", **arrays)
    return read_multimodal_set(folder / "own.npz", modalities)


def test_sentiment_pickle(tmp_path):
    dataset = read_pickle(tmp_path, np.array([-3.0, 0, 2]).reshape(3, 1, 1))
    assert list(dataset.shapes.items()) == [("text", (5, 4)), ("audio", (9, 3)), ("vision", (7, 2))]
    assert (dataset.kind, dataset.concepts[0], len(dataset.concepts)) == ("sentiment", "-3", 7)
    assert dataset.validation.labels.tolist() == [-3, 0, 2]
    assert dataset.test.inputs["audio"][0, 0].tolist() == [0, 1, 1]
    assert dataset.test.ids[0] == "clip_0.5_2"


def test_emotion_pickles(tmp_path):
    dataset = read_pickle(tmp_path, np.eye(2)[[[0, 1, 0, 0], [1, 0, 0, 0]]])
    assert (dataset.kind, dataset.concepts[2:4]) == ("pairs", ("not happy", "happy"))
    assert dataset.train.labels.tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]
    dataset = read_pickle(tmp_path, np.array([[[0, 0.3, 2, 0, 0, 0]], [[0] * 6]]))
    assert dataset.kind == "emotions"
    assert dataset.train.labels.tolist() == [[0, 1, 1, 0, 0, 0], [0] * 6]


def test_a_pickle_runs_no_code(tmp_path):
    class Writer:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    (tmp_path / "bad.pkl").write_bytes(pickle.dumps({"train": Writer()}))
    with pytest.raises(InputError, match="could run code"):
        read_multimodal_set(tmp_path / "bad.pkl")
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "labels",
    [
        LABELS + 1,
        LABELS * 1.0,
        LABELS > 0,
        LABELS[:, None],
        np.eye(2)[LABELS],
        np.array(["no", "yes"])[LABELS],
    ],
)
def test_class_labels_in_any_form(tmp_path, labels):
    dataset = read_arrays(tmp_path, {"a": VECTORS, "b": VECTORS, "Label": labels})
    splits = (dataset.train, dataset.validation, dataset.test)
    assert sorted(int(row) for split in splits for row in split.ids) == list(range(12))
    for split in splits:
        rows = split.ids.astype(int)
        assert split.labels.tolist() == LABELS[rows].tolist()
        np.testing.assert_array_equal(split.inputs["b"], VECTORS[rows])


@pytest.mark.parametrize("pattern", ["{split}_{name}", "{name}_{split}"])
def test_named_splits_and_chosen_modalities(tmp_path, pattern):
    arrays = {"eye_gaze": VECTORS, "b": VECTORS, "c": VECTORS, "d": VECTORS, "labels": LABELS}
    named = {
        pattern.format(split=split, name=name): array[:count]
        for split, count in (("train", 12), ("val", 3), ("test", 5))
        for name, array in arrays.items()
    }
    dataset = read_arrays(tmp_path, named, ["D", "eye_gaze"])
    assert list(dataset.shapes) == ["d", "eye_gaze"]
    assert [len(s.ids) for s in (dataset.train, dataset.validation, dataset.test)] == [12, 3, 5]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"c": VECTORS, "d": VECTORS}, "has: a, b, c, d"),
        ({"b": VECTORS[:5]}, r"b has shape \(5, 2\)"),
        ({"b": np.where(VECTORS == 7, np.nan, VECTORS)}, "b of sample 3 is NaN"),
        ({"b": np.array(["words"] * 12)}, "not an array of numbers"),
        ({"b": np.array([None] * 12)}, "not Python objects"),
        ({"label": LABELS * 7.5}, "beyond -3 to 3"),
        ({"label": LABELS * 0}, "only one class"),
        ({"test_a": VECTORS}, "test has no b"),
        ({"test_a": VECTORS, "test_b": VECTORS[:, :1], "test_label": LABELS}, "Make them alike"),
    ],
)
def test_bad_arrays_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_arrays(tmp_path, {"a": VECTORS, "b": VECTORS, "label": LABELS} | changes)


def test_a_test_split_alone_can_be_scored_but_not_trained_on(tmp_path):
    np.savez(path := tmp_path / "new.npz", test_a=VECTORS, test_b=VECTORS, test_label=LABELS)
    assert read_multimodal_splits(path)[2]["test"].labels.tolist() == LABELS.tolist()
    with pytest.raises(InputError, match="no training labels"):
        read_multimodal_set(path)


def write_splits(path, counts):
    fields = {"a": VECTORS, "b": VECTORS, "label": LABELS}
    splits = {split: {n: x[:count] for n, x in fields.items()} for split, count in counts.items()}
    if path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(splits))
    else:
        np.savez(path, **{f"{s}_{n}": x for s, own in splits.items() for n, x in own.items()})
    return path


@pytest.mark.parametrize("suffix", [".npz", ".pkl"])
def test_no_split_is_dropped(tmp_path, suffix):
    path = tmp_path / f"own{suffix}"
    for names in (("training_set", "eval", "Test_Set"), ("Train", "dev", "holdout")):
        dataset = read_multimodal_set(write_splits(path, dict(zip(names, (12, 3, 5), strict=True))))
        assert list(map(len, (dataset.train, dataset.validation, dataset.test))) == [12, 3, 5]
    for names, message in ((["unseen"], "split named 'unseen'"), (["val", "dev"], "merge '?dev")):
        with pytest.raises(InputError, match=message):
            read_multimodal_set(write_splits(path, dict.fromkeys(["train", *names], 12)), "ab")


def test_modalities_that_only_look_like_splits(tmp_path):
    arrays = dict.fromkeys(("acc_x", "acc_y", "gyro_x"), VECTORS)
    assert list(read_arrays(tmp_path, arrays | {"label": LABELS}).shapes) == list(arrays)
