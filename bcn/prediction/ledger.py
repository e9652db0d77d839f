"""Which poses belong to which input file, kept on disk so that no interruption loses them.

poses.json is the whole state of a folder at rest. A job appends to a journal beside it, one JSON
object to a line: a file's poses, and then its `Entry`, which makes them count.
"""

import json
import os
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.prediction import records
from bcn.prediction.records import CSV_NAME, JSON_NAME, Record

JOURNAL_NAME = ".poses-journal"

# An input's path; or else None, and the name that it was given by.
Key = tuple[str | None, str | None]


def key_of(file: str, path: str | None) -> Key:
    return (path, None) if path else (None, file)


@dataclass(frozen=True)
class Entry:
    """One input file, as listed under "files" in poses.json.

    Attributes:
        path: From the results' folder. Version 0.1 did not record it.
        stamp: Of all that decided its poses; None unless they are complete.
        picture_bytes: Tells bcn's picture from one put in its place; None while it is drawn.
        skipped: Why it was not read to the end, the last time that was tried.
        damaged_frame_count: Frames of a video that were decoded with errors, or lost.
    """

    file: str
    path: str | None
    stamp: str | None = None
    picture: str | None = None
    picture_bytes: int | None = None
    skipped: str | None = None
    damaged_frame_count: int = 0


class Ledger:
    """What a folder's poses.json and journal hold. `spool` is an empty file to copy poses to.

    Attributes:
        head: The fields of poses.json that come before its poses.
        error_bar: The field of a pose that holds its error bars.
        changed: Whether poses.json or poses.csv is behind.
        is_from_0_1: Whether version 0.1 wrote poses.json.
    """

    def __init__(self, folder: Path, spool: IO[bytes]) -> None:
        self.folder, self._spool = folder, spool
        self.head: Record = {}
        self.error_bar = ""
        self.entries: dict[Key, Entry] = {}
        self.changed = self.is_from_0_1 = False
        # For each input, the file that has its poses, and where their lines start.
        self._lines: dict[Key, tuple[IO[bytes], array[int]]] = {}
        self._added = array("q")
        if (folder / JSON_NAME).exists():
            self._read_json()
        table = folder / CSV_NAME
        spool.seek(0)
        if not table.exists():
            self.changed = bool(self.head)
        elif not self.head:
            raise _foreign(table)
        elif not records.is_table_of(table, map(json.loads, spool)):
            raise InputError(
                f"{table} and {JSON_NAME} disagree, so one was edited or is not bcn's.\n"
                f"Move {CSV_NAME}, which is made again from {JSON_NAME}, or choose another --out."
            )
        self._journal = (folder / JOURNAL_NAME).open("a+b")
        self._read_journal()

    @property
    def has_poses(self) -> bool:
        return any(starts for _, starts in self._lines.values())

    def start(self, head: Record, error_bar: str) -> None:
        """Says what the poses to come are like. A head that is there stays, with its additions."""
        self.head, self.error_bar = self.head | head, error_bar
        self._write_line({"head": self.head, "error_bar": error_bar})

    def add(self, record: Record) -> None:
        self._added.append(self._write_line(record))

    def commit(self, entry: Entry, with_poses: bool, replaces: Key | None = None) -> None:
        """Notes an entry, and drops the added poses or makes them its own.

        It takes over the poses of the entry that it `replaces`.
        """
        self._write_line({"entry": vars(entry), "with_poses": with_poses, "replaces": replaces})
        self._journal.flush()
        self._apply(entry, with_poses, replaces)

    def publish(self) -> None:
        """Brings poses.json and poses.csv up to date."""
        if not self.changed:
            return
        entries = self.entries.values()
        skipped = [{"file": each.file, "reason": each.skipped} for each in entries if each.skipped]
        tail = {"skipped": skipped, "files": [vars(entry) for entry in entries]}
        records.write_records(self.folder, self.head, self._records(), tail, self.error_bar)
        self.changed = False

    def close(self) -> None:
        """Publishes. The journal goes only if that succeeds."""
        with self._journal:
            self.publish()
        (self.folder / JOURNAL_NAME).unlink()

    def has_picture(self, entry: Entry) -> bool:
        return bool(entry.picture and (self.folder / entry.picture).is_file())

    def _records(self) -> Iterator[Record]:
        for key, entry in self.entries.items():
            file, starts = self._lines.get(key, (self._spool, array("q")))
            is_pictured = not entry.path or (entry.stamp is not None and self.has_picture(entry))
            for start in starts:
                file.seek(start)
                record = json.loads(file.readline())
                yield record if is_pictured else record | {"picture": None}

    def _write_line(self, fields: Record) -> int:
        start = self._journal.seek(0, os.SEEK_END)
        self._journal.write(json.dumps(fields).encode() + b"\n")
        return start

    def _apply(self, entry: Entry, with_poses: bool, replaces: Key | None) -> None:
        key = key_of(entry.file, entry.path)
        if replaces and self.entries.pop(replaces, None) and replaces in self._lines:
            self._lines[key] = self._lines.pop(replaces)
        self.entries[key] = entry
        if with_poses:
            self._lines[key] = self._journal, self._added
        self._added, self.changed = array("q"), True

    def _read_journal(self) -> None:
        self._journal.seek(0)
        start = 0
        for line in self._journal:
            try:
                fields = json.loads(line[: line.index(b"\n")])
            except ValueError:  # the process died while it wrote this line
                break
            if "entry" in fields:
                replaces = fields["replaces"] and tuple(fields["replaces"])
                self._apply(Entry(**fields["entry"]), fields["with_poses"], replaces)
            elif "head" in fields:
                self.head, self.error_bar = fields["head"], fields["error_bar"]
            else:
                self._added.append(start)
            start += len(line)
        self._journal.truncate(start)
        self._added = array("q")

    def _read_json(self) -> None:
        found: dict[Key, Entry] = {}

        def spool(fields: Record) -> Any:
            """Moves each pose to disk as it is parsed."""
            if "person_found" not in fields:
                return fields
            key = key_of(fields["file"], fields.get("path"))
            if key not in found:
                found[key] = Entry(fields["file"], key[0], "", fields["picture"])
                self._lines[key] = self._spool, array("q")
                self.error_bar = records.error_bar_of(fields)
            self._lines[key][1].append(self._spool.tell())
            self._spool.write(json.dumps(fields).encode() + b"\n")
            return None

        path = self.folder / JSON_NAME
        try:
            head = json.loads(path.read_bytes(), object_hook=spool)
            if head["joints"] != list(SKELETON.joints) or any(head.pop("poses")):
                raise ValueError("these are not bcn's poses")
            is_newer = head["format_version"] > records.FORMAT_VERSION
            self.is_from_0_1, skipped = "files" not in head, head.pop("skipped")
            listed = [Entry(**fields) for fields in head.pop("files", [])]
            self.entries = {key_of(entry.file, entry.path): entry for entry in listed}
            self.entries |= {key: entry for key, entry in found.items() if key not in self.entries}
            for skip in skipped if self.is_from_0_1 else []:
                key = key_of(skip["file"], None)
                self.entries[key] = Entry(skip["file"], None, skipped=skip["reason"])
        except (KeyError, TypeError, ValueError) as error:
            raise _foreign(path) from error
        if is_newer:
            raise InputError(f"A newer bcn wrote {path}. Upgrade bcn, or choose another --out.")
        self.head = head


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path} is not as bcn wrote it, so it is left alone. Move it, or choose another --out."
    )
