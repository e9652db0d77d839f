"""Reading pickled arrays without running code from the file."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from bcn.core.errors import InputError


def _latin1_bytes(text: str, _encoding: str) -> bytes:
    """How protocols 0 to 2 spell bytes. The real `codecs.encode` imports the codec it is told."""
    return text.encode("latin1")


_ALLOWED: dict[tuple[str, str], Any] = {
    ("_codecs", "encode"): _latin1_bytes,
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    **{
        (module, kind.__name__): kind
        for module in ("builtins", "__builtin__")
        for kind in (bytes, complex, frozenset, set)
    },
    # NumPy keeps these functions private, so it is asked which ones it would pickle with.
    **{
        (f"{core}.{module}", name): example.__reduce_ex__(protocol)[0]
        for core in ("numpy.core", "numpy._core")
        for module, name, example, protocol in (
            ("multiarray", "_reconstruct", np.zeros(1), 2),
            ("multiarray", "scalar", np.float64(), 2),
            ("numeric", "_frombuffer", np.zeros(1), 5),
        )
    },
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
        return _ALLOWED[module, name]


def load_arrays(path: Path) -> Any:
    """The contents of a pickle, from Python 2 or 3, of plain containers and NumPy arrays."""
    with path.open("rb") as file:
        try:
            return _ArrayUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(
                f"{path} is not a whole pickle of plain arrays: {error}. Download it again, or "
                "save it with only lists, dicts and NumPy arrays."
            ) from error
