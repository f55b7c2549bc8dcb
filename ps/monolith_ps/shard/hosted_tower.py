"""A shard's piece of the tower, between the workers. It never sees the code that defines it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from monolith_base import telemetry
from monolith_ops import estimators
from monolith_ops.rpc import Request
from monolith_ps.protocol.merging import mean_gradients
from monolith_ps.protocol.wire import Malformed, decode_arrays, encode_arrays, require
from monolith_ps.shard.tower_piece import Declaration
from monolith_ps.shard_pb2 import JoinRequest, PullReply
from monolith_ps.snapshot import named_tensors


class Piece(Protocol):
    """A `TowerPiece` or a `KerasTower`."""

    def weights(self) -> dict[str, np.ndarray]: ...

    def state(self) -> dict[str, np.ndarray]: ...

    def load_state(self, saved: Mapping[str, np.ndarray]) -> None: ...

    def apply(
        self, gradients: np.ndarray, untrained: Sequence[np.ndarray], examples: int
    ) -> None: ...


class HostedTower:
    """It takes its shapes and first values from the first worker, and then any `saved` state.

    A shard may get no piece at all.
    """

    def __init__(self, make_piece: Callable[[Declaration], Piece]):
        self.saved: Mapping[str, np.ndarray] = {}
        self.version = self.total_staleness = self.max_staleness = 0
        self.is_declared = self.is_cut = False
        self._make_piece = make_piece
        self._piece: Piece | None = None
        self._declared = Declaration({}, [], [], [])
        self._encoded: bytes | None = None
        self._lock = threading.Lock()

    def declare(self, join: JoinRequest) -> None:
        declared = _declaration_of(join)
        with self._lock:
            if self.is_declared:
                shapes, known = (
                    [w.shape for w in d.weights.values()] for d in (declared, self._declared)
                )
                require(shapes == known, f"the tower's shapes are {shapes}, not {known}")
                return
            if join.weights:
                piece = self._make_piece(declared)
                if self.saved:
                    piece.load_state(self.saved)
                self._piece = piece
            self._declared, self.saved, self._encoded = declared, {}, None
            self.is_declared, self.is_cut = True, bool(declared.starts)

    def reply_fields(self) -> bytes:
        """Those of a PullReply. Each version is encoded once."""
        with self._lock:
            if self._encoded is None:
                weights = (
                    encode_arrays(list(self._piece.weights().values())) if self._piece else b""
                )
                self._encoded = PullReply(weights=weights, version=self.version).SerializeToString()
            return self._encoded

    def weights(self) -> dict[str, np.ndarray]:
        with self._lock:
            held = self._piece.weights() if self._piece else {}
            return {name: weight.copy() for name, weight in held.items()}

    def state(self) -> Mapping[str, np.ndarray]:
        with self._lock:
            return self._piece.state() if self._piece else self.saved

    def check(self, push: Request) -> None:
        gradients, size = push.dense_gradients, sum(w.size for w in self._declared.trained)
        require(
            len(gradients) == size, f"there must be {size} dense gradients, got {len(gradients)}"
        )
        require(np.isfinite(gradients).all(), "dense gradients must be finite")
        self._untrained(push)

    def apply(self, pushes: Sequence[Request]) -> None:
        """Of one step."""
        counts = [push.examples for push in pushes]
        if not (self._piece and sum(counts)):
            return
        gradients = mean_gradients([push.dense_gradients for push in pushes], counts)
        untrained = self._untrained(max(pushes, key=lambda push: push.examples))
        with self._lock:
            self._piece.apply(gradients, untrained, sum(counts))
            staleness = max(0, self.version - min(push.version for push in pushes))
            self.version, self._encoded = self.version + 1, None
            self.total_staleness += staleness
            self.max_staleness = max(self.max_staleness, staleness)
        telemetry.STALENESS.observe(staleness)

    def _untrained(self, push: Request) -> list[np.ndarray]:
        return decode_arrays(push.dense_state, self._declared.untrained, "dense state")


def _declaration_of(join: JoinRequest) -> Declaration:
    try:
        named = named_tensors.decode(join.weights) if join.weights else {}
        weights = {int(name.removeprefix("tower.")): array for name, array in named.items()}
    except Exception as error:  # Of whatever kind a damaged archive brings.
        raise Malformed(f"the tower's weights cannot be read: {error}") from None
    declared = Declaration(weights, list(join.trainable), list(join.estimators), list(join.starts))
    numbers, count = list(weights), len(declared.trainable)
    require(numbers == sorted(set(numbers) & set(range(count))), "a weight is of no variable")
    require(len(declared.starts) in (0, len(numbers)), "each weight needs a start, or none")
    require(len(declared.estimators) <= count, "there are more estimators than weights")
    require(all(weight.dtype.kind == "f" for weight in declared.trained), "only floats can train")
    for number, weight in weights.items():
        if (name := declared.estimator_of(number)) is not None:
            require(
                declared.trainable[number] and weight.dtype == "float32", f"{name!r} does not fit"
            )
            estimators.update(name, np.zeros_like(weight, order="C"), np.zeros(weight.size), 1)
    return declared
