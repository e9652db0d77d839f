"""Every figure of docs/motion.md. It rewrites the angles' calibration, so run it on new weights.

python -m benchmarks.motion CLIPS RENDERS [--cache FOLDER] [--speed] [--programs PYTHON NODE_FOLDER]

CLIPS and RENDERS hold NAME.mp4 and NAME.npz, each of one person: "joints", "frame", "world_mm" with
y up, "pose_3d_mm" in camera axes from between the hips, and "up". `motion_renders` makes RENDERS.
"""

import argparse
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcn import Predictor
from bcn.body.camera import Camera
from bcn.body.skeleton import SKELETON
from bcn.core.files import write_json
from bcn.core.text_tables import aligned
from bcn.kinematics import intervals, rig
from bcn.kinematics.angles import ANGLES, joint_angles_deg, kind_of
from bcn.kinematics.measuring import AVERAGE_HEIGHT_M, in_the_world, measure
from bcn.kinematics.recording import Recording
from bcn.kinematics.stance import ANKLES
from bcn.kinematics.summary import falls, summarise_path
from bcn.kinematics.track import runs
from benchmarks import motion_programs, motion_speed

KINDS = {kind_of(a): [n for n, b in enumerate(ANGLES) if kind_of(b) == kind_of(a)] for a in ANGLES}
KNEE, HIP = KINDS["knee_flexion"], KINDS["hip_flexion"]
LIMBS = SKELETON.indices("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
VIEWS = ("front", "side", "above")
LEVEL, STANCE_MM_S, STANCE_S, GAP_S = 0.9, 200, 0.15, 0.3


def record(video: Path, predictor: Predictor, cache: Path | None) -> Recording:
    """Of the longest track alone, as person 0. One from the cache has no preview."""
    model = hashlib.sha256(predictor.fingerprint.encode()).hexdigest()[:12]
    stored = cache and cache / f"{video.stem}-{model}.npz"
    if stored and stored.exists():
        kept = dict(np.load(stored))
        camera, track = Camera.of(tuple(kept.pop("shape"))), kept.pop("track").view(np.recarray)
        return Recording(
            video.name, 0, camera=camera, focal_known=False, tracks={0: track}, preview=b"", **kept
        )
    recording = Recording.of(video, predictor.stream(video), None)
    track = max(recording.tracks.values(), key=len)
    if stored:
        stored.parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: getattr(recording, name) for name in ("time_s", "drifts", "preview_frames")}
        np.savez(stored, track=track, shape=2 * recording.camera.centre_px[::-1], **arrays)
    return replace(recording, tracks={0: track})


