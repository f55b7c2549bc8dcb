"""Checks posted rows as training will read them, and turns them into examples."""

import functools
import itertools
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from monolith.data.chunk import Chunk, folded
from monolith.data.numbers import to_numbers
from monolith.data.source import Data
from monolith.data.times import TimeParser
from monolith.data.transformer import Transformer
from monolith_base.errors import InputError, suggestion
from monolith_features import json_cells
from monolith_features.attributes import Attributes
from monolith_features.label import Label
from monolith_features.schema import Schema
from monolith_features.stateful.plan import plan_for
from monolith_features.stateful.schema import OWN
from monolith_serving.ranker.candidates import MAX_VALUES, invalid
from monolith_streaming import examples, logs

_MAX_AHEAD_SECONDS = 3600
_MAX_KEYS, _MAX_KEY_CHARACTERS = 10_000, 256
_SINGLE = {str, bool, bytes, type(None)}

Row = dict[str, Any]


class RowEncoder:
    """Any thread may call it. A row's other columns are kept too, for models that come later."""

    def __init__(
        self, data: Data, schema: Schema, attributes: Attributes, tasks: Mapping[str, Label]
    ):
        plan = plan_for(schema, attributes, max_values=MAX_VALUES)
        self._transformer = transformer = Transformer(data, plan, tasks)
        self._labels = sorted({label.column for label in tasks.values()})
        self._time = None if data.time == examples.TIME_MS else data.time
        self._time_format, self._required = data.time_format, transformer.columns
        optional = [name for name in (*transformer.optional, self._time) if name]
        self._read = sorted({*self._required, *(n for n in optional if not n.startswith(OWN))})
        self._times = TimeParser(self._time or "", data.time_format)
        self._lock = threading.Lock()
        # Callers send the same keys again and again.
        self._renamed = functools.lru_cache(1)(self._find_names)
        plan.batch_of(dict.fromkeys(plan.required, pa.nulls(0)))  # No caller waits for its graph.

    def encode(self, given: Sequence[Row]) -> list[bytes]:
        """A refusal names the first row that is bad."""
        if not given:
            return []
        rows = self._with_our_names(given)
        try:
            chunk = self._chunk_of(rows)
            times = self._read_times(chunk)
            self._transformer.check("rows", chunk)
        except InputError as error:
            raise invalid(str(error)) from None
        except tf.errors.InvalidArgumentError:
            raise invalid(
                f"the rows' lists and crosses come to over {MAX_VALUES:,} values"
            ) from None
        if chunk.bad:
            raise invalid(f"rows[{min(chunk.bad)}], {chunk.bad[min(chunk.bad)]}")
        return self._examples(rows, chunk, times)

    def _with_our_names(self, given: Sequence[Row]) -> list[Row]:
        cells = itertools.chain.from_iterable(map(dict.values, given))
        flat = given if _SINGLE.issuperset(map(type, cells)) else map(self._flattened, given)
        rows: list[Row] = []
        for keys, alike in itertools.groupby(flat, tuple):
            try:
                names = self._renamed(keys)
            except InputError as error:
                raise invalid(f"rows[{len(rows)}]: {error}") from None
            own = list(alike)
            rows += [{names.get(k, k): v for k, v in row.items()} for row in own] if names else own
        return rows

    def _flattened(self, row: Row) -> Row:
        """Of what is nested, only the fields that the model reads stay, under dotted names."""
        kept = {key: cell for key, cell in row.items() if key in self._read or _is_flat(cell)}
        left_out = row.keys() - kept.keys()
        nested = (name for name in self._read if name.partition(".")[0] in left_out)
        return kept | {name: _field(row, name.split(".")) for name in nested}

    def _find_names(self, keys: tuple[str, ...]) -> dict[str, str]:
        """Of the keys that spell a column in another letter case."""
        if len(keys) > _MAX_KEYS:
            raise InputError(f"it has over {_MAX_KEYS:,} columns")
        for key in keys:
            if key.startswith(OWN) or not key.isprintable() or len(key) > _MAX_KEY_CHARACTERS:
                raise InputError(f"no column can be named {key[:100]!a}")
        absent = {folded(name): name for name in set(self._read).difference(keys)}
        others = set(keys).difference(self._read)
        names = {key: absent.pop(folded(key)) for key in sorted(others) if folded(key) in absent}
        lacking = sorted(set(self._required).intersection(absent.values()))
        # An absent column is empty, unless the row may just spell it differently.
        if lacking and ((unknown := others - names.keys()) or lacking == self._required):
            hint = suggestion(lacking[0], sorted(key[:100] for key in unknown))
            raise InputError(f"there is no column {lacking[0]!r}; {hint} (for no value, give null)")
        return names

    def _chunk_of(self, rows: list[Row]) -> Chunk:
        columns: dict[str, pa.Array] = {}
        bad: dict[int, str] = {}
        for name in self._read:
            cells = list(map(dict.get, rows, itertools.repeat(name)))
            try:
                columns[name], nested = json_cells.to_column(cells, pa.string())
            except pa.ArrowInvalid:  # Bytes that are no text.
                columns[name], nested = json_cells.to_column(cells, pa.large_binary())
            bad |= dict.fromkeys(nested, f"column {name!r} {json_cells.RULE}")
        chunk = Chunk(columns, np.arange(len(rows)), bad=bad)
        chunk.add_empty(self._transformer.optional)
        return chunk

    def _read_times(self, chunk: Chunk) -> np.ndarray:
        """A row without one is of now."""
        now = time.time()
        if not self._time or (column := chunk.columns[self._time]).null_count == len(chunk):
            return np.full(len(chunk), now)
        is_given = column.is_valid().to_numpy(zero_copy_only=False)
        if pa.types.is_list(column.type):
            raise InputError(f"column {self._time!r} holds lists, but each row has one time")
        with self._lock:
            if not np.isfinite(times := self._times.parse(column))[is_given].all():
                self._times = TimeParser(
                    self._time, self._time_format
                )  # Another caller's spelling.
                times = self._times.parse(column)
        times = np.where(is_given, times, now)
        chunk.refuse(
            np.flatnonzero(~(times > -1e11) | np.isinf(times)), self._time, "is not a time"
        )
        is_ahead = times > now + _MAX_AHEAD_SECONDS
        chunk.refuse(np.flatnonzero(is_ahead), self._time, "is over an hour in the future")
        return times

    def _examples(self, rows: list[Row], chunk: Chunk, times: np.ndarray) -> list[bytes]:
        labels = {name: to_numbers(chunk.columns[name]).tolist() for name in self._labels}
        times_ms = np.round(1000 * times).astype(np.int64).tolist()
        records = examples.encode_rows(rows, times_ms, labels)
        if max(map(len, records)) > logs.MAX_RECORD_BYTES:
            row = rows[number := max(range(len(rows)), key=lambda n: len(records[n]))]
            largest = max(row, key=lambda name: len(str(row[name])))
            limit = f"{logs.MAX_RECORD_BYTES >> 10} KiB"
            raise invalid(f"rows[{number}] is over {limit}, with the column {largest[:100]!r}")
        return records


def require_labels(actions: Sequence[Any], tasks: Mapping[str, Label]) -> None:
    """An action's value becomes a label, which training must be able to take."""
    for label in tasks.values():
        most = 1e12 if label.regression else np.inf
        is_binary = not label.regression and label.at_least is None
        for number, action in enumerate(actions):
            is_wrong = action.value not in (0, 1) if is_binary else action.value > most
            if is_wrong and action.kind == label.column:
                rule = "0 or 1" if is_binary else "at most 1e12"
                raise invalid(f"actions[{number}]: the value of {action.kind!r} must be {rule}")


def _is_flat(cell: Any) -> bool:
    return _SINGLE.issuperset(map(type, cell if isinstance(cell, list) else [cell]))


def _field(value: Any, path: list[str]) -> Any:
    """Objects in a list give a list."""
    if path and isinstance(value, list):
        return [_field(item, path) for item in value if isinstance(item, dict)]
    if path:
        return _field(value.get(path[0]), path[1:]) if isinstance(value, dict) else None
    return value
