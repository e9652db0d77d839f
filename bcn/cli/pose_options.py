"""The options that `train` and `tables` share, and the config that they describe."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcn.backend import start_tensorflow
from bcn.cli.options import recipe_changes
from bcn.core.errors import InputError

if TYPE_CHECKING:
    from bcn.config import PoseConfig, Variant
    from bcn.data.readers.source import Source
    from bcn.data.store import Dataset

PAPER_FLAGS = ("routing", "share_routing")


def add_pose_arguments(parser: argparse.ArgumentParser, presets: tuple[str, ...]) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="D",
        help="Human3.6M, your own data or a prepared dataset; default: built-in rendered people",
    )
    parser.add_argument(
        "--preset", choices=presets, help="default: paper with --data, and demo without"
    )
    parser.add_argument(
        "--axes",
        "--frame",
        choices=("body", "camera"),
        help="of the 3D poses; the paper's body axes leave out heading",
    )
    parser.add_argument("--routing", choices=("agreement", "attention"))
    parser.add_argument(
        "--share-routing",
        action="store_const",
        const=True,
        help="sum routing logits over the training batch, as the authors' code does",
    )
    parser.add_argument(
        "--batch-growth",
        action="store_const",
        const=True,
        help="the paper's schedule: batch 1, then 10, then 20, at plateaus of the loss",
    )


def announce_and_start(args: argparse.Namespace) -> None:
    """Says which data and preset are used, before anything slow, and starts TensorFlow."""
    for path in args.data:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give --data a dataset's folder.")
    args.preset = args.preset or ("paper" if args.data else "demo")
    data = " and ".join(map(str, args.data)) or "the built-in rendered data (not Human3.6M)"
    print(f"Using {data} and the {args.preset} preset.", flush=True)
    start_tensorflow()
    from bcn.training import devices

    devices.strategy()


def open_pose_data(
    args: argparse.Namespace,
    config: "PoseConfig",
    before_preparing: Callable[["Source"], object] | None = None,
) -> list["Dataset"]:
    """Opens each --data. If labels are in one set of axes only, they are the default for --axes."""
    from bcn.data.opening import open_data

    size_px = config.network.image_px
    datasets = [open_data(path, size_px, before_preparing) for path in args.data or [None]]
    for available in (dataset.description.axes for dataset in datasets):
        if (
            not args.axes
            and args.preset != "modern"
            and available
            and config.network.axes not in available
        ):
            args.axes = available[0]
            print(f"This data has labels only in the {args.axes} axes, so they are used.")
    return datasets


def chosen_settings(args: argparse.Namespace) -> dict[str, Any]:
    """What the options other than --set ask for, by dotted name; None where one was not given."""
    flags = {f"network.{name}": getattr(args, name) for name in ("axes", *PAPER_FLAGS)}
    return flags | recipe_changes(args) | {"recipe.batch_growth": args.batch_growth}


def pose_config(
    args: argparse.Namespace,
    variant: "Variant",
    adapt: Callable[["PoseConfig"], "PoseConfig"] | None = None,
    /,
    **changes: Any,
) -> "PoseConfig":
    """`adapt` changes the preset before the options do. `changes` are settings by dotted name."""
    from bcn import config
    from bcn.core import settings
    from bcn.training import devices

    paper_options = variant != "III" or any(getattr(args, flag) for flag in PAPER_FLAGS)
    if args.preset == "modern" and (paper_options or args.axes == "body"):
        raise InputError(
            "--variant I and II, --routing, --share-routing and --axes body are options of the "
            "paper's network. Leave them out with --preset modern."
        )
    for name in (assignment.partition("=")[0].strip() for assignment in args.set):
        if name in ("preset", "variant", *changes):
            raise InputError(f"{name} has an option of its own, so --set cannot change it.")
    base = config.preset(args.preset, variant, devices.has_gpu())
    if args.preset == "modern" and "cache_features=true" in args.set:
        base = config.first_modern_preset(devices.has_gpu())
    return settings.override(
        adapt(base) if adapt else base, chosen_settings(args) | changes, args.set
    )
