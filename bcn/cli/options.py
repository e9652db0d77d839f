"""The options that every training command has."""

import argparse
from pathlib import Path
from typing import Any


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, metavar="N", help="training steps")
    parser.add_argument("--batch-size", type=int, metavar="N", help="over all devices together")
    parser.add_argument("--learning-rate", type=float, metavar="RATE")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any setting of a run's run.json, such as recipe.precision=float32",
    )


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="the run folder; the same command resumes it"
    )
    parser.add_argument("--seed", type=int, metavar="N")
    add_recipe_arguments(parser)


def recipe_changes(args: argparse.Namespace) -> dict[str, Any]:
    """For `settings.override(config, recipe_changes(args), args.set)`."""
    names = ("steps", "batch_size", "learning_rate", "seed")
    return {f"recipe.{name}": getattr(args, name, None) for name in names}
