"""Users' own images, with a labels.csv or labels.json of joints. See docs/datasets.md."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, nan
from pathlib import Path

import numpy as np

from bcn.body.geometry import centre_on_pelvis, to_body_axes
from bcn.core.errors import InputError
from bcn.data.readers.coco import is_coco
from bcn.data.readers.confidences import ConfidenceScales
from bcn.data.readers.joints import placeholders, with_pelvis
from bcn.data.readers.keypoints import SkipCounter
from bcn.data.readers.label_tables import Record, read_records
from bcn.data.readers.source import Clip, Photos, Skipped, Source
from bcn.data.readers.tree import Tree
from bcn.data.store import ClipKey
from bcn.media.video import VIDEO_SUFFIXES

MAX_IMAGES = 2_000_000

_SPLITS = {
    **dict.fromkeys(("", "train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "val", "valid", "validation"), "test"),
}
# Images are grouped into takes of this size, which are prepared side by side.
_IMAGES_PER_TAKE = 250
_FEWEST_TO_REPROJECT = 4
_MODEL_LABELLED = "The poses are model-labelled: `bcn predict` made them, and they have its errors."
_NO_VIDEOS = "frames of a video cannot be labels. Save them as images, and label those."


@dataclass(frozen=True)
class _Entry:
    """A record, with its names read. `is_frame` says that `image` holds several pictures."""

    record: Record
    image: Path
    is_frame: bool
    subject: str
    activity: str
    split: str


def find(tree: Tree) -> Source | None:
    given_by_name = not tree.folders
    tables = tree.named(r".*\.(csv|tsv|json)" if given_by_name else r"labels\.(csv|tsv|json)")
    tables = [path for path in tables if path.parent == tree.root and not is_coco(path)]
    if not tables:
        return None
    if len(tables) > 1:
        raise InputError(f"{tree.root} has both {tables[0].name} and {tables[1].name}. Name one.")
    path = tables[0]
    split_of: dict[str, str] = {}
    images, sizes = list[str](), Counter[tuple[str, str]]()
    has_up = is_predicted = False
    scales = ConfidenceScales()
    for entry in _entries(path):
        if split_of.setdefault(entry.subject, entry.split) != entry.split:
            raise InputError(
                f"{path} has subject {entry.subject!r} in both the training and the test split. "
                "Hold out whole subjects, or remove the subject column."
            )
        images.append(str(entry.image))
        sizes[entry.subject, entry.activity] += not entry.is_frame
        has_up |= bool(np.isfinite(entry.record.up).all())
        scales.update_ranges(entry.record.confidences)
        is_predicted |= bool(entry.record.texts["person_found"])
        if len(images) > MAX_IMAGES:
            raise InputError(
                f"{path} has over {MAX_IMAGES:,} rows. Keep fewer frames of each video."
            )
    if not images:
        raise InputError(f"{path} lists no images. Add a row for each.")

    def files() -> Iterator[Path]:
        yield path
        yield from map(Path, images)

    return Source(
        layout=f"{path.parent.name}/{path.name}",
        clips=lambda: _clips(path, sizes, has_up, scales),
        clip_count=sum(ceil(size / _IMAGES_PER_TAKE) for size in sizes.values()),
        files=files,
        reprojection="x and y of the 3D joints, scaled and shifted, against the 2D labels",
        split="own",
        test_subjects=[subject for subject, split in split_of.items() if split == "test"],
        notes=[_MODEL_LABELLED] * is_predicted,
        # Version 1 kept joints of low confidence. Caches of other tables are still valid.
        reader_version=2 if scales.has_low_confidence() else 1,
    )


def _entries(path: Path) -> Iterator[_Entry]:
    """Names that differ only in case or spacing take their first spelling."""
    spellings: dict[str, str] = {}

    def spelled(name: str) -> str:
        name = " ".join(unicodedata.normalize("NFKC", name).split())
        return spellings.setdefault(name.casefold(), name)

    for record in read_records(path):
        texts = record.texts
        if not texts["file"]:
            raise InputError(f"{record.place} names no file. Fill it in, or remove the entry.")
        if not (split := _SPLITS.get(texts["split"].casefold())):
            raise InputError(
                f"{record.place}: split is {texts['split']!r}, and must be train or test."
            )
        image = _image(record, path.parent)
        is_later_frame = bool(texts["person_found"]) and texts["frame"] not in ("", "0")
        is_frame = is_later_frame or image.suffix.lower() in VIDEO_SUFFIXES
        names = spelled(texts["subject"] or split), spelled(texts["activity"] or "All")
        yield _Entry(record, image, is_frame, *names, split)


def _image(record: Record, folder: Path) -> Path:
    file, path = (record.texts[name].replace("\\", "/") for name in ("file", "path"))
    if not record.texts["person_found"]:
        return folder / file
    for name in (path, file):
        if (folder / name).is_file():
            return folder / name
    # A prediction's `file` starts from wherever it was made, which is most often above its results.
    places = (start / file for start in (*folder.parents, Path.cwd()))
    found = sorted({place.resolve() for place in places if place.is_file()})
    if len(found) > 1:
        raise InputError(
            f"{record.place}: {file} could be {found[0]} or {found[1]}. Move the table into the "
            "folder that `bcn predict` was run in."
        )
    return found[0] if found else folder / (path or file)


def _clips(
    path: Path, sizes: Counter[tuple[str, str]], has_up: bool, scales: ConfidenceScales
) -> Iterator[Clip | Skipped]:
    skips = SkipCounter()
    waiting, seen, videos = defaultdict(list), Counter[tuple[str, str]](), set()
    for entry in _entries(path):
        if entry.is_frame:
            videos.add(entry.image)
            continue
        _drop_low_confidence_joints(entry.record, scales, skips)
        group = entry.subject, entry.activity
        waiting[group].append(entry)
        seen[group] += 1
        if len(waiting[group]) == _IMAGES_PER_TAKE or seen[group] == sizes[group]:
            key = ClipKey(*group, take=ceil(seen[group] / _IMAGES_PER_TAKE), camera="")
            yield _clip(key, waiting.pop(group), has_up)
    yield from (Skipped(str(video), _NO_VIDEOS) for video in sorted(videos))
    yield from skips.list_skipped()


def _drop_low_confidence_joints(
    record: Record, scales: ConfidenceScales, skips: SkipCounter
) -> None:
    """Set the joints under a threshold to NaN in `record.pose`, and count each once in `skips`."""
    for suffix, confidences in record.confidences.items():
        threshold = scales.get_threshold(suffix)
        is_low = (confidences < threshold) & np.isfinite(record.pose).any(axis=1)
        if is_low.any():
            record.pose[is_low] = nan
            reason = f"joints whose _{suffix} column is under {threshold:g}."
            skips.add_skip(reason, record.place, int(is_low.sum()))


@np.errstate(all="ignore")  # frames with unusable labels are dropped later
def _clip(key: ClipKey, entries: list[_Entry], has_up: bool) -> Clip:
    records = [entry.record for entry in entries]
    poses = np.array([record.pose for record in records])
    poses[[record.texts["person_found"].casefold() == "false" for record in records]] = nan
    poses_mm, pose_2d_px = poses[..., :3], poses[..., 3:]
    pose_2d_px[placeholders(pose_2d_px)] = nan
    # Zeros are a place in 3D, unless the image has none for that joint either.
    zeroed = (poses_mm == 0).all(axis=-1) & np.isnan(pose_2d_px).all(axis=-1)
    poses_mm[placeholders(poses_mm) | zeroed | np.isnan(poses_mm).any(axis=-1)] = nan
    poses_mm, pose_2d_px = with_pelvis(poses_mm), with_pelvis(pose_2d_px)
    camera_mm: np.ndarray | None = centre_on_pelvis(poses_mm)
    body_mm = to_body_axes(poses_mm, np.array([r.up for r in records])) if has_up else None
    if records[0].in_body_axes:
        camera_mm, body_mm = None, camera_mm
    boxes_px = np.array([record.box for record in records])
    boxes_px[np.isfinite(pose_2d_px).all(axis=(1, 2))] = nan  # all the joints bound a body better
    return Clip(
        key=key,
        frames=np.arange(len(entries)),
        training=np.ones(len(entries), bool),
        pose_2d_px=pose_2d_px,
        pose_camera_mm=camera_mm,
        pose_body_mm=body_mm,
        images=[entry.image for entry in entries],
        image_sizes=(),
        reprojection_px=None if camera_mm is None else _residual_px(camera_mm, pose_2d_px),
        photos=Photos(boxes_px, areas_px=np.full(len(entries), nan)),
    )


def _residual_px(camera_mm: np.ndarray, pose_2d_px: np.ndarray) -> np.ndarray:
    """Mean joint error [N] once x and y have the centre and spread of the 2D labels."""
    known = np.isfinite(camera_mm[..., :2] + pose_2d_px).all(axis=-1, keepdims=True)
    counts = known.sum(axis=1, keepdims=True)
    xy, uv = (np.where(known, points, 0) for points in (camera_mm[..., :2], pose_2d_px))
    xy, uv = (known * (p - p.sum(axis=1, keepdims=True) / counts) for p in (xy, uv))
    scale = np.linalg.norm(uv, axis=(1, 2)) / np.linalg.norm(xy, axis=(1, 2))
    errors_px = np.linalg.norm(scale[:, None, None] * xy - uv, axis=-1).sum(axis=-1)
    return np.where(counts.ravel() >= _FEWEST_TO_REPROJECT, errors_px / counts.ravel(), nan)
