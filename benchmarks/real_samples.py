"""Checks the readers on real Human3.6M files, which the project cannot ship.

    python -m benchmarks.real_samples FOLDER [--motion BVH_FOLDER]

FOLDER holds metadata.xml (from anibali/h36m-fetch), camera-parameters.json (from
karfly/human36m-camera-parameters) and, from mmpose's tests/data: mmpose_h36m/ with its four frames,
test_h36m_24_joints.npz and test_3dhp_train.npz. With motion capture, it also counts how often the
checks on labels reject a real pose, and how often they miss a wrong one.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.core.errors import InputError
from bcn.data.motion.library import read_subjects
from bcn.data.prepare import anatomy, prepare
from bcn.data.readers import open_source
from bcn.data.readers.cameras import CameraRig, nominal_camera, read_rig
from bcn.data.readers.catalogue import (
    ALL_VIEWS,
    frame_count,
    split_frame_name,
    view_by_name,
    view_by_number,
)
from bcn.data.render.body import SHAPES, load_body

# What was measured, its value, and the most that it may be.
Check = tuple[str, float, float]


def check_cameras(folder: Path, official: CameraRig) -> Iterator[Check]:
    for name in ("camera-parameters.json", "mmpose_h36m/cameras.pkl"):
        other = read_rig(folder / name).cameras
        gaps = [
            np.abs(getattr(other[key], field) - value).max()
            for key, camera in official.cameras.items()
            for field, value in vars(camera).items()
        ]
        yield f"{name} against metadata.xml, largest gap in any number", max(gaps), 1e-6
    tilts, shifts_mm = [], []
    for subject, camera_id in {(key.subject, key.camera) for key in ALL_VIEWS}:
        true, nominal = (
            official.camera(subject, camera_id).rotation,
            nominal_camera(camera_id).rotation,
        )
        tilts.append(np.degrees(np.arcsin(np.linalg.norm(np.cross(true[:, 2], nominal[:, 2])))))
        if subject == "S9":
            shifts_mm.append(200 * np.linalg.norm(true[:, 0] - nominal[:, 0]))
    yield "up with no calibration, degrees off", max(tilts), 1.35
    yield "S9's correction with no calibration, mm off", max(shifts_mm), 2


def check_projection(folder: Path, official: CameraRig) -> Iterator[Check]:
    labels = np.load(folder / "mmpose_h36m/test_h36m_body3d.npz")
    exact, rounded = [], []
    for name, pose_m, points in zip(labels["imgname"], labels["S"], labels["part"], strict=True):
        parts = split_frame_name(Path(name).name)
        assert parts
        subject, _, camera_id = parts[0]
        cameras = official.camera(subject, camera_id), nominal_camera(camera_id)
        for errors, camera in zip((exact, rounded), cameras, strict=True):
            gap = camera.project(1000 * pose_m[:, :3]) - points[:, :2]
            errors.append(np.linalg.norm(gap, axis=1).max())
    yield "projected joints against the labels, px", max(exact), 0.1
    yield "the same with no calibration, px", max(rounded), 0.5


def check_catalogue(folder: Path) -> Iterator[Check]:
    root = ElementTree.parse(folder / "metadata.xml").getroot()
    names, lengths = (
        [[cell.text or "" for cell in row] for row in root.iterfind(f"{table}/*")]
        for table in ("mapping", "frames")
    )
    right = 0
    for cell, (action, take, *take_names) in enumerate(names[1:33], start=1):
        for subject, take_name in enumerate(take_names, start=1):
            if key := view_by_number(subject, int(action), int(take), "54138969"):
                pose_frames = int(lengths[subject - 1][cell].strip("[]").split()[4]) // 4
                by_name = view_by_name(key.subject, take_name, key.camera)
                right += by_name == key and frame_count(key) == pose_frames
    yield "takes of 210 whose name or length differs from metadata.xml", 210 - right, 0


def check_readers(folder: Path) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as out:
        dataset = prepare(folder / "mmpose_h36m", Path(out))
        yield "of the four real frames, not prepared", 4 - len(dataset), 0
    for name, word in (("test_h36m_24_joints.npz", "24 joints"), ("test_3dhp_train.npz", "3DHP")):
        try:
            open_source(folder / name)
            refused = False
        except InputError as error:
            refused = word in str(error)
        yield f"{name} not refused by name", not refused, 0


def check_anatomy(motion: Path) -> Iterator[Check]:
    def rejected_percent(poses_mm: np.ndarray) -> float:
        faults = [anatomy.out_of_proportion(poses_mm), *anatomy.misordered(poses_mm).values()]
        return 100 * float(np.any(faults, axis=0).mean())

    poses_mm = 1000 * np.concatenate(
        [
            load_body().pose(turns, np.zeros((len(turns), len(SHAPES))))[1]
            for turns in read_subjects(motion).values()
        ]
    )
    yield f"of {len(poses_mm):,} captured poses, % rejected", rejected_percent(poses_mm), 0.05
    for name, wrong_mm in {
        "in metres": poses_mm / 1000,
        "with the left leg first": poses_mm[:, [0, 4, 5, 6, 1, 2, 3, *range(7, 17)]],
        "with arms for legs": poses_mm[
            :, [0, 14, 15, 16, 11, 12, 13, 7, 8, 9, 10, 4, 5, 6, 1, 2, 3]
        ],
        "with left for right": poses_mm[:, SKELETON.mirror],
    }.items():
        yield f"the same {name}, % passed", 100 - rejected_percent(wrong_mm), 0.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--motion", type=Path)
    args = parser.parse_args()
    folder = args.folder
    official = read_rig(folder / "metadata.xml")
    checks = [
        *check_cameras(folder, official),
        *check_projection(folder, official),
        *check_catalogue(folder),
        *check_readers(folder),
        *(check_anatomy(args.motion) if args.motion else ()),
    ]
    for name, value, limit in checks:
        print(f"{'ok' if value <= limit else 'FAILED':6} {name}: {value:.3g} (limit {limit:g})")
    return not all(value <= limit for _, value, limit in checks)


if __name__ == "__main__":
    sys.exit(main())
