"""Any number of tables, served by one call of the C++ core at a time."""

import contextlib
import copy
import ctypes
import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from monolith_ops import core
from monolith_ops.table_config import plain_config
from monolith_ops.table_spec import ALL_SLICES, Encoding, Table


@dataclasses.dataclass(frozen=True)
class TableStats:
    """The last four count from when the table's process started."""

    rows: int
    bytes: int
    refused_gradients: int
    admitted: int = 0
    expired: int = 0
    evicted: int = 0


class TableSet:
    """Table `t` of a call has `ids[splits[t]:splits[t + 1]]`.

    Rows and gradients are one flat array in the order of the ids, with each table's own dim.
    A set with an `encoding` is for serving: it holds weights only, and changes by `load`.
    `tf.table_ops.TableOps` reaches the same tables from inside a TensorFlow graph.
    """

    def __init__(self, specs: Mapping[str, Table], seed: int = 0, encoding: Encoding | None = None):
        self.specs = dict(specs)
        self.around_expiry: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext
        self.addresses = np.zeros(len(specs), np.int64)  # Of the C++ tables.
        self._dims = np.array([spec.row_dim for spec in specs.values()])
        self._oldest_cursors: dict[str, int] = {}
        self._owner: TableSet | None = None  # Of the tables, if it is another set.
        release = weakref.finalize(self, core.call, "release_tables", self.addresses)
        release.atexit = False  # Other threads may still be reading then.
        for number, (name, spec) in enumerate(specs.items()):
            config, address = plain_config(name, spec, seed, encoding), ctypes.c_int64()
            core.call("create_table", ctypes.byref(config), ctypes.byref(address))
            self.addresses[number] = address.value

    def only(self, name: str) -> "TableSet":
        """The same table in a set by itself, which has its own cursors."""
        part, numbers = copy.copy(self), [list(self.specs).index(name)]
        part.specs, part.addresses = {name: self.specs[name]}, self.addresses[numbers]
        part._dims, part._oldest_cursors, part._owner = self._dims[numbers], {}, self
        return part

    def read(self, ids: Any, splits: Any) -> np.ndarray:
        ids, splits = core.vector(ids, np.int64), core.vector(splits, np.int64)
        rows = self._empty_rows(ids, splits)
        core.call("read", self.addresses, ids, splits, rows)
        return rows

    def read_or_admit(
        self, ids: Any, splits: Any, counts: Any = (), time: Any = (), step: Any = ()
    ) -> np.ndarray:
        """A training lookup. `time` and `step` are vectors of one value or none."""
        ids, splits, time, step = (core.vector(v, np.int64) for v in (ids, splits, time, step))
        counts, rows = core.vector(counts, np.int32), self._empty_rows(ids, splits)
        core.call("read_or_admit", self.addresses, ids, splits, counts, time, step, rows)
        return rows

    def update(self, ids: Any, splits: Any, gradients: Any) -> None:
        ids, splits = core.vector(ids, np.int64), core.vector(splits, np.int64)
        core.call("update", self.addresses, ids, splits, core.vector(gradients, np.float32))

    def expire(self, now: int) -> None:
        with self.around_expiry():
            core.call("expire", self.addresses, ctypes.c_int64(now))

    def seal(self, oldest_cursor: int = 0, reader: str = "") -> int:
        """A cursor for this moment. Those before every reader's oldest will get whole slices."""
        self._oldest_cursors[reader] = oldest_cursor
        oldest, cursor = min(self._oldest_cursors.copy().values()), ctypes.c_int64()
        core.call("seal", self.addresses, ctypes.c_int64(oldest), ctypes.byref(cursor))
        return cursor.value

    def chunks(
        self,
        cursor: int = 0,
        with_slots: bool = True,
        slices: range = ALL_SLICES,
        size: int = 4 << 20,
    ) -> Iterator[bytes]:
        """The changes sealed after `cursor`, or with 0 everything, about `size` bytes at a time."""
        options = slices.start, slices.stop, cursor, ctypes.c_bool(with_slots), size
        exporter, chunk = ctypes.c_void_p(), core.Span()
        core.call("start_export", self.addresses, *options, ctypes.byref(exporter))
        try:
            while True:
                core.call("export_chunk", exporter, ctypes.byref(chunk))
                if not chunk.size:
                    return
                yield ctypes.string_at(chunk.data, chunk.size)
        finally:
            core.call("end_export", exporter)

    def load(self, chunks: Iterable[bytes], slices: range = ALL_SLICES) -> None:
        """The rows that a whole slice leaves out go only once all of it has come."""
        is_complete = ctypes.c_bool(False)
        try:
            for chunk in chunks:
                data = np.frombuffer(chunk, np.uint8)
                core.call("import_chunk", self.addresses, data, slices.start, slices.stop)
            is_complete.value = True
        finally:
            core.call("end_import", self.addresses, is_complete, slices.start, slices.stop)

    def remove(self, chunk: bytes, slices: range = ALL_SLICES) -> None:
        """Takes a chunk of nothing but removals. Unlike `load`, it may run beside a load."""
        data = np.frombuffer(chunk, np.uint8)
        core.call("import_chunk", self.addresses, data, slices.start, slices.stop)

    def stats(self) -> dict[str, TableStats]:
        figures = np.empty((len(self.specs), len(dataclasses.fields(TableStats))), np.int64)
        core.call("stats", self.addresses, figures)
        rows = figures.tolist()
        return {name: TableStats(*row) for name, row in zip(self.specs, rows, strict=True)}

    def _empty_rows(self, ids: np.ndarray, splits: np.ndarray) -> np.ndarray:
        lengths = splits[1:] - splits[:-1]
        if len(lengths) != len(self._dims) or lengths.min() < 0 or lengths.sum() != len(ids):
            raise core.CoreError(f"splits must cut {len(ids)} ids into {len(self._dims)} tables")
        return np.empty(lengths @ self._dims, np.float32)
