"""Small tables, for the terminal and as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bcn.core.files import atomic
from bcn.core.spreadsheets import spreadsheet_text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [spreadsheet_text(cell) if isinstance(cell, str) else f"{cell:.7g}" for cell in row]
            for part in ([header], rows)
            for row in part
        )


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lines of text, with the first column set left and the others right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows
    )
