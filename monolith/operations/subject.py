"""Some ids of one table, such as users, and everywhere that a run keeps something under them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monolith.data.joined import JoinedParser
from monolith.warm_start.ids import map_ids
from monolith_base.errors import InputError, suggestion
from monolith_features.id_mapper import map_lists
from monolith_features.schema import Schema
from monolith_features.stateful import layouts
from monolith_features.stateful.schema import StatefulSchema
from monolith_features.stateful.tower_features import ITEM_ROW, salt_of
from monolith_streaming.logs import as_bytes


def tables_with_ids(schema: Schema) -> dict[str, set[str]]:
    """The columns that feed each. A column that only keys some state counts as a table too."""
    columns: dict[str, set[str]] = {}
    for name, feature in schema.features.items():
        if feature.keeps_ids:
            columns.setdefault(schema.table_of(name), set()).add(schema.column_of(name))
    if isinstance(schema, StatefulSchema):
        keys = [f.by for f in schema.remembered.values() if f.by]
        keys += [schema.recommend.user, schema.recommend.item] if schema.recommend else []
        columns = {key: {schema.column_named(key)} for key in keys} | columns
    return columns


class Subject:
    def __init__(self, schema: Schema, table: str, values: Sequence[Any]):
        if table not in (known := tables_with_ids(schema)):
            cause = "its rows are shared" if table in schema.tables else suggestion(table, known)
            raise InputError(f"no table {table!r} has a row for each id; {cause}")
        texts = pa.array([as_bytes(value, "an id") for value in values], pa.large_binary())
        self.ids, self.columns = map_ids(texts, 1, schema.id_mapping), sorted(known[table])
        self._schema, self._parser = schema, JoinedParser(self.columns)
        reading = (n for n, f in schema.features.items() if not (f.cross or f.has_memory))
        self._features = [name for name in reading if schema.column_of(name) in self.columns]

    def rows(self) -> dict[str, np.ndarray]:
        """By table, the ids of all the rows that may be theirs."""
        schema = self._schema
        own = (name for name in self._features if schema.features[name].keeps_ids)
        rows = dict.fromkeys(set(map(schema.table_of, own)) & schema.tables.keys(), self.ids)
        if isinstance(schema, StatefulSchema):
            for name, feature in schema.remembered.items():
                if schema.column_named(feature.by or "") in self.columns:
                    rows[schema.records_of(name).name] = self.ids
            rows |= self._retrieval_rows(schema) if schema.recommend else {}
        return dict(sorted(rows.items()))

    def mixed_tables(self) -> list[str]:
        """Those whose rows have learned from them, but are under other ids."""
        features, touched = self._schema.features, set(self._features)
        for _ in features:  # A cross may have another as its part.
            touched |= {name for name, f in features.items() if touched.intersection(f.cross or ())}
        mixed = (name for name in touched if not (features[name].keeps_ids or features[name].dense))
        return sorted(set(map(self._schema.table_of, mixed)))

    def find(self, records: Sequence[bytes]) -> list[int]:
        """The places of the `tf.train.Example`s that have any of them."""
        if not records:
            return []
        schema, found = self._schema, set()
        cells = self._parser.parse(np.fromiter(records, object), np.arange(len(records))).columns
        splits = {(schema.column_of(name), schema.features[name].split) for name in self._features}
        for column, split in splits | {(column, None) for column in self.columns}:
            batch = map_lists(cells[column], schema.id_mapping, split)
            found |= set(batch.id_owners()[0][np.isin(batch.ids, self.ids)].tolist())
        return sorted(found)

    def _retrieval_rows(self, schema: StatefulSchema) -> dict[str, np.ndarray]:
        ids, rows = self.ids, {}
        salts = [
            salt_of(side, schema.table_of(name))
            for side in ("users", "items")
            for name in schema.tower_features(side).keys() & self._features
        ]
        if schema.user_column in self.columns:
            rows[layouts.USERS.name] = ids
            rows[layouts.SEEN.name] = _parts(ids, layouts.SEEN_PAGES)
        if schema.item_column in self.columns:
            salts.append(salt_of("items", ITEM_ROW))
            rows |= dict.fromkeys((layouts.ITEMS.name, layouts.COVISITS.name), ids)
            rows[layouts.VECTORS_NAME], rows[layouts.NAMES.name] = ids, name_parts(ids)
        if salts:
            rows[layouts.TOWER_ROWS] = np.concatenate([ids ^ salt for salt in salts])
        return rows


def name_parts(items: np.ndarray) -> np.ndarray:
    """The ids of all the rows that long names of theirs may take."""
    return _parts(items, layouts.MAX_NAME_BYTES // layouts.NAMES.dtype.itemsize)


def _parts(ids: np.ndarray, count: int) -> np.ndarray:
    return layouts.parts_of(ids[:, None], np.arange(count)).ravel()
