"""Saving and loading the weights of a run, or of one `stage` of it."""

import keras

from bcn.core.errors import InputError
from bcn.core.files import atomic
from bcn.core.runs import Run

WEIGHTS_NAME = "model.weights.h5"


def save_weights(model: keras.Model, run: Run, stage: str = "") -> None:
    with atomic(run.folder / stage / WEIGHTS_NAME) as partial:
        model.save_weights(partial)


def load_weights(model: keras.Model, run: Run, stage: str = "") -> None:
    path = run.folder / stage / WEIGHTS_NAME
    if not path.is_file() and not run.finished:
        raise InputError(f"{run.folder} has not finished training. Repeat its command to resume.")
    try:
        model.load_weights(path)
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{path} is missing, damaged or of another network. Copy it again, or delete "
            f"{run.folder / 'metrics.json'} and repeat the run's command."
        ) from error
