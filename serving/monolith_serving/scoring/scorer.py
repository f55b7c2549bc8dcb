"""Scores batches that were read from data: for evaluation, `predict` and `backtest`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from monolith_base.errors import InputError
from monolith_features.batch import Batch, rebatch
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema
from monolith_features.stateful.memory import Memory
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import with_state
from monolith_serving.scoring.tower_graph import TowerGraph

SCORING_BATCH = 4096

Scored = tuple[Batch, np.ndarray]  # With its logits.


class Rows(Protocol):
    def read(self, ids: tf.Tensor, splits: tf.Tensor) -> tf.Tensor | np.ndarray: ...


class Scorer:
    """Reads `tables` and changes nothing. It asks for the `weights` anew for each batch, and the
    last of them are the tower's. A model with no label has no tower, and so no logits."""

    def __init__(
        self,
        schema: Schema,
        tables: Rows,
        tower: TowerGraph | None,
        weights: Callable[[], Sequence],
    ):
        stateful = with_state(schema)
        self._pooling = Pooling(schema)
        self._memory = Memory(stateful) if stateful else None
        self._state = State(schema.tables, tables.read)
        self._tower: Any = tower
        self._weights = weights

    def scored(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """The same examples with the model's own features, in other batches."""
        return map(self._score, rebatch(batches, SCORING_BATCH))

    def logits(self, batch: Batch) -> np.ndarray:
        """[examples, tasks]"""
        return self._score(batch)[1]

    def _score(self, batch: Batch) -> Scored:
        if self._tower is None:
            return batch, np.empty((len(batch), 0), np.float32)
        if self._memory:
            batch = self._memory.recall(self._state, batch)
        lookup = self._pooling.dedup(batch.ids, batch.id_weights, batch.lengths)
        rows = self._state.first_tables(lookup.ids, lookup.splits)
        weights = self._weights()
        own = weights[len(weights) - len(self._tower.input_signature[2]) :]
        tensors = [tf.convert_to_tensor(weight) for weight in own]
        pooled = self._pooling.forward(rows, lookup)
        return batch, self._tower(pooled, tf.constant(batch.dense), tensors).numpy()


def require_finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise InputError("a score is not finite; give large dense features `log1p`")
    return logits
