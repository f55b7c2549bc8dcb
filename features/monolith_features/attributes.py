"""The columns of a job's `items:` or `users:` file, by the id of their key."""

import functools
import io
from collections.abc import Iterable
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet

_ID = "monolith/id"


class AttributeTable:
    """`ids` rise, and `rows` has a row for each."""

    def __init__(self, ids: np.ndarray, rows: pa.RecordBatch):
        self.ids, self.rows = ids, rows

    def columns_of(self, ids: np.ndarray, names: Iterable[str]) -> dict[str, pa.Array]:
        """An id that it lacks has empty cells."""
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        found = pa.array(places, mask=self.ids[places] != ids)
        return {name: self.rows[name].take(found) for name in names}

    @functools.cached_property
    def encoded(self) -> bytes:
        """As Parquet."""
        table = pa.table(self.rows).append_column(_ID, pa.array(self.ids))
        pyarrow.parquet.write_table(table, buffer := io.BytesIO())
        return buffer.getvalue()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
        rows = pa.concat_batches(table.to_batches())
        return cls(rows[_ID].to_numpy(), rows.drop_columns(_ID))


Attributes = dict[str, AttributeTable]  # Under "items" and "users".
