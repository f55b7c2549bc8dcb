"""From a batch's ids to the tower's inputs, by way of each table's distinct rows."""

from typing import Any, NamedTuple

import tensorflow as tf

from monolith_base.errors import InputError
from monolith_features.schema import Schema
from monolith_ops.tf.library import ops

# By the numbers of Pool in ops/kernels/pool.h.
_POOLS = ("sum", "mean", "sqrt", "sequence", "mask")


class Lookup(NamedTuple):
    """What a batch asks of the tables, and how the answer maps back to its lists."""

    ids: Any  # Distinct, table by table.
    counts: Any
    splits: Any
    inverse: Any
    weights: Any
    offsets: Any


LOOKUP_SPEC = Lookup._make(
    tf.TensorSpec([None], dtype)
    for dtype in (tf.int64, tf.int32, tf.int64, tf.int32, tf.float32, tf.int32)
)


class Pooling:
    """All features are pooled into one matrix, which `tower_inputs` cuts up by name:

    NAME            [examples, dim], or [examples, max_length, dim] for a sequence
    NAME.SEGMENT    likewise, for each further segment of the table
    NAME.mask       [examples, max_length], 1 where a sequence has an id
    NAME            [examples, dim] for a dense feature
    """

    def __init__(self, schema: Schema):
        self._dense, self.dense_dims = schema.dense, schema.dense_dims
        table_numbers = {table: t for t, table in enumerate(schema.pooled_tables)}
        self._table_of = [table_numbers[schema.table_of(name)] for name in schema.sparse]
        pieces = []
        for f, name in enumerate(schema.sparse):
            feature, table, start = schema.features[name], self._table_of[f], 0
            length = (feature.max_length or 0) if feature.pool == "sequence" else 0
            for segment, spec in schema.pooled_tables[schema.table_of(name)].all_segments().items():
                shape = (length, spec.dim) if length else (spec.dim,)
                fields = [f, table, start, spec.dim, _POOLS.index(feature.pool), length]
                pieces.append((segment, name, shape, fields))
                start += spec.dim
            if length:
                pieces.append(
                    ("mask", name, (length,), [f, table, 0, 1, _POOLS.index("mask"), length])
                )
        # By segment, shape and name: XLA can then see through a tower's concatenation of like ones.
        # A saved tower depends on this order.
        pieces.sort(key=lambda piece: (piece[0], piece[2], piece[1]))
        self.shapes: dict[str, tuple[int, ...]] = {}
        for segment, name, shape, _ in pieces:
            key = f"{name}.{segment}" if segment else name
            if key in self.shapes or key in self._dense:
                raise InputError(
                    f"two inputs of the tower would be named {key!r}; rename a feature"
                )
            self.shapes[key] = shape
        self._widths = [tf.TensorShape(shape).num_elements() for shape in self.shapes.values()]
        self.width = sum(self._widths)
        self.shapes |= {name: (schema.features[name].dim,) for name in self._dense}
        self._layout = {
            "features": len(schema.sparse),
            "table_dims": [table.row_dim for table in schema.pooled_tables.values()],
            "pieces": [field for piece in pieces for field in piece[3]],
        }

    def dedup(self, ids: Any, id_weights: Any, lengths: Any) -> Lookup:
        return Lookup(*ops.monolith_dedup(ids, id_weights, lengths, self._table_of))

    def forward(self, rows: tf.Tensor, lookup: Lookup) -> tf.Tensor:
        pooled = ops.monolith_pool(rows, *lookup[2:], **self._layout)
        return tf.ensure_shape(pooled, [None, self.width])

    def backward(self, pooled_gradients: tf.Tensor, lookup: Lookup) -> tf.Tensor:
        """The gradient of each distinct row."""
        return ops.monolith_pool_gradient(pooled_gradients, *lookup[2:], **self._layout)

    def tower_inputs(self, pooled: tf.Tensor, dense: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = tf.split(pooled, self._widths, axis=1)
        parts += tf.split(dense, self.dense_dims, axis=1) if self._dense else []
        return {
            key: tf.reshape(part, [-1, *shape]) if len(shape) > 1 else part
            for (key, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
