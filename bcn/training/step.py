"""One training step, on any number of devices."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bcn.core.recipe import Recipe
from bcn.data.pipeline import Stream
from bcn.training import checkpoint, devices
from bcn.training.optimizer import Optimizer

Logs = dict[str, tf.Tensor]


class TrainingStep:
    """A model with its optimiser, and the compiled function that updates them.

    The model is called as `model(batch, training=True)`. It adds its batch-mean loss with
    `add_loss` and returns a dict, whose scalars are logged.
    """

    def __init__(
        self, build_model: Callable[[], keras.Model], stream: Stream, recipe: Recipe
    ) -> None:
        self.strategy = devices.strategy()
        self.stream = stream
        self.recipe = recipe
        self._xla = devices.has_gpu() if recipe.xla is None else recipe.xla
        with self.strategy.scope(), devices.precision_scope(recipe.precision):
            self.model = build_on(build_model, stream)
            self._trained = self.model.trainable_weights
            self.optimizer = Optimizer(
                [weight.value for weight in self._trained], recipe, self._xla
            )
        self._log_names: list[str] = []
        self._run = tf.function(self._run_on_all_replicas)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """Everything that a checkpoint must hold, by name."""
        names = checkpoint.weight_names(self.model)
        return checkpoint.weights_of(self.model) | {
            f"{checkpoint.SLOTS}/{names[id(weight)]}/{index}": slot
            for weight, slots in zip(self._trained, self.optimizer.slots, strict=True)
            for index, slot in enumerate(slots)
        }

    def batches(self, position: int, batch_size: int) -> Iterator[Any]:
        def local_shards(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = context.num_replicas_in_sync // context.num_input_pipelines
            first = context.input_pipeline_id * local
            shards = range(first, first + local)
            return self.stream.dataset(position, batch_size, shards, context.num_replicas_in_sync)

        return iter(self.strategy.distribute_datasets_from_function(local_shards))

    def __call__(
        self, batches: Iterator[Any], step: int, rate: float, stop: bool = False
    ) -> tf.Tensor:
        """Trains on the next batch. Gives the logs for `read`, and leaves them on the device."""
        try:
            return self._run(batches, tf.constant(step), tf.constant(rate), tf.constant(stop))
        except tf.errors.OpError:
            if self.stream.error:
                raise self.stream.error from self.stream.error.__cause__
            raise

    def read(self, logs: Sequence[tf.Tensor]) -> list[dict[str, float]]:
        """Fetches several steps' logs in one copy. "stop" is nonzero if any worker asked."""
        rows = tf.stack(logs).numpy().tolist()
        return [dict(zip(self._log_names, row, strict=True)) for row in rows]

    def workers_agree(self, step: int) -> bool:
        """Whether all workers are about to make the same step."""
        if self.strategy.num_replicas_in_sync == 1:
            return True
        steps = self.strategy.gather(self.strategy.run(lambda: tf.constant([step])), axis=0)
        return bool(tf.reduce_all(steps == step))

    def _run_on_all_replicas(self, batches: Iterator[Any], *scalars: tf.Tensor) -> tf.Tensor:
        logs = self.strategy.run(self._update, (*next(batches), *scalars))
        logs = self.strategy.experimental_local_results(logs)[0]
        self._log_names = list(logs)
        return tf.stack(list(logs.values()))

    def _update(
        self, batch: Any, share: tf.Tensor, step: tf.Tensor, rate: tf.Tensor, stop: tf.Tensor
    ) -> Logs:
        replica = tf.distribute.get_replica_context()
        # XLA cannot span the sum over replicas, so the optimizer's update is a second program.
        # That one is compiled once, whereas this one is compiled for each shape of `batch`.
        differentiate = self._differentiate
        if self._xla:
            differentiate = tf.function(differentiate, jit_compile=True)
        gradients, logs = differentiate(batch, share, step, replica.replica_id_in_sync_group)
        logs["stop"] = tf.cast(stop, tf.float32)
        if replica.num_replicas_in_sync > 1:
            gradients, logs = replica.all_reduce("sum", (gradients, logs))
        self.optimizer.apply(gradients, rate, step)
        return logs

    def _differentiate(
        self, batch: Any, share: tf.Tensor, step: tf.Tensor, replica_id: tf.Tensor
    ) -> tuple[list[tf.Tensor], Logs]:
        self._reseed(step, replica_id)
        with tf.GradientTape() as tape:
            outputs = self.model(batch, training=True)
            total = tf.add_n([tf.cast(loss, tf.float32) for loss in self.model.losses])
            loss = share * total
        gradients = tape.gradient(loss, self.optimizer.weights, unconnected_gradients="zero")
        logs = {
            name: share * tf.cast(value, tf.float32)
            for name, value in outputs.items()
            if tf.is_tensor(value) and value.shape.rank == 0
        }
        return [tf.convert_to_tensor(gradient) for gradient in gradients], {"loss": loss, **logs}

    def _reseed(self, step: tf.Tensor, replica_id: tf.Tensor) -> None:
        """Makes all randomness a function of seed, step and replica, so none of it needs saving."""
        weights = {id(weight) for weight in self.model.weights}
        states = [state.value for state in self.model.variables if id(state) not in weights]
        key = tf.stack([step, tf.cast(replica_id, tf.int32)])
        draws = tf.random.stateless_uniform((len(states), 2), key, 0, 2**30, tf.int32, alg="philox")
        for index, state in enumerate(states):
            seed = tf.cast(tf.bitwise.bitwise_xor(draws[index], self.recipe.seed), state.dtype)
            tf.raw_ops.AssignVariableOp(resource=state.handle, value=seed)


def build_on(build_model: Callable[[], keras.Model], stream: Stream) -> keras.Model:
    """Creates the model and, unless it has made its weights itself, calls it on one example."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        keras.utils.set_random_seed(stream.seed)
        model = build_model()
        model.autocast = False  # or Keras would round the labels to bfloat16
        if not model.built:
            model(stream.example())
    finally:  # Keras seeds these two as well, and they are the host program's.
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
    return model
