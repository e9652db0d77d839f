"""Geometric capsules' poses beside PCA's, and `bcn shapes --align` beside Open3D.

python -m benchmarks.shapes RUN SHAPES [--open3d ITS_PYTHON]

RUN may be the word "pretrained". Times are CPU time in a warm process: set OMP_NUM_THREADS,
TF_NUM_INTRAOP_THREADS and TF_NUM_INTEROP_THREADS to 1.
"""

import argparse
import itertools
import re
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.backend import start_tensorflow
from bcn.core.runs import Run
from bcn.core.text_tables import aligned
from bcn.data.systems.clouds import MESH_POINTS
from bcn.data.systems.meshes import read_off, to_unit_sphere
from bcn.systems.shapes import alignment, scores
from bcn.systems.shapes.config import Setting
from bcn.systems.shapes.surfaces import angles_deg, motions_of, moved
from bcn.systems.shapes.symmetry import Symmetry

DRAWS, LEAST_TRIANGLES, SUCCESS_DEG = 32, 1000, 5
# The deviation of the noise in radii, and the share of each view that a plane cuts away.
CONDITIONS = {
    "clean": (0, (0, 0)),
    "noise, one cut": (0.01, (0, 0.2)),
    "noise, both cut": (0.01, (0.2, 0.2)),
}
VOXELS = (0.08, 0.12)


def read_shapes(path: Path) -> np.ndarray:
    """An .npz file's `points`, or the larger OFF meshes of a folder, less variants of a name."""
    if path.is_file():
        return np.load(path)["points"]
    rng, clouds, taken = np.random.default_rng(0), [], set()
    for file in sorted(path.glob("*.off"), key=lambda file: (len(file.name), file.name)):
        words = set(re.findall("[a-z]{3,}", file.stem))
        if words & taken or len(file.read_bytes().splitlines()) < LEAST_TRIANGLES:
            continue
        if len((mesh := read_off(file)).triangles) >= LEAST_TRIANGLES:
            clouds.append(to_unit_sphere(mesh.sample(MESH_POINTS, rng)))
            taken |= words
    return np.stack(clouds)


def pose_slips(capsules: Any, clouds: np.ndarray, settings: dict) -> dict[str, Rotation]:
    from bcn.systems.shapes.inference import draw_parts, find_objects

    rng = np.random.default_rng(0)
    views = scores.two_views(clouds, rng)
    parts = [draw_parts(capsules.parts, view.points, DRAWS, rng) for view in views]
    poses = {
        label: [find_objects(capsules.objects, each, setting, rng).poses for each in parts]
        for label, setting in settings.items()
    }
    poses["PCA"] = [scores.pca_poses(view.points) for view in views]
    return {label: scores.slips(views, each) for label, each in poses.items()}


def report_poses(capsules: Any, clouds: np.ndarray, trials: int) -> None:
    settings = capsules.config.settings(DRAWS)
    *_, own = settings.values()
    settings |= {f"{name} x{DRAWS}": replace(settings[name], draws=DRAWS) for name in "ABCDE"}
    for views, steps in itertools.product((1, 4, 16), (1, 3)):
        settings[f"K {views}, 180 deg, steps {steps} x{DRAWS}"] = Setting(views, 180, steps, DRAWS)
    settings[f"own, steps 3 x{DRAWS}"] = replace(own, steps=3)
    rows = [["no symmetry", "mean E_R", "standard error", "median"]]
    for label, slips in pose_slips(capsules, np.tile(clouds, (trials, 1, 1)), settings).items():
        errors = slips.magnitude().reshape(trials, -1) / np.pi
        spread = errors.mean(axis=0).std(ddof=1) / np.sqrt(len(clouds))
        rows.append([label, *(f"{x:.3f}" for x in (errors.mean(), spread, np.median(errors)))])
    print(aligned(rows), flush=True)


def report_symmetric(capsules: Any, clouds: np.ndarray, symmetries: list[Symmetry]) -> None:
    *_, own = capsules.config.settings(DRAWS).values()
    slips = pose_slips(capsules, clouds, {"capsules": own})
    slips["chance"] = Rotation.from_quat(np.random.default_rng(0).normal(size=(len(clouds), 4)))
    for label, each in slips.items():
        errors = [symmetry.errors(each[[row]]) for row, symmetry in enumerate(symmetries)]
        plain = each.magnitude().mean() / np.pi
        print(f"symmetric, {label}: E_R {plain:.3f}, symmetry-aware {np.mean(errors):.3f}")


