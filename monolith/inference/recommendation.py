"""Lists for the users of a file or a frame."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from monolith.data.chunk import Chunk
from monolith.data.formats.arrow import read_memory
from monolith.data.reading import naming, read_chunks
from monolith.data.source import Data
from monolith.inference.prediction import Predictor
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_features.id_mapper import map_keys
from monolith_features.stateful.schema import StatefulSchema, recommending
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.retrieval.recommender import MAX_TOP_K, NO_RECOMMEND, Recommender
from monolith_serving.retrieval.sources import Query
from monolith_serving.scoring.description import schema_of

_ITEMS_AT_ONCE = 25_600


def recommend(directory: str | os.PathLike, users: Any, top_k: int = 10) -> pa.Table:
    """The best items for each row of `users`, by the latest snapshot in `directory`.

    `users` is a path or a frame with the user's column. The result has that column, `rank` from 1,
    the item's column and `score`.
    """
    predictor = Predictor.load(Snapshot.require(Location(directory)))
    return pa.concat_tables(recommend_with(predictor, users, top_k))


def recommend_with(predictor: Predictor, users: Any, top_k: int) -> Iterator[pa.Table]:
    if not (predictor.recommender and (schema := recommending(schema_of(predictor.description)))):
        raise InputError(NO_RECOMMEND)
    if not (isinstance(top_k, int) and 1 <= top_k <= MAX_TOP_K):
        raise InputError(f"a list has from 1 to {MAX_TOP_K:,} items, got {top_k!r}")
    at_once, is_empty = _ITEMS_AT_ONCE // max(top_k, 100), True
    for source, chunk in _chunks(predictor.data_like_training(users), schema.user_column):
        if chunk.bad:
            raise InputError(
                f"{source}, {chunk.unit} {min(chunk.bad)}: {chunk.bad[min(chunk.bad)]}"
            )
        for start in range(0, len(chunk), at_once):
            given, is_empty = chunk.columns[schema.user_column][start : start + at_once], False
            with naming(source):
                yield _lists(predictor.recommender(), schema, given, top_k)
    if is_empty:
        raise InputError("there are no users to recommend for")


def _chunks(data: Data, column: str) -> Iterator[tuple[str, Chunk]]:
    if data.is_in_memory:
        return (("the table", chunk) for chunk in read_memory(data.path, [column]))
    return ((str(f), chunk) for f in data.files() for chunk in read_chunks(f, [column], data))


def _lists(
    recommender: Recommender, schema: StatefulSchema, users: pa.Array, top_k: int
) -> pa.Table:
    ids = map_keys(users, schema.id_mapping)
    lists = recommender.lists(ids, Query(top_k), {schema.user_column: users})
    lengths = [len(each.ids) for each in lists]
    kind = pa.string() if recommender.sources.summary["has_text"] else pa.int64()
    columns = [
        users.take(np.repeat(np.arange(len(users)), lengths)),
        np.concatenate([np.arange(1, length + 1) for length in lengths]),
        pa.array([item for each in lists for item in recommender.items_of(each)], kind),
        np.concatenate([each.scores for each in lists], dtype=np.float32),
    ]
    return pa.table(columns, [schema.user_column, "rank", schema.item_column, "score"])
