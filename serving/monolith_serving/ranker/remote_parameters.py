"""A model's rows and weights, as a ranker gets them from serving shards."""

import threading
import time
from typing import Any

import grpc
import numpy as np

from monolith_base.background import PeriodicTask
from monolith_base.network import Refusal
from monolith_ps.protocol.id_lists import IdList, PartitionedIds
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_serving.lookup_pb2 import NearestRequest, ReadRequest, WeightsRequest
from monolith_serving.ranker.replica_pool import POLL_SECONDS, ReplicaPool, ShardReplicas
from monolith_serving.replica.replica import Weights
from monolith_serving.retrieval.index import best_of

_TIMEOUT_SECONDS = 60


class RemoteParameters:
    def __init__(self, model: ModelIdentity, pool: ReplicaPool):
        self.weights = Weights([])
        self._model = model
        self._dims = list(model.dims.values())
        self._pool = pool
        self._lock = threading.Lock()
        self._fetching = PeriodicTask(self.fetch_weights, POLL_SECONDS / 5, str(model), delay=0)

    @property
    def is_ready(self) -> bool:
        return bool(self.weights.encoded and self._pool.shards_of(self._model.run))

    @property
    def outage(self) -> str | None:
        shards = self._pool.shards_of(self._model.run)
        if self.is_ready and all(any(replica.answers for replica, _ in h) for h in shards):
            return None
        return f"{self._model} needs a replica of each shard, and {self._pool.describe_replicas()}"

    @property
    def age(self) -> float:
        """Of the oldest replica."""
        shards = self._pool.shards_of(self._model.run)
        return max((model.age_seconds for held in shards for _, model in held), default=0.0)

    def close(self) -> None:
        self._fetching.stop()

    def read(self, ids: Any, splits: Any, deadline: float | None = None) -> np.ndarray:
        """`deadline` is by `time.monotonic`."""
        shards, ids = self._shards(), np.asarray(ids)
        whole = IdList(ids, np.asarray(splits), counts=ids)  # A read counts nothing.
        cut = PartitionedIds.by_shard(whole, len(shards), self._dims) if len(shards) > 1 else None
        requests = [
            ReadRequest(run=self._model.run, ids=ids.tobytes(), counts=np.diff(splits).tolist())
            for ids, splits, _ in (cut.parts if cut else [whole])
        ]
        deadline = deadline or time.monotonic() + _TIMEOUT_SECONDS
        replies = self._pool.ask_each(shards, "Read", requests, deadline)
        rows = [np.frombuffer(reply.rows, np.float32) for reply in replies]
        return cut.sum(rows) if cut else rows[0]

    def nearest(
        self, queries: np.ndarray, count: int, deadline: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each shard searches its own items."""
        shards, deadline = self._shards(), deadline or time.monotonic() + _TIMEOUT_SECONDS
        request = NearestRequest(run=self._model.run, queries=queries.tobytes(), count=count)
        replies = self._pool.ask_each(shards, "Nearest", [request] * len(shards), deadline)
        ids = np.hstack([np.frombuffer(r.ids, np.int64).reshape(len(queries), -1) for r in replies])
        scores = np.hstack(
            [np.frombuffer(r.scores, "f").reshape(len(queries), -1) for r in replies]
        )
        return best_of(ids, scores, min(count, ids.shape[1])) if ids.size else (ids, scores)

    def fetch_weights(self) -> None:
        """Only ever later ones, whichever replica has them."""
        with self._lock:
            own, run = (self.weights.rollbacks, self.weights.time), self._model.run
            replicas = next(iter(self._pool.shards_of(run)), [])
            ahead = [(p, m) for p, m in replicas if p.is_up and (m.rollbacks, m.weights_time) > own]
            if not ahead:
                return
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            (reply,) = self._pool.ask_each([ahead], "Weights", [WeightsRequest(run=run)], deadline)
            if (reply.rollbacks, reply.time) > own:
                arrays = named_tensors.decode(reply.weights)
                self.weights = Weights.of(arrays, reply.rollbacks, reply.time)

    def _shards(self) -> list[ShardReplicas]:
        if not (shards := self._pool.shards_of(self._model.run)):
            raise Refusal(grpc.StatusCode.UNAVAILABLE, f"a shard of {self._model} has no replica")
        return shards
