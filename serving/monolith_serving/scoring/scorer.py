"""Scores batches that were read from data: for evaluation, `predict` and `backtest`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf

from monolith_base.errors import InputError
from monolith_features.batch import Batch, rebatch
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema
from monolith_serving.scoring.tower_graph import TowerGraph

SCORING_BATCH = 4096

Scored = tuple[Batch, np.ndarray]  # With its logits.


class Rows(Protocol):
    def read(self, ids: tf.Tensor, splits: tf.Tensor) -> tf.Tensor | np.ndarray: ...


class Scorer:
    """Reads `tables` and changes nothing. It asks for the tower's `weights` anew for each batch."""

    def __init__(
        self, schema: Schema, tables: Rows, tower: TowerGraph, weights: Callable[[], Sequence]
    ):
        self._pooling = Pooling(schema)
        self._tables = tables
        self._tower = tower
        self._weights = weights

    def scored(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """The same examples, in other batches."""
        return ((batch, self.logits(batch)) for batch in rebatch(batches, SCORING_BATCH))

    def logits(self, batch: Batch) -> np.ndarray:
        """[examples, tasks]"""
        lookup = self._pooling.dedup(batch.ids, batch.id_weights, batch.lengths)
        rows = self._tables.read(lookup.ids, lookup.splits)
        weights = [tf.convert_to_tensor(weight) for weight in self._weights()]
        pooled = self._pooling.forward(rows, lookup)
        return self._tower(pooled, tf.constant(batch.dense), weights).numpy()


def require_finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise InputError("a score is not finite; give large dense features `log1p`")
    return logits
