"""`bcn classify`: train, score and use an attention-routing image classifier."""

import argparse
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcn.backend import start_tensorflow
from bcn.cli import system_options
from bcn.core.errors import InputError

if TYPE_CHECKING:
    from bcn.core.runs import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", nargs="*", type=Path, metavar="IMAGE", help="images to label, with --model"
    )
    system_options.add_arguments(
        parser,
        data_help="a folder of CIFAR files, IDX files, or one sub-folder of images per class",
        presets=("small", "cifar10", "cifar100"),
    )


def run(args: argparse.Namespace) -> None:
    from bcn.systems.classify.config import PRESETS, ClassifyConfig

    config = system_options.resolve_config(args, "classify", ClassifyConfig, PRESETS)
    if args.model and args.out:
        raise InputError("With --model the results are printed. Drop --out.")
    if args.images:
        if args.model is None or args.data:
            raise InputError("To label images, give --model RUN and no --data.")
        _label(_load(args.model), args.images)
        return
    if args.data is None:
        print("No --data: using the built-in drawn digits.", flush=True)
    if args.model:
        _score(_load(args.model), args.data)
    else:
        _train(args, config)


def _load(folder: Path) -> "Run":
    from bcn.core.runs import Run

    trained = Run.load(folder, "classify")
    shape, mean, std = (trained.dataset[name] for name in ("image_shape", "mean", "std"))
    if not shape[2:] == [len(mean)] == [len(std)]:
        raise InputError(
            f"{folder / 'run.json'} is damaged: image_shape, mean and std disagree. "
            "Copy the run again."
        )
    return trained


def _train(args: argparse.Namespace, config: Any) -> None:
    from bcn.data.systems.digits import drawn_digits
    from bcn.data.systems.image_sets import read_image_set

    dataset = read_image_set(args.data, config.image_size_px) if args.data else drawn_digits()
    start_tensorflow()
    from bcn.systems.classify import task

    folder = system_options.run_folder(args, task.TASK, dataset.name)
    _report(task.train(folder, config, dataset))
    print(f"The run is in {folder}.")


def _score(trained: "Run", data: Path | None) -> None:
    from dataclasses import replace

    from bcn.data.systems.digits import drawn_digits
    from bcn.data.systems.image_sets import read_image_splits
    from bcn.systems import seen

    if data:
        name = data.resolve().name
        splits, classes = read_image_splits(data, trained.dataset["image_shape"])
    else:
        digits = drawn_digits()
        name, splits, classes = digits.name, {"test": digits.test}, list(digits.classes)
    places = system_options.known_classes(trained, name, classes, "classes")
    for split, rows in splits.items():
        layout = {"image_shape": list(rows.images.shape[1:])}
        system_options.check_like_training(trained, name, layout)
        splits[split] = replace(rows, labels=places[rows.labels])
    if not (test := seen.unseen(trained, splits, "images")):
        raise InputError(f"No image of {name} is left to score. Give new ones.")
    start_tensorflow()
    from bcn.systems.classify import task

    _report(task.evaluate(task.load(trained), name, trained.dataset["classes"], test))


def _report(metrics: dict[str, Any]) -> None:
    print(
        f"Accuracy {metrics['accuracy']:.2%} on {metrics['test_images']:,} test images of "
        f"{metrics['dataset']}, with {metrics['parameters']:,} parameters."
    )


def _label(trained: "Run", paths: list[Path]) -> None:
    start_tensorflow()
    import numpy as np

    from bcn.core.spreadsheets import spreadsheet_text
    from bcn.data.systems.image_sets import read_fitted
    from bcn.systems.classify import task

    model = task.load(trained)
    images = np.stack([read_fitted(path, trained.dataset["image_shape"]) for path in paths])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["file", "class", "probability"])
    for path, shares in zip(paths, task.probabilities(model, images), strict=True):
        texts = (str(path), trained.dataset["classes"][shares.argmax()])
        writer.writerow([*map(spreadsheet_text, texts), f"{shares.max():.4f}"])
