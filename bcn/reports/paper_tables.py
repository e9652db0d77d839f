"""The contents of the paper's Tables 2 to 5: its figures quoted, beside ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcn.body.geometry import AXES
from bcn.data.human36m import ACTIVITIES
from bcn.evaluation.metrics import average_and_deviation
from bcn.reports.published import published
from bcn.reports.summary import describe_protocol

Metrics = Mapping[str, Any]
ROW_LABELS = {"average": "Avg. by activity", "std": "Std. Dev."}
QUOTED = "Quoted figures are copied from the paper, and are on Human3.6M."
SUBJECTS = {
    2: "variants I to III, Protocol 1",
    3: "variant IV, Protocol 1's frames after Procrustes alignment",
    4: "variant III, Protocol 1",
    5: "variant IV, Protocol 3",
}


@dataclass(frozen=True)
class Cell:
    """An error in mm, with its deviation over seeds if there are several."""

    mm: float
    deviation_mm: float | None = None


@dataclass(frozen=True)
class Table:
    """`columns[heading][row]`; a missing cell is one that nobody reported."""

    title: str
    corner: str
    rows: Sequence[str]
    columns: Mapping[str, Mapping[str, Cell]]
    notes: Sequence[str]


def measured_column(per_seed: Sequence[Mapping[str, float]]) -> dict[str, Cell]:
    """Activities, "average" and "std", from each seed's errors per activity."""
    seeds = [
        {**errors, **dict(zip(ROW_LABELS, average_and_deviation(errors), strict=True))}
        for errors in per_seed
    ]
    values = {row: [seed[row] for seed in seeds] for row in seeds[0]}
    return {
        row: Cell(float(np.mean(mm)), float(np.std(mm, ddof=1)) if len(mm) > 1 else None)
        for row, mm in values.items()
    }


def build_table(
    number: int, results: Mapping[str, Sequence[Metrics]], dataset_name: str, not_run: str = ""
) -> Table:
    """One table, from each variant's metrics for each seed. `not_run` says why there are none."""
    quoted = published(number)
    columns = {
        f"{method.replace('Ours-', 'Paper ')} (quoted)": {row: Cell(mm) for row, mm in rows.items()}
        for method, rows in quoted.items()
    }
    notes = [QUOTED]
    for variant, seeds in results.items():
        error = "pa_mpjpe_mm" if variant == "IV" else "mpjpe_mm"
        ours = measured_column([metrics["per_activity"][error] for metrics in seeds])
        columns[f"{variant} (measured)"] = ours
        if seeds[0]["complete_human36m"] and seeds[0]["protocol"]["axes"] == AXES["body"]:
            theirs = quoted[f"Ours-{variant}"]
            differences = {row: Cell(ours[row].mm - mm) for row, mm in theirs.items()}
            columns[f"{variant} (measured minus paper)"] = differences
    notes += _notes(next(iter(results.values()))) if results else [f"Not run: {not_run}"]
    if number == 4:
        notes.append(
            "The averages quoted for Rogez, Tian and Liu differ from their columns' means."
        )
    title = f"Table {number}. Error (mm) of {SUBJECTS[number]}, measured on {dataset_name}"
    if number == 5:
        labels = {"average": "Error", "std": "Std. Dev."}
        turned = {
            label: {work: cells[row] for work, cells in columns.items() if row in cells}
            for row, label in labels.items()
        }
        return Table(title, "Work", list(columns), turned, notes)
    labelled = {
        heading: {ROW_LABELS.get(row, row): cell for row, cell in cells.items()}
        for heading, cells in columns.items()
    }
    rows = dict.fromkeys([*ACTIVITIES, *(row for cells in labelled.values() for row in cells)])
    activities = [row for row in rows if row not in ROW_LABELS.values()]
    return Table(title, "Activity", [*activities, *ROW_LABELS.values()], labelled, notes)


def _notes(seeds: Sequence[Metrics]) -> list[str]:
    first = seeds[0]
    notes = [*describe_protocol(first["protocol"]).splitlines(), *first["dataset_notes"]]
    if not first["complete_human36m"]:
        notes.insert(
            0,
            "The measured figures are not results on complete Human3.6M, and cannot be compared "
            "with the quoted ones.",
        )
    notes.append(
        "The paper's errors are in the body axes, which leaves out errors of heading. Those of "
        "the other quoted methods are in the camera axes, which includes them. "
        "Only body-frame figures are subtracted from the paper's."
    )
    if len(seeds) > 1:
        notes.append(f"Measured figures are the mean and standard deviation of {len(seeds)} seeds.")
    return notes
