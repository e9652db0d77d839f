import json
from pathlib import Path

import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.store import ClipKey, Dataset, Description, blank_labels, finish, has_clip, write_clip
from tests.data.layouts import cut_short

KEYS = [ClipKey("S1", "Eating", 1, "a"), ClipKey("../Zoë", "con/", 2, "")]
COLOURS = [[(200, 0, 0), (0, 200, 0)], [None, (0, 0, 200)]]


def write(folder, first_frame=0):
    for key, colours in zip(KEYS, COLOURS, strict=True):
        labels = blank_labels(2)
        labels["frame"] = first_frame + np.arange(2)
        crops = (colour and np.full((32, 32, 3), colour, np.uint8) for colour in colours)
        write_clip(folder, key, labels, crops)
    return finish(folder, Description("three squares", 32, ["body"], "own"), KEYS)


def test_samples_come_back_in_any_order_and_size(tmp_path):
    dataset = write(tmp_path)
    assert dataset.labels["frame"].tolist() == [0, 1, 1]
    assert dataset.column("subject").tolist() == ["S1", "S1", "../Zoë"]
    images = dataset.images([2, 0], size_px=16)
    assert images.shape == (2, 16, 16, 3)
    np.testing.assert_allclose(images[:, 8, 8], [(0, 0, 200), (200, 0, 0)], atol=2)


def test_select_samples_keeps_only_those_samples_and_their_clips(tmp_path):
    dataset = write(tmp_path)
    subset = dataset.select_samples([2, 0, 2])
    np.testing.assert_array_equal(subset.images([0, 1, 2]), dataset.images([2, 0, 2]))
    assert subset.column("subject").tolist() == ["../Zoë", "S1", "../Zoë"]
    assert dataset.select_samples([2]).clips == KEYS[1:]
    assert len(dataset) == 3


def test_the_fingerprint_follows_the_labels(tmp_path):
    a, b, c = (write(tmp_path / name, first) for name, first in zip("abc", (0, 0, 5), strict=True))
    assert a.fingerprint == b.fingerprint != c.fingerprint


def test_a_clip_with_too_few_crops_is_not_stored(tmp_path):
    with pytest.raises(ValueError, match="shorter"):
        write_clip(tmp_path, KEYS[0], blank_labels(2), [np.zeros((32, 32, 3), np.uint8)])
    assert not has_clip(tmp_path, KEYS[0])
    with pytest.raises(InputError, match="not a finished dataset"):
        Dataset(tmp_path)


def test_a_frame_without_labels_names_the_one_with(tmp_path):
    with pytest.raises(InputError, match="--axes body"):
        write(tmp_path).poses_mm("camera")


def test_damaged_crops_are_reported(tmp_path):
    dataset = write(tmp_path)
    cut_short(tmp_path / "clips" / f"{KEYS[0].file_stem}.jpegs")
    with pytest.raises(InputError, match="damaged"):
        dataset.images([1])


def test_format_1_opens_with_every_joint_labelled():
    folder = Path(__file__).parents[1] / "bcn/stored/format-1/dataset"
    dataset, stored = Dataset(folder), np.load(folder / "labels.npy")
    for name in stored.dtype.names:
        np.testing.assert_array_equal(dataset.labels[name], stored[name])
    assert dataset.labels["has_2d"].all()
    assert dataset.labels["has_3d"].all()
    assert dataset.description.axes == json.loads((folder / "dataset.json").read_text())["frames"]
    image, side_in_crops = dataset.surroundings(0)
    assert side_in_crops == 1
    np.testing.assert_array_equal(image, dataset.images([0])[0])


def test_a_later_format_is_refused(tmp_path):
    path = write(tmp_path).folder / "dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        Dataset(tmp_path)
