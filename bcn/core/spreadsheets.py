"""CSV files as people save them, and users' text in the CSV files that we write."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from bcn.core.errors import InputError

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_TYPED_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_GROUPING = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
# A number by its decimal mark, with or without groups of thousands.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+|(?=[{mark}]\d))"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def column_name(heading: str) -> str:
    """One spelling for "Left Knee X", "left-knee-x" and "leftKneeX": left_knee_x."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]$)", " ", heading.strip())
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def spreadsheet_text(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text


def original_text(cell: str) -> str:
    """The inverse of `spreadsheet_text`."""
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell


@dataclass
class _Table:
    path: Path
    separator: str

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and stripped cells of each row that is not empty."""
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
            try:
                for record in reader:
                    if any(cells := [cell.strip() for cell in record]):
                        yield reader.line_num, cells
            except UnicodeDecodeError as error:
                raise InputError(f'{self.path} is not UTF-8. Save it as "CSV UTF-8".') from error
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {reader.line_num}: {error}. Look for an unclosed quote."
                ) from error

    @cached_property
    def decimal_mark(self) -> str | None:
        """As shown by the first number that can be read only one way."""
        for _, cells in self.records():
            for cell in cells:
                if len(marks := _possible_marks(cell)) == 1:
                    return marks[0]
        return None


def _possible_marks(text: str) -> list[str]:
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]


@dataclass(frozen=True)
class Row:
    """`row["file"]` is a cell's text, empty if there is no such column; see also `number`."""

    cells: dict[str, str]
    line: int
    _table: _Table

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def place(self) -> str:
        """For the start of a message."""
        return f"{self._table.path}, line {self.line}"

    def number(self, column: str, missing: float | None = None) -> float:
        """A finite number, with a decimal point or comma; `missing`, if given, for a blank."""
        text = self[column].translate(_TYPED_SIGNS)
        if missing is not None and text.casefold() in _MISSING:
            return missing
        marks = _possible_marks(text)
        if len(marks) == 2 and ("," in text or "." in text):
            if self._table.decimal_mark is None and "," in text:
                raise InputError(
                    f"{self.place}: the comma in {column} = {text} could mark decimals or "
                    "thousands. Write numbers like 1234.5."
                )
            marks = [self._table.decimal_mark or "."]
        if marks:
            value = float(re.sub(rf"[^\deE+\-{marks[0]}]", "", text).replace(",", "."))
            if math.isfinite(value):
                return value
        raise InputError(f"{self.place}: {column} is {self[column]!r}, and must be a number.")


def read_rows(path: Path, required_columns: Sequence[str]) -> Iterator[Row]:
    """Streams the rows under the first header that has `required_columns`.

    Columns are named as by `column_name`. The separator may be a comma, semicolon, tab or bar.
    Titles above the header, empty rows and repeats of the header are passed over.
    """
    table, header_line, header = _find_header(path, required_columns)
    columns = [column_name(heading) for heading in header]
    if repeated := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Remove one.")
    for line, cells in table.records():
        if line <= header_line or cells == header:
            continue
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells under {len(columns)} headings. "
                f"Put quotes around any cell that contains {table.separator!r}."
            )
        padded = cells + [""] * len(columns)
        yield Row(dict(zip(columns, padded, strict=False)), line, table)


def _find_header(path: Path, required: Sequence[str]) -> tuple[_Table, int, list[str]]:
    fewest_missing = list(required)
    for separator in _SEPARATORS:
        table = _Table(path, separator)
        for line, cells in islice(table.records(), _ROWS_ABOVE_HEADER):
            columns = set(map(column_name, cells))
            missing = [name for name in required if name not in columns]
            if not missing:
                return table, line, cells
            fewest_missing = min(fewest_missing, missing, key=len)
    more = f" and {len(fewest_missing) - 6} more" if len(fewest_missing) > 6 else ""
    raise InputError(
        f"{path} has no column named {', '.join(fewest_missing[:6])}{more}. "
        "Name the columns in a row above the data."
    )
