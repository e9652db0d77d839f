"""A folder of results, which grows by input file."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bcn.core.files import atomic
from bcn.core.runs import exclusive
from bcn.core.spreadsheets import spreadsheet_text
from bcn.prediction import records
from bcn.prediction.ledger import Entry, Ledger, key_of
from bcn.prediction.model import file_digest
from bcn.prediction.picture_names import PictureNames
from bcn.prediction.pose import Pose
from bcn.prediction.records import CSV_NAME, JSON_NAME

# Rewriting poses.json gets at most this share of the time, which keeps a long job's cost linear.
PUBLISHING_SHARE = 0.03
UNFINISHED = "Interrupted here. The same command carries on."


class Results:
    """For each file in turn: `begin`, perhaps `claim_picture`, `add`, and `finish` or `skip`.

    Attributes:
        set_aside: Where earlier poses went, if they were in other axes or had other error bars.
    """

    def __init__(self, ledger: Ledger, set_aside: Path | None) -> None:
        self._ledger, self.set_aside = ledger, set_aside
        self._folder = ledger.folder.resolve()
        entries = ledger.entries.values()
        self._names = PictureNames(self._folder, [each.picture for each in entries if each.picture])
        # Version 0.1 named files from a working folder that it did not record.
        self._unplaced = {os.path.realpath(each.file): each for each in entries if not each.path}
        # Paths lead nowhere once this folder has been moved.
        self._moved = {
            (each.file, each.stamp): each
            for each in entries
            if each.path and not (self._folder / each.path).exists()
        }
        self._before = self._current = Entry("", None)
        self._picture: str | None = None
        self._publish_at_s = 0.0

    def is_done(self, source: Path, stamp: str, with_picture: bool) -> bool:
        entry = self._ledger.entries.get(key_of("", self._path_to(source)))
        if entry is None or entry.skipped or entry.stamp != stamp:
            return False
        return not with_picture or self._ledger.has_picture(entry)

    def begin(self, source: Path, stamp: str) -> None:
        path = self._path_to(source)
        entry, replaces = self._ledger.entries.get(key_of("", path)), None
        if not entry and (entry := self._unplaced.pop(os.path.realpath(source), None)):
            replaces = key_of(entry.file, None)
        if not entry and (entry := self._moved.pop((str(source), stamp), None)):
            replaces = key_of(entry.file, entry.path)
        entry = replace(entry or Entry("", path), file=str(source), path=path, skipped=UNFINISHED)
        self._before, self._current, self._picture = entry, entry, None
        self._ledger.commit(entry, with_poses=False, replaces=replaces)

    def claim_picture(self, suffix: str) -> Path:
        """Where to write it. That is noted first, so that a crash leaves no picture unowned."""
        entry = self._current
        name = self._names.claim(Path(entry.file).stem, suffix, entry.picture, entry.picture_bytes)
        self._current, self._picture = replace(entry, picture=name, picture_bytes=None), name
        self._ledger.commit(self._current, with_poses=False)
        return self._folder / name

    def add(self, pose: Pose) -> None:
        place = {"picture": self._picture, "path": self._current.path}
        self._ledger.add(records.pose_record(pose, self._ledger.error_bar) | place)
        if (start_s := time.monotonic()) > self._publish_at_s and self._ledger.changed:
            self._ledger.publish()
            self._publish_at_s = start_s + (time.monotonic() - start_s) / PUBLISHING_SHARE

    def finish(self, stamp: str, damaged_frame_count: int = 0) -> None:
        entry = replace(
            self._current, stamp=stamp, skipped=None, damaged_frame_count=damaged_frame_count
        )
        if self._picture:
            entry = replace(entry, picture_bytes=(self._folder / self._picture).stat().st_size)
        self._ledger.commit(entry, with_poses=True)

    def skip(self, reason: str, keep_poses: bool) -> None:
        """Ends a file early. Its poses so far never take the place of a complete set."""
        entry = replace(self._before, skipped=reason)
        if not self._ledger.has_picture(entry):
            entry = replace(entry, picture=None, picture_bytes=None)
        for unused in {self._before.picture, self._picture} - {entry.picture}:
            self._names.release(unused or "")
        self._ledger.commit(entry, with_poses=keep_poses and entry.stamp is None)

    def _path_to(self, source: Path) -> str:
        # A link keeps its own name, since the suffix tells a video from an image.
        path = source.parent.resolve() / source.name
        with suppress(ValueError):  # on another drive
            path = Path(os.path.relpath(path, self._folder))
        text = path.as_posix()
        return text if spreadsheet_text(text) == text.lstrip() else f"./{text}"


@contextmanager
def open_results(folder: Path, axes: str, error_bar: str) -> Iterator[Results]:
    """Keeps other processes out, and writes poses.json and poses.csv however the block ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder), tempfile.TemporaryFile(dir=folder) as spool:
        ledger, set_aside = Ledger(folder, spool), None
        if ledger.has_poses and (ledger.head["axes"], ledger.error_bar) != (axes, error_bar):
            ledger.close()
            set_aside = _earlier_name(folder)
            (folder / CSV_NAME).replace(set_aside.with_suffix(".csv"))
            (folder / JSON_NAME).replace(set_aside)
            ledger = Ledger(folder, spool)
        elif ledger.is_from_0_1:
            # Its poses are matched to inputs by name alone, which could replace the wrong ones.
            with atomic(_earlier_name(folder)) as partial:
                shutil.copyfile(folder / JSON_NAME, partial)
        with closing(ledger):
            ledger.start(records.header(axes), error_bar)
            yield Results(ledger, set_aside)


def _earlier_name(folder: Path) -> Path:
    return folder / f"poses-earlier-{file_digest(folder / JSON_NAME)[:8]}.json"
