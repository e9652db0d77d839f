"""Accuracy and coverage on real footage with no boxes: as it is, turned, and cut off.

python -m benchmarks.footage FOLDER [--model RUN] [--float32] [--mediapipe PYTHON]

FOLDER holds labels.json: "joints", and "frames" with "file", "person", "box_xywh", "pose_2d_px" and
"pose_3d_mm" (camera axes, centred between the hips).
"""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import scipy.stats

from bcn import Pose, Predictor
from bcn.body.skeleton import JOINT_COUNT, SKELETON
from bcn.body.turns import turn_matrix
from bcn.core.cores import usable_cores
from bcn.core.text_tables import aligned
from bcn.evaluation.metrics import mpjpe, pa_mpjpe
from bcn.media.images import read_image
from bcn.prediction import calibration
from bcn.prediction.calibration import LEVEL, Calibration
from bcn.prediction.pipeline import Pipeline

CONDITIONS = ("as it is", "turned", "cut off")
ANKLES = SKELETON.indices("ankle")
PEOPLE_LEVEL = 0.95
PEER = Path(__file__).with_name("mediapipe_peer.py")


class Footage:
    def __init__(self, folder: Path) -> None:
        labels = json.loads((folder / "labels.json").read_text())
        self.frames, self.names = labels["frames"], labels["joints"]
        self.joints = [SKELETON.index(name) for name in self.names]
        self.paths = [folder / frame["file"] for frame in self.frames]
        self.people = np.array([frame["person"] for frame in self.frames])

    def middle(self, pose: np.ndarray, kind: str) -> np.ndarray:
        return pose[[self.names.index(f"{side}_{kind}") for side in ("left", "right")]].mean(axis=0)

    def case(self, index: int, condition: str) -> tuple[np.ndarray, np.ndarray]:
        """An image and its true pose. Frames take turns at each turn, and at each cut."""
        frame, image = self.frames[index], read_image(self.paths[index])
        truth_mm, pose_2d_px = np.array(frame["pose_3d_mm"]), np.array(frame["pose_2d_px"])
        if condition == "turned":
            turns = 1 + index % 3
            return np.rot90(image, turns), truth_mm @ turn_matrix(turns).T
        if condition == "cut off":
            hips_px, shoulders_px = (
                self.middle(pose_2d_px, kind)[1] for kind in ("hip", "shoulder")
            )
            return image[: round((hips_px + shoulders_px) / 2 if index % 2 else hips_px)], truth_mm
        return image, truth_mm

    def centred(self, pose_mm: np.ndarray | None) -> np.ndarray:
        """A frame in which nobody was found counts as a pose with every joint at the origin."""
        if pose_mm is None:
            return np.zeros((len(self.joints), 3))
        return pose_mm - self.middle(pose_mm, "hip")


@dataclass(frozen=True)
class Trial:
    """One predictor on every frame in one condition. Poses are [N, limb joints, 3]."""

    condition: str
    poses: list[Pose]
    predicted_mm: np.ndarray
    truth_mm: np.ndarray


def run_trial(footage: Footage, predictor: Pipeline, condition: str) -> Trial:
    def attempt(index: int) -> tuple[Pose, np.ndarray]:
        image, truth_mm = footage.case(index, condition)
        return predictor.predict([image], people=1)[0], truth_mm

    with ThreadPoolExecutor(usable_cores()) as threads:
        poses, truths_mm = map(
            list, zip(*threads.map(attempt, range(len(footage.frames))), strict=True)
        )
    limbs = [pose.pose_3d_mm[footage.joints] if pose.person_found else None for pose in poses]
    return Trial(condition, poses, np.array(list(map(footage.centred, limbs))), np.array(truths_mm))


def errors_row(name: str, predicted_mm: np.ndarray, truth_mm: np.ndarray) -> list[str]:
    errors = (f"{measure(predicted_mm, truth_mm).mean():.1f}" for measure in (mpjpe, pa_mpjpe))
    return [name, *errors, str(predicted_mm.any(axis=(1, 2)).sum())]


class Evidence:
    """The errors and raw spreads [N, 17] of the people found, with who and in what condition."""

    def __init__(self, footage: Footage, trials: list[Trial], stored: Calibration | None) -> None:
        poses = [pose for trial in trials for pose in trial.poses]
        found = np.array([pose.person_found for pose in poses])
        offsets = np.concatenate([trial.predicted_mm - trial.truth_mm for trial in trials])
        self.joints = footage.joints
        self.errors = np.full((found.sum(), JOINT_COUNT), np.nan)
        self.errors[:, self.joints] = np.linalg.norm(offsets[found], axis=-1)
        bars = np.array([p.radius_mm if stored else p.spread_mm for p in poses if p.person_found])
        self.spreads = (
            bars / np.maximum(stored.factors, 1e-9) - stored.floors_mm if stored else bars
        )
        self.people = np.tile(footage.people, len(trials))[found]
        self.conditions = np.repeat([t.condition for t in trials], len(footage.people))[found]

    def calibrate(self, used: np.ndarray, source: str = "") -> Calibration:
        """Raised to cover nearly every new person, since one person's frames err alike."""
        errors, spreads, people = self.errors[used], self.spreads[used], self.people[used]
        pooled = calibration.calibrate(errors, spreads, source=source)
        ratios = (errors / pooled.radii_mm(spreads))[:, self.joints]
        needs = np.log([np.quantile(ratios[people == each], LEVEL) for each in np.unique(people)])
        reach = scipy.stats.t.ppf(PEOPLE_LEVEL, len(needs) - 1) * np.sqrt(1 + 1 / len(needs))
        margin = np.exp(needs.mean() + reach * needs.std(ddof=1))
        return replace(pooled, factors=(max(1, margin) * np.array(pooled.factors)).tolist())

    def held_out_radii(self, other: "Evidence") -> np.ndarray:
        """For `other`'s samples, each calibrated on everyone here but its own person."""
        radii = np.empty_like(other.spreads)
        for person in np.unique(other.people):
            own = other.people == person
            radii[own] = self.calibrate(self.people != person).radii_mm(other.spreads[own])
        return radii


