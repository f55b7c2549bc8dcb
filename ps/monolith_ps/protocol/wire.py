"""Arrays as the bytes of shard.proto. What comes from a socket is checked here."""

import itertools
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from monolith_base.network import MAX_MESSAGE_BYTES
from monolith_ps.protocol.id_lists import IdList, floats_of
from monolith_ps.shard_pb2 import Ids


class Malformed(ValueError):
    pass


def require(condition: Any, rule: str) -> None:
    if not condition:
        raise Malformed(rule)


def encode_ids(ids: IdList, with_counts: bool) -> Ids:
    counts = ids.counts.tobytes() if with_counts else b""
    return Ids(ids=ids.ids.tobytes(), splits=ids.splits.tobytes(), counts=counts)


def encode_arrays(arrays: Sequence[Any]) -> bytes:
    return b"".join(np.ravel(array).view(np.uint8).data for array in arrays)


def decode_arrays(data: Any, like: Sequence[np.ndarray], name: str) -> list[np.ndarray]:
    """Views of the bytes `data`, of the shapes and types of the arrays `like`."""
    *starts, size = itertools.accumulate((array.nbytes for array in like), initial=0)
    require(len(data) == size, f"{name} must have {size} bytes, got {len(data)}")
    return [np.ndarray(a.shape, a.dtype, data, at) for a, at in zip(like, starts, strict=True)]


class RowCodec:
    """For tables of these `dims`, whose rows and gradients travel as `dtype`."""

    def __init__(self, dims: Sequence[int], dtype: str):
        self.dims = list(dims)
        self._dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)

    def decode_ids(self, message: Ids, with_counts: bool) -> IdList:
        data = message.ids
        size = len(data) // 8
        ids = IdList(
            _array(data, np.int64, size, "ids"),
            _array(message.splits, np.int64, len(self.dims) + 1, "splits"),
            _array(message.counts, np.int32, size if with_counts else 0, "counts"),
        )
        splits = ids.splits
        is_rising = splits[0] == 0 and (splits[:-1] <= splits[1:]).all() and splits[-1] == size
        require(is_rising, "splits must rise from 0 to the number of ids")
        require((ids.counts > 0).all(), "counts must be positive")
        require(
            floats_of(ids, self.dims) * self._dtype.itemsize <= MAX_MESSAGE_BYTES,
            f"the rows would take over {MAX_MESSAGE_BYTES >> 20} MiB; lower train.batch_size",
        )
        return ids

    def encode_rows(self, rows: Any) -> bytes:
        return np.asarray(rows).astype(self._dtype, copy=False).tobytes()

    def decode_rows(self, data: bytes, ids: IdList) -> np.ndarray:
        rows = _array(data, self._dtype, floats_of(ids, self.dims), "rows")
        return rows.astype(np.float32, copy=False)


def _array(data: bytes, dtype: Any, count: int, name: str) -> np.ndarray:
    size = count * np.dtype(dtype).itemsize
    require(len(data) == size, f"{name} must have {size} bytes, got {len(data)}")
    return np.frombuffer(data, dtype)
