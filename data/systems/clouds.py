"""Sets of point clouds: from OFF meshes, HDF5 and NumPy files, or procedural."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np

from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.data.systems.arrays import check_bytes, check_exists, fingerprint, read_npz, row_digests
from bcn.data.systems.folders import report_skipped, visible_files
from bcn.data.systems.meshes import read_off, to_unit_sphere
from bcn.data.systems.solids import FAMILIES, VARIED_FAMILIES, random_solid, varied_solid
from bcn.data.systems.splits import name_splits, with_held_out

MESH_POINTS = 4096  # two independent views of 2,048
MIN_POINTS, MAX_POINTS = 64, 8192  # larger clouds are thinned

_SUFFIXES = (".off", ".h5", ".hdf5", ".npz")


@dataclass(frozen=True)
class Clouds:
    """Float32 `points` [count, points, 3], in random order and inside the unit sphere."""

    names: np.ndarray
    points: np.ndarray
    digests: np.ndarray  # of each shape as its file has it, before any random choice of points

    MAX_HELD_OUT: ClassVar[int] = 96

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: np.ndarray | slice) -> "Clouds":
        return Clouds(self.names[rows], self.points[rows], self.digests[rows])

    @classmethod
    def join(cls, parts: Sequence["Clouds"]) -> "Clouds":
        """All are thinned to the smallest number of points."""
        fewest = min(part.points.shape[1] for part in parts)
        fields = ((part.names, part.points[:, :fewest], part.digests) for part in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    @property
    def groups(self) -> np.ndarray:
        return np.zeros(len(self))

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.points])


@dataclass(frozen=True)
class CloudSet:
    name: str
    train: Clouds
    validation: Clouds
    test: Clouds


def procedural_clouds(count: int, split: str, varied: bool = False) -> Clouds:
    """The first shapes of an endless list: `count` to train on, or no more to hold out."""
    count = count if split == "train" else min(count, Clouds.MAX_HELD_OUT)
    cycle, solid = (VARIED_FAMILIES, varied_solid) if varied else (tuple(FAMILIES), random_solid)
    families = [cycle[index % len(cycle)] for index in range(count)]
    points = np.empty((count, MESH_POINTS, 3), np.float32)
    for index, family in enumerate(track(families, "Making shapes", count)):
        rng = np.random.default_rng([index, *split.encode()])
        points[index] = solid(family, MESH_POINTS, rng)
    names = np.array([f"{family}_{index}" for index, family in enumerate(families)])
    return Clouds(names, points, row_digests(points))


def procedural_name(varied: bool) -> str:
    return "varied" if varied else "procedural"


def procedural_set(count: int, varied: bool = False) -> CloudSet:
    splits = (procedural_clouds(count, split, varied) for split in ("train", "validation", "test"))
    return CloudSet(procedural_name(varied), *splits)


def read_clouds_to_score(path: Path) -> dict[str, Clouds]:
    """The test split of a dataset that has several, or else every split."""
    files = _files(path, is_for_training=False)
    if "test" in files:
        others = [file for name in files.keys() - {"test"} for file in files[name]]
        report_skipped(sorted(others), (), "of the test split")
        files = {"test": files["test"]}
    return {name: _read(its_files, path) for name, its_files in files.items()}


def read_cloud_set(path: Path) -> CloudSet:
    """For training. Splits that the data lacks are held out from the training shapes."""
    files = _files(path, is_for_training=True)
    train = _read(files.pop("train"), path) if "train" in files else None
    if train is None or len(train) < 4:
        raise InputError(
            f"Training needs at least 4 shapes, and {path} has {len(train or ())} to train on. "
            "To encode them with a trained run, add --model RUN."
        )
    others = {name: _read(its_files, path) for name, its_files in files.items()}
    splits = with_held_out({"train": train, **others})
    # Validation runs many times, so a large split is sampled evenly.
    stride = -(-len(splits["validation"]) // Clouds.MAX_HELD_OUT)
    return CloudSet(path.resolve().stem, **splits | {"validation": splits["validation"][::stride]})


def _files(path: Path, is_for_training: bool) -> dict[str, list[Path]]:
    """By split. Files that name none, and a split that is the only one, are "train"."""
    check_exists(path)
    found = visible_files(path) if path.is_dir() else [path]
    files = [file for file in found if file.suffix.lower() in _SUFFIXES]
    if not files:
        raise InputError(f"{path} holds no shapes. Give .off, .h5 or .npz files, or their folder.")
    report_skipped(found, files, "an .off, .h5 or .npz file")
    named = _named_splits(path, files)
    strays = [file for file in files if file not in named]
    if is_for_training and strays and "train" in named.values():
        raise InputError(
            f"{path} has a training split, and {strays[0].relative_to(path)} is in no split. "
            "Move it to train, val or test. If train is a class, rename that."
        )
    splits: dict[str, list[Path]] = {}
    for file in files:
        splits.setdefault(named.get(file, "train"), []).append(file)
    return splits if len(splits) > 1 else {"train": files}


def _named_splits(path: Path, files: list[Path]) -> dict[Path, str]:
    places = {file: file.relative_to(path).parts[:-1] for file in files}
    of_folder = name_splits(path, {name for place in places.values() for name in place})
    # A mesh is named after its object, such as a test tube.
    stems = {file: file.stem for file in files if file.suffix.lower() != ".off"}
    of_stem = name_splits(path, stems.values(), by_any_word=True)
    named: dict[Path, str] = {}
    for file, place in places.items():
        given = {*map(of_folder.get, place), of_stem.get(stems.get(file, ""))}
        # A class may be called train, so that name counts last.
        if split := next((s for s in ("test", "validation", "train") if s in given), None):
            named[file] = split
    return named


def _read(files: Sequence[Path], root: Path) -> Clouds:
    rng, size, parts = np.random.default_rng(0), 0, []
    for file in track(files, "Reading shapes", len(files)):
        if file.suffix.lower() == ".off":
            mesh, names = read_off(file), list[str]()
            points = mesh.sample(MESH_POINTS, rng)[None]
            digests = row_digests(mesh.vertices[None], mesh.triangles[None])
        else:
            points, names = _read_arrays(file)
            digests = row_digests(points.astype(np.float32, copy=False))
        check_bytes(root, size := size + points.nbytes)
        # Files may list points in scan order, and each half must cover the whole surface.
        clouds = [to_unit_sphere(rng.permutation(cloud)[:MAX_POINTS]) for cloud in points]
        numbered = [f"{file.stem}_{row}" for row in range(len(points))]
        names = names or (numbered if len(points) > 1 else [file.stem])
        parts.append(Clouds(np.array(names), np.stack(clouds), digests))
    return Clouds.join(parts)


def starts_with_id_column(rows: np.ndarray) -> bool:
    """Return whether the first column may hold point ids, so that x, y and z would follow it.

    Ids are integers, in any order and with any gaps. An integer x, as in a voxel grid or a height
    map, repeats and has an integer y beside it.

    Args:
        rows: [points, columns], NaN where a value is missing.
    """
    if rows.shape[1] < 4 or not len(rows := rows[np.isfinite(rows[:, :4]).all(axis=1)]):
        return False
    is_integer = (rows[:, :2] % 1 == 0).all(axis=0)
    is_unique = len(np.unique(rows[:, 0])) == len(np.unique(rows, axis=0))
    return bool(is_integer[0] and (is_unique or not is_integer[1]))


def _read_arrays(path: Path) -> tuple[np.ndarray, list[str]]:
    """Points [clouds, points, 3], and their names if the file has any."""
    arrays = read_npz(path) if path.suffix.lower() == ".npz" else _read_hdf5(path)
    if splits := name_splits(path, arrays, by_any_word=True):
        raise InputError(
            f"{path} holds a split of its own, {next(iter(splits))!r}. Save each split as a file, "
            "such as train.npz and test.npz, with its clouds named 'points'."
        )
    points = arrays.get("points", arrays.get("data", np.zeros(0)))
    points = points[None] if points.ndim == 2 else points
    if points.ndim != 3 or points.shape[2] < 3 or not points.size or points.dtype.kind not in "fiu":
        raise InputError(f"{path} needs numbers [shapes, points, 3] named 'points' or 'data'.")
    if points.shape[1] < MIN_POINTS:
        raise InputError(
            f"{path} has {points.shape[1]} points a shape. Give at least {MIN_POINTS}, "
            "as [shapes, points, 3]."
        )
    if all(map(starts_with_id_column, points)):
        raise InputError(
            f"The first of the {points.shape[2]} columns of {path} looks like point ids, where x "
            "should be. Save x, y and z alone, as [shapes, points, 3]."
        )
    points = points[..., :3]  # normals or colours may follow
    is_usable = np.isfinite(points).all(axis=(1, 2)) & (points != points[:, :1]).any(axis=(1, 2))
    if not is_usable.all():
        raise InputError(
            f"Shape {is_usable.argmin()} of {path} has missing values or no extent. Remove it."
        )
    names = arrays.get("names", np.zeros(0)).astype(str).ravel().tolist()
    if names and len(names) != len(points):
        raise InputError(f"{path} has {len(names)} names for {len(points)} shapes. Give one each.")
    return points, names


def _read_hdf5(path: Path) -> dict[str, np.ndarray]:
    """Only the points are read. Other names get an empty array."""
    try:
        with h5py.File(path) as file:
            found = {name: file.get(name) for name in ("points", "data")}
            arrays = {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}
            check_bytes(path, sum(array.nbytes for array in arrays.values()))
            unread = dict.fromkeys(file, np.zeros(0))
            return unread | {name: np.asarray(array) for name, array in arrays.items()}
    except OSError as error:
        raise InputError(f"{path} is not a whole HDF5 file. Download it again.") from error