def coverage_rows(name: str, basis: Evidence, scored: Evidence) -> list[list[str]]:
    radii = basis.held_out_radii(scored)[:, scored.joints]
    covered, rows = scored.errors[:, scored.joints] <= radii, []
    for condition in dict.fromkeys(scored.conditions):
        these = scored.conditions == condition
        each = [
            covered[these & (scored.people == p)].mean() for p in np.unique(scored.people[these])
        ]
        shares = (f"{share:.1%}" for share in (covered[these].mean(), min(each), max(each)))
        rows.append([f"{name}, {condition}", *shares, f"{radii[these].mean():.0f}"])
    return rows


def painting_over(footage: Footage, poses: list[Pose], predictor: Pipeline) -> str:
    """Covers one wrist, elbow, knee or ankle in every other frame with a grey disc."""
    limbs = [n for n in footage.names if n.endswith(("wrist", "elbow", "knee", "ankle"))]
    ratios = []
    for turn, index in enumerate(range(0, len(poses), 2)):
        frame, name = footage.frames[index], limbs[turn % len(limbs)]
        image = read_image(footage.paths[index]).copy()
        centre = [round(px) for px in frame["pose_2d_px"][footage.names.index(name)]]
        cv2.circle(image, centre, round(0.12 * max(frame["box_xywh"][2:])), (128, 128, 128), -1)
        painted, joint = predictor.predict(image, people=1)[0], SKELETON.index(name)
        if painted.person_found and poses[index].person_found:
            ratios.append(painted.radius_mm[joint] / poses[index].radius_mm[joint])
    wider = f"{np.mean(np.array(ratios) > 1):.0%} of {len(ratios)}"
    return f"Painted over: wider in {wider} cases, by a median factor of {np.median(ratios):.2f}"


def hiding_faces(footage: Footage, predictor: Pipeline) -> str:
    """Pixelates the head in every other frame."""
    other_side = [footage.joints.index(SKELETON.mirror[joint]) for joint in footage.joints]
    swapped = []
    for frame, path in zip(footage.frames[::2], footage.paths[::2], strict=True):
        image, truth_px = read_image(path).copy(), np.array(frame["pose_2d_px"])
        shoulders_px, hips_px = (footage.middle(truth_px, kind) for kind in ("shoulder", "hip"))
        centre_px, reach_px = 1.4 * shoulders_px - 0.4 * hips_px, 0.1 * max(frame["box_xywh"][2:])
        corners_px = np.int32([centre_px - reach_px, centre_px + reach_px])
        (left, top), (right, bottom) = corners_px.clip(0)
        head = image[top:bottom, left:right]
        coarse = cv2.resize(head, (3, 3), interpolation=cv2.INTER_AREA)
        head[:] = cv2.resize(coarse, head.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        pose = predictor.predict(image, frame["box_xywh"])[0]
        if pose.person_found:
            misses = (
                pose.pose_2d_px[footage.joints] - px for px in (truth_px, truth_px[other_side])
            )
            swapped.append(np.argmin([np.linalg.norm(miss, axis=1).mean() for miss in misses]))
    return f"Faces hidden: left and right are swapped in {sum(swapped)} of {len(swapped)} frames"


def mediapipe_poses(footage: Footage, python: Path, model: str) -> np.ndarray:
    command = [python, PEER, f"--model={model}", *footage.paths]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    poses = [pose and np.array([pose[n] for n in footage.names]) for pose in json.loads(printed)]
    return np.array(list(map(footage.centred, poses)))


def report(
    footage: Footage, model: str, float32: bool = False, peer: Path | None = None
) -> Evidence:
    """Prints every figure, and gives the evidence of the stills."""
    predictor = Predictor(model, float32)
    stills = [run_trial(footage, predictor, condition) for condition in CONDITIONS]
    one_pass = run_trial(footage, Predictor(model, float32, mirror=False), CONDITIONS[0])

    rows = [errors_row(f"still, {t.condition}", t.predicted_mm, t.truth_mm) for t in stills]
    rows.append(errors_row("one pass, as it is", one_pass.predicted_mm, one_pass.truth_mm))
    for peer_model in ("heavy", "full") if peer else ():
        peer_mm = mediapipe_poses(footage, peer, peer_model)
        rows.append(errors_row(f"MediaPipe {peer_model}, as it is", peer_mm, one_pass.truth_mm))
    print(aligned([["", "MPJPE", "PA-MPJPE", "found"], *rows]), end="\n\n")

    basis, passes = (Evidence(footage, t, predictor.info.calibration) for t in (stills, [one_pass]))
    rows = coverage_rows("still", basis, basis) + coverage_rows("one pass", basis, passes)
    print(aligned([["each person left out", "covered", "worst", "best", "radius (mm)"], *rows]))
    inside = [pose.visible[ANKLES] > 0.5 for pose in stills[2].poses if pose.person_found]
    print(f"\nCut off: {np.mean(inside):.1%} of ankles are placed inside the picture")
    print(painting_over(footage, stills[0].poses, predictor))
    print(hiding_faces(footage, predictor))
    return basis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="pretrained")
    parser.add_argument("--float32", action="store_true")
    parser.add_argument("--mediapipe", type=Path, help="a Python with mediapipe 0.10.14")
    args = parser.parse_args()
    report(Footage(args.folder), args.model, args.float32, args.mediapipe)


if __name__ == "__main__":
    main()
