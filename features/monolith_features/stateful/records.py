"""State by id, as the rows of tables. So it is sharded, saved, expired and synced as rows are."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from monolith_ops import routing
from monolith_ops.initializers import Constant
from monolith_ops.optimizers import SGD
from monolith_ops.table_spec import STATE_PREFIX, Table

ONLY_ROW = np.zeros(1, np.int64)  # The id in a table of one record.


class Records(NamedTuple):
    """A state table. An id that has no row reads as a record of zeros."""

    name: str
    dtype: np.dtype

    @staticmethod
    def of(name: str, /, **fields: Any) -> "Records":
        """Each field has a NumPy type, or that and a shape."""
        return Records(STATE_PREFIX + name, np.dtype(list(fields.items())))

    def table(self, like: Table | None = None) -> Table:
        """It forgets ids as the table `like` does."""
        limits: dict[str, Any] = {"ttl": like.ttl, "max_rows": like.max_rows} if like else {}
        return Table(self.dtype.itemsize // 4, optimizer=SGD(), initializer=Constant(), **limits)

    def write(self, ids: np.ndarray, records: np.ndarray) -> "Writes":
        """`ids` must be distinct."""
        return {self.name: (ids, np.ascontiguousarray(records).view(np.float32).ravel())}


Writes = dict[str, tuple[np.ndarray, np.ndarray]]  # By table, some ids and their new rows.


class State:
    """Reads a model's `tables` one at a time, by way of a store's or a replica's `read`."""

    def __init__(self, tables: Mapping[str, Table], read: Callable[[Any, Any], Any]):
        self._numbers = {name: number for number, name in enumerate(tables)}
        self._read = read

    def rows(self, table: str, ids: np.ndarray) -> np.ndarray:
        """Flat."""
        if not len(ids):
            return np.empty(0, np.float32)
        splits = np.zeros(len(self._numbers) + 1, np.int64)
        splits[self._numbers[table] + 1 :] = len(ids)
        return np.require(self._read(ids, splits), requirements="W")

    def read(self, records: Records, ids: np.ndarray) -> np.ndarray:
        """A copy, in the order of the ids."""
        return self.rows(records.name, ids).view(records.dtype)

    def first_tables(self, ids: Any, splits: Any) -> Any:
        """As `read` of the store, for a list that ends before the last tables."""
        lacking = len(self._numbers) + 1 - len(splits)
        return self._read(ids, np.pad(splits, (0, lacking), "edge") if lacking else splits)


def distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the order of their first occurrence, and each id's place among them."""
    merged, _, places = routing.merge_ids(ids, np.array([[len(ids)]]))
    return merged, places


def halved(seconds: Any, half_life: Any) -> Any:
    """The share that is left after so long. Time never runs backwards."""
    return np.exp2(-np.maximum(seconds, 0) / half_life)
