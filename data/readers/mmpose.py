"""mmpose's layout: h36m_train.npz and h36m_test.npz, with folders of frames."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np

from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.data.readers.cameras import CameraRig, find_rig
from bcn.data.readers.catalogue import is_calibration_take, split_frame_name, view_by_name
from bcn.data.readers.source import Clip, Skipped, Source, describe, parsing
from bcn.data.readers.studio import NO_SUCH_VIEW, frames_to_keep, notes_on, studio_clip
from bcn.data.readers.tree import Tree, files_in
from bcn.data.store import ClipKey

_EXPECTED = "an mmpose annotation file"
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class _View:
    """Where one view is: its kept `frames` [N] are in `rows` [N] of an annotation file."""

    annotations: Path
    folder_name: str
    rows: np.ndarray
    frames: np.ndarray


def find(tree: Tree) -> Source | None:
    views: dict[ClipKey, _View] = {}
    skipped: list[Skipped] = []
    for path in tree.named(r".*\.npz"):
        try:
            for key, view in _index(path, skipped).items():
                # The 10 fps files repeat part of the 50 fps ones.
                if key not in views or len(view.rows) > len(views[key].rows):
                    views[key] = view
        except InputError as error:
            skipped.append(Skipped(path.name, str(error)))
    if not views:
        if skipped:
            raise InputError(skipped[0].why)
        return None
    rig = find_rig(tree)
    folders = {folder.name: folder for folder in tree.folders}
    used = [folders[view.folder_name] for view in views.values() if view.folder_name in folders]
    if not used:
        example = next(iter(views.values()))
        raise InputError(
            f"{example.annotations} has no frames under {tree.root}. Name the folder that holds "
            f"both it and images such as {example.folder_name}/."
        )

    def files() -> Iterator[Path]:
        yield from rig.files
        yield from dict.fromkeys(view.annotations for view in views.values())
        for folder in used:
            yield from files_in(folder)

    clips = partial(_clips, views, folders, rig, skipped)
    notes = notes_on(list(views), knows_up=bool(rig.cameras))
    return Source("mmpose layout", clips, len(views), files, notes=notes)


def _index(path: Path, skipped: list[Skipped]) -> dict[ClipKey, _View]:
    """The views in a file, or none if it is some other kind of npz."""
    with parsing(path, _EXPECTED), ZipFile(path) as archive:
        if "imgname.npy" not in archive.namelist():
            return {}
        _check_shapes(path, archive)
        pieces = defaultdict(list)
        for number, names in enumerate(_chunks(archive, "imgname")):
            chunk = defaultdict(list)
            for row, name in enumerate(names.astype(str).tolist(), start=number * _CHUNK_ROWS):
                file_name = name.replace("\\", "/").rpartition("/")[2]
                if not (parts := split_frame_name(file_name)):
                    raise InputError(
                        f"{path} is not Human3.6M: it names images like {name}. MPI-INF-3DHP has "
                        "the same keys but another joint order; convert it to a labels.csv."
                    )
                chunk[parts[0]].append((row, parts[1] - 1))
            for view_name, pairs in chunk.items():
                pieces[view_name].append(np.array(pairs, np.int32))
    views = {}
    for (subject, take_name, camera), arrays in pieces.items():
        folder_name = f"{subject}_{take_name}.{camera}"
        if key := view_by_name(subject, take_name, camera):
            rows, frames = np.concatenate(arrays).T
            if len(keep := frames_to_keep(key, frames)):
                views[key] = _View(path, folder_name, rows[keep], frames[keep])
            else:
                skipped.append(Skipped(folder_name, f"{path} has none of its frames 1, 6, 11, ..."))
        elif not is_calibration_take(take_name):
            skipped.append(Skipped(folder_name, NO_SUCH_VIEW))
    return views


def _check_shapes(path: Path, archive: ZipFile) -> None:
    shapes = {}
    for key in ("imgname", "S", "part"):
        if f"{key}.npy" not in archive.namelist():
            raise InputError(
                f"{path} has no `{key}`, so mmpose's preprocess_h36m.py did not make it."
            )
        with archive.open(f"{key}.npy") as file:
            shapes[key] = _header(file)[0]
    if shapes["S"][1:] != (JOINT_COUNT, 4) or shapes["part"][1:] != (JOINT_COUNT, 3):
        raise InputError(
            f"{path} has {shapes['S'][1]} joints, in arrays of shape {shapes['S'][1:]} and "
            f"{shapes['part'][1:]}. SPIN's mesh annotations have 24; use the 17-joint files in "
            "mmpose's annotation_body3d."
        )
    names, poses_3d, poses_2d = (shape[0] for shape in shapes.values())
    if not names == poses_3d == poses_2d:
        raise InputError(
            f"{path} has {names:,} image names for {poses_3d:,} 3D and {poses_2d:,} 2D poses, so "
            "they cannot be paired. A video failed to decode when it was made: make it again with "
            "the current Videos_S11.tgz."
        )


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _chunks(archive: ZipFile, key: str) -> Iterator[np.ndarray]:
    """An array, a few rows at a time: whole, the 50 fps training labels take 2 GB."""
    with archive.open(f"{key}.npy") as file:
        shape, column_major, dtype = _header(file)
        if column_major:
            whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
            yield from np.split(whole, range(_CHUNK_ROWS, len(whole), _CHUNK_ROWS))
        while data := file.read(_CHUNK_ROWS * int(np.prod(shape[1:])) * dtype.itemsize):
            yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])


def _poses(path: Path, views: dict[ClipKey, _View]) -> Iterator[tuple[ClipKey, np.ndarray]]:
    """Each view's [N, 17, 7], which is `S` then `part`, as soon as its last row has been read."""
    unread = {key: (view.rows.min(), view.rows.max()) for key, view in views.items()}
    started: dict[ClipKey, np.ndarray] = {}
    with parsing(path, _EXPECTED), ZipFile(path) as archive:
        pairs = zip(_chunks(archive, "S"), _chunks(archive, "part"), strict=True)
        for number, pair in enumerate(pairs):
            start, chunk = number * _CHUNK_ROWS, np.concatenate(pair, axis=-1)
            end = start + len(chunk)
            for key in [key for key, (first, _) in unread.items() if first < end]:
                rows = views[key].rows
                poses = started.setdefault(key, np.empty((len(rows), *chunk.shape[1:])))
                here = (start <= rows) & (rows < end)
                poses[here] = chunk[rows[here] - start]
                if unread[key][1] < end:
                    del unread[key]
                    yield key, started.pop(key)


def _clips(
    views: dict[ClipKey, _View],
    folders: dict[str, Path],
    rig: CameraRig,
    skipped: list[Skipped],
) -> Iterator[Clip | Skipped]:
    yield from skipped
    for path in dict.fromkeys(view.annotations for view in views.values()):
        in_file = {key: view for key, view in views.items() if view.annotations == path}
        for key, poses in _poses(path, in_file):
            name, frames = views[key].folder_name, views[key].frames
            if name not in folders:
                yield Skipped(describe(key), f"its folder of frames, {name}, is missing.")
                continue
            images = [folders[name] / f"{name}_{frame + 1:06d}.jpg" for frame in frames]
            camera = rig.camera(key.subject, key.camera)
            camera_mm, pose_2d_px = 1000 * poses[..., :3], poses[..., 4:6]
            yield studio_clip(
                key, frames, images, camera, camera_mm=camera_mm, pose_2d_px=pose_2d_px
            )
