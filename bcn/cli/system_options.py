"""The options that `classify`, `multimodal` and `shapes` share."""

import argparse
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bcn.cli.options import add_training_arguments, recipe_changes
from bcn.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from bcn.core.runs import Run

Config = TypeVar("Config")


def add_arguments(parser: argparse.ArgumentParser, data_help: str, presets: Sequence[str]) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="PATH", help=f"{data_help} (default: built-in data)"
    )
    parser.add_argument(
        "--model", type=Path, metavar="RUN", help="use this finished run and train nothing"
    )
    parser.add_argument(
        "--preset", choices=presets, help="small by default; the others are the published sizes"
    )
    add_training_arguments(parser)


def resolve_config(
    args: argparse.Namespace,
    task: str,
    config_class: type[Config],
    presets: Mapping[str, Config],
    recipes: Sequence[str] = ("recipe",),
) -> Config:
    """The config of `--model`, or else the preset with the flags applied to each of `recipes`."""
    from bcn.core import settings
    from bcn.core.runs import Run, tf_config

    if tf_config():
        raise InputError(f"`bcn {task}` trains on one machine. Unset TF_CONFIG.")
    changes = {
        name.replace("recipe", recipe, 1): value
        for name, value in recipe_changes(args).items()
        for recipe in recipes
    }
    if args.model is None:
        return settings.override(presets[args.preset or "small"], changes, args.set)
    if args.preset or args.set or any(value is not None for value in changes.values()):
        raise InputError("--model trains nothing. Drop it, or drop the training options.")
    return Run.load(args.model, task).config_as(config_class)


def run_folder(args: argparse.Namespace, task: str, dataset_name: str) -> Path:
    return args.out or Path("runs") / f"{task}-{dataset_name}"


def results_folder(args: argparse.Namespace, dataset_name: str) -> Path:
    return args.out or args.model / f"on-{dataset_name}"


def check_like_training(run: "Run", dataset_name: str, layout: Mapping[str, Any]) -> None:
    """Refuses data for `--model` whose `layout` differs from what the run recorded."""
    for name, value in layout.items():
        if value != run.dataset[name]:
            raise InputError(
                f"{dataset_name} and the data of {run.folder} differ in {name.replace('_', ' ')}: "
                f"{reprlib.repr(value)} against {reprlib.repr(run.dataset[name])}.\n"
                "Give data like the run's, or train on this."
            )


def known_classes(run: "Run", dataset_name: str, names: Sequence[str], fact: str) -> "np.ndarray":
    """The place of each of `names` among the classes that the run recorded as `fact`."""
    import numpy as np

    place_of = {name: place for place, name in enumerate(run.dataset[fact])}
    if unknown := [name for name in names if name not in place_of]:
        raise InputError(
            f"{dataset_name} has the class {unknown[0]!r}, and {run.folder} knows only "
            f"{reprlib.repr(list(place_of))}. Name the classes alike, or train on this."
        )
    return np.array([place_of[name] for name in names])
