"""Multimodal routing and its baselines over three seeds, on real features and on planted pairs.

python -m benchmarks.multimodal [--npz FILE] [--mfeat FOLDER] [--planted] [--methods ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bcn.backend import start_tensorflow
from bcn.core import settings
from bcn.data.systems.modalities import MultimodalSet, planted_pair, read_multimodal_set
from bcn.systems.multimodal.config import PRESETS

SEEDS = (0, 1, 2)


def read_mfeat(folder: Path) -> MultimodalSet:
    """The views fou, zer and mor of the CSV files in the mvlearn wheel. Every 5th row is a test."""
    tables = {
        view: np.loadtxt(folder / f"mfeat-{view}.csv", delimiter=",", skiprows=1)
        for view in ("fou", "zer", "mor")
    }
    arrays = {view: table[:, :-1] for view, table in tables.items()}
    arrays["label"] = tables["fou"][:, -1]
    is_test = np.arange(len(arrays["label"])) % 5 == 0
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "mfeat.npz"
        splits = {"train": ~is_test, "test": is_test}
        np.savez(
            path, **{f"{s}_{n}": x[rows] for s, rows in splits.items() for n, x in arrays.items()}
        )
        return read_multimodal_set(path)


def measure(
    dataset: MultimodalSet, method: str, seed: int, changes: list[str]
) -> tuple[float, str]:
    """The test accuracy, and the feature with the most support."""
    from bcn.systems.multimodal import task
    from bcn.systems.multimodal.explanation import explain
    from bcn.systems.multimodal.model import feature_names

    config = settings.override(PRESETS["small"], {"method": method, "recipe.seed": seed}, changes)
    with tempfile.TemporaryDirectory() as folder:
        run = task.train(Path(folder), config, dataset)
        outputs = task.outputs(task.load(run), dataset.test)
        accuracy = run.metrics()["scores"]["accuracy"]
    found = explain(dataset.kind, feature_names(list(dataset.shapes)), dataset.concepts, outputs)
    support = found.estimates["support"].mean
    return accuracy, f"{found.strongest} ({support.max() / support.sum():.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--npz", type=Path, help="features with class labels, such as MOSI's")
    parser.add_argument("--mfeat", type=Path, help="mvlearn/datasets/UCImultifeature")
    parser.add_argument("--planted", action="store_true")
    parser.add_argument("--methods", nargs="+", default=["routing", "no-routing", "linear"])
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    start_tensorflow()
    datasets = [read_multimodal_set(args.npz)] if args.npz else []
    for dataset in datasets + ([read_mfeat(args.mfeat)] if args.mfeat else []):
        for method in args.methods:
            accuracies, strongest = zip(
                *(measure(dataset, method, s, args.set) for s in SEEDS), strict=True
            )
            each = " ".join(f"{accuracy:.4f}" for accuracy in accuracies)
            print(
                f"{dataset.name}, {method}: mean {np.mean(accuracies):.4f} of {each};", *strongest
            )
    for seed, deciding in enumerate(("ab", "bc", "ac", "abc") if args.planted else ()):
        accuracy, strongest = measure(planted_pair(deciding), "routing", seed, args.set)
        print(f"label from {deciding}: accuracy {accuracy:.4f}; {strongest}")


if __name__ == "__main__":
    main()
