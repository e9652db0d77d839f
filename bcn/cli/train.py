"""`bcn train`"""

import argparse
import functools
from pathlib import Path

from bcn.cli.options import add_training_arguments
from bcn.cli.pose_options import (
    add_pose_arguments,
    announce_and_start,
    chosen_settings,
    open_pose_data,
    pose_config,
)
from bcn.core.errors import InputError

RUNS = Path("runs")
MAX_INPUT_WORKERS = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--variant",
        type=str.upper,
        choices=("I", "II", "III", "IV"),
        default="III",
        help="I: capsule dropout. II: and the B A prior. III (default): and dropout in the heads. "
        "IV: III's weights, scored after alignment",
    )
    add_pose_arguments(parser, ("demo", "paper", "modern"))
    parser.add_argument(
        "--protocol", type=int, choices=(1, 2, 3), help="2 also trains on S9; default: 1"
    )
    parser.add_argument("--init", metavar="RUN", help="start from a run's weights, or 'pretrained'")
    parser.add_argument(
        "--input-workers",
        type=int,
        metavar="N",
        help="processes that augment the modern preset's crops; the result does not depend on N. "
        "Default: with a GPU, one for each core but one; otherwise one for every four cores",
    )
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from bcn.model_card import ModelCard

    if not 0 <= (args.input_workers or 0) <= MAX_INPUT_WORKERS:
        raise InputError(
            f"--input-workers must be from 0 to {MAX_INPUT_WORKERS}, not {args.input_workers}."
        )
    start = ModelCard.read(args.init).config if args.init else None
    args.preset = args.preset or (start and start.preset)
    announce_and_start(args)
    from bcn.data.store import joint_fingerprint
    from bcn.evaluation.splits import by_protocol
    from bcn.reports.summary import summarise
    from bcn.training import fine_tuning, folders
    from bcn.training.pose import train

    variant = args.variant.replace("IV", "III")
    changes = {"protocol": args.protocol, "init": args.init}
    datasets = open_pose_data(args, pose_config(args, variant, None, **changes))
    adapt = None
    if start and args.preset == "modern":
        adapt = functools.partial(fine_tuning.starting_from, start=start, datasets=datasets)
    config = pose_config(args, variant, adapt, **changes)
    if args.protocol:
        by_protocol(datasets[0], args.protocol)  # refuses now, not after days of training

    own = joint_fingerprint(datasets) if args.data else None
    given = [name for name, value in chosen_settings(args).items() if value is not None]
    given += [assignment.partition("=")[0].strip() for assignment in args.set]
    config = folders.config_as_started(config, given, own, args.out, RUNS)
    folder = args.out or folders.default_folder(RUNS, config, own)
    source = next(iter(args.data), None)
    finished = train(folder, config, datasets[0], source, datasets[1:], args.input_workers)
    print(f"\n{summarise(finished.metrics(), args.variant)}\nEverything is in {folder}.")
