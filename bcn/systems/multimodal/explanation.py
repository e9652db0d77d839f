"""Which features a model's decisions rest on, for one sample or for many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bcn.core import text_tables
from bcn.data.systems.modalities import Kind
from bcn.systems.multimodal.scores import decisions

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A mean over samples, with the half-width of its 95% interval; None for one sample."""

    mean: np.ndarray
    margin: np.ndarray | None

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        mean = values.mean(axis=0, dtype=np.float64)
        if len(values) == 1:
            return cls(mean, None)
        return cls(mean, Z_95 * values.std(axis=0, ddof=1, dtype=np.float64) / np.sqrt(len(values)))

    def text(self, index: int | tuple[int, int], separator: str = " ") -> str:
        margin = "" if self.margin is None else f"{separator}±{self.margin[index]:.2f}"
        return f"{self.mean[index]:z.2f}{margin}"


@dataclass(frozen=True)
class Explanation:
    """Estimates by name, those that the model has of:

    support       [features]            the contribution to the margin of the decision made
    presence      [features]            p
    coupling      [features, concepts]  r
    weight        [features, concepts]  p r, which sums over the concepts to p
    contribution  [features, concepts]  signed; sums over the features to the logit
    """

    features: Sequence[str]
    concepts: Sequence[str]
    estimates: dict[str, Estimate]

    @property
    def strongest(self) -> str:
        return self.features[int(self.estimates["support"].mean.argmax())]

    @property
    def tied(self) -> np.ndarray:
        """[features, concepts]: where a coupling's whole interval is above uniform routing."""
        coupling = self.estimates.get("coupling")
        if coupling is None or coupling.margin is None:
            return np.zeros((len(self.features), len(self.concepts)), bool)
        return coupling.mean - coupling.margin > 1 / len(self.concepts) + 1e-6

    def summary(self) -> str:
        """A table with a row for each feature."""
        shown = {name: each for name, each in self.estimates.items() if each.mean.ndim == 1}
        rows = [
            [feature, *(each.text(row) for each in shown.values())]
            for row, feature in enumerate(self.features)
        ]
        return text_tables.aligned([["feature", *shown], *rows])

    def write_csv(self, path: Path) -> None:
        rows, tied = [], self.tied
        for name, each in self.estimates.items():
            for index, mean in np.ndenumerate(each.mean):
                concept = self.concepts[index[-1]] if len(index) == 2 else ""
                interval = (
                    ("", "")
                    if each.margin is None
                    else mean + each.margin[index] * np.array([-1, 1])
                )
                mark = "yes" if name == "coupling" and tied[index] else ""
                rows.append((name, self.features[index[0]], concept, mean, *interval, mark))
        header = ("quantity", "feature", "concept", "mean", "low_95", "high_95", "above_uniform")
        text_tables.write_csv(path, header, rows)


def support(kind: Kind, logits: np.ndarray, contributions: np.ndarray) -> np.ndarray:
    """[count, features]: each feature's share of the lead of the chosen concepts over their rivals.

    What a feature adds to all rivals alike decides nothing, and counts for nothing here.
    """
    chosen, concepts = decisions(kind, logits), logits.shape[1]
    if kind == "emotions":
        direction = np.where(chosen, 1, -1) / concepts
    elif kind == "pairs":
        direction = np.where(chosen, 2, -2) / concepts
    else:
        direction = np.where(chosen, 1, -1 / (concepts - 1))
    return np.einsum("nij,nj->ni", contributions, direction)


def explain(
    kind: Kind, features: Sequence[str], concepts: Sequence[str], outputs: Mapping[str, np.ndarray]
) -> Explanation:
    """From the model's outputs on some samples: local for one, global for more."""
    values = {"support": support(kind, outputs["logits"], outputs["contribution"])}
    if "presence" in outputs:
        presence, coupling = outputs["presence"], outputs["coupling"]
        values |= {"presence": presence, "coupling": coupling}
        values["weight"] = presence[..., None] * coupling
    values["contribution"] = outputs["contribution"]
    return Explanation(features, concepts, {name: Estimate.of(x) for name, x in values.items()})
