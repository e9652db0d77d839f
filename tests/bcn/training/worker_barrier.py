"""An `Examples.augment` that shows how many workers run at once. It imports no TensorFlow."""

import os
import time

import numpy as np

TIMEOUT_S = 60


def count_concurrent_workers(loaded, rng, step_rng):
    """Block until `expected_count` workers have entered, and return the number that did."""
    directory, expected_count, parent_id = loaded
    deadline_s = time.monotonic() + TIMEOUT_S
    if os.getpid() != parent_id:
        (directory / str(os.getpid())).touch()
        while len(list(directory.iterdir())) < expected_count and time.monotonic() < deadline_s:
            time.sleep(0.01)
    return {"worker_count": np.array([len(list(directory.iterdir()))])}
