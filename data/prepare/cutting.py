"""Cutting one clip's crops out of its video or images, and storing them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np

from bcn.body.crop import crop, from_crop
from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.core.files import read_json, write_json
from bcn.data.prepare.checks import Measures, find_faults, label_rows, measure
from bcn.data.prepare.photos import joints_inside, place, surroundings
from bcn.data.readers.source import Clip, Skipped, describe
from bcn.data.store import ClipKey, has_clip, write_clip
from bcn.media.images import read_image
from bcn.media.video import Video

CROP_PX = 256
JOURNAL = ".journal"

_Crop = np.ndarray | tuple[np.ndarray, np.ndarray] | None


@dataclass(frozen=True)
class Outcome:
    """What was stored of a clip: `frames` [N] is empty, and `measures` None, if nothing was.

    `labelled` [17, 2] counts the samples that have each joint in 2D, and in 3D.
    """

    key: ClipKey
    frames: np.ndarray
    has_axes: dict[str, bool]
    measures: Measures | None
    skipped: list[Skipped]
    labelled: np.ndarray = field(default_factory=lambda: np.zeros((JOINT_COUNT, 2), int))


def store_clip(clip: Clip, folder: Path, stop: Event) -> Outcome:
    """Checks and stores a clip, unless an earlier attempt did. Setting `stop` abandons it."""
    rows = label_rows(clip)
    usable, reasons = np.ones(len(rows), bool), []
    measures, stored = None, np.zeros(0, int)
    for fault in find_faults(clip, rows):
        usable &= ~fault.rows
        at = int(fault.rows.argmax())
        first = f"frame {clip.frames[at]}" if isinstance(clip.images, Path) else clip.images[at]
        count = _some(fault.rows.sum(), "sample" if clip.photos else "frame")
        reasons.append(f"the labels of {count} {fault.what}, first at {first}. {fault.remedy}")
    try:
        if usable.any():
            measures = measure(clip, rows, usable)
            record = _store_once(clip, rows, usable, folder, stop)
            stored = np.array(record["frames"], np.int32)
            reasons += record["reasons"]
    except InputError as error:
        reasons.append(str(error))
    kept = rows[np.isin(rows["frame"], stored)]
    has_axes = {
        axes: bool(np.isfinite(kept[f"pose_{axes}_mm"]).any()) for axes in ("body", "camera")
    }
    labelled = np.stack([kept["has_2d"], kept["has_3d"]], axis=-1).sum(axis=0)
    skipped = [Skipped(describe(clip.key), reason.strip()) for reason in reasons]
    return Outcome(clip.key, stored, has_axes, measures, skipped, labelled)


def _store_once(
    clip: Clip, rows: np.ndarray, usable: np.ndarray, folder: Path, stop: Event
) -> dict:
    """The journal's record of the clip: the `frames` stored, and the `reasons` for the rest."""
    journal = folder / JOURNAL / f"{clip.key.file_stem}.json"
    if has_clip(folder, clip.key) and journal.is_file():
        record = read_json(journal)
        # An earlier release may have begun the folder, with fewer checks and no surroundings.
        is_sound = np.isin(record["frames"], clip.frames[usable]).all()
        if is_sound and record.get("surroundings", False) == bool(clip.photos):
            return record
    cutter = _Cutter(clip, rows[usable], np.flatnonzero(usable), stop)
    crops = cutter.crops()
    write_clip(folder, clip.key, cutter.rows, crops)
    record = {"frames": cutter.stored, "reasons": cutter.reasons, "surroundings": bool(clip.photos)}
    write_json(journal, record)
    return record


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _Cutter:
    """Cuts the crops of `rows`, which are at `positions` in the clip, noting what it drops."""

    def __init__(self, clip: Clip, rows: np.ndarray, positions: np.ndarray, stop: Event) -> None:
        self._clip, self.rows, self._positions, self._stop = clip, rows, positions, stop
        self.stored: list[int] = []
        self.reasons: list[str] = []

    def crops(self) -> Iterator[_Crop]:
        """One for each of `rows`, which are final once this returns."""
        images = self._clip.images
        if isinstance(images, Path):
            return self._noted(self._from_video(images))
        paths = [images[position] for position in self._positions]
        return self._noted((self._from_photos if self._clip.photos else self._from_frames)(paths))

    def _noted(self, crops: Iterable[_Crop]) -> Iterator[_Crop]:
        for image, frame in zip(crops, self.rows["frame"].tolist(), strict=True):
            self._check_stop()
            if image is not None:
                self.stored.append(frame)
            yield image

    def _from_video(self, path: Path) -> Iterator[_Crop]:
        """A video that turns out damaged fails the whole clip: its earlier frames are in doubt."""
        cut = 0
        # Clips are prepared side by side, which is faster than threads within each.
        with Video(path, threads=1) as video:
            self._check_size(path, *video.stored_size_px)
            for image in video.crops(self.rows["frame"].tolist(), self.rows["window_px"], CROP_PX):
                yield image
                cut += 1
        if lacking := len(self.rows) - cut:
            self.reasons.append(f"{path} ends before the last {_some(lacking, 'labelled frame')}.")
            yield from [None] * lacking

    def _from_frames(self, paths: list[Path]) -> Iterator[_Crop]:
        for image, path, row in zip(self._read(paths), paths, self.rows, strict=True):
            window = row["window_px"]
            if image is None:
                yield None
            elif joints_inside(from_crop(row["pose_2d"], window), image).any():
                yield crop(image, window, CROP_PX)
            else:
                self.reasons.append(f"every joint of {path} lies outside it.")
                yield None

    def _from_photos(self, paths: list[Path]) -> list[_Crop]:
        """Reads each photo once for all its people, and so holds the clip's crops in memory."""
        people, crops = defaultdict(list), list[_Crop]([None] * len(paths))
        for index, path in enumerate(paths):
            people[path].append(index)
        for image, path in zip(self._read(list(people)), people, strict=True):
            self._check_stop()
            if image is None:
                continue
            for index in people[path]:
                try:
                    window = place(self.rows[index], self._clip, self._positions[index], image)
                    crops[index] = crop(image, window, CROP_PX), surroundings(image, window)
                except InputError as error:
                    self.reasons.append(f"in {path}, {error}")
        return crops

    def _read(self, paths: Sequence[Path]) -> Iterator[np.ndarray | None]:
        missing = []
        for path in paths:
            try:
                image = read_image(path)
                self._check_size(path, *image.shape[1::-1])
            except FileNotFoundError:
                missing.append(path)
            except (InputError, OSError) as error:
                self.reasons.append(str(error))
            else:
                yield image
                continue
            yield None
        if missing:
            self.reasons.append(f"{_some(len(missing), 'image')} missing, first {missing[0]}.")

    def _check_size(self, path: Path, width: int, height: int) -> None:
        stated = self._clip.photos and self._clip.photos.sizes_px.get(path)
        expected = [stated] if stated else self._clip.image_sizes
        if expected and (width, height) not in expected:
            sizes = " or ".join(f"{w} x {h}" for w, h in expected)
            raise InputError(
                f"{path} is {width} x {height}, and its labels are for {sizes}. Use the originals."
            )

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise CancelledError
