"""The per-joint confidence and visibility columns of a table of labels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import nan

import numpy as np

from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.core.spreadsheets import Row
from bcn.data.readers.joints import MIN_VISIBILITY

_CONFIDENCE_SUFFIXES = ("confidence", "conf", "score", "likelihood")
_VISIBILITY_SUFFIXES = ("visibility", "vis", "visible")
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# Visibility flags reach 2, and some detectors' scores exceed 1. Only percentages exceed this.
_MAX_UNSCALED_CONFIDENCE = 10


def find_confidence_columns(
    joint_names: Mapping[int, str], headings: Collection[str], has_3d: bool
) -> dict[str, dict[int, str]]:
    """Find the columns that say whether a joint is labelled.

    Args:
        joint_names: The table's name for each joint index.
        headings: The table's columns.
        has_3d: Whether the table has z columns.

    Returns:
        For each suffix in use, the column of each joint index that has one.
    """
    # Motion capture has exact 3D for an occluded joint. In the output of `bcn predict`, `visible`
    # is the probability of being inside the image, and a joint outside it keeps its label.
    ignores_visibility = has_3d or "person_found" in headings
    suffixes = _CONFIDENCE_SUFFIXES + (() if ignores_visibility else _VISIBILITY_SUFFIXES)
    columns = {
        suffix: {j: f"{n}_{suffix}" for j, n in joint_names.items() if f"{n}_{suffix}" in headings}
        for suffix in suffixes
    }
    return {suffix: by_joint for suffix, by_joint in columns.items() if by_joint}


def parse_confidences(row: Row, columns: Mapping[int, str]) -> np.ndarray:
    """Parse one suffix's `columns`, by joint index, into [17]: NaN for a blank, 1 for true.

    Raises:
        InputError: If a cell is neither a number nor a boolean.
    """
    confidences = np.full(JOINT_COUNT, nan)
    for joint, column in columns.items():
        try:
            boolean = _BOOLEANS.get(row[column].casefold())
            confidences[joint] = row.number(column, missing=nan) if boolean is None else boolean
        except InputError as error:
            raise InputError(
                f"{error} Use numbers or true and false, or remove the column."
            ) from error
    return confidences


@dataclass
class ConfidenceScales:
    """The scale of each column suffix, inferred from its range over a whole table."""

    _minima: dict[str, float] = field(default_factory=dict)
    _maxima: dict[str, float] = field(default_factory=dict)

    def update_ranges(self, confidences: Mapping[str, np.ndarray]) -> None:
        """Extend the ranges by one row's `confidences`, [17] for each suffix."""
        for suffix, values in confidences.items():
            in_range = values[values <= 100]  # excludes NaN and placeholders such as 9999
            self._minima[suffix] = in_range.min(initial=self._minima.get(suffix, np.inf))
            self._maxima[suffix] = in_range.max(initial=self._maxima.get(suffix, 0))

    def get_threshold(self, suffix: str) -> float:
        """Return the value in a `suffix` column under which a joint is unlabelled."""
        is_percentage = self._maxima[suffix] > _MAX_UNSCALED_CONFIDENCE
        return MIN_VISIBILITY * (100 if is_percentage else 1)

    def has_low_confidence(self) -> bool:
        """Return whether any value is under its threshold."""
        return any(value < self.get_threshold(suffix) for suffix, value in self._minima.items())
