"""What the readers share: bounded loading, and fingerprints."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bcn.core.errors import InputError

MAX_BYTES = 16 * 10**9  # of arrays in memory; ShapeNetCore55 takes 1.4 GB and CIFAR 0.2


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path given to --data.")


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} would take {size / 1e9:.0f} GB of memory, and the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Use a part of it."
        )


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays by lower-case name."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        check_bytes(path, size)
        with np.load(path) as arrays:
            found = {name.lower(): np.asarray(arrays[name]) for name in arrays}
            if len(found) < len(arrays):
                raise InputError(f"{path} has names that differ only in case. Rename one.")
            return found
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole .npz file of plain arrays ({error}). "
            "Save numbers and text, not Python objects, with numpy.savez."
        ) from error


def fingerprint(arrays: Iterable[np.ndarray]) -> str:
    """Tells a resumed run whether its data is still the same."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(str(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def row_digests(*arrays: np.ndarray) -> np.ndarray:
    """uint64 [count], of each row of `arrays` [count, ...] together."""
    return np.array([int(fingerprint(row), 16) for row in zip(*arrays, strict=True)], np.uint64)
