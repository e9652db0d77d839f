"""`bcn prepare`: turn Human3.6M, or your own labelled images, into a dataset."""

import argparse
from pathlib import Path

from bcn.core.errors import InputError

_SKIPPED_LINES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        help="a folder with Human3.6M in any common layout, COCO keypoints, YOLO pose, or your "
        "images and a labels.csv or labels.json; or one file of labels. It is only read",
    )
    parser.add_argument(
        "--out", type=Path, required=True, help="the dataset's folder; give it again to resume"
    )
    parser.add_argument(
        "--workers", type=int, help="clips prepared at once (default: one a core, up to 16)"
    )
    parser.add_argument(
        "--skip-model-check",
        action="store_true",
        help="accept labels that the pretrained model disagrees with, for images it is weak on",
    )


def run(args: argparse.Namespace) -> None:
    from bcn.data.prepare import CONTACT_SHEET, REPORT, prepare

    if args.workers is not None and args.workers < 1:
        raise InputError("--workers must be 1 or more.")
    prepare(args.source, args.out, args.workers, args.skip_model_check)
    report = (args.out / REPORT).read_text(encoding="utf-8")
    summary, heading, skipped = report.partition("\nSkipped:\n")
    lines = skipped.splitlines(keepends=True)
    print(summary + heading + "".join(lines[:_SKIPPED_LINES_SHOWN]), end="")
    if len(lines) > _SKIPPED_LINES_SHOWN:
        print(f"  and {len(lines) - _SKIPPED_LINES_SHOWN:,} more, in {args.out / REPORT}")
    print(f"\nCheck that the skeletons lie on the people in {args.out / CONTACT_SHEET}.")
