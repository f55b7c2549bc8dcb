"""Serialized tf.train.Example records as Arrow columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from monolith_ops.tf.arrays import view

DTYPES = {"bytes_list": tf.string, "int64_list": tf.int64, "float_list": tf.float32}


class UnparsableRecord(Exception):
    """A record is garbled, or has a feature of another type."""


def parse_examples(serialized: tf.Tensor, dtypes: Mapping[str, tf.DType]) -> dict[str, pa.Array]:
    try:  # `tf.io.parse_example` spends several times as long in Python.
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=serialized,
            ragged_keys=tf.constant(list(dtypes), tf.string),
            ragged_value_types=list(dtypes.values()),
            ragged_split_types=[tf.int64] * len(dtypes),
            **_no_other_kinds(),
        )
    except (tf.errors.InvalidArgumentError, UnicodeDecodeError):  # Its message quotes the record.
        raise UnparsableRecord from None
    columns = map(_to_arrow, parsed.ragged_values, map(view, parsed.ragged_row_splits))
    return dict(zip(dtypes, columns, strict=True))


def _no_other_kinds() -> dict[str, Any]:
    keys = dict.fromkeys(("names", "sparse_keys", "dense_keys"), tf.constant([], tf.string))
    return keys | {"num_sparse": 0, "sparse_types": [], "dense_defaults": [], "dense_shapes": []}


def _to_arrow(flat: tf.Tensor, splits: np.ndarray) -> pa.Array:
    if flat.dtype == tf.string:
        sizes = view(tf.raw_ops.StringLength(input=flat))
        bounds = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        text = tf.raw_ops.ReduceJoin(inputs=flat, reduction_indices=0).numpy()
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text)]
        values = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
    else:
        values = pa.array(view(flat))
    lengths = np.diff(splits)
    if len(values) == len(lengths) and lengths.all():
        return values
    if lengths.max(initial=0) > 1:
        return pa.LargeListArray.from_arrays(splits, values)
    return values.take(pa.array(splits[:-1], mask=lengths == 0))
