"""The paper's authors' folders: crops with world poses in train/, and 2D poses in train2d/."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bcn.body.geometry import centre_on_pelvis, to_body_axes
from bcn.data.readers.cameras import Camera, find_rig
from bcn.data.readers.catalogue import is_calibration_take, split_frame_name, view_by_name
from bcn.data.readers.source import Clip, Skipped, Source, clip_or_skipped, parsing
from bcn.data.readers.studio import NO_SUCH_VIEW, standard_joints
from bcn.data.readers.tree import Tree, files_in
from bcn.data.store import ClipKey

_CROP_PX = 256
_NOTE = (
    "The authors' crops were cropped again by this project's rule, and are black where it asks for "
    "more than they hold. S9's displaced labels cannot be corrected in them."
)


def find(tree: Tree) -> Source | None:
    known = set(tree.folders)
    folders = [
        folder
        for folder in tree.folders
        if folder.name in ("train", "validation") and _folder_2d(folder) in known
    ]
    by_name: dict[tuple[Path, tuple[str, str, str]], dict[int, str]] = defaultdict(dict)
    for folder in folders:
        for path in files_in(folder):
            if parts := split_frame_name(path.name):
                by_name[folder, parts[0]][parts[1]] = path.stem
    if not by_name:
        return None
    rig = find_rig(tree)

    def clips() -> Iterator[Clip | Skipped]:
        for (folder, name), stems in by_name.items():
            if key := view_by_name(*name):
                camera = rig.camera(key.subject, key.camera)
                yield clip_or_skipped(key, _read_view, folder, dict(sorted(stems.items())), camera)
            elif not is_calibration_take(name[1]):
                yield Skipped("{}_{}.{}".format(*name), NO_SUCH_VIEW)

    def files() -> Iterator[Path]:
        yield from rig.files
        for folder in folders:
            yield from files_in(folder)
            yield from files_in(_folder_2d(folder))

    return Source(
        "the authors' layout",
        clips,
        len(by_name),
        files,
        reprojection="the 3D joints through the best affine camera, against the 2D labels",
        notes=[_NOTE],
    )


def _folder_2d(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}2d")


@np.errstate(divide="ignore", invalid="ignore")  # frames with unusable labels are dropped later
def _read_view(key: ClipKey, folder: Path, stems: dict[int, str], camera: Camera) -> Clip:
    world_mm = np.array([_read_pose(folder / f"{stem}.npy", 3) for stem in stems.values()])
    shares = np.array([_read_pose(_folder_2d(folder) / f"{s}.npy", 2) for s in stems.values()])
    calibrated = camera.position_mm is not None
    return Clip(
        key=key,
        frames=np.array(list(stems)),
        training=np.ones(len(stems), bool),
        pose_2d_px=_CROP_PX * shares,
        pose_camera_mm=centre_on_pelvis(camera.from_world(world_mm)) if calibrated else None,
        pose_body_mm=to_body_axes(world_mm),
        images=[folder / f"{stem}.jpg" for stem in stems.values()],
        image_sizes=[(_CROP_PX, _CROP_PX)],
        reprojection_px=_CROP_PX * _affine_residual(world_mm, shares),
    )


def _read_pose(path: Path, axes: int) -> np.ndarray:
    """[17, axes]; NaN if the file is missing, which drops that frame alone."""
    with parsing(path, "a NumPy array of one pose"):
        pose = np.load(path) if path.exists() else np.full((32, axes), np.nan)
        return standard_joints(pose[None], axes, path)[0]


def _affine_residual(poses_3d: np.ndarray, poses_2d: np.ndarray) -> np.ndarray:
    """Mean joint error [N]. Where each crop was cut is not recorded, so no true camera applies."""
    source, target = (np.nan_to_num(p - p.mean(1, keepdims=True)) for p in (poses_3d, poses_2d))
    return np.linalg.norm(source @ (np.linalg.pinv(source) @ target) - target, axis=-1).mean(-1)
