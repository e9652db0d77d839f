"""`bcn shapes`: train and score geometric capsules, or align two scans with them."""

import argparse
import sys
from pathlib import Path
from typing import Any

from bcn.backend import start_tensorflow
from bcn.cli import system_options
from bcn.core.errors import InputError

DRAWS, MAX_DRAWS, MAX_TRIALS = 32, 1024, 100
LEAST_OVERLAP = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    system_options.add_arguments(
        parser,
        data_help="an .off, .h5 or .npz file, or a folder of them",
        presets=("small", "scans", "paper"),
    )
    parser.add_argument(
        "--align",
        nargs=2,
        type=Path,
        metavar=("A", "B"),
        help="print the rigid motion that lays scan A on B: .ply, .obj, .stl, .off or .xyz files",
    )
    group = parser.add_argument_group("evaluation")
    group.add_argument(
        "--draws", type=int, default=DRAWS, metavar="N", help="splits of a view into parts (32)"
    )
    group.add_argument(
        "--trials", type=int, default=1, metavar="N", help="pairs of views of each shape (1)"
    )
    group.add_argument(
        "--same-points", action="store_true", help="views share their points, which is easier"
    )


def run(args: argparse.Namespace) -> None:
    if args.align:
        return _align(args)
    from bcn.systems.shapes.config import PRESETS, ShapesConfig

    config = system_options.resolve_config(
        args, "shapes", ShapesConfig, PRESETS, ("recipe", "part_recipe")
    )
    if not (1 <= args.draws <= MAX_DRAWS and 1 <= args.trials <= MAX_TRIALS):
        raise InputError(
            f"Give --draws from 1 to {MAX_DRAWS}, and --trials from 1 to {MAX_TRIALS}."
        )
    if args.data is None:
        print("No --data: using the built-in procedural shapes.", flush=True)
    (_score if args.model else _train)(args, config)


def _align(args: argparse.Namespace) -> None:
    from bcn.core.runs import Run
    from bcn.data.systems.scans import read_scan
    from bcn.systems.shapes import alignment

    add_arguments(parser := argparse.ArgumentParser())
    for name, default in vars(parser.parse_args([])).items():
        if name not in ("align", "model") and getattr(args, name) != default:
            flag = name.replace("_", "-")
            raise InputError(f"--align only prints a motion, and takes no --{flag}. Drop it.")
    first, second = map(read_scan, args.align)
    trained = Run.load(args.model, "shapes") if args.model else None
    start_tensorflow()
    from bcn.systems.shapes import inference, pretrained, training

    capsules = training.load(trained) if trained else pretrained.load()
    poser = inference.CapsulePoser(capsules.parts, capsules.objects, alignment.DRAWS)
    found = alignment.align(first, second, poser.poses)
    if found.overlap < LEAST_OVERLAP:
        raise InputError(
            f"No motion was found that lays half of one scan on the other, only "
            f"{int(100 * found.overlap)}%.\n"
            "Give scans of one object in one unit, without its surroundings."
        )
    print("\n".join(" ".join(f"{value:24.16g}" for value in row) for row in found.motion))
    note = (
        f"This matrix takes A to B, with a turn of {found.turn_deg:.1f} degrees. "
        f"{found.overlap:.0%} of one scan then lies on the other, {found.gap:.2g} away on average."
    )
    print(note, *alignment.doubts(first, second, found), sep="\n", file=sys.stderr)


def _protocol(args: argparse.Namespace) -> dict[str, Any]:
    return {"draws": args.draws, "trials": args.trials, "same_points": args.same_points}


def _train(args: argparse.Namespace, config: Any) -> None:
    from bcn.core.runs import open_run
    from bcn.data.systems.clouds import procedural_set, read_cloud_set
    from bcn.systems import seen

    dataset = (
        read_cloud_set(args.data)
        if args.data
        else procedural_set(config.procedural_shapes, config.varied_shapes)
    )
    start_tensorflow()
    from bcn.systems.shapes import evaluation, training

    folder = system_options.run_folder(args, training.TASK, dataset.name)
    facts = {
        "name": dataset.name,
        "shapes": len(dataset.train),
        "fingerprint": dataset.train.fingerprint,
    }
    with open_run(folder, training.TASK, config, facts) as trained:
        seen.record(trained, dataset.train, dataset.validation)
        capsules = (
            training.load(trained) if trained.finished else training.train(trained, config, dataset)
        )
        protocol = evaluation.Protocol(**_protocol(args))
        metrics = evaluation.evaluate(capsules, dataset.test, dataset.name, protocol, folder)
        evaluation.encode(capsules, dataset.test, args.draws, folder)
        trained.finish(metrics | {"trained_on": dataset.name})
    _report(trained.metrics(), folder)


def _score(args: argparse.Namespace, config: Any) -> None:
    from bcn.core.files import write_json
    from bcn.core.runs import Run
    from bcn.data.systems.clouds import (
        Clouds,
        procedural_clouds,
        procedural_name,
        read_clouds_to_score,
    )
    from bcn.systems import seen
    from bcn.systems.results import open_results

    trained = Run.load(args.model, "shapes")
    if args.data:
        name, splits = args.data.resolve().stem, read_clouds_to_score(args.data)
    else:
        name = procedural_name(config.varied_shapes)
        splits = {"test": procedural_clouds(config.procedural_shapes, "test", config.varied_shapes)}
    test = seen.unseen(trained, splits, "shapes")
    start_tensorflow()
    from bcn.systems.shapes import evaluation, training

    capsules, folder = training.load(trained), system_options.results_folder(args, name)
    scores = ("metrics.json", *evaluation.SCORE_NAMES)
    with open_results(folder, trained.task, [*scores, evaluation.CAPSULES_NAME]):
        evaluation.encode(capsules, Clouds.join(list(splits.values())), args.draws, folder)
        if not test:
            for file in scores:  # they would pass for the scores of these shapes
                (folder / file).unlink(missing_ok=True)
            print(f"No shape is left to score. The capsules are in {folder}.")
            return
        protocol = evaluation.Protocol(**_protocol(args))
        metrics = evaluation.evaluate(capsules, test, name, protocol, folder)
        metrics["trained_on"] = trained.dataset["name"]
        write_json(folder / "metrics.json", metrics)
    _report(metrics, folder)


def _report(metrics: dict[str, Any], folder: Path) -> None:
    from bcn.core.text_tables import aligned

    sampling = "share their" if metrics["same_points"] else "each have their own"
    print(
        f"Trained on {metrics['trained_on']}, scored on {metrics['dataset']} "
        f"(N = {metrics['shapes']}, of which {metrics['symmetric_shapes']} are symmetric). "
        f"Views {sampling} {metrics['points_per_view']:,} points."
    )
    columns = {
        "views": ("views", "d"),
        "angle_deg": ("angle", "g"),
        "steps": ("steps", "d"),
        "draws": ("draws", "d"),
        "mean_rotation_error": ("mean E_R", ".3f"),
        "median_rotation_error": ("median", ".3f"),
        "asymmetric_rotation_error": ("asymmetric", ".3f"),
        "symmetry_aware_error": ("symmetry-aware", ".3f"),
        "top_1": ("top-1", ".3f"),
        "top_10": ("top-10", ".3f"),
        "aligned_chamfer": ("Chamfer", ".4f"),
    }
    rows = [
        [
            label,
            *(format(row[key], form) if key in row else "" for key, (_, form) in columns.items()),
        ]
        for label, row in metrics["settings"].items()
    ]
    print(aligned([["setting", *(heading for heading, _ in columns.values())], *rows]))
    print(f"Scores by shape, capsules and pictures are in {folder}.")
