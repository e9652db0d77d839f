"""`bcn evaluate`"""

import argparse
import dataclasses
from pathlib import Path

from bcn.backend import start_tensorflow
from bcn.core.errors import InputError
from bcn.core.files import read_json, write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run folder, or 'pretrained'")
    parser.add_argument("--data", type=Path, metavar="D", help="default: the run's training data")
    parser.add_argument("--protocol", type=int, choices=(1, 2, 3), help="default: the run's")
    parser.add_argument(
        "--reflection", action="store_true", help="let Procrustes mirror, as the authors' code does"
    )
    parser.add_argument(
        "--calibrate",
        action="store_true",
        help="calibrate the run's error bars on this data, and export its SavedModel again",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: under RUN/evaluations")


def run(args: argparse.Namespace) -> None:
    from bcn.model_card import ModelCard

    card = ModelCard.read(args.model)
    if card.is_pretrained and args.calibrate:
        raise InputError("The pretrained model is read-only. Fine-tune it with `bcn train --init`.")
    if args.data is None and (card.is_pretrained or "checkpoint" in card.run.dataset):
        raise InputError(f"{args.model} came without its data. Give --data to score it on.")
    start_tensorflow()
    from bcn.core.runs import exclusive
    from bcn.data.opening import open_data
    from bcn.evaluation import evaluate, splits
    from bcn.reports.figures import draw_uncertainty
    from bcn.reports.summary import summarise
    from bcn.trained import TrainedModel

    source = args.data or (Path(path) if (path := card.run.dataset["path"]) else None)
    dataset = open_data(source, card.config.network.image_px)
    if args.protocol:
        selection = splits.by_protocol(dataset, args.protocol)
    else:
        selection = splits.best_available(dataset, card.config.protocol)
    if not len(selection.indices):
        raise InputError(f"{dataset.description.name} has no test subject. Give other --data.")

    name = f"{dataset.fingerprint[:6]}-protocol-{args.protocol or card.config.protocol}"
    parent = Path("results") if card.is_pretrained else card.run.folder / "evaluations"
    out = args.out or parent / (name + "-reflection" * args.reflection)
    _check_replaceable(out)
    model = TrainedModel.load(args.model)
    metrics, calibration = evaluate.measure(model, dataset, selection, args.reflection)
    write_json(out / "metrics.json", metrics)
    if "uncertainty" in metrics:
        draw_uncertainty(metrics, out / "uncertainty.png")
    print(f"{summarise(metrics, card.config.variant)}\nThe figures and plots are in {out}.")
    if args.calibrate:
        if calibration is None:
            raise InputError(
                "There are too few test frames with 3D labels to calibrate on. Give more --data."
            )
        with exclusive(card.run.folder):
            dataclasses.replace(model, calibration=calibration).save()
        for old in (*card.run.folder.glob("*.onnx"), *card.run.folder.glob("*.tflite")):
            print(f"{old} still has the old error bars. Make it again with `bcn export`.")


def _check_replaceable(out: Path) -> None:
    """Only an earlier evaluation may be replaced: not a run's own results, nor another tool's."""
    if (out / "run.json").exists():
        raise InputError(f"{out} is a run, with results of its own. Choose another --out.")
    path = out / "metrics.json"
    earlier = read_json(path) if path.exists() else None
    is_ours = isinstance(earlier, dict) and {"protocol", "complete_human36m"} <= set(earlier)
    if not is_ours and (path.exists() or (out / "uncertainty.png").exists()):
        raise InputError(f"{out} holds results that are not an evaluation's. Choose another --out.")
