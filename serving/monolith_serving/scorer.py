"""Scores batches. Evaluation, `predict` and the serving copy all go through here."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from monolith_features.batch import Batch
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema
from monolith_ops.table_set import TableSet
from monolith_serving.tower_graph import TowerGraph

SCORING_BATCH = 4096


class Scorer:
    """Reads `tables` and changes nothing. It asks for the tower's `weights` anew for each batch."""

    def __init__(
        self, schema: Schema, tables: TableSet, tower: TowerGraph, weights: Callable[[], Sequence]
    ):
        pooling = Pooling(schema)
        self._weights = weights

        def logits(sparse: tuple, dense: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
            lookup = pooling.dedup(*sparse)
            return tower(
                pooling.forward(tables.read(lookup.ids, lookup.splits), lookup), dense, weights
            )

        self._function = tf.function(logits, autograph=False)
        self._graph: Callable | None = None

    def logits(self, batch: Batch) -> np.ndarray:
        """[examples, tasks]"""
        inputs = (batch.ids, batch.id_weights, batch.lengths), batch.dense
        weights = [tf.convert_to_tensor(weight) for weight in self._weights()]
        if self._graph is None:
            any_size = tf.nest.map_structure(
                lambda a: tf.TensorSpec([None, *a.shape[1:]], a.dtype), inputs
            )
            self._graph = self._function.get_concrete_function(*any_size, weights)
        return self._graph(*tf.nest.map_structure(tf.constant, inputs), weights).numpy()

    def scores(self, batch: Batch) -> np.ndarray:
        """Probabilities, as [examples, tasks]."""
        return np.exp(-np.logaddexp(0, -self.logits(batch)))
