"""Histories and counts: what earlier examples with the same id were."""

import math
import time

import numpy as np
import pyarrow as pa

from monolith_features.batch import Batch, Lists
from monolith_features.feature import Feature
from monolith_features.id_mapper import NO_ID, keys_of
from monolith_features.stateful.records import ONLY_ROW, State, Writes, distinct, halved
from monolith_features.stateful.schema import (
    CLOCK,
    CORRECTS,
    HAS_ACTION,
    NEGATIVE_RATE,
    OWN,
    StatefulSchema,
    logged_mark,
)

# A later time is wrong, and would keep its counts from fading until then.
_MAX_AHEAD_SECONDS = 86400

Values = dict[str, Lists | np.ndarray]  # By feature: a history, or a count, for each example.


class Inputs:
    """Finds things by name in a batch of a schema's `inputs`."""

    def __init__(self, schema: StatefulSchema):
        self._schema, inputs = schema, schema.inputs
        self._sparse = {name: place for place, name in enumerate(inputs.sparse)}
        ends = np.cumsum(inputs.dense_dims, dtype=int).tolist()
        self._dense = dict(zip(inputs.dense, map(slice, [0, *ends], ends), strict=True))

    def lists(self, batch: Batch, feature: str) -> Lists:
        return batch.lists(self._sparse[feature])

    def keys(self, batch: Batch, feature: str) -> np.ndarray:
        return keys_of(batch, self._sparse[feature])

    def dense(self, batch: Batch, feature: str) -> np.ndarray:
        return batch.dense[:, self._dense[feature]]

    def numbers(self, batch: Batch, name: str | bool | None) -> np.ndarray:
        """Of a label or a column, or with no name ones. A joined example counts for all those that
        it was sampled from, and a correction adds only to its own label."""
        place = self._schema.numbers_named(name) if isinstance(name, str) else None
        if isinstance(place, int):
            return batch.labels[:, place] * (batch.label_mask[:, place] > 0)
        values = self.dense(batch, place)[:, 0] if place else ~self._are_corrections(batch)
        rates = self.dense(batch, NEGATIVE_RATE)[:, 0]
        return values / np.where(self.were_acted_on(batch), 1, rates)

    def amounts(self, batch: Batch, feature: Feature) -> np.ndarray:
        """What each example adds to a count. It adds to a history if that is above 0."""
        if not feature.when:
            return self.numbers(batch, feature.count)
        does_count = self.numbers(batch, feature.when) > 0
        is_summed = isinstance(feature.count, str)
        return does_count * (self.numbers(batch, feature.count) if is_summed else 1.0)

    def were_acted_on(self, batch: Batch) -> np.ndarray:
        """False only for joined examples with no action, which were merely shown."""
        is_joined = self.dense(batch, NEGATIVE_RATE)[:, 0] > 0
        return ~is_joined | (self.dense(batch, HAS_ACTION)[:, 0] > 0)

    def _are_corrections(self, batch: Batch) -> np.ndarray:
        return batch.lengths[:, self._sparse[CORRECTS]] > 0


