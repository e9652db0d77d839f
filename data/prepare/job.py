"""From a source to a prepared dataset: in parallel, in bounded memory, and able to resume."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

import cv2
from filelock import FileLock

from bcn.core.cores import usable_cores
from bcn.core.errors import InputError
from bcn.core.files import (
    UNREADABLE,
    cache_folder,
    check_cache_writable,
    read_json,
    write_json,
    write_text,
)
from bcn.core.progress import Progress
from bcn.data.prepare.contact_sheet import write_contact_sheet
from bcn.data.prepare.cutting import JOURNAL, Outcome, store_clip
from bcn.data.prepare.label_validation import LabelCheck, check_labels
from bcn.data.prepare.report import describe_dataset, report_text
from bcn.data.readers import open_source
from bcn.data.readers.source import Skipped, Source, describe
from bcn.data.store import ORIGIN, Dataset, finish, is_dataset

REPORT = "report.txt"
CONTACT_SHEET = "contact_sheet.jpg"

_LOCK = ".lock"
MAX_DEFAULT_WORKERS = 16


def prepare(
    path: Path, folder: Path, workers: int | None = None, skip_model_check: bool = False
) -> Dataset:
    """Prepare the source at `path` into `folder`, or resume an earlier attempt.

    Args:
        path: A dataset's directory, or one file of labels.
        folder: The output directory.
        workers: The number of clips prepared at once; by default one for each core.
        skip_model_check: Do not compare the labels with the pretrained model's poses.

    Returns:
        The prepared dataset.

    Raises:
        InputError: If the source cannot be read, or its labels do not match its images.
    """
    if is_dataset(path):
        raise InputError(f"{path} is already a prepared dataset. Give it to --data as it is.")
    source = open_source(path)
    return _prepare(path, source, _signature(path, source), folder, workers, skip_model_check)


def open_dataset(
    path: Path,
    announce: Callable[[str], object] = print,
    before_preparing: Callable[[Source], object] | None = None,
) -> Dataset:
    """Opens a prepared dataset, or else prepares a raw one into the cache, once."""
    if is_dataset(path):
        return Dataset(path)
    if (path / ORIGIN).is_file() and (path / _LOCK).is_file():
        raise InputError(f"{path} is only partly prepared. Run `bcn prepare` again to finish it.")
    source = open_source(path)
    signature = _signature(path, source)
    home = cache_folder() / "prepared" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    version_suffix = f"-v{source.reader_version}" * (source.reader_version > 1)
    folder = home / (signature + version_suffix)
    if is_dataset(folder):
        if not _is_checked(folder):
            check_labels(source)
        with suppress(*UNREADABLE):
            return Dataset(folder)
    check_cache_writable(folder)
    if is_dataset(folder):
        shutil.rmtree(folder)  # it is damaged
    for stale in set(home.glob("*")) - {folder}:
        announce(f"{stale} is from older files. Delete it once no training reads it.")
    if before_preparing:
        before_preparing(source)
    announce(f"Preparing {path} ({source.layout}) into {folder}. This is done once.")
    dataset = _prepare(path, source, signature, folder, None, skip_model_check=False)
    announce(f"Prepared {dataset.description.name}. Check {REPORT} and {CONTACT_SHEET} there.")
    for note in dataset.description.notes:
        announce(note)
    return dataset


def _is_checked(directory: Path) -> bool:
    """Return whether `check_labels` passed on a dataset's source. Release 0.2 did not run it."""
    with suppress(*UNREADABLE):
        return read_json(directory / ORIGIN)["labels_checked"]
    return False


def _signature(path: Path, source: Source) -> str:
    """Changes when any of the source's files does, but not when its folder is moved."""
    root = str(path.resolve() if path.is_dir() else path.resolve().parent)
    digest = hashlib.sha256(b"1")  # stored signatures begin so, whatever the dataset's format
    for file in map(str, source.files()):
        if "\0" in file:
            raise InputError(f"The file name {file!r} in {path} has a NUL character. Remove it.")
        with suppress(OSError):  # a missing image is reported with its clip
            status = os.stat(file)  # noqa: PTH116 - there may be two million
            digest.update(
                repr((file.removeprefix(root), status.st_size, status.st_mtime_ns)).encode()
            )
    return digest.hexdigest()[:16]


