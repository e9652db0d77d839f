"""Writing files so that an interruption never leaves a part that passes for the whole."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import platformdirs

from bcn.core.errors import InputError

Entry = TypeVar("Entry")

# What reading a missing, cut-off or garbled file raises.
UNREADABLE = (OSError, ValueError, LookupError, TypeError, EOFError)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, which replaces `path` only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    _remove(partial)
    try:
        yield partial
        if partial.is_dir():
            _remove(path)
        partial.replace(path)
    finally:
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def read_versioned_json(path: Path, version: int) -> dict[str, Any]:
    """The fields of a file whose `format_version` is `version` or earlier, less that field."""
    fields = read_json(path)
    found = fields.pop("format_version", None) if isinstance(fields, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path} states no format_version, so bcn did not write it.")
    if found not in range(1, version + 1):
        raise InputError(
            f"{path} has format {found}, and this bcn reads up to {version}. Upgrade bcn."
        )
    return fields


def cache_folder() -> Path:
    """Where things that can be made again are kept: $BCN_CACHE, or the user's cache folder."""
    try:
        return Path(os.environ.get("BCN_CACHE") or platformdirs.user_cache_path("bcn"))
    except RuntimeError as error:
        raise InputError("There is no home folder to cache in. Set BCN_CACHE to one.") from error


def check_cache_writable(folder: Path) -> None:
    if not os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK):
        raise InputError(f"{folder} cannot be written. Set BCN_CACHE to a folder that can.")


def cached(name: str, read: Callable[[Path], Entry], make: Callable[[Path], object]) -> Entry:
    """`read` of the cache's folder `name`. If that fails, one process at a time calls `make` first.

    A whole entry is read without a lock, so the cache may be read-only. `make` finds whatever an
    interruption or damage left, and must complete or replace it.
    """
    folder = cache_folder() / name
    with suppress(*UNREADABLE):
        return read(folder)
    check_cache_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"):
        with suppress(*UNREADABLE):
            return read(folder)
        make(folder)
        return read(folder)
