"""`bcn import-checkpoint`"""

import argparse
import shlex
from pathlib import Path

from bcn.backend import start_tensorflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", type=Path, metavar="PREFIX", help="such as model.ckpt-1000")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN")


def run(args: argparse.Namespace) -> None:
    start_tensorflow()
    from bcn.training.import_checkpoint import import_checkpoint

    import_checkpoint(args.prefix, args.out)
    command = f"bcn evaluate {shlex.quote(str(args.out))} --data D --calibrate"
    print(f"To score it and calibrate its error bars, run: {command}")
