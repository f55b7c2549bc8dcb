"""The inputs that one of the two towers gets from an id, and from that id's attributes."""

import dataclasses
import functools
import hashlib

import numpy as np
import pyarrow as pa

from monolith_features.attributes import Attributes
from monolith_features.feature import Feature
from monolith_features.plan import Plan
from monolith_features.pooling import Lookup, Pooling
from monolith_features.schema import Schema
from monolith_features.stateful.layouts import TOWER_ROWS
from monolith_features.stateful.schema import OWN, StatefulSchema
from monolith_ops.table_spec import Table

ITEM_ROW, SHARED_ROW = "item_row", "shared_row"
_ID = f"{OWN}id"
# A row for each user would learn that user's items by heart, so all users share one.
_OWN_FEATURES = {"items": {ITEM_ROW: Feature(_ID)}, "users": {SHARED_ROW: Feature(_ID, modulo=1)}}


class TowerFeatures:
    """`side` is "items" or "users". The rows of both are in one table, so that a shard need not
    know which features the attribute files give."""

    def __init__(self, schema: StatefulSchema, side: str, attributes: Attributes):
        assert schema.recommend
        given = schema.tower_features(side) | _OWN_FEATURES[side]
        features = {
            name: feature if feature.dense else dataclasses.replace(feature, table=TOWER_ROWS)
            for name, feature in given.items()
        }
        own = Schema(features, Table(schema.recommend.dim), schema.id_mapping)
        self.pooling, self._plan = Pooling(own), Plan(own)
        self._side, self._attributes = side, attributes
        self._salts = np.array([salt_of(side, given[name].table or name) for name in own.sparse])
        self._is_constant = side == "users" and self._plan.columns == [_ID]
        self._for_any = functools.lru_cache(1)(lambda count: self._prepare(np.zeros(count, int)))

    def has_any(self, ids: np.ndarray) -> np.ndarray:
        """Whether the tower gets attributes for each."""
        if self._plan.columns == [_ID]:
            return np.zeros(len(ids), bool)
        known = self._attributes[self._side].ids
        return known[np.searchsorted(known, ids).clip(max=len(known) - 1)] == ids

    def prepare(self, ids: np.ndarray) -> tuple[Lookup, np.ndarray]:
        """What to look up for them, and their dense features."""
        return self._for_any(len(ids)) if self._is_constant else self._prepare(ids)

    def _prepare(self, ids: np.ndarray) -> tuple[Lookup, np.ndarray]:
        columns = {_ID: pa.array(ids)}
        if names := [column for column in self._plan.columns if column != _ID]:
            columns |= self._attributes[self._side].columns_of(ids, names)
        batch, _ = self._plan.batch_of(columns)
        salted = batch.ids ^ np.repeat(np.tile(self._salts, len(ids)), batch.lengths.ravel())
        return self.pooling.dedup(salted, batch.id_weights, batch.lengths), batch.dense


def salt_of(side: str, table: str) -> np.int64:
    return np.frombuffer(hashlib.sha256(f"{side}/{table}".encode()).digest(), "<i8")[0]
