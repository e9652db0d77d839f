"""Moon et al.'s layout: three JSON files for each subject, with folders of frames."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcn.body.crop import box_around
from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.data.human36m import CAMERAS
from bcn.data.readers.cameras import Camera, CameraRig, find_rig
from bcn.data.readers.catalogue import ALL_VIEWS, view_by_number
from bcn.data.readers.source import Clip, Skipped, Source, clip_or_skipped, parsing
from bcn.data.readers.studio import NO_SUCH_VIEW, frames_to_keep, notes_on, studio_clip
from bcn.data.readers.tree import Tree, files_in
from bcn.data.store import ClipKey

_EXPECTED = "one of Moon's Human3.6M annotation files"
_CALIBRATION_ACTION = 1
# The last part of `t` is the camera's height, about 1.5 m, or the origin's depth, over 4 m.
_ABOVE_ANY_CAMERA_MM = 3000


def find(tree: Tree) -> Source | None:
    paths = tree.named(r"Human36M_subject\d+_(data|camera|joint_3d)\.json")
    if not paths:
        return None
    subjects: dict[int, dict[str, Path]] = defaultdict(dict)
    for path in paths:
        number, _, kind = path.stem.lower().removeprefix("human36m_subject").partition("_")
        subjects[int(number)].setdefault(kind, path)
    folders = {folder.name: folder for folder in tree.folders if folder.name.startswith("s_")}
    if not folders:
        raise InputError(
            f"{paths[0]} has no frames under {tree.root}. Name the folder that holds both "
            "annotations/ and images/."
        )
    rig = find_rig(tree)

    def clips() -> Iterator[Clip | Skipped]:
        for number in sorted(subjects):
            try:
                yield from _read_subject(number, subjects[number], folders, rig)
            except InputError as error:
                yield Skipped(f"S{number}", str(error))

    def files() -> Iterator[Path]:
        yield from (*paths, *rig.files)
        for folder in folders.values():
            yield from files_in(folder)

    keys = [key for key in ALL_VIEWS if int(key.subject[1:]) in subjects]
    return Source(
        "Moon's JSON layout",
        clips,
        len(folders),
        files,
        reprojection="the centre of the projected 3D joints, against that of the labelled box",
        notes=notes_on(keys, knows_up=True),
    )


def _read_subject(
    number: int, paths: dict[str, Path], folders: dict[str, Path], rig: CameraRig
) -> Iterator[Clip | Skipped]:
    for kind in ("data", "camera", "joint_3d"):
        if kind not in paths:
            raise InputError(f"Human36M_subject{number}_{kind}.json is missing.")
    cameras = _read_cameras(paths["camera"], f"S{number}", rig)
    views, boxes = _read_index(paths["data"])
    takes = _parse(paths["joint_3d"], _stack_frames)

    def read_view(key: ClipKey, action: int, entries: list[tuple[int, int, str]]) -> Clip:
        keep = frames_to_keep(key, np.array([frame for frame, _, _ in entries]))
        if not len(keep):
            raise InputError("it has none of the frames 0, 5, 10, ...")
        frames, ids, names = zip(*(entries[position] for position in keep), strict=True)
        with parsing(paths["joint_3d"], _EXPECTED):
            take = takes[str(action)][str(key.take)]
            world_mm = np.array([take[str(frame)] for frame in frames])
        if world_mm.shape[1:] != (JOINT_COUNT, 3):
            raise InputError(f"{paths['joint_3d']} has {world_mm.shape[1]} joints, not 17.")
        folder = folders.get(Path(names[0]).parent.name)
        if folder is None:
            raise InputError(f"its folder of frames, {Path(names[0]).parent}, is missing.")
        images = [folder / name.rpartition("/")[2] for name in names]
        camera = cameras[key.camera]
        clip = studio_clip(key, np.array(frames), images, camera, world_mm=world_mm)
        labelled = np.array([boxes.get(image_id, (np.nan,) * 4) for image_id in ids])
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = box_around(camera.project(camera.from_world(world_mm))) - labelled
        return replace(clip, reprojection_px=np.linalg.norm(gap[:, :2] + gap[:, 2:] / 2, axis=1))

    for (action, take, camera_number), entries in sorted(views.items()):
        camera_id = dict(enumerate(CAMERAS, start=1)).get(camera_number, "")
        if key := view_by_number(number, action, take, camera_id):
            yield clip_or_skipped(key, read_view, action, entries)
        elif action != _CALIBRATION_ACTION:
            yield Skipped(entries[0][2], NO_SUCH_VIEW)


def _parse(path: Path, shrink: Callable[[dict[str, Any]], Any]) -> Any:
    """The files run to hundreds of megabytes, so each object is shrunk as soon as it is read."""
    with parsing(path, _EXPECTED):
        return json.loads(path.read_bytes(), object_hook=shrink)


def _stack_frames(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: np.array(value, float) if isinstance(value, list) else value
        for name, value in fields.items()
    }


def _read_index(
    path: Path,
) -> tuple[dict[tuple[int, int, int], list], dict[int, tuple[float, ...]]]:
    """(frame, image id, file) lists by (action, take, camera), and boxes by image id."""
    views, boxes = defaultdict(list), {}

    def collect(fields: dict[str, Any]) -> None:
        if "file_name" in fields:
            view = fields["action_idx"], fields["subaction_idx"], fields["cam_idx"]
            views[view].append((fields["frame_idx"], fields["id"], fields["file_name"]))
        elif "bbox" in fields:
            boxes[fields["image_id"]] = tuple(fields["bbox"])

    _parse(path, collect)
    return views, boxes


def _read_cameras(path: Path, subject: str, rig: CameraRig) -> dict[str, Camera]:
    """The file has no distortion, so that comes from the calibration or the known lenses."""
    cameras = {}
    with parsing(path, _EXPECTED):
        by_number = read_json(path)
        for number, camera_id in enumerate(CAMERAS, start=1):
            rotation = np.reshape(by_number[str(number)]["R"], (3, 3))
            focal_px, centre_px, t = (np.ravel(by_number[str(number)][name]) for name in "fct")
            if t[2] < _ABOVE_ANY_CAMERA_MM / 10:
                raise InputError(f"{path} does not hold Human3.6M's cameras, in millimetres.")
            cameras[camera_id] = replace(
                rig.camera(subject, camera_id),
                focal_px=focal_px,
                centre_px=centre_px,
                rotation=rotation,
                position_mm=t if t[2] < _ABOVE_ANY_CAMERA_MM else -rotation.T @ t,
            )
    return cameras
