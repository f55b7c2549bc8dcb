"""The id mapping, for values that are no feature's."""

import functools

import numpy as np
import pyarrow as pa

from monolith_features.batch import Batch
from monolith_features.feature import Feature
from monolith_features.plan import Plan
from monolith_features.schema import Schema

NO_ID = np.iinfo(np.int64).min  # Stands for an empty cell. Nothing is stored under it.


def map_lists(values: pa.Array, id_mapping: str, split: str | None = None) -> Batch:
    """As the only feature of a batch."""
    return _plan(id_mapping, split).batch_of({"id": values})[0]


def map_keys(values: pa.Array, id_mapping: str) -> np.ndarray:
    if values.type == pa.int64() and not values.null_count:  # Each is its own id.
        return values.to_numpy()
    return keys_of(map_lists(values, id_mapping), 0)


def keys_of(batch: Batch, feature: int) -> np.ndarray:
    """Each example's first id, or NO_ID."""
    ids, has_one = batch.first_ids(feature)
    return np.where(has_one, ids, NO_ID)


@functools.cache
def _plan(id_mapping: str, split: str | None) -> Plan:
    return Plan(Schema({"id": Feature(split=split)}, id_mapping=id_mapping))
