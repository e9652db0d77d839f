"""`bcn tables`"""

import argparse
from pathlib import Path

from bcn.cli.options import add_recipe_arguments
from bcn.cli.pose_options import add_pose_arguments, announce_and_start, open_pose_data, pose_config
from bcn.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pose_arguments(parser, ("demo", "paper"))
    parser.add_argument(
        "--out", type=Path, default=Path("results"), metavar="DIR", help="default: results"
    )
    parser.add_argument(
        "--runs",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="where runs are looked for, and missing ones trained; default: runs",
    )
    parser.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="train N seeds, for a mean and a spread"
    )
    parser.add_argument(
        "--reflection", action="store_true", help="let Procrustes mirror, as the authors' code does"
    )
    parser.add_argument(
        "--forecast", action="store_true", help="only say how long it would take, and how much disk"
    )
    add_recipe_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.seeds < 1:
        raise InputError("--seeds is the number of seeds, so at least 1.")
    from bcn.core.runs import Run, tf_config

    if tf_config():
        raise InputError(
            "On a cluster, `bcn train` each variant first, then run this without TF_CONFIG."
        )
    if not args.forecast:
        args.out.mkdir(parents=True, exist_ok=True)
    announce_and_start(args)
    from bcn.config import VARIANTS
    from bcn.reports.reproduce import check_replaceable, write_reports
    from bcn.training.folders import default_folder
    from bcn.training.pose import train
    from bcn.training.tables_plan import Plan

    check_replaceable(args.out)
    if len(args.data) > 1:
        raise InputError("The tables are of one dataset. Give --data once.")
    config = pose_config(args, "III")
    plan = Plan(config, args.runs, args.seeds, args.reflection, args.forecast)
    [dataset] = open_pose_data(args, config, plan.announce_for_raw_data)
    configs = [
        pose_config(args, variant, protocol=1, **{"recipe.seed": seed})
        for seed in range(args.seeds)
        for variant in VARIANTS
    ]
    fingerprint = dataset.fingerprint if args.data else None
    folders = [default_folder(args.runs, config, fingerprint) for config in configs]
    plan.announce(dataset, folders)
    runs: dict[str, list[Run]] = {variant: [] for variant in VARIANTS}
    for config, folder in zip(configs, folders, strict=True):
        runs[config.variant].append(train(folder, config, dataset, next(iter(args.data), None)))
    omissions = write_reports(runs, dataset, args.out, args.reflection)
    done = f"Wrote Tables 2-5 and Figures 3-5, on {dataset.description.name}, to {args.out}."
    print(done, *omissions, sep="\n")
