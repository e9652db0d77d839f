"""h36m-fetch's processed/ layout: an annot.h5 for each take, beside its frames."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from bcn.core.errors import InputError
from bcn.data.human36m import CAMERAS
from bcn.data.readers.cameras import CameraRig, find_rig
from bcn.data.readers.catalogue import ALL_VIEWS, view_by_number
from bcn.data.readers.source import Clip, Skipped, Source, parsing
from bcn.data.readers.studio import (
    NO_SUCH_VIEW,
    frames_to_keep,
    notes_on,
    standard_joints,
    studio_clip,
)
from bcn.data.readers.tree import Tree, files_in

_COLUMNS = ("subject", "action", "subaction", "camera", "frame")
_CALIBRATION_ACTION = 1


def find(tree: Tree) -> Source | None:
    paths = tree.named(r"annot\.h5")
    if not paths:
        return None
    rig = find_rig(tree)

    def clips() -> Iterator[Clip | Skipped]:
        for path in paths:
            try:
                yield from _read_take(path, rig)
            except InputError as error:
                yield Skipped(f"{path.parents[1].name} {path.parent.name}", str(error))

    def files() -> Iterator[Path]:
        yield from rig.files
        for path in paths:
            yield path
            for camera in CAMERAS:
                yield from files_in(_frame_folder(path, camera))

    subjects = {path.parents[1].name for path in paths}
    keys = [key for key in ALL_VIEWS if key.subject in subjects]
    notes = notes_on(keys, knows_up=bool(rig.cameras))
    return Source("h36m-fetch layout", clips, len(CAMERAS) * len(paths), files, notes=notes)


def _frame_folder(annotations: Path, camera: str) -> Path:
    return annotations.parent / "imageSequence" / camera


def _read_take(path: Path, rig: CameraRig) -> Iterator[Clip | Skipped]:
    # A lock would be a write to the source, and fails on many shared disks.
    with parsing(path, "h36m-fetch's annot.h5"), h5py.File(path, locking=False) as file:
        columns = [file[name][()].astype(int) for name in _COLUMNS]
        camera_mm = standard_joints(file["pose/3d"][()], 3, path)
        pose_2d_px = standard_joints(file["pose/2d"][()], 2, path)
    if len({len(array) for array in (*columns, camera_mm, pose_2d_px)}) > 1:
        raise InputError(f"the datasets in {path} differ in length, so they cannot be paired.")
    view_of_row, all_frames = np.stack(columns[:-1], axis=1), columns[-1] - 1
    for subject, action, take, camera in np.unique(view_of_row, axis=0).tolist():
        if not (key := view_by_number(subject, action, take, str(camera))):
            if action != _CALIBRATION_ACTION:
                yield Skipped(str(path), NO_SUCH_VIEW)
            continue
        rows = np.flatnonzero((view_of_row == (subject, action, take, camera)).all(axis=1))
        frames, first_rows = np.unique(all_frames[rows], return_index=True)
        # By default h36m-fetch keeps frames by how far the person has moved, or every 64th.
        thinned = not any(np.array_equal(frames, step * np.arange(len(frames))) for step in (1, 5))
        rows = rows[first_rows if thinned else frames_to_keep(key, all_frames[rows])]
        frames = all_frames[rows]
        yield studio_clip(
            key,
            frames,
            [_frame_folder(path, key.camera) / f"img_{frame + 1:06d}.jpg" for frame in frames],
            rig.camera(key.subject, key.camera),
            camera_mm=camera_mm[rows],
            pose_2d_px=pose_2d_px[rows],
            thinned=thinned,
        )
