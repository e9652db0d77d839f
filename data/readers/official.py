"""The official download: videos and CDF files, unpacked into any tree."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cdflib
import numpy as np

from bcn.core.errors import InputError
from bcn.data.human36m import CAMERAS, SUBJECTS
from bcn.data.readers.cameras import CameraRig, find_rig
from bcn.data.readers.catalogue import ALL_VIEWS, is_calibration_take, view_by_name
from bcn.data.readers.source import Clip, Skipped, Source, clip_or_skipped, describe, parsing
from bcn.data.readers.studio import (
    NO_SUCH_VIEW,
    frames_to_keep,
    notes_on,
    standard_joints,
    studio_clip,
)
from bcn.data.readers.tree import Tree
from bcn.data.store import ClipKey

_VIDEO, _IMAGE, _WORLD, _CAMERA = "videos", "d2_positions", "d3_positions", "d3_positions_mono"
_UNIVERSAL = "d3_positions_mono_universal"
# Folders are named as in "S1", "s1", "Poses_D3_Positions_mono" and "Poses_D2_Positions_S1".
_SUBJECT_FOLDER = re.compile(r"(?:^|_)s(\d+)$")
_KIND_FOLDER = re.compile(f"({_UNIVERSAL}|{_CAMERA}|{_WORLD}|{_IMAGE}|{_VIDEO}|segments|angles)")
_UNCOMPRESSED_CDF_3 = bytes.fromhex("cdf30001 0000ffff")


def find(tree: Tree) -> Source | None:
    views: dict[ClipKey, dict[str, Path]] = defaultdict(dict)
    skipped = []
    for path in tree.named(r".*\.(cdf|mp4)"):
        subject, kind = f"S{_nearest(_SUBJECT_FOLDER, path)}", _nearest(_KIND_FOLDER, path)
        take_name, _, camera = path.stem.partition(".")
        kinds = (
            (_VIDEO,) if path.suffix.lower() == ".mp4" else (_IMAGE, _WORLD, _CAMERA, _UNIVERSAL)
        )
        if kind not in kinds or subject not in SUBJECTS or is_calibration_take(take_name):
            continue
        for camera_id in CAMERAS if kind == _WORLD else [camera]:
            if not (key := view_by_name(subject, take_name, camera_id)):
                skipped.append(Skipped(str(path), NO_SUCH_VIEW))
                break
            views[key].setdefault(kind, path)
    if not views:
        return None
    _check_kinds(tree.root, {kind for files in views.values() for kind in files})
    rig = find_rig(tree)
    keys = [key for key in ALL_VIEWS if _VIDEO in views.get(key, ())]
    for subject in SUBJECTS:
        if unfilmed := [k for k in views if k.subject == subject and _VIDEO not in views[k]]:
            why = f"{len(unfilmed)} of its views have poses but no video, first"
            skipped.append(Skipped(subject, f"{why} {describe(unfilmed[0])}."))

    def clips() -> Iterator[Clip | Skipped]:
        for key in keys:
            yield clip_or_skipped(key, _read_view, views[key], rig)
        yield from skipped

    files = [*rig.files, *(path for key in keys for path in views[key].values())]
    knows_up = bool(rig.cameras) or all(_WORLD in views[key] for key in keys)
    return Source(
        "official download", clips, len(keys), lambda: files, notes=notes_on(keys, knows_up)
    )


def _nearest(pattern: re.Pattern[str], path: Path) -> str:
    matches = (pattern.search(folder.name.lower()) for folder in path.parents)
    return next((match[1] for match in matches if match), "")


def _check_kinds(root: Path, kinds: set[str]) -> None:
    if _VIDEO not in kinds:
        raise InputError(
            f"{root} has Human3.6M's poses but not its videos. Unpack Videos_S1.tgz and the like "
            "into it, or name a folder that holds both."
        )
    if not kinds & {_WORLD, _CAMERA}:
        found = (
            "only D3_Positions_mono_universal, which gives every subject the same limbs"
            if _UNIVERSAL in kinds
            else "no 3D poses"
        )
        raise InputError(
            f"{root} has Human3.6M's videos but {found}. Unpack Poses_D3_Positions_mono_S1.tgz and "
            "the like into it."
        )


def _read_view(key: ClipKey, files: dict[str, Path], rig: CameraRig) -> Clip:
    if _WORLD not in files and _CAMERA not in files:
        raise InputError("it has a video but neither D3_Positions nor D3_Positions_mono.")
    poses = {
        kind: read_cdf(files[kind], axes)
        for kind, axes in ((_CAMERA, 3), (_WORLD, 3), (_IMAGE, 2))
        if kind in files
    }
    lengths = {len(array) for array in poses.values()}
    if len(lengths) > 1:
        found = ", ".join(f"{files[kind]} has {len(array)}" for kind, array in poses.items())
        raise InputError(f"its pose files disagree on the number of frames: {found}.")
    # Poses and video start together; the video may run on for thousands of frames.
    frames = frames_to_keep(key, np.arange(lengths.pop()))
    kept = {kind: array[frames] for kind, array in poses.items()}
    return studio_clip(
        key,
        frames,
        files[_VIDEO],
        rig.camera(key.subject, key.camera),
        camera_mm=kept.get(_CAMERA),
        world_mm=kept.get(_WORLD),
        pose_2d_px=kept.get(_IMAGE),
    )


def read_cdf(path: Path, axes: int) -> np.ndarray:
    """The poses [N, 17, axes] in one of the download's CDF files."""
    with parsing(path, "a CDF file of poses"):
        if path.stat().st_size < _stated_bytes(path):  # cdflib reads on regardless
            raise InputError(f"{path} is cut short. Unpack it again.")
        record = np.asarray(cdflib.CDF(path).varget("Pose"))
        return standard_joints(record.reshape(record.shape[-2:]), axes, path)


def _stated_bytes(path: Path) -> int:
    """The `eof` field in the global descriptor of an uncompressed CDF 3 file; else 0."""
    with path.open("rb") as file:
        magic, descriptor_offset = struct.unpack(">8s12xq", file.read(28))
        if magic != _UNCOMPRESSED_CDF_3:
            return 0
        file.seek(descriptor_offset)
        return struct.unpack(">36xq", file.read(44))[0]
