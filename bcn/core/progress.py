"""Progress with the time left: a bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Self, TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")

LOG_INTERVAL_S = 20.0


class Progress:
    """Use as `with Progress("Training", total) as progress: progress.update(done, note)`."""

    def __init__(self, title: str, total: int | None, done: int = 0) -> None:
        self._title, self._total = title, total
        self._first: tuple[int, float] | None = None
        self._console = Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("{task.fields[note]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(title, total=total, completed=done, note="")
        self._logged_s = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def update(self, done: int, note: str = "") -> None:
        self._bar.update(self._task, completed=done, note=note)
        now_s = time.monotonic()
        # The first item includes compiling, so the pace is measured from its end.
        self._first = self._first or (done, now_s)
        if self._console.is_terminal or now_s - self._logged_s < LOG_INTERVAL_S:
            return
        self._logged_s = now_s
        line = f"{self._title}: {done}"
        if self._total and done > self._first[0]:
            each_s = (now_s - self._first[1]) / (done - self._first[0])
            line += f"/{self._total}, {timedelta(seconds=int(each_s * (self._total - done)))} left"
        self._console.out(f"{line}  {note}".rstrip(), highlight=False)


def track(items: Iterable[Item], title: str, total: int | None) -> Iterator[Item]:
    with Progress(title, total) as progress:
        for done, item in enumerate(items, start=1):
            yield item
            progress.update(done)
