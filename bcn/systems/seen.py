"""The rows that a run learned from, so that they are never scored as test rows."""

import sys
from collections.abc import Mapping

import numpy as np

from bcn.core.errors import InputError
from bcn.core.files import atomic
from bcn.core.runs import Run
from bcn.data.systems.splits import Rows, Split, with_held_out

SEEN_NAME = "seen.npy"


def record(run: Run, train: Rows, validation: Rows) -> None:
    """Validation rows count as seen, since they chose the weights."""
    path = run.folder / SEEN_NAME
    if not run.finished or not path.exists():
        with atomic(path) as partial:
            np.save(partial, np.concatenate([train.digests, validation.digests]))


def unseen(run: Run, splits: Mapping[str, Split], noun: str) -> Split:
    """The test split, or else all `splits`, less what `run` learned from. It may be empty.

    Says what is left out, calling the rows `noun`.
    """
    rows = splits.get("test") or next(iter(splits.values())).join(list(splits.values()))
    fingerprint, train = run.dataset["fingerprint"], splits.get("train")
    if train and "test" not in splits:
        own = with_held_out(splits)
        if own["train"].fingerprint == fingerprint:
            _say(f"The run was trained on this data, so only the {noun} it held out are scored.")
            return own["test"]
    elif "test" in splits and len(splits) > 1:
        _say("This data has a test split, so only that is scored.")
    if (seen := _recorded(run)) is None:
        seen = np.zeros(0, np.uint64)
        # The run's training split is known as a whole, or by what validation left of it.
        rest = train and with_held_out({"train": train, "test": rows})["train"]
        if train and rest and fingerprint in (train.fingerprint, rest.fingerprint):
            seen = train.digests
        elif "test" not in splits:
            _say(
                f"{run.folder} has no list of the {noun} that it learned from, so any that are "
                "among these are scored too. Repeat its command to write the list."
            )
    if (is_seen := np.isin(rows.digests, seen)).any():
        _say(f"The run learned from {is_seen.sum():,} of these {noun}, so those are not scored.")
        return rows[np.flatnonzero(~is_seen)]
    return rows


def _recorded(run: Run) -> np.ndarray | None:
    path = run.folder / SEEN_NAME
    try:
        return np.load(path) if path.exists() else None
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged. Delete it and repeat the run's command.") from error


def _say(text: str) -> None:
    print(text, file=sys.stderr)