class Memory:
    """Turns batches of a schema's `inputs` into batches of its own features."""

    def __init__(self, schema: StatefulSchema):
        self._schema, self._inputs = schema, Inputs(schema)
        self.max_ids = sum(feature.max_length or 0 for feature in schema.remembered.values())

    def recall(self, state: State, batch: Batch) -> Batch:
        """For scoring: all examples see the state as it is."""
        return self._examples(batch, self._current(state, batch))

    def advance(self, state: State, batch: Batch) -> tuple[Batch, Writes]:
        """For training: each example sees those before it. The writes remember them all."""
        values: Values = {}
        writes: Writes = {}
        times = plausible(batch.time)
        for name, feature in self._schema.remembered.items():
            records, keys = self._schema.records_of(name), self._keys(batch, name)
            ids, owners = distinct(keys)
            rows = state.read(records, ids)
            amounts = self._inputs.amounts(batch, feature) * (keys != NO_ID)
            # An id that is seen keeps its row from expiring, but gets none until it needs one.
            is_kept = rows["size" if feature.history else "count"] != 0
            is_kept[owners[amounts != 0]] = True
            if feature.history:
                added = self._inputs.lists(batch, self._schema.ids_named(feature.history))
                values[name] = _extend_histories(rows, owners, added, amounts > 0)
            else:
                values[name] = _add_to_counts(rows, owners, amounts, times, feature.half_life)
            writes |= records.write(ids[is_kept], rows[is_kept])
        if CLOCK.name in self._schema.tables and len(batch):
            writes |= CLOCK.write(ONLY_ROW, times[-1:])
        return self._examples(batch, values), writes

    def to_log(self, state: State, batch: Batch) -> dict[str, pa.Array]:
        """Columns that give training the values which `recall` gives now."""
        columns = {}
        for name, value in self._current(state, batch).items():
            columns[OWN + name] = pa.array(
                value.each() if isinstance(value, Lists) else value.astype(np.float32),
                pa.list_(pa.int64()) if isinstance(value, Lists) else None,
            )
            columns[logged_mark(name)] = pa.array([1])
        return columns

    def _current(self, state: State, batch: Batch) -> Values:
        values: Values = {}
        now = state.read(CLOCK, ONLY_ROW)["time"] if CLOCK.name in self._schema.tables else 0
        for name, feature in self._schema.remembered.items():
            ids, owners = distinct(self._keys(batch, name))
            rows = state.read(self._schema.records_of(name), ids)[owners]
            if feature.history:
                is_filled = np.arange(feature.max_length or 0) < rows["size"][:, None]
                values[name] = Lists(rows["ids"][is_filled], rows["size"])
            else:
                values[name] = rows["count"] * halved(
                    now - rows["time"], feature.half_life or np.inf
                )
        return values

    def _keys(self, batch: Batch, name: str) -> np.ndarray:
        return self._inputs.keys(
            batch, self._schema.ids_named(self._schema.features[name].by or "")
        )

    def _examples(self, batch: Batch, values: Values) -> Batch:
        schema, inputs = self._schema, self._inputs
        sparse = {name: inputs.lists(batch, name) for name in schema.sparse}
        dense = {name: inputs.dense(batch, name) for name in schema.dense}
        for name, value in values.items():
            is_logged = inputs.dense(batch, logged_mark(name)) > 0
            if isinstance(value, Lists):
                sparse[name] = _either(is_logged[:, 0], sparse[name], value)
                continue
            count = np.where(is_logged, dense[name], value[:, None])
            is_log = schema.features[name].log1p
            dense[name] = np.sign(count) * np.log1p(np.abs(count)) if is_log else count
        columns = np.concatenate([batch.dense[:, :0], *dense.values()], axis=1, dtype=np.float32)
        return batch.with_features(list(sparse.values()), columns)


def plausible(times: np.ndarray) -> np.ndarray:
    return np.minimum(times, time.time() + _MAX_AHEAD_SECONDS)


def _extend_histories(
    rows: np.ndarray, owners: np.ndarray, added: Lists, counts: np.ndarray
) -> Lists:
    """Changes `rows`, and returns each example's history from before it."""
    limit = rows["ids"].shape[1]
    histories = [ids[:size] for size, ids in zip(rows["size"], rows["ids"].tolist(), strict=True)]
    before = []
    for owner, ids, is_counted in zip(owners.tolist(), added.each(), counts.tolist(), strict=True):
        before.append(histories[owner])
        if is_counted:
            histories[owner] = (histories[owner] + ids)[-limit:]
    after = Lists.of(histories)
    rows["size"] = after.lengths
    rows["ids"][np.arange(limit) < after.lengths[:, None]] = after.ids
    return Lists.of(before)


def _add_to_counts(
    rows: np.ndarray,
    owners: np.ndarray,
    amounts: np.ndarray,
    times: np.ndarray,
    half_life: int | None,
) -> np.ndarray:
    """Changes `rows`, and returns each example's count from before it."""
    counts, moments, before = rows["count"].tolist(), rows["time"].tolist(), []
    for owner, amount, now in zip(owners.tolist(), amounts.tolist(), times.tolist(), strict=True):
        elapsed = max(now - moments[owner], 0)
        before.append(counts[owner] * math.exp2(-elapsed / (half_life or math.inf)))
        if amount:
            counts[owner], moments[owner] = before[-1] + amount, moments[owner] + elapsed
    rows["count"], rows["time"] = counts, moments
    return np.array(before)


def _either(takes_first: np.ndarray, first: Lists, second: Lists) -> Lists:
    if not takes_first.any():
        return second
    choices = zip(takes_first, first.each(), second.each(), strict=True)
    return Lists.of([one if takes else other for takes, one, other in choices])
