"""One look through a source folder, which every reader then searches."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bcn.core.errors import InputError
from bcn.media.images import IMAGE_SUFFIXES

MAX_FOLDERS = 100_000
_MAX_DEPTH = 8
# Folders of frames hold millions of files between them, and nothing that identifies a layout.
_FRAME_FOLDER = re.compile(
    r"s_\d+_act_.*|S\d+_.+\.\d{8}|imageSequence|(train|validation)(2d|_bg17)"
)
_PER_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, ".npy")


@dataclass(frozen=True)
class Tree:
    """The folders under `root`, and its files other than single frames, in sorted order."""

    root: Path
    folders: list[Path]
    files: list[Path]

    def named(self, pattern: str) -> list[Path]:
        """The files whose whole name matches a regular expression, in any letter case."""
        return [path for path in self.files if re.fullmatch(pattern, path.name, re.IGNORECASE)]


def scan(root: Path) -> Tree:
    """Follows links, as people join up disks with them, and leaves out hidden files."""
    if root.is_file():
        return Tree(root.parent, [], [root])
    tree, seen = Tree(root, [root], []), set()
    for parent, folder_names, file_names in os.walk(root, followlinks=True):
        folder = Path(parent)
        if (real := folder.resolve()) in seen:
            folder_names.clear()
            continue
        seen.add(real)
        tree.files.extend(
            folder / name
            for name in sorted(file_names)
            if not name.startswith(".") and not name.lower().endswith(_PER_FRAME_SUFFIXES)
        )
        visible = sorted(name for name in folder_names if not name.startswith("."))
        tree.folders.extend(folder / name for name in visible)
        if len(tree.folders) > MAX_FOLDERS:
            raise InputError(f"{root} has over {MAX_FOLDERS:,} folders. Name the dataset's own.")
        too_deep = len(folder.parts) - len(root.parts) >= _MAX_DEPTH
        folder_names[:] = [n for n in visible if not too_deep and not _FRAME_FOLDER.fullmatch(n)]
    return tree


def files_in(folder: Path) -> Iterator[Path]:
    """The files directly in a folder, sorted; none if it does not exist."""
    names = next(os.walk(folder), ("", [], []))[2]
    return (folder / name for name in sorted(names) if not name.startswith("."))
