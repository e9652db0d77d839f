"""Trains a tiny pose network in a process of its own: toy_training.py RUN STEPS [OPTION...]."""

import sys
from dataclasses import replace
from pathlib import Path

from bcn.backend import start_tensorflow
from bcn.core.errors import Stopped


def train(folder, steps, random=True, **recipe_changes):
    from bcn.core.recipe import Recipe
    from bcn.core.runs import open_run
    from bcn.data.pipeline import Examples
    from bcn.models import PaperNetwork
    from bcn.training.loop import fit
    from tests.bcn import toys

    config = toys.PAPER
    if not random:
        config = replace(config, augment=False, capsule_dropout=0, head_dropout=0)
    data = toys.random_batch(config.image_px, count=23)
    examples = Examples(23, lambda indices, _: {name: data[name][indices] for name in data})
    recipe = Recipe(steps, batch_size=5, schedule="cosine", clip_norm=1.0, precision="float32")
    recipe = replace(recipe, **{"checkpoint_seconds": 0, **recipe_changes})
    with open_run(folder, "toy", recipe, {}) as run:
        return fit(run, lambda: PaperNetwork(config), examples, recipe).get_weights()


def print_masks_of_each_replica():
    import keras
    import numpy as np
    import tensorflow as tf

    from bcn.core.recipe import Recipe
    from bcn.data.pipeline import Examples, Stream
    from bcn.training.step import TrainingStep

    class Probe(keras.Model):
        def __init__(self):
            super().__init__()
            self.dropout, self.scale = keras.layers.Dropout(0.5), self.add_weight(())

        def call(self, batch, training=False):
            kept = self.dropout(batch["x"], training=training)
            self.add_loss(self.scale * keras.ops.sum(kept))
            replica = tf.distribute.get_replica_context() if training else None
            sign = 1 - 2 * tf.cast(replica.replica_id_in_sync_group, tf.float32) if replica else 1
            return {"difference": sign * keras.ops.sum(kept)}

    x = np.random.default_rng(0).random((1, 99), "float32")
    stream = Stream(Examples(1, lambda indices, _: {"x": x[indices]}), 0)
    step = TrainingStep(Probe, stream, Recipe(precision="float32"))
    print("difference", step.read([step(step.batches(0, 2), 0, 0.0)])[0]["difference"])


def train_with_soap(xla):
    """Fit a matrix by least squares, and return its copy on each replica."""
    import keras
    import numpy as np

    from bcn.core.recipe import Recipe
    from bcn.data.pipeline import Examples, Stream
    from bcn.training.step import TrainingStep

    class Regression(keras.Model):
        def __init__(self):
            super().__init__()
            self.kernel = self.add_weight((8, 12), "zeros")

        def call(self, batch):
            self.add_loss(keras.ops.mean(keras.ops.square(batch["x"] @ self.kernel - batch["y"])))
            return {}

    x, y = np.split(np.random.default_rng(0).normal(size=(99, 20)).astype("float32"), [8], axis=1)
    stream = Stream(Examples(99, lambda indices, _: {"x": x[indices], "y": y[indices]}), 0)
    step = TrainingStep(Regression, stream, Recipe(optimizer="soap", precision="float32", xla=xla))
    batches = step.batches(0, 32)
    step.read([step(batches, index, 0.01) for index in range(8)])
    return np.array(step.strategy.experimental_local_results(step.model.kernel.value))


if __name__ == "__main__":
    start_tensorflow()
    import tensorflow as tf

    from bcn.training import devices

    options = sys.argv[3:]
    if "two-devices" in options:
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
    print("replicas", devices.strategy().num_replicas_in_sync, flush=True)
    if "two-devices" in options:
        print_masks_of_each_replica()
        print("soap", train_with_soap(xla=True).tolist())
    try:
        train(Path(sys.argv[1]), int(sys.argv[2]), "exact" not in options, xla="xla" in options)
    except Stopped as stop:
        print(stop)
        sys.exit(stop.status)
