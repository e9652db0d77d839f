"""The `bcn` command. Subcommands import heavy libraries inside `run`, so `--help` is instant."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from bcn.core.errors import InputError, Stopped
from bcn.media.sources import parse_path

# Each is a module of this package with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "predict": "find 3D poses, with error bars, in photos and videos",
    "live": "show a camera with everyone's poses, in a browser",
    "motion": "joint angles, a path and an animation from one video",
    "train": "train a pose model, then evaluate and export it",
    "evaluate": "score a run: error per activity, and coverage of its error bars",
    "tables": "regenerate the paper's Tables 2-5 and Figures 3-5",
    "prepare": "turn Human3.6M, or your own labelled images, into a dataset",
    "render": "render a training set from motion-capture clips",
    "export": "write a model as ONNX, LiteRT or SavedModel",
    "import-checkpoint": "turn the authors' TensorFlow 1 checkpoint into a run",
    "classify": "image classification with inverted dot-product attention routing",
    "multimodal": "multimodal routing, with its explanations",
    "shapes": "geometric capsules for point clouds",
}


def _parse_path_argument(text: str) -> Path:
    try:
        return parse_path(text)
    except InputError as error:  # argparse replaces a ValueError's message with its own
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from error


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # So that `--box -20,0,100,200` is a value and not an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")
        self.register("type", Path, _parse_path_argument)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv`, importing only the module of the subcommand that it names."""
    parser = _Parser(prog="bcn", description="3D human pose from one image, with error bars.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            command = importlib.import_module(f"bcn.cli.{name.replace('-', '_')}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser.parse_args(argv or ["--help"])


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand and returns the exit status: 2 for a user's mistake."""
    try:
        args = _parse_arguments(sys.argv[1:] if argv is None else argv)
        args.run(args)
    except InputError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        return _fail(
            f"This needs {error.name}, which is missing. Run `pip install .` in bcn's directory."
        )
    except Stopped as stop:
        print(stop)
        return stop.status
    except BrokenPipeError:
        return 141
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}")
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 2
