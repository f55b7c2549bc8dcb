"""A serving copy of a model's parameters."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from monolith_features.schema import Schema
from monolith_ops.table_set import TableSet
from monolith_ps import named_tensors
from monolith_ps.snapshot import DENSE, Snapshot


class Replica:
    """Rows without optimizer slots, and the tower's weights."""

    def __init__(self, schema: Schema):
        self.tables = TableSet(schema.tables, for_serving=True)
        self.weights: list[tf.Tensor] = []

    def set_weights(self, tensors: Mapping[str, np.ndarray]) -> None:
        """One assignment, so a reader has all of the old weights or all of the new."""
        count = sum(name.startswith("tower.") for name in tensors)
        self.weights = [tf.constant(tensors[f"tower.{i}"]) for i in range(count)]

    def load(self, snapshot: Snapshot) -> None:
        for chunk in snapshot.row_chunks():
            self.tables.load_chunk(chunk)
        self.set_weights(named_tensors.decode(snapshot.read(DENSE)))
