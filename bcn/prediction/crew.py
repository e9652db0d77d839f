"""Sharing the looks at one source among the cores."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from bcn.core.cores import usable_cores
from bcn.prediction.estimation import Estimator
from bcn.prediction.model import Model

Result = TypeVar("Result")
Task = Callable[[Estimator, np.ndarray, Any], Result]


class Crew:
    """Runs methods of `Estimator` in threads, which end when it is dropped.

    Args:
        alone: Whether nothing else is computed meanwhile, so that a lone look may take every core.
    """

    def __init__(self, model: Model, detects: bool, alone: bool) -> None:
        self.estimator = Estimator(model.engine, model.info, detects)
        lone_engine = (alone and model.lone_engine) or model.engine
        self._lone_estimator = Estimator(lone_engine, model.info, detects)
        self._threads = ThreadPoolExecutor(usable_cores(), "bcn")

    def start(
        self, task: Task[Result], image: np.ndarray, items: Sequence[Any], alone: bool = True
    ) -> list[Future[Result]]:
        estimator = self._lone_estimator if alone and len(items) == 1 else self.estimator
        return [self._threads.submit(task, estimator, image, item) for item in items]

    def map(self, task: Task[Result], image: np.ndarray, items: Iterable[Any]) -> list[Result]:
        return [future.result() for future in self.start(task, image, list(items))]
