"""Doing the next piece of work while the last is being used."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

Item = TypeVar("Item")

_END: Any = object()


class Ahead(Generic[Item]):
    """Iterates in a thread of its own, at most `count` items ahead, from the moment it is made.

    An error is raised where it occurred. Close it before whatever the items are read from.
    """

    def __init__(self, items: Iterable[Item], count: int) -> None:
        self._items, self._thread = iter(items), ThreadPoolExecutor(1, "bcn")
        self._coming = deque(self._thread.submit(next, self._items, _END) for _ in range(count))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        self._coming.append(self._thread.submit(next, self._items, _END))
        if (item := self._coming.popleft().result()) is _END:
            raise StopIteration
        return item

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if isinstance(self._items, Generator):
            self._items.close()


def started_early(
    streams: Iterable[Iterable[Item]], early: int, count: int
) -> Generator[Iterator[Item], None, None]:
    """Each stream as an `Ahead` by `count`, while the next `early` ones are already running."""
    running: deque[Ahead[Item]] = deque()
    waiting = (Ahead(stream, count) for stream in streams)
    try:
        while True:
            while len(running) <= early and (started := next(waiting, None)):
                running.append(started)
            if not running:
                return
            yield running[0]
            running.popleft().close()
    finally:
        for started in running:
            started.close()
