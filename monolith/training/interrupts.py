"""Lets Ctrl-C and SIGTERM stop training between two steps, where it can be saved."""

import contextlib
import faulthandler
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int):
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


class Interrupts:
    """Within its `with` block either signal raises `Interrupted`, once, and never inside `held`."""

    def __init__(self, on_signal: Callable[[], None]):
        self._on_signal = on_signal  # Called at once, even while held.
        self._received: int | None = None
        self._raised = False
        self._holds = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            _give_signals_their_own_stack()
            self._previous = {
                s: signal.signal(s, self._receive) for s in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
        self._raise_if_due()

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        self._on_signal()
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._received and not self._holds and not self._raised:
            self._raised = True
            raise Interrupted(self._received)


def _give_signals_their_own_stack() -> None:
    """TensorFlow 2.21's matrix kernels point the stack at the heap, where a signal's frame would
    overwrite other data (oneDNN issue 4845). The stack that faulthandler sets up outlasts it."""
    if not faulthandler.is_enabled():
        faulthandler.enable(2)
        faulthandler.disable()
