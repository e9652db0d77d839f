"""Multimodal samples: the Multimodal Transformer's pickles, plain .npz files, and built-in data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from bcn.core.errors import InputError
from bcn.data.safe_pickle import load_arrays
from bcn.data.systems.arrays import check_bytes, check_exists, fingerprint, read_npz, row_digests
from bcn.data.systems.splits import name_splits, with_held_out

MAX_CLASSES = 1000
IEMOCAP_EMOTIONS = ("neutral", "happy", "sad", "angry")

_ALIASES = {"label": "labels", "y": "labels", "id": "ids"}

# What `Samples.labels` holds:
#   classes    int [count], places in the concepts
#   sentiment  float [count] from -3 to 3; the concepts are its rounded values
#   emotions   0 or 1 [count, concepts]
#   pairs      0 or 1 [count, concepts / 2]; each has a concept for no and one for yes
Kind = Literal["classes", "sentiment", "emotions", "pairs"]


@dataclass(frozen=True)
class Samples:
    inputs: dict[str, np.ndarray]  # by modality, float32 [count, size] or [count, steps, size]
    labels: np.ndarray
    ids: np.ndarray  # text [count]

    MAX_HELD_OUT: ClassVar[int] = 5000

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        inputs = {name: array[rows] for name, array in self.inputs.items()}
        return Samples(inputs, self.labels[rows], self.ids[rows])

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        inputs = {name: np.concatenate([p.inputs[name] for p in parts]) for name in parts[0].inputs}
        labels, ids = zip(*((part.labels, part.ids) for part in parts), strict=True)
        return cls(inputs, np.concatenate(labels), np.concatenate(ids))

    @property
    def groups(self) -> np.ndarray:
        are_classes = self.labels.ndim == 1 and self.labels.dtype.kind == "i"
        return self.labels if are_classes else np.zeros(len(self))

    @property
    def digests(self) -> np.ndarray:
        return row_digests(*self.inputs.values())

    @property
    def fingerprint(self) -> str:
        return fingerprint([*self.inputs.values(), self.labels])


@dataclass(frozen=True)
class ScoredSet:
    name: str
    kind: Kind
    concepts: tuple[str, ...]
    test: Samples

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one sample, by modality."""
        return {name: array.shape[1:] for name, array in self.test.inputs.items()}

    @property
    def layout(self) -> dict[str, Any]:
        """What other data must share with the training data, for a model to take it."""
        return {
            "modalities": list(self.shapes),
            "shapes": list(map(list, self.shapes.values())),
            "kind": self.kind,
            "concepts": list(self.concepts),
        }


@dataclass(frozen=True)
class MultimodalSet(ScoredSet):
    train: Samples
    validation: Samples


