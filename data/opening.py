"""Opening the data that a command was given, or the built-in data."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bcn.core.files import cached
from bcn.data.store import Dataset

if TYPE_CHECKING:
    from bcn.data.readers.source import Source

# Raise this whenever the built-in data would be rendered differently.
BUILT_IN_VERSION = 1


def open_data(
    path: Path | None, size_px: int, before_preparing: Callable[["Source"], object] | None = None
) -> Dataset:
    """A prepared or raw dataset; with no `path`, the built-in one, rendered once at `size_px`."""
    if path is not None:
        from bcn.data.prepare import open_dataset

        return open_dataset(path, before_preparing=before_preparing)

    def render(folder: Path) -> None:
        from bcn.data.render.studio import render_studio

        print(f"Rendering the built-in data, once, into {folder}.", flush=True)
        render_studio(folder, size_px)

    return cached(f"built-in-v{BUILT_IN_VERSION}-{size_px}px", Dataset, render)
