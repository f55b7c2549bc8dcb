"""A Kafka producer that outlasts a fork and a fatal error, either of which ends librdkafka's."""

import contextlib
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaException, Producer

from monolith_streaming.errors import StreamError

TUNING = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    "linger.ms": 20,
    "queue.buffering.max.kbytes": 64 << 10,
    "queue.buffering.max.messages": 1_000_000,
    "partitioner": "murmur2_random",  # That of Java's client.
}
_RENEW_SECONDS = 1  # The cause of a fatal error, such as a missing right, may last.
_producers: weakref.WeakSet["RenewingProducer"] = weakref.WeakSet()


class RenewingProducer:
    """Threads may share it. Each record's `on_delivery` hears of its loss, in the process that
    gave it."""

    def __init__(self, settings: Mapping[str, Any]):
        self._settings = dict(settings)
        self._lock = threading.Lock()
        self._renew_at, self._fault = 0.0, ""
        self._client: Any = self._connect()  # None from a fault until the next one is made.
        _producers.add(self)

    def produce(self, topic: str, record: bytes, key: bytes | None, on_delivery: Callable) -> None:
        """Raises BufferError or KafkaException if it does not take the record."""
        self.poll(0)
        if (client := self._renewed()) is None:
            raise KafkaException(self._fault)
        client.produce(topic, record, key, on_delivery=on_delivery)

    def poll(self, seconds: float) -> None:
        if (client := self._client) is not None:
            with self._outlasting_a_fatal_error(client):
                client.poll(seconds)

    def flush(self, seconds: float) -> bool:
        """Whether no record is left under way."""
        if (client := self._client) is not None:
            with self._outlasting_a_fatal_error(client):
                return not client.flush(seconds)
        return True

    def purge(self) -> None:
        if (client := self._client) is not None:
            client.purge()
            self.flush(0)

    @contextlib.contextmanager
    def _outlasting_a_fatal_error(self, client: Any) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:  # Which it is raised as, once.
            with self._lock:
                self._give_up(error.args[0].str())
            client.purge()
            client.flush(0)

    def _renewed(self) -> Any:
        with self._lock:
            if self._client is None and time.monotonic() >= self._renew_at:
                try:
                    self._client = self._connect()
                except Exception as error:  # A user's `oauth_cb` may raise anything.
                    self._give_up(str(error))
            return self._client

    def _give_up(self, fault: str) -> None:
        self._client, self._fault, self._renew_at = None, fault, time.monotonic() + _RENEW_SECONDS

    def _connect(self) -> Any:
        try:
            # With no token to be had, the client would wait for 10 s before it said so.
            if get_token := self._settings.get("oauth_cb"):
                get_token(self._settings.get("sasl.oauthbearer.config"))
            return Producer(self._settings)
        except KafkaException as error:
            raise StreamError(f"Kafka's settings are wrong: {error.args[0].str()}") from None

    def _leave_parents_client(self) -> None:
        """Its threads are gone, and to destroy it would wait for them: it is never freed."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._client))
        self._client, self._lock, self._renew_at = None, threading.Lock(), 0.0


def _after_fork() -> None:
    for producer in _producers:
        producer._leave_parents_client()


os.register_at_fork(after_in_child=_after_fork)
