import h5py
import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.data.systems.clouds import procedural_set, read_cloud_set, read_clouds_to_score
from bcn.data.systems.meshes import Mesh, read_off

PYRAMID = "OFF\n5 2 0\n0 0 0\n2 0 0\n2 2 0\n0 2 0\n0 0 1\n4 0 1 2 3\n3 0 1 4\n"
POINTS = np.random.default_rng(0).normal(3, 2, (6, 100, 3)).astype("float32")


@pytest.mark.parametrize(
    "text",
    [
        PYRAMID,
        PYRAMID.replace("OFF\n", "OFF"),
        PYRAMID.replace("4 0 1 2 3\n3 0", "4 0 1\n2\n3 255 0 0\n3\n0"),
        PYRAMID.replace("5 2 0", "5 2 1") + "2 0 1\n",
        PYRAMID.replace("\n", " \r\n\r\n").replace(" ", "\t"),
        "\ufeff# made by hand\n" + PYRAMID.replace("\n", " # note\n"),
        "C" + PYRAMID.replace("0 0 1\n", "0 0 1 255 0 0 255\n").replace("1 4\n", "1 4 0.5 0.5 1"),
    ],
)
def test_off_files_as_they_come(tmp_path, text):
    (tmp_path / "mesh.off").write_text(text, encoding="utf-8")
    mesh = read_off(tmp_path / "mesh.off")
    assert sorted(mesh.triangles.tolist()) == [[0, 1, 2], [0, 1, 4], [0, 2, 3]]
    assert mesh.areas().sum() == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ply\n", "does not start with OFF"),
        (PYRAMID[:-8], "promises 5 vertices and 2 faces"),
        (PYRAMID.replace("5 2 0", "5 1 0"), "promises 5 vertices and 1 faces"),
        (PYRAMID.replace("1 4", "1 5"), "outside 0 to 4"),
        (PYRAMID.replace("2 2 0\n", "nan 2 0\n"), "no finite area"),
        ("OFF\n1 0 0\n0 0 0\n", "no faces"),
    ],
)
def test_bad_off_files_are_explained(tmp_path, text, message):
    (tmp_path / "mesh.off").write_text(text)
    with pytest.raises(InputError, match=message):
        read_off(tmp_path / "mesh.off")


def test_samples_are_uniform_by_area_in_each_half():
    small = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], float)
    mesh = Mesh(np.vstack([small, small * [3, 1, 1] + [0, 0, 1]]), np.arange(6).reshape(2, 3))
    for half in np.split(mesh.sample(20000, np.random.default_rng(0)), 2):
        np.testing.assert_allclose(half.mean(axis=0), [1 / 12 + 3 / 4, 1 / 3, 3 / 4], atol=0.02)


def test_modelnet_folders_keep_their_test_split(tmp_path):
    for place in [*(f"tube/train/test_tube_{n}.off" for n in range(4)), "tube/test/tube_9.OFF"]:
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_text(PYRAMID)
    dataset = read_cloud_set(tmp_path)
    assert (len(dataset.train), len(dataset.validation)) == (3, 1)
    assert dataset.test.names.tolist() == ["tube_9"]
    assert list(read_clouds_to_score(tmp_path)) == ["test"]


def test_hdf5_clouds_are_normalised_and_shuffled(tmp_path):
    in_scan_order = np.sort(POINTS, axis=1)
    for name, points in (("ply_data_train0", POINTS), ("ply_data_test0", in_scan_order[:2])):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["data"], file["label"] = points, np.zeros((len(points), 1), np.uint8)
    test = read_cloud_set(tmp_path).test
    assert test.names.tolist() == ["ply_data_test0_0", "ply_data_test0_1"]
    centred = in_scan_order[1] - in_scan_order[1].mean(axis=0)
    expected = centred / np.linalg.norm(centred, axis=1).max()
    np.testing.assert_allclose(np.sort(test.points[1], axis=0), expected, atol=1e-5)
    assert abs(test.points[1, :50].mean()) < 0.1


def test_a_file_without_splits_is_scored_whole_or_split_for_training(tmp_path):
    np.savez(path := tmp_path / "test.npz", points=POINTS, names=list("abcdef"))
    assert read_clouds_to_score(path)["train"].names.tolist() == list("abcdef")
    dataset = read_cloud_set(path)
    assert sorted([*dataset.train.names, *dataset.validation.names, *dataset.test.names]) == list(
        "abcdef"
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"cloud": POINTS}, "named 'points' or 'data'"),
        ({"points": POINTS.swapaxes(1, 2)}, "3 points a shape"),
        ({"points": POINTS * np.arange(6)[::-1, None, None]}, "Shape 5 .* no extent"),
        ({"points": POINTS, "names": ["a"]}, "1 names for 6 shapes"),
        ({"points": POINTS, "test_points": POINTS}, "split of its own, 'test_points'"),
        ({"points": POINTS[0]}, "at least 4 shapes"),
    ],
)
def test_bad_clouds_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "clouds.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_cloud_set(tmp_path / "clouds.npz")


@pytest.mark.parametrize("varied", [False, True])
def test_procedural_shapes_repeat_and_splits_share_none(varied):
    dataset = procedural_set(12, varied)
    points = np.concatenate([s.points for s in (dataset.train, dataset.validation, dataset.test)])
    np.testing.assert_allclose(np.linalg.norm(points, axis=2).max(axis=1), 1, atol=1e-5)
    assert len(np.unique(points[:, 0], axis=0)) == 36
    np.testing.assert_array_equal(procedural_set(2, varied).test.points, dataset.test.points[:2])


@pytest.mark.parametrize(
    "places",
    [
        ("training_set/a", "val/a", "test_set/a"),
        ("train/train/a", "train/eval/a", "train/test/a"),
        ("scans_train/a", "scans_dev/a", "scans_holdout/a"),
        ("own_training", "own_validation", "own_testing"),
    ],
)
def test_no_split_of_shapes_is_merged_into_training(tmp_path, places, capsys):
    for place, count in zip(places, (6, 2, 3), strict=True):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / place, points=POINTS[:count])
    (tmp_path / "scan.ply").touch()
    dataset = read_cloud_set(tmp_path)
    assert list(map(len, (dataset.train, dataset.validation, dataset.test))) == [6, 2, 3]
    assert "scan.ply: not an .off" in capsys.readouterr().err
    np.savez(tmp_path / "unseen.npz", points=POINTS)
    with pytest.raises(InputError, match=r"unseen\.npz is in no split"):
        read_cloud_set(tmp_path)


def test_read_clouds_refuses_arrays_that_start_with_point_ids(tmp_path):
    points = np.random.default_rng(0).normal(size=(70, 3))
    np.savez(tmp_path / "a.npz", points=np.column_stack([3 * np.arange(70), points]))
    with pytest.raises(InputError, match="point ids"):
        read_clouds_to_score(tmp_path / "a.npz")
