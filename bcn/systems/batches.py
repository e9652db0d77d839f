"""Running a model on many rows, a batch at a time."""

from collections.abc import Mapping

import keras
import numpy as np


def predict(
    model: keras.Model, inputs: Mapping[str, np.ndarray], batch_size: int
) -> dict[str, np.ndarray]:
    """The model's outputs for all rows. The last batch is filled up, so it compiles once."""
    count = len(next(iter(inputs.values())))
    batches = [
        model.predict_on_batch({name: array[rows % count] for name, array in inputs.items()})
        for rows in np.arange(0, count, batch_size)[:, None] + np.arange(batch_size)
    ]
    return {name: np.concatenate([batch[name] for batch in batches])[:count] for name in batches[0]}
