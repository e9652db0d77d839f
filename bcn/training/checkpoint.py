"""Checkpoints: one .npz file, replaced atomically, with variables by name and a JSON state."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bcn.core.errors import InputError
from bcn.core.files import atomic

STATE_ENTRY = "state.json"
WEIGHTS, SLOTS = "weights", "slots"

Variables = Mapping[str, tf.Variable]


def weight_names(model: keras.Model) -> dict[int, str]:
    """By `id`, the attributes that lead to each weight, such as "blocks/0/qkv/kernel".

    A weight's own `path` will not do: it counts the layers that the process made before.
    """
    names: dict[int, str] = {}
    for name, weight in _walk(model, (), set()):
        names.setdefault(id(weight), name)
    return {id(w): names.get(id(w), f"unnamed/{index}") for index, w in enumerate(model.weights)}


def _walk(value: Any, path: tuple[Any, ...], seen: set[int]) -> Iterator[tuple[str, Any]]:
    members: Any = ()
    if isinstance(value, keras.Variable):
        yield "/".join(str(part).lstrip("_") for part in path), value
    elif isinstance(value, keras.Function | keras.Sequential):
        members = enumerate(layer for layer in value.layers if layer.weights)
    elif isinstance(value, keras.Layer) and id(value) not in seen:
        seen.add(id(value))
        members = [
            (name, member)
            for name, member in sorted(vars(value).items())
            if not name.startswith("_") or isinstance(member, keras.Variable | keras.Layer)
        ]
    elif isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value)
    for name, member in members:
        yield from _walk(member, (*path, name), seen)


def weights_of(model: keras.Model) -> dict[str, tf.Variable]:
    names = weight_names(model)
    return {f"{WEIGHTS}/{names[id(weight)]}": weight.value for weight in model.weights}


def save(path: Path, variables: Variables, state: Mapping[str, Any]) -> None:
    """Raises FloatingPointError, and leaves the old file, if a variable is not finite."""
    with atomic(path) as partial, partial.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(STATE_ENTRY, json.dumps(state))
            # One at a time and without a copy: the largest is over 500 MB.
            for name, variable in variables.items():
                array = np.asarray(tf.convert_to_tensor(variable))
                if not np.isfinite(array.sum()):
                    raise FloatingPointError
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array)
        file.flush()
        os.fsync(file.fileno())


def restore(path: Path, variables: Variables) -> dict[str, Any]:
    """Fills `variables`, with or without the optimiser's slots, and gives the state.

    A variable that is newer than the checkpoint keeps its first value. A saved one with no place
    is an error, since what it learned would be lost.
    """
    kinds = {name.partition("/")[0] for name in variables}
    with _opened(path) as archive:
        if "0" in archive:  # Format 1 numbers the weights, and after them the slots.
            variables = {str(index): each for index, each in enumerate(variables.values())}
            saved = [*variables] if SLOTS not in kinds else sorted({*archive} - {STATE_ENTRY})
        else:
            saved = [name for name in archive if name.partition("/")[0] in kinds]
        for name in saved:
            array = archive[name]
            if name not in variables or variables[name].shape != array.shape:
                raise InputError(
                    f"{path} is of another network: its {name} does not fit. Resume with the "
                    "bcn that wrote it, or delete it to train again."
                )
            variables[name].assign(array)
        return json.loads(archive[STATE_ENTRY])


def read_state(path: Path) -> dict[str, Any]:
    with _opened(path) as archive:
        return json.loads(archive[STATE_ENTRY])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with np.load(path) as archive:
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it to train again.") from error
