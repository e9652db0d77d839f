"""How fast a pose network trains on this machine, and how large it is, from a few steps."""

import gc
import statistics
import timeit
from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from bcn.body.skeleton import JOINT_COUNT
from bcn.config import PoseConfig
from bcn.data.pipeline import Batch, Examples, Stream
from bcn.trained import new_network
from bcn.training import checkpoint, devices
from bcn.training.step import TrainingStep

TRIAL_STEPS = 5


@dataclass(frozen=True)
class Pace:
    """Of one config.

    Attributes:
        start_s: To build the network and make its first step.
        image_s: A step's time for each image, at the full batch size.
        first_image_s: The same at the first batch size, which is 1 if the batch grows.
        model_bytes: Of a finished run's Keras file and its SavedModel, which has no heat maps.
    """

    start_s: float
    image_s: float
    first_image_s: float
    checkpoint_bytes: int
    model_bytes: int


def measure_pace(config: PoseConfig) -> Pace:
    with devices.explaining_lack_of_memory():
        pace = _trial(config)
    gc.collect()  # the trial's network, before the real one is built
    return pace


def _trial(config: PoseConfig) -> Pace:
    recipe, begun_s = config.recipe, timeit.default_timer()
    noise = Examples(recipe.batch_size, partial(_noise, config.network.image_px))
    step = TrainingStep(lambda: new_network(config.network), Stream(noise, seed=0), recipe)
    built_s = timeit.default_timer() - begun_s

    def timed(batch_size: int) -> tuple[float, float]:
        """The first step, and the later ones for each image."""
        batches = step.batches(0, batch_size)
        with devices.arithmetic_scope(recipe.precision):
            first_s, *later_s = timeit.repeat(
                lambda: step(batches, 0, 0.0).numpy(), number=1, repeat=1 + TRIAL_STEPS
            )
        return first_s, statistics.median(later_s) / batch_size

    first_step_s, image_s = timed(recipe.batch_size)
    first_image_s = timed(1)[1] if recipe.batch_growth else image_s
    weights = checkpoint.weights_of(step.model)
    exported = {name: weight for name, weight in weights.items() if "/head_maps/" not in name}
    sizes = _bytes_of(step.variables), _bytes_of(weights) + _bytes_of(exported)
    return Pace(built_s + first_step_s, image_s, first_image_s, *sizes)


def _noise(size_px: int, indices: np.ndarray, rng: np.random.Generator) -> Batch:
    return {
        "images": rng.integers(256, size=(len(indices), size_px, size_px, 3), dtype=np.uint8),
        "pose_3d_mm": 500 * rng.random((len(indices), JOINT_COUNT, 3), np.float32),
        "pose_2d": rng.random((len(indices), JOINT_COUNT, 2), np.float32),
    }


def _bytes_of(variables: checkpoint.Variables) -> int:
    return sum(int(tf.size(each, tf.int64)) * each.dtype.size for each in variables.values())