def make_pairs(clouds: np.ndarray, noise: float, cuts: tuple[float, float]) -> tuple[list, Any]:
    """Disjoint halves of each cloud, each cut, shaken and moved; and the motions between them."""
    rng, pairs, truths = np.random.default_rng(1), [], []
    for cloud in clouds:
        motions = motions_of(Rotation.from_quat(rng.normal(size=(2, 4))), rng.normal(size=(2, 3)))
        views = []
        for half, cut, motion in zip(
            np.split(rng.permutation(cloud), 2), cuts, motions, strict=True
        ):
            kept = np.argsort(half @ rng.normal(size=3))[: round(len(half) * (1 - cut))]
            views.append(moved(rng.normal(half[np.sort(kept)], noise), motion[None])[0])
        pairs.append(views)
        truths.append(motions[1] @ np.linalg.inv(motions[0]))
    return pairs, np.stack(truths)


def open3d_motions(python: Path, pairs: list, voxel: float) -> tuple[np.ndarray, float]:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "pairs.npz"), Path(folder, "motions.npz")
        first, second = zip(*pairs, strict=True)
        np.savez(given, a=first, b=second, voxel=voxel)
        script = Path(__file__).with_name("shapes_open3d.py")
        subprocess.run([python, script, given, found], check=True)
        with np.load(found) as results:
            return results["motions"], float(results["seconds"])


def report_alignment(capsules: Any, clouds: np.ndarray, open3d: Path | None) -> None:
    from bcn.systems.shapes.inference import CapsulePoser

    posers = {
        "capsules": CapsulePoser(capsules.parts, capsules.objects, alignment.DRAWS).poses,
        "PCA": lambda clouds: np.concatenate([scores.pca_poses(c[None]) for c in clouds]),
    }
    posers["capsules"](list(clouds[:2]))  # builds the graph
    for name, condition in CONDITIONS.items():
        pairs, truths = make_pairs(clouds, *condition)
        results = {}
        for label, poser in posers.items():
            started = time.process_time()
            found = [alignment.align(*pair, poser) for pair in pairs]
            seconds = time.process_time() - started
            unchosen = [alignment.align(*pair, poser, choose=False).motion for pair in pairs]
            results[f"{label}: poses"] = [each.proposed for each in found], None
            results[f"{label}: poses, choice"] = [each.chosen for each in found], None
            results[f"{label}: poses, ICP"] = unchosen, None
            results[f"{label}: poses, choice, ICP"] = [each.motion for each in found], seconds
        for voxel in VOXELS if open3d else ():
            results[f"Open3D, voxel {voxel}"] = open3d_motions(open3d, pairs, voxel)
        rows = [[f"{name}, {len(pairs)} pairs", f"within {SUCCESS_DEG} deg", "median deg", "ms"]]
        for label, (motions, seconds) in results.items():
            errors = angles_deg(np.stack(motions), truths)
            cost = f"{1000 * seconds / len(pairs):.0f}" if seconds else ""
            rows.append(
                [label, f"{np.mean(errors < SUCCESS_DEG):.1%}", f"{np.median(errors):.2f}", cost]
            )
        print(aligned(rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("shapes", type=Path, help=read_shapes.__doc__)
    parser.add_argument("--trials", type=int, default=3, help="pairs of views, for the poses")
    parser.add_argument("--align-trials", type=int, default=2)
    parser.add_argument("--open3d", type=Path, help="the Python of an environment with Open3D")
    args = parser.parse_args()
    start_tensorflow()
    from bcn.systems.shapes import pretrained, training

    is_shipped = args.run == "pretrained"
    capsules = (
        pretrained.load() if is_shipped else training.load(Run.load(Path(args.run), "shapes"))
    )
    clouds = read_shapes(args.shapes)
    symmetries = [Symmetry(cloud) for cloud in clouds]
    is_symmetric = np.array([len(symmetry.turns) > 0 for symmetry in symmetries])
    print(f"{len(clouds)} shapes, of which {np.sum(~is_symmetric)} have no symmetry.")
    if args.trials:
        report_poses(capsules, clouds[~is_symmetric], args.trials)
        report_symmetric(
            capsules, clouds[is_symmetric], list(itertools.compress(symmetries, is_symmetric))
        )
    if args.align_trials:
        report_alignment(
            capsules, np.tile(clouds[~is_symmetric], (args.align_trials, 1, 1)), args.open3d
        )


if __name__ == "__main__":
    main()
