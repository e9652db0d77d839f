"""Training, validation and test splits: the names that people give them, and holding rows out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, Self, TypeVar

import numpy as np

from bcn.core.errors import InputError

HELD_OUT_SHARE = 0.1

_MEANINGS = {
    word: meaning
    for meaning, words in {
        "train": "train training trn",
        "validation": "val valid validate validation dev development",
        "test": "test testing tst",
        "eval": "eval evaluate evaluation holdout heldout",  # people mean either of the last two
    }.items()
    for word in words.split()
}
_FILLER = re.compile(r"(data|set|split|images?|imgs?)+$")


class Rows(Protocol):
    """A split of images, samples or shapes."""

    MAX_HELD_OUT: ClassVar[int]

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray) -> Self: ...

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self: ...

    @property
    def groups(self) -> np.ndarray:
        """[count]: rows are held out from each group alike."""

    @property
    def digests(self) -> np.ndarray:
        """uint64 [count]: the same for the same row, in any file and under any label."""

    @property
    def fingerprint(self) -> str:
        """Of all rows with their labels, as a run records it."""


Split = TypeVar("Split", bound=Rows)


def _parse(name: str) -> tuple[str, tuple[str, ...]]:
    """The meaning of the last split word in `name`, or "", and the words that say more."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    joined = re.sub(r"(hold|held)[\W_]out", r"\1out", spaced)
    words = [stem for word in re.findall(r"[^\W\d_]+", joined) if (stem := _FILLER.sub("", word))]
    for place in reversed(range(len(words))):
        if words[place] in _MEANINGS:
            return _MEANINGS[words.pop(place)], tuple(words)
    return "", ()


def name_splits(place: Path, names: Iterable[str], by_any_word: bool = False) -> dict[str, str]:
    """For each of `names` that names a split: "train", "validation" or "test".

    "Training_Set" and "val2017" do. Unless `by_any_word`, "seg_test" does only beside a
    "seg_train" or the like, so that "test_tube" can be a class.
    """
    parsed = {name: _parse(name) for name in names}
    kinds = set(parsed.values())
    splits = {
        name: meaning
        for name, (meaning, rest) in parsed.items()
        if meaning
        if by_any_word
        or not rest
        or any((other, rest) in kinds for other in set(_MEANINGS.values()) - {meaning})
    }
    free = [split for split in ("test", "validation") if split not in splits.values()]
    for name in (name for name, meaning in splits.items() if meaning == "eval"):
        if not free:
            raise InputError(
                f"{place} has {name!r} beside a validation and a test split. "
                "Merge it with one of them, or move it away."
            )
        splits[name] = free[0]
    return splits


def hold_out(groups: np.ndarray, share: float, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to keep and rows to hold out: the same `share` of each group, about `limit` at most.

    A group of two or more has rows on both sides. The choice is the same in every run.
    """
    order = np.random.default_rng(0).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    counts = np.minimum(np.ceil(sizes * min(share, limit / len(groups)) - 1e-9), sizes - 1)
    held = np.arange(len(groups)) < np.repeat(starts + counts, sizes)
    return np.sort(order[~held]), np.sort(order[held])


def with_held_out(splits: Mapping[str, Split]) -> dict[str, Split]:
    """All three splits: those that are missing are taken from "train", and may be empty."""
    whole = dict(splits)
    for name in ("test", "validation"):
        if name not in whole:
            train = whole["train"]
            kept, held = hold_out(train.groups, HELD_OUT_SHARE, train.MAX_HELD_OUT)
            whole |= {"train": train[kept], name: train[held]}
    return whole
