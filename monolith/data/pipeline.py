"""Runs the stages before the training step ahead of it, each on its own thread."""

import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Self, TypeVar

T = TypeVar("T")
U = TypeVar("U")

# How soon a stage that waits on a queue notices that it is to stop.
_POLL_SECONDS = 0.05


class Pipeline:
    """Each stage holds up to `depth` finished items. With depth 0 all runs on the caller's thread.

    Items keep their order, and an error reaches the caller after the items that came before it.
    Leaving the `with` block stops the stages that are still running.
    """

    def __init__(self, depth: int):
        self.depth = depth
        # What each stage spent on its own work, without its waits for others.
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._nested = threading.local()
        self._threads: list[threading.Thread] = []
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        while self._threads:
            self._threads.pop().join()

    def stage(self, name: str, items: Iterable[T]) -> Iterator[T]:
        timed = self._timed(name, items)
        if not self.depth:
            return timed
        return self._timed("waiting", self._ahead(timed))

    def map(self, name: str, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        return self.stage(name, map(function, items))

    def _timed(self, name: str, items: Iterable[T]) -> Iterator[T]:
        iterator, end = iter(items), object()
        while True:
            outer, self._nested.seconds = getattr(self._nested, "seconds", 0.0), 0.0
            started = time.perf_counter()
            item = next(iterator, end)
            elapsed = time.perf_counter() - started
            self.seconds[name] += elapsed - self._nested.seconds
            self._nested.seconds = outer + elapsed
            if item is end:
                return
            yield item  # type: ignore[misc]

    def _ahead(self, items: Iterator[T]) -> Iterator[T]:
        finished: queue.Queue = queue.Queue(self.depth)
        abandoned = threading.Event()

        def offer(item: T | None, error: BaseException | None = None) -> bool:
            while not (abandoned.is_set() or self._stopped):
                with contextlib.suppress(queue.Full):
                    finished.put((item, error), timeout=_POLL_SECONDS)
                    return True
            return False

        def produce() -> None:
            try:
                if all(map(offer, items)):
                    offer(None, StopIteration())
            except BaseException as error:
                offer(None, error)

        thread = threading.Thread(target=produce, daemon=True)
        thread.start()
        self._threads.append(thread)
        try:
            while not self._stopped:
                try:
                    item, error = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                if isinstance(error, StopIteration):
                    return
                if error:
                    raise error
                yield item
            raise CancelledError
        finally:
            abandoned.set()
