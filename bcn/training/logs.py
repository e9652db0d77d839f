"""A run's logs: TensorBoard events, history.csv and the picture of the loss curves."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf
from matplotlib.figure import Figure

from bcn.core.files import atomic

Row = Mapping[str, float]


class Logs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._events = tf.summary.create_file_writer(str(folder))

    def add(self, row: Row) -> None:
        # `tf.summary.scalar` would need TensorBoard installed.
        values = [{"tag": name, "simple_value": row[name]} for name in _curve_names([row])]
        summary = tf.compat.v1.Summary(value=values).SerializeToString()
        with self._events.as_default(step=int(row["step"])):
            tf.summary.experimental.write_raw_pb(summary)

    def write(self, history: Sequence[Row]) -> None:
        self._events.flush()
        path = self.folder / "history.csv"
        with atomic(path) as partial, partial.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["step", "seconds", *_curve_names(history)])
            writer.writeheader()
            writer.writerows(history)


def draw_curves(history: Sequence[Row], path: Path) -> None:
    names = _curve_names(history)
    columns = min(len(names), 4)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(3.2 * columns, 2.6 * rows), layout="constrained")
    for place, name in enumerate(names, start=1):
        points = [(row["step"], row[name]) for row in history if name in row]
        axes = figure.add_subplot(rows, columns, place, title=name, xlabel="step")
        axes.plot(*zip(*points, strict=True), marker="." if len(points) < 30 else None)
        axes.locator_params("x", nbins=4)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=90)


def _curve_names(history: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in history for name in row)
    return [name for name in names if name not in ("step", "seconds")]
