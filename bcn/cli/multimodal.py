"""`bcn multimodal`: train multimodal routing, score it and explain it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcn.backend import start_tensorflow
from bcn.cli import system_options
from bcn.core.errors import InputError

if TYPE_CHECKING:
    from bcn.core.runs import Run
    from bcn.data.systems.modalities import ScoredSet

Subject = tuple[str, str, Any]  # a file's stem, a title, and the rows of the test samples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    system_options.add_arguments(
        parser,
        data_help="a MOSEI or IEMOCAP .pkl file, or an .npz file",
        presets=("small", "paper"),
    )
    parser.add_argument(
        "--modalities", nargs="+", default=[], metavar="NAME", help="2 or 3 of those in the file"
    )
    parser.add_argument(
        "--method", choices=("routing", "no-routing", "linear"), help="routing, or a baseline"
    )
    group = parser.add_argument_group("explanation")
    group.add_argument("--sample", metavar="ID", help="the test sample to explain (the first)")
    group.add_argument(
        "--only-class", metavar="NAME", help="explain the test samples of this class, not all"
    )


def run(args: argparse.Namespace) -> None:
    from bcn.systems.multimodal.config import PRESETS, MultimodalConfig

    args.set += [f"method={args.method}"] if args.method else []
    config = system_options.resolve_config(args, "multimodal", MultimodalConfig, PRESETS)
    names = [name for text in args.modalities for name in text.replace(",", " ").split()]
    if not args.data:
        if names:
            raise InputError("--modalities chooses from a file. Give it with --data.")
        print("No --data: using built-in data whose label depends on a and c together.", flush=True)
    if args.model:
        _score(args, names)
    else:
        _train(args, config, names)


def _train(args: argparse.Namespace, config: Any, modalities: list[str]) -> None:
    from bcn.data.systems.modalities import planted_pair, read_multimodal_set

    dataset = read_multimodal_set(args.data, modalities) if args.data else planted_pair()
    subjects = _subjects(args, dataset)
    start_tensorflow()
    from bcn.systems.multimodal import task

    folder = system_options.run_folder(args, task.TASK, dataset.name)
    _report(task.train(folder, config, dataset), dataset, subjects, folder)


def _score(args: argparse.Namespace, modalities: list[str]) -> None:
    from bcn.core.files import write_json
    from bcn.core.runs import Run
    from bcn.data.systems.modalities import planted_pair
    from bcn.systems.results import open_results

    trained = Run.load(args.model, "multimodal")
    chosen = modalities or trained.dataset["modalities"]
    dataset = _read_unseen(trained, args.data, chosen) if args.data else planted_pair()
    system_options.check_like_training(trained, dataset.name, dataset.layout)
    if not dataset.test:
        raise InputError(f"No sample of {dataset.name} is left to score. Give new ones.")
    subjects = _subjects(args, dataset)
    folder = system_options.results_folder(args, dataset.name)
    files = [stem + suffix for stem, _, _ in subjects for suffix in (".csv", ".png")]
    with open_results(folder, trained.task, ["metrics.json", *files]):
        start_tensorflow()
        write_json(folder / "metrics.json", _report(trained, dataset, subjects, folder))


def _read_unseen(trained: "Run", path: Path, modalities: list[str]) -> "ScoredSet":
    from dataclasses import replace

    from bcn.data.systems.modalities import ScoredSet, read_multimodal_splits
    from bcn.systems import seen

    kind, concepts, splits = read_multimodal_splits(path, modalities)
    if kind == trained.dataset["kind"] == "classes":  # the file may lack some of the run's
        places = system_options.known_classes(trained, path.stem, concepts, "concepts")
        splits = {name: replace(rows, labels=places[rows.labels]) for name, rows in splits.items()}
        concepts = tuple(trained.dataset["concepts"])
    return ScoredSet(path.stem, kind, concepts, seen.unseen(trained, splits, "samples"))


def _report(
    trained: "Run", dataset: "ScoredSet", subjects: list[Subject], folder: Path
) -> dict[str, Any]:
    """Prints the scores, writes the explanations and gives the metrics."""
    from bcn.systems.multimodal import task

    outputs = task.outputs(task.load(trained), dataset.test)
    metrics = task.metrics(dataset, outputs["logits"])
    scores = ", ".join(f"{name} {value:.3f}" for name, value in metrics["scores"].items())
    print(f"On {metrics['test_samples']:,} test samples of {dataset.name}: {scores}.")
    for subject in subjects:
        _explain(dataset, outputs, subject, folder)
    stems = " and ".join(stem for stem, _, _ in subjects)
    print(f"\nThe explanations {stems} are in {folder}, as .csv and .png.")
    return metrics


def _subjects(args: argparse.Namespace, dataset: "ScoredSet") -> list[Subject]:
    return [_global_subject(dataset, args.only_class), _local_subject(dataset, args.sample)]


def _global_subject(dataset: "ScoredSet", only_class: str | None) -> Subject:
    from bcn.systems.multimodal.scores import truths

    if only_class is None:
        return "global", f"All {len(dataset.test):,} test samples", slice(None)
    members = truths(dataset.kind, dataset.test.labels, len(dataset.concepts)).T
    present = [name for name, rows in zip(dataset.concepts, members, strict=True) if rows.any()]
    if only_class not in present:
        raise InputError(
            f"No test sample is of class {only_class!r}. Choose: {', '.join(present)}."
        )
    place = dataset.concepts.index(only_class)
    title = f"The {members[place].sum():,} test samples of class {only_class}"
    return f"global-class-{place}", title, members[place]


def _local_subject(dataset: "ScoredSet", sample: str | None) -> Subject:
    ids = dataset.test.ids.tolist()
    if sample is not None and sample not in ids:
        raise InputError(f"No test sample has the id {sample!r}. They start: {', '.join(ids[:5])}.")
    row = 0 if sample is None else ids.index(sample)
    return f"local-{row}", f"Sample {ids[row]}", [row]


def _explain(dataset: "ScoredSet", outputs: dict, subject: Subject, folder: Path) -> None:
    from itertools import compress

    from bcn.systems.multimodal import pictures, scores
    from bcn.systems.multimodal.explanation import explain
    from bcn.systems.multimodal.model import feature_names

    (stem, title, rows), kind, concepts = subject, dataset.kind, dataset.concepts
    chosen = {name: values[rows] for name, values in outputs.items()}
    if stem.startswith("local"):
        truth = scores.truths(kind, dataset.test.labels[rows], len(concepts))
        labelled, predicted = (
            ", ".join(compress(concepts, marks[0])) or "none"
            for marks in (truth, scores.decisions(kind, chosen["logits"]))
        )
        title += f": labelled {labelled}; predicted {predicted}"
    explanation = explain(kind, feature_names(list(dataset.shapes)), concepts, chosen)
    explanation.write_csv(folder / f"{stem}.csv")
    pictures.draw(explanation, title, folder / f"{stem}.png")
    print(f"\n{title}. The most support comes from {explanation.strongest}.")
    print(explanation.summary())
