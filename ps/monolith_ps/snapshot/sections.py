"""Chunks of rows, taken apart and put together. docs/snapshots.md gives the format."""

import dataclasses
import struct
from collections.abc import Iterator

import numpy as np

from monolith_ops.routing import owners
from monolith_ops.table_spec import SLICES

_HEADER = struct.Struct("<IHHIIII")
_WHOLE, _WITH_SLOTS = 1, 2
_NONE = np.empty(0, np.int64)


@dataclasses.dataclass(frozen=True)
class Section:
    """A page of one table's rows in one slice. With `is_whole` the slice starts over."""

    table: int
    slice: int
    is_whole: bool
    has_slots: bool
    ids: np.ndarray
    last_seen: np.ndarray
    values: np.ndarray  # [rows, floats]
    removed: np.ndarray
    counts: np.ndarray

    def without_slots(self, row_dim: int) -> "Section":
        weights = self.values[:, :row_dim]
        return dataclasses.replace(self, has_slots=False, values=weights, counts=_NONE)

    def encode(self, table: int) -> bytes:
        """For the table of that number. Any number of these together are a chunk."""
        flags = (_WHOLE if self.is_whole else 0) | (_WITH_SLOTS if self.has_slots else 0)
        sizes = self.values.shape[1], len(self.ids), len(self.removed), len(self.counts)
        arrays = self.ids, self.last_seen, self.values, self.removed, self.counts
        padded = (array.tobytes() + bytes(-array.nbytes % 8) for array in arrays)
        return b"".join([_HEADER.pack(table, self.slice, flags, *sizes), *padded])


def decode(chunk: bytes) -> Iterator[Section]:
    place = 0

    def take(dtype: type, count: int) -> np.ndarray:
        nonlocal place
        array: np.ndarray = np.frombuffer(chunk, dtype, count, place)
        place += array.nbytes + -array.nbytes % 8
        return array

    while place < len(chunk):
        header = take(np.uint8, _HEADER.size).tobytes()
        table, slice_, flags, floats, rows, removed, words = _HEADER.unpack(header)
        yield Section(
            table,
            slice_,
            bool(flags & _WHOLE),
            bool(flags & _WITH_SLOTS),
            ids=take(np.int64, rows),
            last_seen=take(np.uint32, rows),
            values=take(np.float32, rows * floats).reshape(rows, floats),
            removed=take(np.int64, removed),
            counts=take(np.int64, words),
        )


def of_weights(ids: np.ndarray, weights: np.ndarray, seen: int) -> Iterator[Section]:
    """Sections that add these rows to a table, with fresh slots."""
    for slice_, rows in _by_slice(ids):
        last_seen = np.full(len(rows), seen, np.uint32)
        yield Section(0, slice_, False, False, ids[rows], last_seen, weights[rows], _NONE, _NONE)


def of_removed(ids: np.ndarray, row_dim: int) -> Iterator[Section]:
    """Sections that remove these ids from a table."""
    no_rows = _NONE, np.empty(0, np.uint32), np.empty((0, row_dim), np.float32)
    for slice_, places in _by_slice(ids):
        yield Section(0, slice_, False, False, *no_rows, removed=ids[places], counts=_NONE)


def _by_slice(ids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each slice that has some of them, and their places."""
    slices = owners(ids, SLICES)
    order = np.argsort(slices, kind="stable")
    present, starts = np.unique(slices[order], return_index=True)
    return zip(present.tolist(), np.split(order, starts[1:]), strict=False)
