"""Where encoded media comes from: a path, a file URL, bytes or an open file."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import urlsplit

from bcn.core.errors import InputError

EncodedMedia = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

# One slash suffices, since `Path` collapses two. A one-letter scheme is a Windows drive.
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]+:[/\\]", re.IGNORECASE)


@dataclass(frozen=True)
class MediaBuffer:
    """A file's content in memory, with the members of `Path` that the readers use.

    Attributes:
        file_name: The `name` of the file object that was read; empty if it had none.
    """

    content: bytes = field(repr=False)
    file_name: str = ""

    def __str__(self) -> str:
        return self.file_name or "<bytes>"

    @property
    def name(self) -> str:
        return PurePath(str(self)).name

    @property
    def suffix(self) -> str:
        return PurePath(self.file_name).suffix

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Return a binary reader with its own position."""
        return io.BytesIO(self.content)


MediaSource = Path | MediaBuffer


def is_encoded_media(value: object) -> bool:
    """Return whether `value` is an `EncodedMedia`, and not decoded pixels or a collection."""
    path_or_content = str | os.PathLike | bytes | bytearray | memoryview
    return isinstance(value, path_or_content) or hasattr(value, "read")


def resolve_source(media: EncodedMedia) -> MediaSource:
    """Convert a caller's argument to a source that can be opened more than once.

    Args:
        media: A path, a file URL, a file's content or a binary file object. A file object is read
            whole, from its start if it is seekable, and is left open.

    Returns:
        The path, or the content in memory.

    Raises:
        InputError: `media` is a network URL, a closed or text-mode file, or of another type.
    """
    if isinstance(media, str | os.PathLike):
        return parse_path(media)
    if isinstance(media, bytes | bytearray | memoryview):
        return MediaBuffer(bytes(media))
    if not hasattr(media, "read"):
        raise InputError(f"Give a path, bytes or a binary file, not {type(media).__name__}.")
    if getattr(media, "closed", False):
        raise InputError("The file object is closed. Keep it open until bcn has read it.")
    if not isinstance(media.read(0), bytes):
        raise InputError('The file object is not binary. Open the file with mode "rb".')
    if hasattr(media, "seekable") and media.seekable():
        media.seek(0)
    file_name = getattr(media, "name", "")
    return MediaBuffer(media.read(), file_name if isinstance(file_name, str) else "")


def parse_path(location: str | os.PathLike[str]) -> Path:
    """Convert a path or a file URL to a path.

    Args:
        location: As the user gave it. An existing path is never taken for a URL.

    Returns:
        The local path, which need not exist.

    Raises:
        InputError: `location` is a URL of anything but a local file.
    """
    text = os.fspath(location)
    if not _URL_PATTERN.match(text) or os.path.lexists(text):
        return Path(text)
    if re.match(r"file:(//(localhost)?)?/(?!/)", text, re.IGNORECASE):
        from urllib.request import url2pathname  # slow to import, and rarely needed

        return Path(url2pathname(urlsplit(text).path))
    raise InputError(f"{text} is a URL, and bcn uses only local files. Give a local path.")


def get_size_bytes(source: MediaSource) -> int:
    """Return the size of the encoded file."""
    return len(source.content) if isinstance(source, MediaBuffer) else source.stat().st_size
