"""Worker processes that prepare batches, and threads that copy them to the accelerator."""

import mmap
import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait

import cv2
import jax
import numpy as np

from release.crops import Batch

MAX_IMAGE_BYTES = 40_000_000  # of one batch
_buffers: list[np.ndarray] = []  # shared with the workers, which inherit it


def _run_job(job: Callable[[], Batch], buffer_index: int) -> tuple[Batch, tuple[int, ...] | None]:
    """Returns the labels and the images' shape. A pipe would be too slow for the pixels."""
    batch = job()
    if (images := batch.pop("images", None)) is None:
        return batch, None
    _buffers[buffer_index][: images.size] = images.ravel()
    return batch, images.shape


class BatchLoader:
    """It forks, so it must be created before JAX first computes anything."""

    def __init__(self, worker_count: int) -> None:
        self._depth = 2 * worker_count + 4
        _buffers[:] = [
            np.frombuffer(mmap.mmap(-1, MAX_IMAGE_BYTES), "u1") for _ in range(self._depth)
        ]
        cv2.setNumThreads(0)
        self._processes = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"))
        self._processes.submit(int).result()  # the first job starts them all
        self._threads = ThreadPoolExecutor(self._depth)

    def _load(self, job: Callable[[], Batch], buffer_index: int) -> Batch:
        batch, shape = self._processes.submit(_run_job, job, buffer_index).result()
        if shape:
            images = _buffers[buffer_index][: np.prod(shape)].reshape(shape)
            batch["images"] = images.copy() if jax.default_backend() == "cpu" else images
        return jax.block_until_ready(jax.device_put(batch))

    def load_batches(self, jobs: Iterable[Callable[[], Batch]]) -> Iterator[Batch]:
        """Yields each picklable job's batch, in order. Only one iterator may be open at once."""
        pending: deque[Future] = deque()
        try:
            for index, job in enumerate(jobs):
                if len(pending) == self._depth:
                    yield pending.popleft().result()
                pending.append(self._threads.submit(self._load, job, index % self._depth))
            while pending:
                yield pending.popleft().result()
        finally:
            wait(pending)
