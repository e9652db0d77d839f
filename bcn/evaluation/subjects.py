"""Whom a model has learned from, so that it is never tested on them.

A name means one person only within one dataset: a user's "S1" is not Human3.6M's.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from bcn.core.errors import InputError
from bcn.data.store import Dataset
from bcn.evaluation.splits import Selection, subjects_of

# The "name", "fingerprint" and "source" of a dataset, and its "subjects" that were trained on.
Learned = Mapping[str, Any]


def learned_by(facts: Mapping[str, Any]) -> list[Learned]:
    """From `Run.dataset`. Runs of format 1 had one dataset, and an import had Human3.6M."""
    name = "Human3.6M" if "checkpoint" in facts else facts["name"]
    only = {"name": name, "fingerprint": facts.get("fingerprint"), "source": facts.get("path")}
    return facts.get("learned") or [only | {"subjects": facts["trained_subjects"]}]


def _is_human36m(name: str) -> bool:
    return name.removeprefix("part of ").startswith("Human3.6M")


def _is_same(data: Learned, dataset: Dataset) -> bool:
    """Data stays the same when it gains samples, and Human3.6M in every layout."""
    name = dataset.description.name
    if dataset.description.split == "protocols":
        return data["name"] == name or (_is_human36m(data["name"]) and _is_human36m(name))
    places = (dataset.source, str(dataset.folder.resolve()))
    return data["fingerprint"] == dataset.fingerprint or data["source"] in places


def refuse_if_trained_on(
    dataset: Dataset, selection: Selection, learned: Sequence[Learned]
) -> None:
    trained = {
        subject for data in learned if _is_same(data, dataset) for subject in data["subjects"]
    }
    seen = [name for name in subjects_of(dataset, selection.indices) if name in trained]
    if seen and not selection.shares_subjects:
        raise InputError(
            f"{selection.name} tests {' and '.join(seen)}, which this model was trained on. "
            "Choose another --protocol, or other --data."
        )
