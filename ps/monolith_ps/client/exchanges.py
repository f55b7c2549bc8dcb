"""A worker's pulls and pushes, with one round trip to each shard for a step.

A push waits for the next pull, and travels with it. With a pull that is made ahead, the round trip
runs while the worker computes the step before.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import grpc
import numpy as np

from monolith_ops.rpc import Router
from monolith_ps.client.connections import Connections, ShardConnection
from monolith_ps.protocol.cluster_spec import ClusterSpec
from monolith_ps.protocol.id_lists import IdList
from monolith_ps.protocol.step_barrier import pull_tick, push_tick
from monolith_ps.shard_pb2 import ExchangeRequest

_FAILURES = grpc.RpcError, grpc.FutureCancelledError, ValueError  # The last: a closed channel.


class Pull(NamedTuple):
    ids: IdList
    step: int  # 0 only reads.
    time: int | None = None


class Pulled(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # The bytes of all the tower's variables.
    version: int


class _Part(NamedTuple):
    """A push or a pull."""

    pieces: list[list[Any]]  # Of each shard's request.
    tick: int  # That the worker has passed once it is answered.


class _RoundTrip(NamedTuple):
    requests: list[bytes]
    calls: list[Any]  # A future for each shard, or None if its call is yet to be made.
    tick: int


class Exchanges:
    """Steps go by way of any `aggregators`, which are the Exchange calls of relays, by shard."""

    def __init__(self, spec: ClusterSpec, worker: int, connections: Connections, weight_bytes: int):
        self.aggregators: Mapping[int, Any] = {}
        self.must_expire = False
        self._router = Router(spec.dims, spec.shards, spec.wire)
        self._worker, self._connections, self._weight_bytes = worker, connections, weight_bytes
        self._push: _Part | None = None
        self._under_way: _RoundTrip | None = None

    def pull(self, pull: Pull, upcoming: Pull | None = None) -> Pulled:
        """The next call must be for `upcoming`, if there is one."""
        trip, self._under_way = self._under_way or self._send(pull), None
        replies = self._receive(trip)
        if upcoming:
            self._under_way = self._send(upcoming, is_ahead=True)
        else:
            self.flush()
        ids, splits, _ = pull.ids
        return Pulled(*self._router.read_replies(ids, splits, replies, self._weight_bytes))

    def push(
        self, ids: IdList, gradients: np.ndarray, step: int, fields: Sequence[dict[str, Any]]
    ) -> None:
        """`fields` are the rest of each shard's PushRequest."""
        arrays = self._router.pushes(ids.ids, ids.splits, gradients)
        rests = [
            ExchangeRequest(push={"shard": shard, "workers": [self._worker], "step": step, **own})
            for shard, own in enumerate(fields)
        ]
        self._push = _part(arrays, rests, push_tick(step))

    def flush(self) -> None:
        """Returns once the shards have applied the last push."""
        if self._push:
            self._receive(self._send(None))

    def abandon(self) -> None:
        """After a step that failed."""
        self._push = self._under_way = None

    def _send(self, pull: Pull | None, is_ahead: bool = False) -> _RoundTrip:
        parts = list(filter(None, [self._push, pull and self._pull_part(pull, is_ahead)]))
        self._push, shards = None, self._connections.shards
        requests = [b"".join(b for part in parts for b in part.pieces[s.index]) for s in shards]
        tick = max(part.tick for part in parts)
        # All at once, since a shard may wait for other workers, who wait for another shard.
        calls = [
            self._begin(shard, request, tick, must_begin=is_ahead or shard.index > 0)
            for shard, request in zip(shards, requests, strict=True)
        ]
        return _RoundTrip(requests, calls, tick)

    def _pull_part(self, pull: Pull, is_ahead: bool) -> _Part:
        fields: dict[str, Any] = {"workers": [self._worker], "step": pull.step, "time": pull.time}
        if pull.step:
            fields |= {"expire": self.must_expire, "is_ahead": is_ahead}
            self.must_expire = False
        arrays = self._router.pulls(*pull.ids)
        rests = [ExchangeRequest(pull={"shard": n, **fields}) for n in range(len(arrays))]
        return _part(arrays, rests, 0 if is_ahead else pull_tick(pull.step))

    def _begin(self, shard: ShardConnection, request: bytes, tick: int, must_begin: bool) -> Any:
        """A call that the worker would wait for at once is cheaper without a future."""
        with contextlib.suppress(*_FAILURES):
            if tick and (aggregator := self.aggregators.get(shard.index)):
                return aggregator.future(request, timeout=self._connections.deadline)
            if must_begin:
                return shard.stub.Exchange.future(request)
        return None

    def _receive(self, trip: _RoundTrip) -> list[bytes]:
        replies = []
        for shard, request, call in zip(
            self._connections.shards, trip.requests, trip.calls, strict=True
        ):
            reply = None
            with contextlib.suppress(*_FAILURES):
                reply = call.result() if call else None
            if reply is None:
                reply = self._connections.call(shard, "Exchange", request)
            shard.passed = max(shard.passed, trip.tick)
            replies.append(reply)
        return replies


def _part(arrays: Sequence[np.ndarray], rests: Sequence[ExchangeRequest], tick: int) -> _Part:
    pairs = zip(arrays, rests, strict=True)
    return _Part([[own, rest.SerializeToString()] for own, rest in pairs], tick)