class Trial:
    """One video's motion beside its labels, in the frames that have both."""

    def __init__(self, video: Path, recording: Recording) -> None:
        labels, track = np.load(video.with_suffix(".npz")), recording.tracks[0]
        self.video, self.recording, self.measured = video, recording, measure(recording, 0)
        self.motion = motion = in_the_world(self.measured, recording, 0, AVERAGE_HEIGHT_M)
        whole = np.isfinite(motion.joints_mm[:, LIMBS]).all(axis=(1, 2))
        self.frames = np.intersect1d(labels["frame"], motion.frame[whole])
        self.rows = self.frames - motion.frame[0]
        self.share = len(self.frames) / np.sum(labels["frame"] < len(recording.time_s))

        def labelled(name: str) -> np.ndarray:
            joints = np.zeros((len(self.frames), len(SKELETON), 3))
            order = [list(labels["joints"]).index(SKELETON.joints[joint]) for joint in LIMBS]
            joints[:, LIMBS] = labels[name][np.isin(labels["frame"], self.frames)][:, order]
            return joints

        self.true_mm, self.true_world_mm = labelled("pose_3d_mm"), labelled("world_mm")
        self.true_up, self.turn = labels["up"], motion.camera_to_world[:3, :3]
        self.height_m = float(labels.get("height_m", np.nan))
        self.network_height_m = rig.height_mm(self.measured.fit.lengths_mm) / 1000
        self.true_deg = joint_angles_deg(self.true_mm, self.true_up)
        self.fitted_deg = np.column_stack(list(motion.angles_deg.values()))[self.rows]
        self.errors_deg = np.abs(self.fitted_deg - self.true_deg)
        self.predicted = np.isin(self.frames, track.frame)
        self.single_mm = track.pose_3d_mm[np.isin(track.frame, self.frames)]
        single_deg = joint_angles_deg(self.single_mm, self.turn[1])
        self.single_errors_deg = np.abs(single_deg - self.true_deg[self.predicted])
        self.spread_deg = self.measured.spread_deg[self.rows]

    def set_intervals(self, factors: np.ndarray) -> None:
        slack_deg = self.measured.slack_deg[self.rows]
        low, high = intervals.bounds_deg(self.fitted_deg, factors, self.spread_deg, slack_deg)
        self.width_deg, self.holds = high - low, (low <= self.true_deg) & (self.true_deg <= high)

    def mpjpe_mm(self, fitted: bool, height_m: float = AVERAGE_HEIGHT_M) -> float:
        joints_mm = self.motion.joints_mm[self.rows][self.predicted] @ self.turn
        joints_mm *= height_m / AVERAGE_HEIGHT_M
        joints_mm = joints_mm if fitted else self.single_mm
        centred_mm = joints_mm - rig.place(joints_mm, "hip")[:, None]
        return np.linalg.norm(centred_mm - self.true_mm[self.predicted], axis=-1)[:, LIMBS].mean()

    def distance_error(self) -> float:
        """In percent, against the labelled pelvis's path; NaN for someone who goes nowhere."""
        time_s, pelvis_mm = self.motion.time_s[self.rows], rig.place(self.true_world_mm, "hip")
        if np.linalg.norm(pelvis_mm[-1] - pelvis_mm[0]) < 1000:
            return np.nan
        paths_mm = self.motion.joints_mm[self.rows], self.true_world_mm
        found, true = (summarise_path(time_s, each)["distance_m"] for each in paths_mm)
        return 100 * (found / true - 1)

    def slides_mm(self, by_labels: bool) -> list[float]:
        """The furthest that an ankle gets from where it starts, in each stance."""
        time_s, ankles_mm = (
            self.motion.time_s[self.rows],
            self.motion.joints_mm[self.rows][:, ANKLES],
        )
        speeds = np.linalg.norm(np.gradient(self.true_world_mm[:, ANKLES], time_s, axis=0), axis=-1)
        planted = speeds < STANCE_MM_S if by_labels else self.motion.planted[self.rows]
        return [
            np.linalg.norm(ankles_mm[run, foot] - ankles_mm[run.start, foot], axis=-1).max()
            for foot in range(2)
            for run in runs(planted[:, foot])
            if np.ptp(time_s[run]) >= STANCE_S
        ] or [np.nan]

    def repetitions(self) -> str:
        """Counted for each knee, and then the times that the labelled one straightens by 60."""
        if not {"squat", "sts"} & set(self.video.stem.split("_")):
            return ""
        found = [self.motion.summary()["angles"][ANGLES[knee]]["repetitions"] for knee in KNEE]
        return "{}, {} of {}".format(*found, len(falls(self.true_deg[:, KNEE[0]], 60)))


def calibrate(real: list[Trial], rendered: list[Trial]) -> np.ndarray:
    """Factors [angles]. The real count twice, as users film such; within a group all are equal."""
    factors, groups = np.zeros(len(ANGLES)), (real, real, rendered)
    for columns in KINDS.values():
        scores = [[(t.errors_deg / t.spread_deg)[:, columns].ravel() for t in g] for g in groups]
        weights = [np.full(s.size, 1 / s.size / len(group)) for group in scores for s in group]
        pooled = np.concatenate([each for group in scores for each in group])
        factors[columns] = np.quantile(
            pooled, LEVEL, weights=np.concatenate(weights), method="inverted_cdf"
        )
    return factors


def covered(trial: Trial, columns: list[int] | slice = slice(None)) -> float:
    return 100 * trial.holds[:, columns].mean()


def table(title: str, groups: dict[str, list[Trial]], figures: dict[str, Callable]) -> None:
    """A column for each group, with the mean over its people of each figure."""

    def cell(values: list) -> str:
        if isinstance(values[0], str):
            return "; ".join(f"{v} ({n})" for v, n in Counter(filter(None, values)).items())
        return "" if np.isnan(values).all() else f"{np.nanmean(values):.1f}"

    rows = [
        [name, *(cell([figure(t) for t in g]) for g in groups.values())]
        for name, figure in figures.items()
    ]
    print(aligned([[title, *groups], *rows]), end="\n\n")


