"""What skipping background patches costs, on videos with 3D labels.

python -m benchmarks.clips FOLDER

Beside each NAME.mp4 is NAME.npz: "joints", "frame", and "pose_3d_mm" centred between the hips.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np

from bcn import Predictor
from bcn.body.skeleton import SKELETON
from bcn.core.text_tables import aligned
from benchmarks.footage import errors_row

LIMB_JOINTS = 12


def poses_and_truth_mm(predictor: Predictor, video: Path) -> np.ndarray:
    """[2, labelled frames, 12, 3]. A frame without person 0 has every joint at the origin."""
    labels = np.load(video.with_suffix(".npz"))
    names = list(labels["joints"][:LIMB_JOINTS])
    found = {
        p.frame: p.pose_3d_mm for p in predictor.predict(video) if p.person_found and not p.person
    }
    poses_mm = np.array(
        [found.get(frame, np.zeros((len(SKELETON), 3))) for frame in labels["frame"]]
    )
    poses_mm = poses_mm[:, list(map(SKELETON.index, names))]
    hips = [names.index("left_hip"), names.index("right_hip")]
    poses_mm -= poses_mm[:, hips].mean(axis=1, keepdims=True)
    return np.array([poses_mm, labels["pose_3d_mm"][:, :LIMB_JOINTS]])


def row(name: str, videos: list[Path]) -> list[str]:
    predictor = Predictor()
    return errors_row(name, *np.hstack([poses_and_truth_mm(predictor, video) for video in videos]))


if __name__ == "__main__":
    videos = sorted(Path(sys.argv[1]).glob("*.mp4"))
    rows = [["", "MPJPE", "PA-MPJPE", "found"], row("as shipped", videos)]
    with mock.patch("bcn.prediction.track.REACH_MM", np.inf):
        rows.append(row("all patches", videos))
    print(aligned(rows))
