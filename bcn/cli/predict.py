"""`bcn predict`"""

import argparse
from pathlib import Path

from bcn.core.errors import InputError, Stopped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="images, videos or folders of them"
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="results add to those already there"
    )
    boxes = parser.add_mutually_exclusive_group()
    boxes.add_argument(
        "--box",
        action="append",
        metavar="X,Y,W,H",
        help="a person, in pixels of the upright image or first frame; repeat it for several",
    )
    boxes.add_argument(
        "--boxes", metavar="CSV", help="columns file, x, y, w, h and, for videos, frame"
    )
    parser.add_argument("--no-pictures", action="store_true", help="write only JSON and CSV")
    add_capture_fps_argument(parser)
    add_shared_arguments(parser)


def add_capture_fps_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--capture-fps`, which `bcn motion` takes too."""
    parser.add_argument(
        "--capture-fps",
        type=float,
        metavar="F",
        help="the rate at which slow motion was recorded; default: by the file's tags",
    )


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that `bcn live` takes too."""
    parser.add_argument("--people", type=int, metavar="N", help="keep the N most prominent")
    parser.add_argument(
        "--focal-px", type=float, metavar="F", help="default: by EXIF, or the image's diagonal"
    )
    parser.add_argument("--smooth", action="store_true", help="steady the joints in videos")
    parser.add_argument("--model", default="pretrained", metavar="RUN", help="default: pretrained")
    parser.add_argument(
        "--float32", action="store_true", help="run the pretrained model in Keras, and not in int8"
    )


def run(args: argparse.Namespace) -> None:
    from bcn.core.signals import deferred_signals
    from bcn.media.sources import parse_path
    from bcn.media.timing import check_capture_fps
    from bcn.prediction.boxes import check_boxes, read_boxes
    from bcn.prediction.files import Job
    from bcn.prediction.inputs import list_inputs
    from bcn.prediction.posing import Options
    from bcn.prediction.results import open_results
    from bcn.predictor import Predictor

    options = Options.checked(None, args.smooth, args.people, args.focal_px)
    check_capture_fps(args.capture_fps)
    args.out = parse_path(args.out)
    others: list[Path] = []
    inputs = list_inputs(map(parse_path, args.inputs), others)
    if others:
        print(f"Passed over, as no image or video: {others[0]}", end="")
        print(f" and {len(others) - 1} more." if others[1:] else ".")
    boxes = read_boxes(parse_path(args.boxes), inputs) if args.boxes else {}
    if args.box:
        same_boxes = check_boxes([check_boxes(box.split(","), "--box")[0] for box in args.box])
        boxes = {source: {0: same_boxes} for source in inputs}
    predictor = Predictor(args.model, args.float32)
    info = predictor.info
    if args.model != "pretrained":
        print(f"Its poses and error bars hold only for images like its data: {info.trained_on}.")
    with (
        deferred_signals() as signals,
        open_results(args.out, predictor.axes, info.error_bar) as results,
    ):
        if results.set_aside:
            print(f"Earlier poses have other axes or error bars, and are now {results.set_aside}.")
        job = Job(
            predictor,
            results,
            options,
            not args.no_pictures,
            lambda: bool(signals),
            args.capture_fps,
        )
        job.run(inputs, boxes)
    if signals:
        raise Stopped(
            f"Stopped. The results so far are in {args.out}, and the same command carries on.",
            128 + signals[0],
        )
    if job.already_done:
        print(f"{job.already_done} of {len(inputs)} files were already done.")
    if job.frames:
        empty = f", of which {job.empty_frames} with nobody" if job.empty_frames else ""
        print(f"Poses found: {job.found}. Images and frames: {job.frames}{empty}.")
    print(f"The results are in {args.out}.")
    if job.skipped:
        raise InputError(f"{job.skipped} of {len(inputs)} files were not read to the end.")