def _prepare(
    path: Path,
    source: Source,
    signature: str,
    folder: Path,
    workers: int | None,
    skip_model_check: bool,
) -> Dataset:
    if path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{folder} is inside {path}, which is never written to. Choose elsewhere.")
    try:
        _check_folder(folder, signature)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            _check_folder(folder, signature)  # another process may have held the lock
            if not is_dataset(folder):
                check = check_labels(source, skip_model_check)
                origin = {"path": str(path.resolve()), "signature": signature}
                write_json(folder / ORIGIN, origin | {"labels_checked": True})
                _fill(path, source, check, folder, workers or usable_cores(MAX_DEFAULT_WORKERS))
            elif not _is_checked(folder):
                check_labels(source, skip_model_check)
            dataset = Dataset(folder)
            if not (folder / CONTACT_SHEET).is_file():
                write_contact_sheet(dataset, folder / CONTACT_SHEET)
            return dataset
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"The disk that holds {folder} is full. Free some space and run the same command, "
            "which carries on from here. All of Human3.6M takes about 11 GB."
        ) from error


def _check_folder(folder: Path, signature: str) -> None:
    if (folder / ORIGIN).is_file():
        origin = read_json(folder / ORIGIN)
        if not isinstance(origin, dict) or origin.get("signature") != signature:
            raise InputError(
                f"{folder} was prepared from another source, or the source's files have changed "
                "since. Delete it, or choose another --out."
            )
    elif folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")


def _fill(path: Path, source: Source, check: LabelCheck, folder: Path, workers: int) -> None:
    source = replace(source, notes=[*source.notes, *check.notes])
    results = list(_store_all(source, folder, workers))
    stored = [item for item in results if isinstance(item, Outcome) and len(item.frames)]
    skipped = [s for r in results for s in (r.skipped if isinstance(r, Outcome) else [r])]
    if not stored:
        # Leaves the folder free for the mended source.
        for name in ("clips", JOURNAL):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / ORIGIN).unlink()
        raise InputError(f"Nothing in {path} can be used. {skipped[0] if skipped else ''}".strip())
    description = describe_dataset(source, stored, skipped)
    write_text(folder / REPORT, report_text(source, description, stored, skipped, check.scores))
    finish(folder, description, [outcome.key for outcome in stored])
    shutil.rmtree(folder / JOURNAL)


@contextmanager
def _opencv_on_one_thread() -> Iterator[None]:
    """Its own threads would compete with the workers, and cost more than a small crop does."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _store_all(source: Source, folder: Path, workers: int) -> Iterator[Outcome | Skipped]:
    """Results in the source's order. Threads suffice, as the codecs release Python's lock."""
    results: list[Future[Outcome] | Skipped] = []
    running: set[Future[Outcome]] = set()
    seen, stop = set(), Event()
    with (
        Progress("Preparing clips", source.clip_count) as progress,
        _opencv_on_one_thread(),
        ThreadPoolExecutor(workers) as pool,
    ):

        def wait_until(at_most: int) -> None:
            while len(running) > at_most:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    running.remove(future)
                    future.result()
                progress.update(min(len(results) - len(running), source.clip_count))

        try:
            for clip in source.clips():
                if isinstance(clip, Skipped):
                    results.append(clip)
                elif clip.key in seen:
                    results.append(Skipped(describe(clip.key), "a second copy was left out."))
                else:
                    seen.add(clip.key)
                    results.append(future := pool.submit(store_clip, clip, folder, stop))
                    running.add(future)
                    wait_until(at_most=workers)  # reading further ahead would only cost memory
            wait_until(at_most=0)
        finally:
            stop.set()
    return (item if isinstance(item, Skipped) else item.result() for item in results)
