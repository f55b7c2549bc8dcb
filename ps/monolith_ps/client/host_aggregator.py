"""RecIS's middle level: one request to a shard for all the workers of a host.

It only saves bytes. Whenever it cannot answer, each worker asks the shard itself.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import grpc

from monolith_ps import shard_pb2 as messages
from monolith_ps.protocol.handlers import handler
from monolith_ps.protocol.id_lists import PartitionedIds
from monolith_ps.protocol.merging import Update, merge_updates
from monolith_ps.protocol.requests import check_sender, decode_push, encode_push
from monolith_ps.protocol.step_barrier import StepBarrier, TryAgain, pull_tick, push_tick
from monolith_ps.protocol.wire import RowCodec, encode_ids
from monolith_ps.shard_pb2_grpc import ShardStub

# A neighbour that is later than this may be dead, or waiting at the shard already.
_TIMEOUT_SECONDS = 5


class HostAggregator:
    """It merges nothing until `regroup`."""

    def __init__(self, codec: RowCodec):
        self._codec = codec
        self.regroup([], {})

    def regroup(self, workers: Sequence[int], shards: Mapping[int, ShardStub]) -> None:
        """The host's `workers`, and the `shards` whose requests this one of them merges."""
        self._group = workers, {n: (stub, StepBarrier(workers)) for n, stub in shards.items()}

    @handler
    def Exchange(self, request: messages.ExchangeRequest, _: Any) -> messages.PullReply:
        if request.HasField("push"):
            self._push(request.push)
        return self._pull(request.pull) if request.HasField("pull") else messages.PullReply()

    @handler
    def Pull(self, request: messages.PullRequest, _: Any) -> messages.PullReply:
        return self._pull(request)

    @handler
    def Push(self, request: messages.PushRequest, _: Any) -> messages.PushReply:
        self._push(request)
        return messages.PushReply()

    def _pull(self, request: messages.PullRequest) -> messages.PullReply:
        def forward(shard: ShardStub, workers: list[int], pulls: list[Any]) -> list[Any]:
            parts = PartitionedIds.merged([ids for ids, _ in pulls], self._codec.dims)
            merged = messages.PullRequest(
                shard=request.shard,
                workers=workers,
                step=request.step,
                ids=encode_ids(parts.whole, with_counts=True),
                time=min((own.time for _, own in pulls if own.HasField("time")), default=None),
                expire=any(own.expire for _, own in pulls),
            )
            reply = _exchange(shard, pull=merged)
            weights, rows = reply.weights, self._codec.decode_rows(reply.rows, parts.whole)
            return [
                messages.PullReply(
                    rows=self._codec.encode_rows(own), weights=weights, version=reply.version
                )
                for own in parts.take(rows)
            ]

        ids = self._codec.decode_ids(request.ids, with_counts=True)
        return self._aggregate(request, pull_tick(request.step), (ids, request), forward)

    def _push(self, request: messages.PushRequest) -> None:
        def forward(shard: ShardStub, workers: list[int], updates: list[Update]) -> list[Any]:
            update = merge_updates(updates, self._codec.dims)
            merged = encode_push(update, self._codec, request.shard, workers, request.step)
            return [_exchange(shard, push=merged)] * len(updates)

        self._aggregate(
            request, push_tick(request.step), decode_push(request, self._codec), forward
        )

    def _aggregate(self, request: Any, tick: int, item: Any, forward: Callable) -> Any:
        workers, shards = self._group
        if request.shard not in shards or not set(request.workers) <= set(workers):
            raise TryAgain("this worker does not aggregate these requests")
        check_sender(request, workers)
        shard, barrier = shards[request.shard]

        def act(items: list[tuple[Sequence[int], Any]]) -> list[Any]:
            try:
                return forward(shard, [w for own, _ in items for w in own], [i for _, i in items])
            except (grpc.RpcError, ValueError):
                return [None] * len(items)

        limit = time.monotonic() + _TIMEOUT_SECONDS
        reply = barrier.together(
            request.workers, tick, (request.workers, item), act, lambda: time.monotonic() < limit
        )
        if reply is None:
            raise TryAgain("ask the shard")
        return reply


def _exchange(shard: ShardStub, **parts: Any) -> messages.PullReply:
    request = messages.ExchangeRequest(**parts).SerializeToString()
    return messages.PullReply.FromString(shard.Exchange(request))
