"""`bcn export`"""

import argparse
from pathlib import Path

from bcn.backend import start_tensorflow
from bcn.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run folder, or 'pretrained'")
    parser.add_argument(
        "--format", type=str.lower, choices=("onnx", "litert", "savedmodel"), required=True
    )
    parser.add_argument("--int8", action="store_true", help="smaller, and faster on a CPU")
    parser.add_argument("--poses-only", action="store_true", help="leave out the error bars")
    parser.add_argument(
        "--everyone", action="store_true", help="add the detector to pretrained's ONNX or LiteRT"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the run folder")


def run(args: argparse.Namespace) -> None:
    from bcn.model_card import ModelCard

    card = ModelCard.read(args.model)
    int8_formats = ("litert",) if card.config.network.kind == "paper" else ("litert", "onnx")
    if args.int8 and args.format not in int8_formats:
        raise InputError(f"--int8 needs --format {' or '.join(int8_formats)} for this model.")
    if args.poses_only and args.format == "savedmodel":
        raise InputError("The SavedModel has a signature for poses alone. Leave out --poses-only.")
    if args.everyone and (args.poses_only or not card.is_pretrained):
        raise InputError("--everyone is for the pretrained model, with its error bars.")
    folder = args.out or (Path() if card.is_pretrained else card.run.folder)
    if args.format == "savedmodel" and _is_another_run(folder, card.run.folder):
        raise InputError(f"{folder} is another run, with its own SavedModel. Choose another --out.")
    print(f"Exporting {args.model} as {args.format}, which can take a minute.", flush=True)
    start_tensorflow()
    from bcn.export import convert
    from bcn.export.saved_model import export_saved_model
    from bcn.trained import TrainedModel

    model = TrainedModel.load(args.model)
    if args.format == "savedmodel":
        path = folder / "saved_model"
        difference_mm = export_saved_model(
            model.network, model.calibration, path, model.axes_follow_crop, model.detector
        )
    else:
        name = (
            "model" + "-everyone" * args.everyone + "-poses" * args.poses_only + "-int8" * args.int8
        )
        path = folder / (name + convert.SUFFIXES[args.format])
        detector = model.detector if args.everyone else None
        convert.export(model.network, model.info, path, args.int8, args.poses_only, detector)
        difference_mm = convert.check(model.network, path, args.everyone)
    print(f"Wrote {path}. Its joints lie {difference_mm:.2g} mm from the Keras model's on average.")


def _is_another_run(folder: Path, run: Path) -> bool:
    return (folder / "run.json").exists() and not folder.samefile(run)
