"""Work that goes on in the background."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from monolith_base.errors import ClusterError, InputError
from monolith_base.network import Refusal

_EXPECTED = (OSError, InputError, ClusterError, Refusal)
_WAKE_SECONDS = 0.2
_log = logging.getLogger("monolith")
T = TypeVar("T")


def result_of(work: futures.Future[T]) -> T:
    """Wakes now and then: a signal that lands on another thread, or just before a wait, does not
    end that wait, and its handler runs only once the main thread does."""
    while not work.done():
        futures.wait([work], _WAKE_SECONDS)
    return work.result()


class PeriodicTask:
    """Calls `work` every so many seconds, starting after `delay` or else that long.

    A failure does not end it. Each new one is logged under `purpose`, with its traceback if it
    is of no kind that we expect.
    """

    def __init__(
        self, work: Callable[[], object], seconds: float, purpose: str, delay: float | None = None
    ):
        self._stopped = threading.Event()
        arguments = work, seconds, purpose, seconds if delay is None else delay
        self._thread = threading.Thread(target=self._repeat, args=arguments, daemon=True)
        self._thread.start()

    def stop(self, interrupt: Callable[[], object] = lambda: None) -> None:
        """Waits for a call that is under way, after `interrupt` has made it return."""
        self._stopped.set()
        interrupt()
        self._thread.join()

    def _repeat(self, work: Callable, seconds: float, purpose: str, pause: float) -> None:
        last_failure = None
        while not self._stopped.wait(pause):
            started = time.monotonic()
            try:
                work()
                last_failure = None
            except Exception as error:
                if str(error) != last_failure and not self._stopped.is_set():
                    is_a_bug = not isinstance(error, _EXPECTED)
                    _log.warning("%s: %s", purpose, error, exc_info=is_a_bug)
                last_failure = str(error)
            pause = max(0, started + seconds - time.monotonic())
