"""angles.csv, and joints.trc as OpenSim reads it. Each has a row for every frame of the video."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.kinematics.motion import Motion
from bcn.kinematics.stance import ANKLES


def write_angles(path: Path, motion: Motion) -> None:
    ends = {"deg": motion.angles_deg, "low_deg": motion.low_deg, "high_deg": motion.high_deg}
    columns = {f"{name}_{end}": ends[end][name] for name in motion.angles_deg for end in ends}
    present = np.isfinite(motion.joints_mm).any(axis=(1, 2))
    feet = np.where(
        np.isfinite(motion.joints_mm[:, ANKLES, 0]) & motion.has_path, motion.planted, np.nan
    )
    columns |= {"bridged": np.where(present, motion.bridged, np.nan)}
    columns |= {"left_foot_planted": feet[:, 0], "right_foot_planted": feet[:, 1]}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["frame", "time_s", *columns])
        writer.writerows(_rows(motion, np.column_stack(list(columns.values())), first_number=0))


def write_trc(path: Path, motion: Motion) -> None:
    count, markers = len(motion.recording.time_s), len(SKELETON)
    rate = f"{(count - 1) / np.ptp(motion.recording.time_s):.6f}"
    facts = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": markers}
    facts |= {"Units": "mm", "OrigDataRate": rate, "OrigDataStartFrame": 1, "OrigNumFrames": count}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([["PathFileType", 4, "(X/Y/Z)", "joints.trc"], facts, facts.values()])
        writer.writerow(
            ["Frame#", "Time", *(c for name in SKELETON.joints for c in (name, "", ""))]
        )
        writer.writerow(["", "", *(f"{axis}{n + 1}" for n in range(markers) for axis in "XYZ")])
        writer.writerow([])
        rows = _rows(motion, motion.joints_mm.reshape(-1, 3 * markers), first_number=1)
        # OpenSim overlooks an empty last cell unless a tab closes it.
        writer.writerows([*row, ""] for row in rows)


def _rows(motion: Motion, values: np.ndarray, first_number: int) -> Iterator[list]:
    first, blank = int(motion.frame[0]), [""] * values.shape[1]
    values = values.round(2) + 0.0  # which leaves no negative zero
    for frame, time_s in enumerate(motion.recording.time_s):
        cells = blank
        if 0 <= frame - first < len(values):
            cells = [f"{x:.9g}" if x == x else "" for x in values[frame - first].tolist()]
        yield [frame + first_number, f"{time_s:.6f}", *cells]
