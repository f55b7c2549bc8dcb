"""A serving shard, behind lookup.proto."""

from collections.abc import Callable, Iterable
from typing import Any

import grpc
import numpy as np

from monolith_base.network import MAX_MESSAGE_BYTES, Refusal
from monolith_ops.rpc import Responder, run_of_read
from monolith_ps.protocol.handlers import handler, service_of
from monolith_ps.protocol.wire import require
from monolith_serving import lookup_pb2 as messages
from monolith_serving.replica.follower import Follower, ReplicaSettings
from monolith_serving.replica.replica import Replica

_MAX_QUERIES, _MAX_NEAREST = 256, 10_000


class LookupService:
    def __init__(self, settings: ReplicaSettings, followers: Callable[[], Iterable[Follower]]):
        self._shard, self._shards = settings.shard, settings.shards
        self._followers = followers

    @property
    def service(self) -> dict[str, Callable]:
        return service_of(self, messages.DESCRIPTOR.services_by_name["Lookup"], as_bytes=["Read"])

    def replicas(self) -> list[Replica]:
        """Those that are whole."""
        return [f.replica for f in self._followers() if f.replica and f.is_ready]

    @handler
    def Describe(self, request: messages.DescribeRequest, _: Any) -> messages.DescribeReply:
        models = [
            messages.Model(
                **replica.model.fields(),
                rollbacks=replica.reached.rollbacks,
                age_seconds=replica.age,
                weights_time=replica.weights.time,
            )
            for replica in self.replicas()
        ]
        return messages.DescribeReply(shard=self._shard, shards=self._shards, models=models)

    @handler
    def Read(self, request: bytes, _: Any) -> bytes:
        tables = self._find(run_of_read(request)).tables
        return Responder(tables, self._shard, self._shards, MAX_MESSAGE_BYTES).read(request)

    @handler
    def Weights(self, request: messages.WeightsRequest, _: Any) -> messages.WeightsReply:
        require(self._shard == 0, "only shard 0 has the tower's weights")
        _, encoded, rollbacks, time = self._find(request.run).weights
        return messages.WeightsReply(weights=encoded, time=time, rollbacks=rollbacks)

    @handler
    def Nearest(self, request: messages.NearestRequest, _: Any) -> messages.NearestReply:
        index = self._find(request.run).index
        require(index.dim, "that model does not recommend")
        count, rest = divmod(len(request.queries), 4 * index.dim)
        require(count <= _MAX_QUERIES and not rest, f"send up to {_MAX_QUERIES} whole vectors")
        require(request.count <= _MAX_NEAREST, f"ask for up to {_MAX_NEAREST:,} items")
        queries = np.frombuffer(request.queries, np.float32).reshape(count, index.dim)
        require(np.isfinite(queries).all(), "a vector is not finite")
        ids, scores = index.nearest(queries, request.count)
        return messages.NearestReply(ids=ids.tobytes(), scores=scores.tobytes())

    def _find(self, run: str) -> Replica:
        for replica in self.replicas():
            if replica.model.run == run:
                return replica
        raise Refusal(grpc.StatusCode.NOT_FOUND, f"run {run[:40]!r} is not here, or not yet whole")
