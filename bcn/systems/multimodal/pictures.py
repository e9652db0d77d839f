"""An explanation as bars and heat maps, with a row for each feature."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bcn.core.files import atomic
from bcn.systems.multimodal.explanation import Explanation

MAX_ANNOTATED_CONCEPTS = 12
_TITLES = {
    "support": "support for the decision",
    "presence": "presence p",
    "coupling": "coupling r",
    "weight": "weight p·r",
    "contribution": "contribution to the logit",
}


def _heat_map(axes: Axes, explanation: Explanation, name: str) -> None:
    estimate, concepts = explanation.estimates[name], explanation.concepts
    limit, is_signed = max(np.abs(estimate.mean).max(), 1e-6), name == "contribution"
    colours, lowest = ("RdBu_r", -limit) if is_signed else ("Reds", 0)
    image = axes.imshow(estimate.mean, colours, vmin=lowest, vmax=limit, aspect="auto")
    axes.set_xlabel("concept")
    if len(concepts) > MAX_ANNOTATED_CONCEPTS:
        axes.figure.colorbar(image)
        return
    is_long = max(map(len, concepts)) > 4
    axes.set_xticks(range(len(concepts)), concepts, rotation=90 if is_long else 0)
    marked = explanation.tied & (name == "coupling")
    if marked.any():
        axes.set_xlabel("concept (bold: above uniform)")
    for (row, column), value in np.ndenumerate(estimate.mean):
        axes.text(
            column,
            row,
            estimate.text((row, column), "\n"),
            ha="center",
            va="center",
            fontsize=8,
            color="white" if abs(value) > 0.6 * limit else "black",
            weight="bold" if marked[row, column] else "normal",
        )


@rc_context({"text.parse_math": False})  # names are users' text
def draw(explanation: Explanation, title: str, path: Path) -> None:
    estimates, rows = explanation.estimates, range(len(explanation.features))
    map_width = max(2.4, 0.55 * min(len(explanation.concepts), MAX_ANNOTATED_CONCEPTS))
    widths = [2.2 if each.mean.ndim == 1 else map_width for each in estimates.values()]
    figure = Figure(figsize=(1.5 + sum(widths), 1.6 + 0.45 * len(rows)), layout="constrained")
    figure.suptitle(title, wrap=True)
    panels = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
    for axes, (name, each) in zip(panels, estimates.items(), strict=True):
        axes.set_title(_TITLES[name], fontsize=10)
        if each.mean.ndim == 2:
            _heat_map(axes, explanation, name)
        else:
            axes.barh(rows, each.mean, xerr=each.margin, color="0.55")
            axes.set_xlim((0, 1) if name == "presence" else None)
    panels[0].set_yticks(rows, explanation.features)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=100)
