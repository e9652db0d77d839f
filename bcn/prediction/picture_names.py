"""Naming annotated pictures, and telling them from users' files."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from bcn.prediction.ledger import JOURNAL_NAME

MARK = ".pose"
PICTURE_ENDINGS = (f"{MARK}.png", f"{MARK}.mp4")
MAX_STEM_BYTES = 200
_PICTURE_FIELD = re.compile(rb'"picture":\s*("(?:[^"\\]|\\.)*")')


def pictures_in(folder: Path) -> set[str]:
    """The names of the pictures that the results in a folder own."""
    names: set[bytes] = set()
    for path in [*folder.glob("poses*.json"), *folder.glob(JOURNAL_NAME)]:
        with path.open("rb") as file:
            names.update(name for line in file for name in _PICTURE_FIELD.findall(line))
    return {json.loads(name) for name in names}


class PictureNames:
    """Names that differ from all in a folder and all `owned`, even if case does not count."""

    def __init__(self, folder: Path, owned: Iterable[str]) -> None:
        self._folder = folder
        self._taken = {name.casefold() for name in (*owned, *(p.name for p in folder.iterdir()))}
        self._last_numbers: dict[str, int] = {}

    def claim(self, stem: str, suffix: str, earlier: str | None, earlier_bytes: int | None) -> str:
        """The input's `earlier` name, unless another file has taken its place; or a new one."""
        if earlier and earlier.endswith(MARK + suffix) and Path(earlier).name == earlier:
            path = self._folder / earlier
            if not path.exists() or earlier_bytes in (None, path.stat().st_size):
                return earlier
        stem = stem.encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore")
        family = (stem + suffix).casefold()
        number = self._last_numbers.get(family, 1)
        while True:
            name = stem + f"-{number}" * (number > 1) + MARK + suffix
            if name.casefold() not in self._taken and not os.path.lexists(self._folder / name):
                break
            number += 1
        self._last_numbers[family] = number
        self._taken.add(name.casefold())
        return name

    def release(self, name: str) -> None:
        self._taken.discard(name.casefold())
