"""Finding the images and videos in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bcn.core.errors import InputError
from bcn.media.opening import MEDIA_SUFFIXES
from bcn.prediction.picture_names import PICTURE_ENDINGS, pictures_in


def list_inputs(paths: Iterable[Path], others: list[Path] | None = None) -> list[Path]:
    """The files that are named, and the images and videos anywhere in the folders, each once.

    Hidden files and bcn's own pictures are left out. The remaining files are added to `others`.
    """
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = []
        for file in _walk(path, set()) if path.is_dir() else [path]:
            if file == path or file.suffix.lower() in MEDIA_SUFFIXES:
                found.append(file)
            elif others is not None:
                others.append(file)
        if not found:
            raise InputError(f"{path} holds no images or videos.")
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """In order of name, through links too, which may form a loop."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        children = sorted(folder.iterdir())
    except PermissionError:
        yield folder
        return
    has_pictures = any(child.name.endswith(PICTURE_ENDINGS) for child in children)
    pictures = pictures_in(folder) if has_pictures else set()
    for child in children:
        if child.name.startswith("."):
            continue
        if child.is_dir():
            yield from _walk(child, visited)
        elif child.name not in pictures:
            yield child