def planted_pair(pair: str = "ac", count: int = 4000) -> MultimodalSet:
    """Modalities a, b and c each show one of three symbols through noise.

    The label is the sum, modulo 3, of the symbols of `pair`: no modality alone says anything.
    """
    rng = np.random.default_rng(0)
    symbols = {name: rng.integers(3, size=count) for name in "abc"}
    inputs = {
        name: (rng.normal(size=(3, 12))[shown] + rng.normal(size=(count, 12)) * 0.7).astype("f4")
        for name, shown in symbols.items()
    }
    labels = np.sum([symbols[name] for name in pair], axis=0) % 3
    samples = Samples(inputs, labels, np.arange(count).astype(str))
    train, validation, test = (
        samples[rows] for rows in np.split(np.arange(count), [count * 7 // 10, count * 8 // 10])
    )
    return MultimodalSet("planted-pair", "classes", ("0", "1", "2"), test, train, validation)


def read_multimodal_set(path: Path, modalities: Sequence[str] = ()) -> MultimodalSet:
    """For training. Splits that the file lacks are held out from the training samples."""
    kind, concepts, splits = read_multimodal_splits(path, modalities)
    if "train" not in splits:
        raise InputError(f"{path} has no training labels. Name them 'train_label', or 'label'.")
    if len(concepts) < 2:
        raise InputError(f"{path} has only one class. Give 2 to {MAX_CLASSES}.")
    if not all((splits := with_held_out(splits)).values()):
        raise InputError(f"{path} has too few samples. Give at least 3 of each class.")
    return MultimodalSet(path.stem, kind, concepts, **splits)


def read_multimodal_splits(
    path: Path, modalities: Sequence[str] = ()
) -> tuple[Kind, tuple[str, ...], dict[str, Samples]]:
    """The kind of label, the concepts and the splits that a file has, with `modalities` or all."""
    check_exists(path)
    fields = _read_npz_splits(path) if path.suffix.lower() == ".npz" else _read_pickle_splits(path)
    first = "train" if "train" in fields else next(iter(fields), "")
    if "labels" not in fields.get(first, {}):
        raise InputError(f"{path} has no labels. Name them 'label', or such as 'train_label'.")
    found = [name for name in fields[first] if name not in ("labels", "ids")]
    names = list(dict.fromkeys(name.lower() for name in modalities)) or found
    if not 2 <= len(names) <= 3 or not set(names) <= set(found):
        raise InputError(
            f"Routing takes 2 or 3 modalities, and {path} has: {', '.join(found) or 'none'}. "
            "Choose among those with --modalities."
        )
    splits = {split: _samples(f"{path}, {split}", fields[split], names) for split in fields}
    for split, samples in splits.items():
        for name, array, trained in (
            *((name, samples.inputs[name], splits[first].inputs[name]) for name in names),
            ("labels", samples.labels, splits[first].labels),
        ):
            if array.shape[1:] != trained.shape[1:]:
                raise InputError(
                    f"{path}: a sample's {name} has shape {array.shape[1:]} in {split} and "
                    f"{trained.shape[1:]} in {first}. Make them alike."
                )
    kind, concepts, labels = _decode_labels(
        path, np.concatenate([s.labels for s in splits.values()])
    )
    for split, samples in splits.items():
        own, labels = np.split(labels, [len(samples)])
        splits[split] = Samples(samples.inputs, own, samples.ids)
    return kind, concepts, splits


def _read_npz_splits(path: Path) -> dict[str, dict[str, Any]]:
    """An array's split is named before or after its own name, and is "train" if it has none."""
    arrays = read_npz(path)
    ends = [end for key in arrays if "_" in key for end in itemgetter(0, -1)(key.split("_"))]
    beside_labels = {_affix(key, word) for key in arrays for word in ("label", "labels", "y")}
    split_of = name_splits(path, [*ends, *beside_labels])
    splits: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        affix = max((name for name in split_of if _affix(key, name)), key=len, default="")
        name = _affix(key, affix) if affix else key
        split, name = split_of.get(affix, "train"), _ALIASES.get(name, name)
        if name in splits.setdefault(split, {}):
            raise InputError(f"{path} has the {split} split's {name} twice. Remove or merge {key}.")
        splits[split][name] = array
    known = {name for fields in splits.values() for name in fields} - {"labels", "ids"}
    for affix in sorted(beside_labels - {"", *split_of}):
        if any(_affix(key, affix) in known for key in arrays):
            raise _unknown_split(path, affix)
    return splits


def _affix(key: str, part: str) -> str:
    """What is left of `key` without `part` at its start or end, or "" if that is not there."""
    if key.startswith(f"{part}_"):
        return key[len(part) + 1 :]
    return key[: -len(part) - 1] if key.endswith(f"_{part}") else ""


def _unknown_split(path: Path, name: str) -> InputError:
    return InputError(f"{path} has a split named {name!r}. Name it train, valid or test.")


def _read_pickle_splits(path: Path) -> dict[str, dict[str, Any]]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give one .pkl or .npz file.")
    check_bytes(path, path.stat().st_size)
    contents = load_arrays(path)
    items = contents.items() if isinstance(contents, Mapping) else ()
    groups = {str(key): fields for key, fields in items if isinstance(fields, Mapping)}
    if not (split_of := name_splits(path, groups, by_any_word=True)):
        raise InputError(f"{path} is not a dict of 'train', 'valid' and 'test' features.")
    splits: dict[str, dict[str, Any]] = {}
    for key, fields in groups.items():
        # Text, audio, vision is the published order, whatever the file's.
        order = sorted(fields, key=lambda name: (name != "text", str(name)))
        named = {_ALIASES.get(name := str(n).lower(), name): fields[n] for n in order}
        if key in split_of:
            if splits.setdefault(split_of[key], named) is not named:
                raise InputError(f"{path} has two {split_of[key]} splits. Remove or merge {key!r}.")
        elif "labels" in named:
            raise _unknown_split(path, key)
    return splits


def _samples(place: str, fields: Mapping[str, Any], modalities: Sequence[str]) -> Samples:
    if missing := [name for name in (*modalities, "labels") if name not in fields]:
        raise InputError(f"{place} has no {missing[0]}. Give every split the same arrays.")
    labels, inputs = np.atleast_1d(fields["labels"]), {}
    for name in modalities:
        try:
            array = np.array(fields[name], np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{place}: {name} is not an array of numbers. Pad sequences to one length, or "
                "leave it out with --modalities."
            ) from error
        if array.ndim not in (2, 3) or len(array) != len(labels) or not array.size:
            raise InputError(
                f"{place}: {name} has shape {array.shape}. For {len(labels)} labels it must be "
                "[samples, size] or [samples, steps, size]."
            )
        array[np.isneginf(array)] = 0  # how COVAREP marks silence
        if not (is_finite := np.isfinite(array).reshape(len(array), -1).all(axis=1)).all():
            raise InputError(
                f"{place}: {name} of sample {is_finite.argmin()} is NaN or infinite. Fill it in."
            )
        inputs[name] = array
    ids = np.atleast_1d(fields.get("ids", np.arange(len(labels)))).astype(str)
    if len(ids) != len(labels):
        raise InputError(f"{place} has {len(ids)} ids for {len(labels)} labels. Give one each.")
    return Samples(inputs, labels, np.array(["_".join(row) for row in ids.reshape(len(ids), -1)]))


def _decode_labels(path: Path, labels: np.ndarray) -> tuple[Kind, tuple[str, ...], np.ndarray]:
    is_number = labels.dtype.kind in "biuf"
    if is_number and not np.isfinite(labels).all():
        raise InputError(f"{path} has labels that are NaN or infinite. Remove those samples.")
    if is_number and labels.ndim == 3 and labels.shape[2] == 2:
        emotions = IEMOCAP_EMOTIONS if labels.shape[1] == 4 else _numbered(labels.shape[1])
        concepts = tuple(f"{prefix}{name}" for name in emotions for prefix in ("not ", ""))
        return "pairs", concepts, labels.argmax(axis=2)
    columns = labels.reshape(len(labels), -1)
    if columns.shape[1] != 1:
        if not is_number or not 1 < columns.shape[1] <= MAX_CLASSES:
            raise InputError(f"{path} has labels of shape {labels.shape}. Give one per sample.")
        if not (np.isin(columns, (0, 1)).all() and (columns.sum(axis=1) == 1).all()):
            return "emotions", _numbered(columns.shape[1]), (columns > 0).astype(int)
        return "classes", tuple(map(str, range(columns.shape[1]))), columns.argmax(axis=1)
    values = columns[:, 0]
    if labels.dtype.kind == "f" and (labels.ndim == 3 or (values % 1).any()):
        if np.abs(values).max() > 3:
            raise InputError(
                f"{path} has fractional labels beyond -3 to 3, the range of sentiment scores. "
                "Scale them, or give whole class numbers."
            )
        return "sentiment", tuple(map(str, range(-3, 4))), values.astype(np.float32)
    classes, places = np.unique(values.astype(int if is_number else str), return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{path} has {len(classes)} classes. Give 2 to {MAX_CLASSES}.")
    return "classes", tuple(map(str, classes)), places


def _numbered(count: int) -> tuple[str, ...]:
    """Sources disagree on the order of MOSEI's emotions, so they go by their column."""
    return tuple(f"emotion {column}" for column in range(count))
