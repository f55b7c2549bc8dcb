"""Raw columns of any type in four flat tensors, which is how every source meets the plan."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from monolith_base.errors import InputError
from monolith_features.arrow_types import is_list
from monolith_ops.tf.library import ops


class Kind(enum.IntEnum):
    """CellKind of ops/kernels/columns.h."""

    TEXT, INTEGER, UNSIGNED, FLOAT32, FLOAT64 = range(5)


class RawColumns(NamedTuple):
    """Row r of column c has `cells[offsets[i]:offsets[i + 1]]`, where i = c * rows + r."""

    cells: Any  # int64: a number's bits, or a piece of `text` as start << 32 | length
    offsets: Any
    text: Any
    kinds: Any  # one for each column
    rows: Any


RAW_SPEC = RawColumns(
    tf.TensorSpec([None], tf.int64),
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([None], tf.uint8),
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([], tf.int32),
)

_KIND_OF_DTYPE = {
    tf.string: Kind.TEXT,
    tf.int64: Kind.INTEGER,
    tf.uint64: Kind.UNSIGNED,
    tf.float32: Kind.FLOAT32,
    tf.float64: Kind.FLOAT64,
}
_KIND_OF_TYPE = {
    pa.large_binary().id: Kind.TEXT,
    pa.int64().id: Kind.INTEGER,
    pa.uint64().id: Kind.UNSIGNED,
    pa.float32().id: Kind.FLOAT32,
    pa.float64().id: Kind.FLOAT64,
}


def from_tensors(columns: Mapping[str, Any]) -> RawColumns:
    """Each column has the shape [rows], or is a dense or ragged [rows, values]."""
    values, row_splits = zip(*(_flatten(*item) for item in columns.items()), strict=True)
    kinds = tf.constant([int(_KIND_OF_DTYPE[column.dtype]) for column in values])
    cells, offsets, text = ops.monolith_pack_tensors(values, row_splits)
    return RawColumns(cells, offsets, text, kinds, tf.size(row_splits[0]) - 1)


def _flatten(name: str, column: Any) -> tuple[tf.Tensor, tf.Tensor]:
    if not isinstance(column, tf.RaggedTensor):
        column = tf.convert_to_tensor(column)
    if column.shape.rank not in (1, 2):
        raise ValueError(f"input {name!r} must have rank 1 or 2, got the shape {column.shape}")
    if isinstance(column, tf.RaggedTensor):
        values, splits = column.flat_values, tf.cast(column.row_splits, tf.int64)
    else:
        shape = tf.shape(column, tf.int64)
        values = tf.reshape(column, [-1])
        splits = tf.range(shape[0] + 1) * tf.reduce_prod(shape[1:])
    if values.dtype in _KIND_OF_DTYPE:
        return values, splits
    if values.dtype.is_integer or values.dtype.is_bool:
        return tf.cast(values, tf.int64), splits
    raise TypeError(
        f"input {name!r} must be text, integers, float32 or float64, got {values.dtype}"
    )


def from_arrow(columns: Mapping[str, pa.Array], id_version: int) -> RawColumns:
    """Works on whole buffers: nothing here runs once for each row."""
    rows = len(next(iter(columns.values())))
    offsets = np.empty(len(columns) * rows + 1, np.int32)
    offsets[0] = 0
    cells, texts, kinds = [], [np.empty(0, np.uint8)], []
    cell_count = text_size = 0
    one_each = np.arange(1, rows + 1, dtype=np.int32)
    for c, (name, column) in enumerate(columns.items()):
        values, ends = column, one_each
        if column.null_count or column.type.id not in _KIND_OF_TYPE:
            values, ends = _values_and_ends(name, column, id_version)
        kinds.append(kind := _KIND_OF_TYPE[values.type.id])
        if kind == Kind.TEXT:
            bounds = np.frombuffer(
                values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset
            )
            start, end = int(bounds[0]), int(bounds[-1])
            cells.append((bounds[:-1] + (text_size - start)) << 32 | (bounds[1:] - bounds[:-1]))
            texts.append(np.frombuffer(values.buffers()[2] or b"", np.uint8)[start:end])
            text_size += end - start
        else:
            numbers = values.to_numpy()
            cells.append(
                (numbers.astype(float) if numbers.itemsize == 4 else numbers).view(np.int64)
            )
        if max(cell_count + len(values), text_size) >= 2**31:
            raise InputError(f"{rows} rows hold over 2 GiB, with the column {name!r}")
        np.add(ends, cell_count, out=offsets[1 + c * rows : 1 + (c + 1) * rows])
        cell_count += len(values)
    return RawColumns(
        np.concatenate(cells),
        offsets,
        np.concatenate(texts),
        np.array(kinds, np.int32),
        np.int32(rows),
    )


def as_text(name: str, column: pa.Array) -> pa.Array:
    """Each single value as the bytes that a text file would have for it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    values = _widened(name, _spelled(column))
    if values.type != pa.large_binary():
        values = values.cast(pa.string()).cast(pa.large_binary())
    return values


def _values_and_ends(name: str, column: pa.Array, id_version: int) -> tuple[pa.Array, np.ndarray]:
    """The column's values without nulls, in one of five types, and where each row's end."""
    if is_list(column.type):
        lengths = pc.list_value_length(column)
        ends = np.cumsum((lengths.fill_null(0) if lengths.null_count else lengths).to_numpy())
        column = column.flatten()
    else:
        ends = np.arange(1, len(column) + 1, dtype=np.int32)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    values = _widened(name, _spelled(column) if id_version > 1 else column)
    if values.null_count:
        present = values.is_valid().to_numpy(zero_copy_only=False)
        ends = np.concatenate([[0], np.cumsum(present)])[ends]
        values = values.drop_null()
    return values, ends


def _spelled(values: pa.Array) -> pa.Array:
    """Turns the types whose cast to text differs from what a file would say."""
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit))  # To UTC.
    if values.type != pa.uuid():
        return values
    whole = values.storage.fill_null(bytes(16))
    digits = whole.buffers()[1].slice(16 * whole.offset, 16 * len(whole)).hex().lower()
    rows = np.frombuffer(digits, np.uint8).reshape(-1, 32)
    texts = np.insert(rows, [8, 12, 16, 20], ord("-"), axis=1).ravel().view("S36")
    return pa.array(texts, mask=values.is_null().to_numpy(zero_copy_only=False))


def _widened(name: str, values: pa.Array) -> pa.Array:
    kind = values.type
    if kind.id in _KIND_OF_TYPE:
        return values
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return values.cast(pa.int64())
    if pa.types.is_floating(kind):
        return values.cast(pa.float32())
    if pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        values = values.cast(pa.string())
    try:
        return values.cast(pa.large_binary())
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {kind}; a feature reads text, numbers or lists of them. "
            "Name a nested field with dots, like user.id"
        ) from None
