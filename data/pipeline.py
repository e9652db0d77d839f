"""The tf.data input pipeline. A batch depends only on the seed and on the samples before it."""

import functools
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from bcn.core.process_pool import ProcessPool

Batch = dict[str, np.ndarray]

# Batches are delivered in order, so with one call each, a worker would wait for a slower one.
PENDING_CALLS_PER_WORKER = 2


@dataclass(frozen=True)
class Examples:
    """Training data.

    Attributes:
        count: The number of examples.
        load: Gives the examples at some indices, each array with the batch first. It runs in
            several threads, and takes any randomness from the generator that it is given.
        uneven: The arrays whose second axis may differ in length from batch to batch.
        augment: For work that holds the GIL. If given, `augment(loaded, rng, step_rng)` makes the
            batch from whatever `load` returned, in a worker process, so both must be picklable
            and neither may import TensorFlow. `rng` continues from `load`, and `step_rng` is
            equal in all shards of a step.
    """

    count: int
    load: Callable[[np.ndarray, np.random.Generator], Any]
    uneven: Collection[str] = ()
    augment: Callable[[Any, np.random.Generator, np.random.Generator], Batch] | None = None


class Stream:
    """Endless batches, reshuffled each epoch, that can start anywhere and be cut into shards.

    Args:
        examples: The training data.
        seed: Decides the order and the augmentation.
        worker_count: The maximum number of processes for `examples.augment`, which run until
            `close`. With 0 it runs in this process. The batches do not depend on it.
    """

    def __init__(self, examples: Examples, seed: int, worker_count: int = 0) -> None:
        self.examples = examples
        self.seed = seed
        self.worker_count = worker_count if examples.augment else 0
        self._pool = ProcessPool(self.worker_count) if self.worker_count else None
        # tf.data rewraps exceptions, so the original is kept for the consumer to raise.
        self.error: Exception | None = None
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(self.examples.count)

    def indices(self, position: int, batch_size: int) -> np.ndarray:
        """The examples of the batch that follows `position` samples."""
        epochs, places = np.divmod(position + np.arange(batch_size), self.examples.count)
        return np.concatenate([self._order(int(e))[places[epochs == e]] for e in np.unique(epochs)])

    def example(self) -> Batch:
        """A batch of one, which shows the shapes."""
        rng = np.random.default_rng(0)
        return self._load_batch(np.zeros(1, int), rng, rng, pool=None)

    def close(self) -> None:
        """Stop the worker processes. A dataset that needs them ends."""
        if self._pool:
            self._pool.close()

    def _load_batch(
        self,
        indices: np.ndarray,
        rng: np.random.Generator,
        step_rng: np.random.Generator,
        pool: ProcessPool | None,
    ) -> Batch:
        loaded, augment = self.examples.load(indices, rng), self.examples.augment
        if augment is None:
            return loaded
        if pool is None:
            return augment(loaded, rng, step_rng)
        try:
            return pool.call_function(augment, loaded, rng, step_rng)
        except ChildProcessError as error:
            raise ChildProcessError(
                f"The input pipeline failed. {error} If memory ran out, lower --input-workers "
                f"from {self.worker_count}.\nThe same command resumes from the last checkpoint."
            ) from error

    def dataset(
        self, position: int, batch_size: int, shards: range = range(1), shard_count: int = 1
    ) -> tf.data.Dataset:
        """Yields (batch, its share of the global batch) for each of `shards`, step after step."""
        template = self.example()
        shard_size = None if batch_size % shard_count else batch_size // shard_count

        def shape_of(name: str) -> tuple[int | None, ...]:
            shape = template[name].shape[1:]
            return (
                (shard_size, None, *shape[1:])
                if name in self.examples.uneven
                else (shard_size, *shape)
            )

        def load(element: int) -> list[np.ndarray]:
            step, local_shard = divmod(int(element), len(shards))
            start, shard = position + step * batch_size, shards[local_shard]
            everyone = self.indices(start, batch_size)
            mine = np.array_split(everyone, shard_count)[shard]
            rng = np.random.default_rng([self.seed, start, shard, 1])
            step_rng = np.random.default_rng([self.seed, start, 0, 2])
            try:
                # A device with nothing to do repeats a sample, with a share of zero.
                indices = mine if len(mine) else everyone[:1]
                batch = self._load_batch(indices, rng, step_rng, self._pool)
            except CancelledError:
                raise StopIteration from None  # the only exception that tf.data does not log
            except Exception as error:
                self.error = error
                raise
            share = np.array(len(mine) / batch_size, np.float32)
            return [share, *(batch[name] for name in template)]

        def load_tensors(element: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            dtypes = [tf.float32, *(tf.as_dtype(array.dtype) for array in template.values())]
            share, *tensors = tf.numpy_function(load, [element], dtypes)
            batch = {
                name: tf.ensure_shape(tensor, shape_of(name))
                for name, tensor in zip(template, tensors, strict=True)
            }
            return batch, tf.ensure_shape(share, ())

        call_count, options = tf.data.AUTOTUNE, tf.data.Options()
        if self.worker_count:
            call_count = PENDING_CALLS_PER_WORKER * self.worker_count
            # A call blocks its thread, which must not be one of those that run the training step.
            options.threading.private_threadpool_size = call_count
        batches = tf.data.Dataset.counter().map(load_tensors, num_parallel_calls=call_count)
        return batches.prefetch(2).with_options(options)
