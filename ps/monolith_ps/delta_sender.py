"""The training side of delta sync. sync.proto has the protocol."""

import concurrent.futures
import threading
import uuid
from collections.abc import Iterator
from typing import Self

import grpc

from monolith_ps import named_tensors
from monolith_ps.store import Shard
from monolith_ps.sync_pb2 import Cursor, Delta, FollowRequest, Fragment
from monolith_ps.sync_pb2_grpc import SyncServicer, add_SyncServicer_to_server

FRAGMENT_BYTES = 1 << 20
MOST_REPLICAS = 64


class DeltaSender(SyncServicer):
    """Pushes a shard's changes to each replica that follows it, on a loopback port.

    Each stream has its own thread and cursor, so `publish` waits for no replica.
    """

    def __init__(self, shard: Shard, run: str):
        self._shard = shard
        self._run = run
        self._incarnation = uuid.uuid4().hex
        self._published = threading.Condition()
        self._sequence = 0
        self._dense = b""
        self._cursors: dict[object, int] = {}
        self._server = grpc.server(
            concurrent.futures.ThreadPoolExecutor(MOST_REPLICAS),
            options=[("grpc.max_receive_message_length", 4096)],
            maximum_concurrent_rpcs=MOST_REPLICAS,
        )
        add_SyncServicer_to_server(self, self._server)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(grace=None).wait()

    def publish(self) -> int:
        """Sends all changes so far. Returns the sequence that replicas will then have reached."""
        dense = named_tensors.encode(self._shard.dense.weights())
        with self._published:
            oldest = min(self._cursors.values(), default=self._sequence)
            self._sequence, self._dense = self._shard.tables.seal(oldest), dense
            self._published.notify_all()
            return self._sequence

    def Follow(self, request: FollowRequest, context: grpc.ServicerContext) -> Iterator[Delta]:
        theirs = request.cursor
        if theirs.run not in ("", self._run):
            context.abort(
                grpc.StatusCode.FAILED_PRECONDITION, "the replica holds another run's model"
            )
        is_ours = theirs.incarnation == self._incarnation and 0 < theirs.sequence <= self._sequence
        cursor = theirs.sequence if is_ours else 0
        context.add_callback(self._wake)
        try:
            while True:
                with self._published:
                    self._cursors[context] = cursor
                    while self._sequence <= cursor and context.is_active():
                        self._published.wait()
                    sequence, dense = self._sequence, self._dense
                if not context.is_active():
                    return
                for chunk in self._shard.tables.chunks(cursor, with_slots=False):
                    yield from (Delta(rows=fragment) for fragment in _fragments(chunk))
                yield from (Delta(dense=fragment) for fragment in _fragments(dense))
                cursor = sequence
                yield Delta(
                    end=Cursor(run=self._run, incarnation=self._incarnation, sequence=cursor)
                )
        finally:
            with self._published:
                self._cursors.pop(context, None)

    def _wake(self) -> None:
        with self._published:
            self._published.notify_all()


def _fragments(data: bytes) -> Iterator[Fragment]:
    for start in range(0, len(data), FRAGMENT_BYTES):
        end = start + FRAGMENT_BYTES
        yield Fragment(data=data[start:end], is_last=end >= len(data))
