"""A worker's copy of the tower, and which shard has which piece of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monolith_ps.protocol.tower_pieces import Cut, cut_tower, join_pieces
from monolith_ps.protocol.wire import decode_arrays, encode_arrays
from monolith_ps.shard.dense import DenseVariables
from monolith_ps.snapshot import named_tensors


class RemoteTower:
    """The first `hosts` of the `shards` may each get a piece."""

    def __init__(self, dense: DenseVariables, shards: int, hosts: int):
        self.dense = dense
        self._like = list(dense.weights().values())
        self.bytes = sum(weight.nbytes for weight in self._like)
        self._pieces = cut_tower(self._like, hosts, uncut=len(dense.estimators))
        self._pieces += [[] for _ in range(shards - hosts)]
        self._is_cut = any(self._pieces[1:])
        self._trainable = [variable.trainable for variable in dense.variables]

    def join_fields(self, shard: int) -> dict[str, Any]:
        if shard and not self._pieces[shard]:
            return {}
        variables, piece = self.dense.variables, self._pieces[shard]
        own = {f"tower.{cut.variable}": cut.of(variables[cut.variable].numpy()) for cut in piece}
        return {
            "weights": named_tensors.encode(own),
            "trainable": self._trainable,
            "estimators": self.dense.estimators,
            "starts": [cut.start for cut in piece] if self._is_cut else [],
        }

    def push_fields(self, values: Sequence[np.ndarray]) -> list[dict[str, Any]]:
        """For each shard. `values` has a variable's gradient if it trains, and else its value."""

        def encoded(piece: list[Cut], trains: bool) -> bytes:
            own = (cut for cut in piece if self._trainable[cut.variable] == trains)
            return encode_arrays([values[n].ravel()[start:stop] for n, start, stop in own])

        return [
            {"dense_gradients": encoded(piece, True), "dense_state": encoded(piece, False)}
            for piece in self._pieces
        ]

    def decode(self, weights: np.ndarray) -> list[np.ndarray]:
        return decode_arrays(weights, self._like, "weights")

    def join_state(self, pieces: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return join_pieces(pieces, self.dense.shapes())
