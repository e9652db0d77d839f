"""Saving motions in folders. Only a result for the same video and person is replaced."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from bcn.core.errors import InputError
from bcn.core.files import UNREADABLE, atomic, read_json, write_json
from bcn.kinematics.files.bvh import write_bvh
from bcn.kinematics.files.gltf import write_glb
from bcn.kinematics.files.report import write_report
from bcn.kinematics.files.tables import write_angles, write_trc
from bcn.kinematics.motion import Motion

SUMMARY, REPORT = "summary.json", "report.html"
WRITERS = {
    "angles.csv": write_angles,
    "joints.trc": write_trc,
    "motion.bvh": write_bvh,
    "motion.glb": write_glb,
}
FILE_NAMES = (*WRITERS, REPORT, SUMMARY)


def person_folder(out: Path, person: int) -> Path:
    return out / f"person_{person}"


def person_folders(out: Path) -> dict[Path, int]:
    """Those that are there, each with the number in its name."""
    numbers = {path: path.name.removeprefix("person_") for path in sorted(out.glob("person_*/"))}
    return {path: int(number) for path, number in numbers.items() if number.isdecimal()}


def check_replaceable(folder: Path, video: str, video_bytes: int, person: int) -> None:
    if not any((folder / name).exists() for name in FILE_NAMES):
        return
    theirs = f"files that are not of {video}"
    with contextlib.suppress(*UNREADABLE):
        summary = read_json(folder / SUMMARY)
        if (summary["video"], summary["video_bytes"]) == (video, video_bytes):
            if summary["person"] == person:
                return
            theirs = f"the files of person {summary['person']}, not of person {person}"
    raise InputError(f"{folder} holds {theirs}. Choose another folder.")


def save_person(motion: Motion, folder: Path, include_video: bool) -> None:
    check_replaceable(folder, motion.recording.name, motion.recording.size_bytes, motion.person)
    # All are written before any is put in place. The summary, which claims the folder, goes first.
    with contextlib.ExitStack() as finishing:
        for name, write in WRITERS.items():
            write(finishing.enter_context(atomic(folder / name)), motion)
        write_report(finishing.enter_context(atomic(folder / REPORT)), motion, include_video)
        write_json(folder / SUMMARY, motion.summary())


def remove_results(folders: Iterable[Path]) -> None:
    """Whatever else a folder holds stays."""
    for folder in folders:
        for name in FILE_NAMES:
            (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            folder.rmdir()
