"""The whole tower's weights on shard 0, which sends them to serving."""

import contextlib
from collections.abc import Mapping, Sequence

import grpc
import numpy as np

from monolith_base.network import Network
from monolith_ps.protocol.tower_pieces import join_pieces
from monolith_ps.shard.hosted_tower import HostedTower
from monolith_ps.shard_pb2 import TowerRequest
from monolith_ps.shard_pb2_grpc import ShardStub
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.reader import DENSE, Snapshot

_TIMEOUT_SECONDS = 5


class TowerGatherer:
    def __init__(self, own: HostedTower, other_shards: Sequence[str], network: Network):
        self._own, self._other_shards, self._network = own, other_shards, network
        self._weights: Mapping[str, np.ndarray] = {}
        self._snapshot = 0  # That they are at least as new as.

    def weights(self, latest: Snapshot) -> Mapping[str, np.ndarray]:
        """While a piece cannot be had, those that it gave last, or a newer snapshot's."""
        with contextlib.suppress(grpc.RpcError):
            if self._own.is_declared:
                self._weights, self._snapshot = self._gather(latest), latest.number
        if self._snapshot != latest.number:
            saved = named_tensors.decode(latest.read(DENSE))
            self._weights, self._snapshot = named_tensors.of_tower(saved), latest.number
        return self._weights

    def _gather(self, latest: Snapshot) -> Mapping[str, np.ndarray]:
        if not self._own.is_cut:
            return self._own.weights()
        with contextlib.ExitStack() as stack:
            channels = (stack.enter_context(self._network.connect(a)) for a in self._other_shards)
            calls = [ShardStub(c).Tower.future(TowerRequest(), _TIMEOUT_SECONDS) for c in channels]
            others = [named_tensors.decode(call.result().weights) for call in calls]
        shapes = {f"tower.{n}": s for n, s in enumerate(latest.state.model.tower.weight_shapes)}
        return join_pieces([self._own.weights(), *others], shapes)
