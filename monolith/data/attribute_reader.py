"""Reads an `items` or `users` file whole, and checks it against the features that read it."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from monolith.data.attribute_file import AttributeFile
from monolith.data.chunk import Chunk, among, folded, shown
from monolith.data.formats.arrow import memory_names, read_memory
from monolith.data.numbers import DecimalMark
from monolith.data.reading import column_names, naming, read_chunks
from monolith_base.errors import InputError
from monolith_features.attributes import AttributeTable
from monolith_features.feature import Feature
from monolith_features.id_mapper import NO_ID, keys_of
from monolith_features.plan import Plan
from monolith_features.schema import Schema
from monolith_features.stateful.layouts import MAX_NAME_BYTES
from monolith_features.stateful.plan import item_names
from monolith_features.stateful.schema import OWN, Join

_KEY = f"{OWN}key"


def read_attributes(
    file: AttributeFile, on: str, readable: Sequence[str], schema: Schema, keeps_all: bool
) -> tuple[Join, AttributeTable]:
    """Its key is renamed to `on`, the examples' column. Of the `readable` columns it has some, and
    the others it has too if it `keeps_all`."""
    present = (
        memory_names(file.path)
        if file.is_in_memory
        else column_names(file.files()[0], file, readable)
    )
    used = among(readable, present)
    taken = set(map(folded, [file.key, on, *used, ""]))
    others = [name for name in _filterable(present) if keeps_all and folded(name) not in taken]
    features = {
        name: feature
        for name, feature in schema.features.items()
        if not (feature.cross or feature.has_memory) and schema.column_of(name) in used
    }
    features = {name: f for name, f in features.items() if not f.weights or f.weights in used}
    checked = Schema(features | {_KEY: Feature(file.key)}, id_mapping=schema.id_mapping)
    ids, parts, places = [], [], []
    for source, chunk in _chunks(file, sorted({file.key, *used, *others}), plan := Plan(checked)):
        with naming(source):
            ids.append(_checked_ids(chunk, plan, checked.sparse.index(_KEY), file.key))
        if chunk.bad:
            raise InputError(
                f"{source}, {chunk.unit} {min(chunk.bad)}: {chunk.bad[min(chunk.bad)]}"
            )
        columns = {name: chunk.columns[name] for name in [*used, *others]}
        parts.append(pa.table({on: chunk.columns[file.key]} | columns))
        places.append((f"{source}, {chunk.unit}", chunk.places))
    source = "the table" if file.is_in_memory else str(file.path)
    if not sum(map(len, ids)):
        raise InputError(f"{source}: it has no rows")
    with naming(source):
        rows = pa.concat_tables(parts, promote_options="permissive")
    order = np.argsort(all_ids := np.concatenate(ids), kind="stable")
    if len(repeats := order[1:][np.diff(all_ids[order]) == 0]):
        where = [f"{unit} {place}" for unit, own in places for place in own][repeats.min()]
        raise InputError(f"{where}: the key {shown(rows[on][repeats.min()].as_py())} comes twice")
    ordered = pa.concat_batches(rows.take(order).to_batches())
    return Join(on, tuple(used)), AttributeTable(all_ids[order], ordered)


def _filterable(names: Sequence[str]) -> list[str]:
    """Without those that come twice, and those that only hold nested fields."""
    counts = collections.Counter(map(folded, names))
    parents = {name.rpartition(".")[0] for name in names}
    return [name for name in names if counts[folded(name)] == 1 and name not in parents]


def _chunks(file: AttributeFile, names: list[str], plan: Plan) -> Iterator[tuple[str, Chunk]]:
    if file.is_in_memory:
        yield from (("the table", chunk) for chunk in read_memory(file.path, names))
        return
    for location in file.files():
        mark = DecimalMark(sorted(plan.number_columns), file.decimal)
        for chunk in read_chunks(location, names, file):
            mark.normalize(chunk)
            yield str(location), chunk


def _checked_ids(chunk: Chunk, plan: Plan, place: int, key: str) -> np.ndarray:
    batch, problems = plan.batch_of(chunk.columns)
    for row, column, cause in problems:
        chunk.refuse([row], column, cause)
    ids, names = keys_of(batch, place), item_names(key, chunk.columns[key]).to_pylist()
    is_long = np.array([len(name or b"") > MAX_NAME_BYTES for name in names], bool)
    cause = f"is no key, which has 1 to {MAX_NAME_BYTES:,} bytes"
    chunk.refuse(np.flatnonzero((ids == NO_ID) | is_long), key, cause)
    return ids
