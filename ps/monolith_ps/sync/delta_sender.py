"""The training side of delta sync. sync.proto has the protocol."""

import collections
import dataclasses
import functools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from monolith_base import telemetry
from monolith_ops.core import CoreError
from monolith_ops.table_set import TableSet
from monolith_ops.table_spec import overlap, slices_of
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.sync_pb2 import Cursor, Delta, End, FollowRequest, Fragment, Greeting
from monolith_ps.sync_pb2_grpc import add_SyncServicer_to_server

FRAGMENT_BYTES = 1 << 20
MAX_REPLICAS = 64
# Small, since a lookup may wait for as long as a replica takes to apply one.
_CHUNK_BYTES = 256 << 10
# A replica that comes back within this time gets only what it has missed.
_RETURN_SECONDS = 600
_POLL_SECONDS = 0.25


@dataclasses.dataclass(frozen=True)
class Publication:
    """What a shard has published."""

    model: ModelIdentity
    rollbacks: int = 0
    snapshot: int = 0  # It has all that this one has.
    dense: bytes = b""
    sequence: int = 0
    time: float = 0.0


class _Ended(Exception):
    pass


class DeltaSender:
    """Pushes a shard's changes to each replica that follows it.

    Each stream has its own thread and cursor, and holds one chunk at a time. So `publish` waits for
    no replica, and a slow one just gets fewer, larger deltas.
    """

    def __init__(self, tables: TableSet, shard: int = 0, shards: int = 1):
        self.may_send: Callable[[], bool] = lambda: True
        self.on_unfit_rows: Callable[[str], object] = lambda cause: None
        # The tables' cursor from just before a snapshot was written, or 0 if that is unknown.
        self.cursor_of_snapshot: Callable[[int], int] = lambda number: 0
        self.tables = tables
        self._place = {"shard": shard, "shards": shards}
        self._incarnation = uuid.uuid4().hex
        self._changed = threading.Condition()
        self._publication: Publication | None = None
        self._is_closed = False
        self._cursors: dict[object, int] = {}
        self._departed = collections.deque[tuple[int, float]](maxlen=MAX_REPLICAS)

    @property
    def service(self) -> dict[str, Callable]:
        """For a `Server`, which needs MAX_REPLICAS threads for it."""
        return {"monolith.sync.v1.Sync": functools.partial(add_SyncServicer_to_server, self)}

    def publish(self, publication: Publication) -> Publication:
        """Sends all changes so far. Returns the publication with its sequence and time."""
        with self._changed:
            now = time.time()
            needed = [cursor for cursor, left in self._departed if now - left < _RETURN_SECONDS]
            needed += [
                *self._cursors.values(),
                self._publication.sequence if self._publication else 0,
            ]
            sequence = self.tables.seal(min(needed), reader="sync")
            self._publication = dataclasses.replace(publication, sequence=sequence, time=now)
            self._changed.notify_all()
            return self._publication

    def close(self, timeout: float = 0) -> None:
        """Ends the streams, once they have sent what was published or `timeout` seconds pass."""
        with self._changed:
            last = self._publication.sequence if self._publication else 0
            self._changed.wait_for(lambda: set(self._cursors.values()) <= {last}, timeout)
            self._is_closed = True
            self._changed.notify_all()

    def Follow(self, request: FollowRequest, context: grpc.ServicerContext) -> Iterator[Delta]:
        slices = overlap(range(request.first_slice, request.end_slice), slices_of(**self._place))
        if not slices:
            place = "this is training shard {shard} of {shards}".format(**self._place)
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"{place}, with none of those slices")
        with self._changed:
            if len(self._cursors) >= MAX_REPLICAS:
                cause = f"a shard feeds at most {MAX_REPLICAS} replicas"
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
            theirs, last = request.cursor, self._publication.sequence if self._publication else 0
            is_ours = theirs.incarnation == self._incarnation and 0 < theirs.sequence <= last
            cursor = theirs.sequence if is_ours else self.cursor_of_snapshot(request.snapshot)
            self._cursors[context] = cursor
        try:
            with telemetry.SYNC_REPLICAS.track_inprogress():
                for number, content in enumerate(self._stream(slices, context)):
                    yield Delta(number=number, **content)
        except _Ended:
            return
        except CoreError as error:
            self.on_unfit_rows(str(error))
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        finally:
            with self._changed:
                if cursor := self._cursors.pop(context):
                    self._departed.append((cursor, time.time()))
                self._changed.notify_all()

    def _stream(self, slices: range, context: grpc.ServicerContext) -> Iterator[dict[str, Any]]:
        publication, cursor = self._wait_for_publication(0, context), self._cursors[context]
        model, sent_dense = publication.model, None
        yield {
            "greeting": Greeting(**model.fields(), rollbacks=publication.rollbacks, **self._place)
        }
        publication = self._wait_for_publication(cursor - 1, context)  # A snapshot may be later.
        while True:
            for chunk in self.tables.chunks(cursor, False, slices, _CHUNK_BYTES):
                # A chunk has its rows as they are now, which may be after a hold began.
                self._wait_for_publication(0, context)
                yield from ({"rows": fragment} for fragment in _fragments(chunk))
            if slices.start == 0 and publication.dense is not sent_dense:
                yield from ({"dense": fragment} for fragment in _fragments(publication.dense))
            cursor, sent_dense = publication.sequence, publication.dense
            reached = Cursor(incarnation=self._incarnation, sequence=cursor)
            yield {"end": End(cursor=reached, time=publication.time, snapshot=publication.snapshot)}
            with self._changed:
                self._cursors[context] = cursor
                self._changed.notify_all()
            publication = self._wait_for_publication(cursor, context)

    def _wait_for_publication(self, after: int, context: grpc.ServicerContext) -> Publication:
        with self._changed:
            while context.is_active() and not self._is_closed:
                if self._publication and self._publication.sequence > after and self.may_send():
                    return self._publication
                self._changed.wait(_POLL_SECONDS)
        raise _Ended


def _fragments(data: bytes) -> Iterator[Fragment]:
    telemetry.SYNC_BYTES.inc(len(data))
    for start in range(0, len(data), FRAGMENT_BYTES):
        end = start + FRAGMENT_BYTES
        yield Fragment(data=data[start:end], is_last=end >= len(data))
