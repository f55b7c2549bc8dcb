"""A gRPC channel that finds a restarted Pod within seconds.

While a name does not resolve, gRPC's resolver waits ever longer between tries, up to 2 minutes, and
no option changes that. A new channel has a new resolver.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import grpc

_RENEW_SECONDS = 5


class RenewingChannel:
    """Stubs take it as a `grpc.Channel`. It opens another once its calls have failed for long."""

    def __init__(self, open_channel: Callable[[], grpc.Channel]):
        self.current = open_channel()
        self._open = open_channel
        self._previous: grpc.Channel | None = None  # A thread may be about to call on it.
        self._failing_since: float | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def unary_unary(self, *arguments: Any, **named: Any) -> "_Method":
        return _Method(self, lambda channel: channel.unary_unary(*arguments, **named))

    def unary_stream(self, *arguments: Any, **named: Any) -> Callable[..., Any]:
        return _Method(self, lambda channel: channel.unary_stream(*arguments, **named)).stream

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for channel in filter(None, (self._previous, self.current)):
            channel.close()

    def note(self, status: grpc.StatusCode) -> None:
        """Of a call that has ended."""
        if status != grpc.StatusCode.UNAVAILABLE:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = time.monotonic()

    def renew_if_failing(self) -> None:
        with self._lock:
            since = self._failing_since
            if since is None or time.monotonic() - since < _RENEW_SECONDS:
                return
            self._failing_since = None  # Of several threads, one renews.
        self.renew()

    def renew(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            stale, self._previous, self.current = self._previous, self.current, self._open()
        if stale:
            stale.close()


class _Method:
    def __init__(self, channel: RenewingChannel, bind: Callable[[grpc.Channel], Any]):
        self._channel, self._bind = channel, functools.lru_cache(1)(bind)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        try:
            reply = self._bound()(*arguments, **named)
        except grpc.RpcError as error:
            self._channel.note(error.code())
            raise
        self._channel.note(grpc.StatusCode.OK)
        return reply

    def future(self, *arguments: Any, **named: Any) -> Any:
        return self._watched(self._bound().future(*arguments, **named))

    def stream(self, *arguments: Any, **named: Any) -> Any:
        return self._watched(self._bound()(*arguments, **named))

    def _watched(self, call: Any) -> Any:
        call.add_done_callback(lambda ended: self._channel.note(ended.code()))
        return call

    def _bound(self) -> Any:
        self._channel.renew_if_failing()
        return self._bind(self._channel.current)
