"""The serving side of delta sync."""

import threading
from typing import Self

import grpc
from monolith_ps.sync_pb2 import Cursor, FollowRequest
from monolith_ps.sync_pb2_grpc import SyncStub

from monolith_ps import named_tensors
from monolith_serving.replica import Replica


class Follower:
    """Applies a training shard's deltas to a replica, on a thread, while the replica is read.

    Pass the `cursor` of the replica's last follower to get only what it has missed.
    """

    def __init__(self, replica: Replica, address: str, cursor: Cursor | None = None):
        self.cursor = cursor or Cursor()
        self.received_bytes = 0
        self._replica = replica
        self._address = address
        self._sequence = 0
        self._error: Exception | None = None
        self._advanced = threading.Condition()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._channel = grpc.insecure_channel(self._address, [("grpc.enable_http_proxy", 0)])
        self._deltas = SyncStub(self._channel).Follow(FollowRequest(cursor=self.cursor))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
        self._thread.join()

    def wait_for(self, sequence: int) -> None:
        """Returns once this stream has brought all that was published under `sequence`."""
        with self._advanced:
            self._advanced.wait_for(lambda: self._sequence >= sequence or self._error)
            if self._sequence < sequence:
                raise ConnectionError(f"sync from {self._address} ended: {self._error}")

    def _follow(self) -> None:
        try:
            self._apply_deltas()
            raise ConnectionError("the shard closed the stream")
        except Exception as error:
            with self._advanced:
                self._error = error
                self._advanced.notify_all()

    def _apply_deltas(self) -> None:
        fragments = []
        for delta in self._deltas:
            self.received_bytes += delta.ByteSize()
            content = delta.WhichOneof("content")
            if content == "end":
                with self._advanced:
                    self.cursor, self._sequence = delta.end, delta.end.sequence
                    self._advanced.notify_all()
                continue
            fragment = delta.rows if content == "rows" else delta.dense
            fragments.append(fragment.data)
            if fragment.is_last:
                data, fragments = b"".join(fragments), []
                if content == "rows":
                    self._replica.tables.load_chunk(data)
                else:
                    self._replica.set_weights(named_tensors.decode(data))
