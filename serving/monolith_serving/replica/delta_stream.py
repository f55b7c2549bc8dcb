"""The serving end of the stream from one training shard."""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from monolith_ps.sync_pb2 import Cursor, Delta, FollowRequest, Greeting
from monolith_ps.sync_pb2_grpc import SyncStub

from monolith_base.background import PeriodicTask
from monolith_base.errors import ClusterError
from monolith_base.network import Network, describe_failure
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_serving.replica.replica import Replica, SyncPosition

_RETRY_SECONDS = 0.25
_GREETING_SECONDS = 15


class DeltaStream:
    """Applies deltas on a thread, and after any fault follows again from the last whole one.

    A delta has rows as they are, not differences, so applying a part of one twice does no harm.
    `place` is the training shard's (index, count), and `replica_for` may refuse its model. If the
    replica has exactly the rows of a `snapshot`, it asks only for what came after.
    """

    def __init__(
        self,
        address: str,
        network: Network,
        place: tuple[int, int],
        slices: range,
        replica_for: Callable[[ModelIdentity], Replica],
        snapshot: int = 0,
    ):
        self.is_live = self.has_changed_rows = False
        self.failure: str | None = None
        self.received_bytes = 0
        self._place = place
        self._slices = slices
        self._replica_for = replica_for
        self._snapshot = snapshot
        self._cursor = Cursor()
        self._channel = network.connect(address)
        self._following = PeriodicTask(
            self._follow, _RETRY_SECONDS, f"sync from {address}", delay=0
        )

    def stop(self) -> None:
        self._following.stop(interrupt=self._channel.close)

    def _follow(self) -> None:
        request = FollowRequest(
            cursor=self._cursor,
            first_slice=self._slices.start,
            end_slice=self._slices.stop,
            snapshot=0 if self.has_changed_rows else self._snapshot,
        )
        deltas = SyncStub(self._channel).Follow(request)
        try:
            if greeting := self._greeting_of(deltas):
                self._apply(deltas, greeting, self._accept(greeting))
        except grpc.RpcError as error:
            self.failure = describe_failure(error)
            raise ConnectionError(self.failure) from None
        except Exception as error:
            self.failure = str(error)
            raise
        finally:
            self.is_live = False
            deltas.cancel()

    def _greeting_of(self, call: Any) -> Greeting | None:
        """A server that is stopping may take a call and never answer, so a silent one is made anew.

        That is no failure: a shard is also silent until it has something to send.
        """
        patience = threading.Timer(_GREETING_SECONDS, call.cancel)
        patience.start()
        try:
            return next((delta.greeting for delta in call), None)
        except grpc.RpcError:
            if not call.cancelled():
                raise
            self._channel.renew()
            return None
        finally:
            patience.cancel()

    def _accept(self, greeting: Greeting) -> Replica:
        if (theirs := (greeting.shard, greeting.shards)) != self._place:
            raise ClusterError("it is shard {} of {}, not {} of {}".format(*theirs, *self._place))
        replica = self._replica_for(ModelIdentity.of_message(greeting))
        replica.max_rollbacks = max(replica.max_rollbacks, greeting.rollbacks)
        return replica

    def _apply(self, deltas: Iterator[Delta], greeting: Greeting, replica: Replica) -> None:
        checked = self._checked(deltas, greeting, replica)
        for first in checked:
            rest: list[Delta] = []
            replica.tables.load(self._chunks(itertools.chain([first], checked), rest), self._slices)
            end, dense = rest[-1].end, b"".join(delta.dense.data for delta in rest)
            position = SyncPosition(greeting.rollbacks, end.snapshot, end.time)
            replica.advance(self._slices, position, dense)
            self._cursor = end.cursor

    def _checked(
        self, deltas: Iterator[Delta], greeting: Greeting, replica: Replica
    ) -> Iterator[Delta]:
        for number, delta in enumerate(deltas, start=1):
            if delta.number != number:
                raise ClusterError(f"message {delta.number} came in the place of {number}")
            if greeting.rollbacks < replica.max_rollbacks:
                raise ClusterError("it has yet to roll back")
            self.is_live, self.failure = True, None
            yield delta

    def _chunks(self, messages: Iterator[Delta], rest: list[Delta]) -> Iterator[bytes]:
        """One delta's rows. Its other messages go to `rest`, and its end last."""
        fragments = []
        for message in messages:
            if not message.HasField("rows"):
                self.received_bytes += len(message.dense.data)
                rest.append(message)
                if message.HasField("end"):
                    return
                continue
            fragments.append(message.rows.data)
            self.received_bytes += len(fragments[-1])
            if message.rows.is_last:
                self.has_changed_rows = True
                yield b"".join(fragments)
                fragments = []
        raise ConnectionError("the stream has ended within a delta")
