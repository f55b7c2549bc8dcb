"""Bounds the requests that a ranker scores at once, and with them its memory.

A request counts as small until some part of it proves large. From then on it needs one of a few
places, so no mix of requests takes more than many small ones and a few of the largest.
"""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator

import grpc
import pyarrow as pa

from monolith_base.network import Refusal

# Past any of these a request is large. At all of them it takes about 40 MiB.
SMALL_BODY_BYTES = 256 << 10
SMALL_VALUES = 256 << 10
SMALL_VECTOR_BYTES = 8 << 20
_REQUESTS_PER_LARGE = 16

# Returns once the request may take the memory of a large one.
Enlarge = Callable[[], None]


class Admission:
    def __init__(self, max_requests: int):
        self.max_requests = max_requests
        self._max_large = max(2, max_requests // _REQUESTS_PER_LARGE)
        self._places = threading.Semaphore(max_requests)
        self._large_places = threading.Semaphore(self._max_large)

    @contextlib.contextmanager
    def admitted(self, deadline: float) -> Iterator[Enlarge]:
        """`deadline` is by `time.monotonic`."""
        if not self._places.acquire(blocking=False):
            raise _busy(f"{self.max_requests} requests")
        is_large = False

        def enlarge() -> None:
            nonlocal is_large
            is_large = is_large or self._large_places.acquire(timeout=deadline - time.monotonic())
            if not is_large:
                raise _busy(f"{self._max_large} large requests")

        try:
            yield enlarge
        finally:
            if is_large:
                return_free_memory()
                self._large_places.release()
            self._places.release()


def return_free_memory() -> None:
    """The allocators keep it by thread, and any thread may get the next large request."""
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)


def _busy(what: str) -> Refusal:
    cause = f"the ranker has {what} under way; try again"
    return Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
