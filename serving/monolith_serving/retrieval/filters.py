"""Which items have the wanted values in the columns of the `items` file."""

import functools
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from monolith_features.attributes import AttributeTable
from monolith_features.id_mapper import map_lists
from monolith_features.stateful.schema import StatefulSchema

_FILTERS_KEPT = 32

_Wanted = tuple[tuple[str, tuple[int, ...]], ...]  # Ids by column.


class ItemFilter:
    """Values match as ids do, so 7 is "7". A list, or text that a feature splits, matches if any of
    its values does."""

    def __init__(self, schema: StatefulSchema, table: AttributeTable):
        self.columns, self.items = table.rows.column_names, len(table.ids)
        self._table, self._id_mapping = table, schema.id_mapping
        self._splits = {schema.column_of(n): f.split for n, f in schema.features.items() if f.split}
        self._cells = functools.cache(self._map_column)
        self._allowed = functools.lru_cache(_FILTERS_KEPT)(self._find)

    def allowed(self, wanted: Mapping[str, pa.Array]) -> np.ndarray:
        """The sorted ids of those that have one of the values in each of these columns."""
        ids = {name: map_lists(values, self._id_mapping).ids for name, values in wanted.items()}
        return self._allowed(tuple((name, tuple(ids[name].tolist())) for name in sorted(ids)))

    def _find(self, wanted: _Wanted) -> np.ndarray:
        is_allowed = np.ones(self.items, bool)
        for name, ids in wanted:
            values, owners = self._cells(name)
            is_allowed &= np.bincount(owners[np.isin(values, ids)], minlength=self.items) > 0
        return self._table.ids[is_allowed]

    def _map_column(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all its values, and the row of each."""
        mapped = map_lists(self._table.rows[name], self._id_mapping, self._splits.get(name))
        return mapped.ids, np.repeat(np.arange(self.items), mapped.lengths[:, 0])