FIGURES: dict[str, Callable[[Trial], float | str]] = {
    "labelled frames fitted (%)": lambda t: 100 * t.share,
    "knee, single frames (deg)": lambda t: t.single_errors_deg[:, KNEE].mean(),
    "knee": lambda t: t.errors_deg[:, KNEE].mean(),
    "knee's peak, less the true one": lambda t: (t.fitted_deg.max(0) - t.true_deg.max(0))[
        KNEE
    ].mean(),
    "knee's interval": lambda t: t.width_deg[:, KNEE].mean(),
    "hip, single frames": lambda t: t.single_errors_deg[:, HIP].mean(),
    "hip": lambda t: t.errors_deg[:, HIP].mean(),
    "all angles' interval": lambda t: t.width_deg.mean(),
    "all angles covered (%)": covered,
    "MPJPE, single frames (mm)": lambda t: t.mpjpe_mm(fitted=False),
    "MPJPE": lambda t: t.mpjpe_mm(fitted=True),
    "MPJPE, at the network's size": lambda t: t.mpjpe_mm(True, t.network_height_m),
    "MPJPE, given the height": lambda t: t.mpjpe_mm(True, t.height_m),
    "distance off (%)": lambda t: abs(t.distance_error()),
    "up off (deg)": lambda t: np.degrees(np.arccos(t.turn[1] @ t.true_up)),
    "worst slide, own stances (mm)": lambda t: max(t.slides_mm(by_labels=False)),
    "median slide, labelled stances": lambda t: np.median(t.slides_mm(by_labels=True)),
    "worst slide, labelled stances": lambda t: max(t.slides_mm(by_labels=True)),
    "repetitions": Trial.repetitions,
}


def by_angle(title: str, trials: list[Trial]) -> None:
    rows = [[title, "single frames", "error", "interval", "covered", "worst person"]]
    for kind, at in KINDS.items():
        each = np.array(
            [
                [a[:, at].mean() for a in (t.single_errors_deg, t.errors_deg, t.width_deg)]
                + [covered(t, at)]
                for t in trials
            ]
        )
        rows.append([kind, *(f"{x:.1f}" for x in (*each.mean(axis=0), each[:, 3].min()))])
    print(aligned(rows), end="\n\n")


def with_gaps(trial: Trial, factors: np.ndarray) -> list[float]:
    """The knee's error and all angles' coverage, in gaps cut from the middle of each second."""
    track = trial.recording.tracks[0]
    kept = track[np.abs(trial.recording.time_s[track.frame] % 1 - 0.5) > GAP_S / 2]
    gapped = Trial(trial.video, replace(trial.recording, tracks={0: kept}))
    gapped.set_intervals(factors)
    cut = ~gapped.predicted
    return [gapped.errors_deg[cut][:, KNEE].mean(), 100 * gapped.holds[cut].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clips", type=Path)
    parser.add_argument("renders", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the poses, by the model that gave them")
    parser.add_argument("--speed", action="store_true", help="see `motion_speed`")
    parser.add_argument("--programs", type=Path, nargs=2, help="see `motion_programs`")
    args, predictor = parser.parse_args(), Predictor()
    real, rendered = (
        [Trial(path, record(path, predictor, args.cache)) for path in sorted(folder.glob("*.mp4"))]
        for folder in (args.clips, args.renders)
    )
    gaps = []
    for trial in real + rendered:
        factors = calibrate(*([t for t in group if t is not trial] for group in (real, rendered)))
        trial.set_intervals(factors)
        gaps += [with_gaps(trial, factors)] if trial in real else []

    print("Each person is left out of their own calibration, and counts equally.\n")
    by_angle("real", real)
    by_angle("rendered", rendered)
    table("real", {t.video.stem: [t] for t in real} | {"mean": real}, FIGURES)
    views = {view: [t for t in rendered if t.video.stem.endswith(view)] for view in VIEWS}
    table("rendered", views | {"mean": rendered}, FIGURES)
    print(
        "Real, in gaps of {} s: knee {:.1f} deg, {:.1f}% covered".format(GAP_S, *np.mean(gaps, 0))
    )
    pooled_deg = np.concatenate([trial.errors_deg for trial in real])
    knee_deg, hip_deg = (pooled_deg[:, columns].mean() for columns in (KNEE, HIP))
    print(f"Real, each frame counting equally: knee {knee_deg:.1f} deg, hip {hip_deg:.1f} deg")

    factors = calibrate(real, rendered)
    source = f"{len(real)} real and {len(rendered)} rendered videos, each of another person"
    rounded = {kind: round(factors[columns[0]], 3) for kind, columns in KINDS.items()}
    write_json(intervals.CALIBRATION_PATH, {"factors": rounded, "source": source})
    intervals.shipped_factors.cache_clear()
    longest = max(real, key=lambda trial: len(trial.frames)).video
    if args.speed:
        motion_speed.report(longest, predictor)
    if args.programs:
        motion_programs.report(
            min(real, key=lambda t: len(t.frames)).video, predictor, *args.programs
        )


if __name__ == "__main__":
    main()
