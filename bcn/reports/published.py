"""The figures printed in the paper's Tables 2 to 5. All are on Human3.6M."""

import csv
from pathlib import Path


def published(table: int) -> dict[str, dict[str, float]]:
    """Errors in mm, by method and then by row: an activity, "average" or "std"."""
    columns: dict[str, dict[str, float]] = {}
    with Path(__file__).with_name("published.csv").open(newline="") as file:
        for cell in csv.DictReader(file):
            if int(cell["table"]) == table and cell["error_mm"]:
                columns.setdefault(cell["method"], {})[cell["row"]] = float(cell["error_mm"])
    return columns
