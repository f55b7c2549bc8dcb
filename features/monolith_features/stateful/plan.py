"""The plan of a stateful model. It first fills in the columns that examples need not have."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monolith_base.errors import InputError
from monolith_features.arrow_types import is_list
from monolith_features.attributes import Attributes
from monolith_features.batch import Lists
from monolith_features.id_mapper import map_keys
from monolith_features.plan import Plan, Problem
from monolith_features.raw import RawColumns, as_text
from monolith_features.schema import Schema
from monolith_features.stateful.layouts import MAX_NAME_BYTES
from monolith_features.stateful.schema import ITEM_NAME, OWN, StatefulSchema, ids_in


class StatefulPlan(Plan):
    def __init__(self, schema: StatefulSchema, attributes: Attributes, **options: Any):
        super().__init__(schema.inputs, **options)
        self._joins, self._id_mapping = schema.joins, schema.id_mapping
        self._attributes = attributes
        self._item_column = schema.item_column if schema.recommend else None
        if schema.recommend:
            self.user_feature = schema.inputs.sparse.index(ids_in(schema.user_column))
        self.id_columns.discard(ITEM_NAME)
        self.inputs = schema.columns()
        joined = {column for join in self._joins.values() for column in join.columns}
        read = {*self.columns, *(join.on for join in self._joins.values())} - {ITEM_NAME}
        self.optional = sorted(c for c in read if c in joined or c.startswith(OWN))
        self.required = sorted(read.difference(self.optional))

    def for_scoring(self) -> Plan:
        plan = copy.copy(self)
        plan.required = [column for column in self.required if column in self.inputs]
        plan.optional = sorted({*self.optional, *self.required}.difference(plan.required))
        plan._item_column = plan.user_feature = None
        return plan

    def check(self, columns: Mapping[str, pa.Array]) -> Iterator[Problem]:
        if name := self._item_column:
            sizes = pc.binary_length(item_names(name, columns[name])).fill_null(0).to_numpy()
            for row in np.flatnonzero((sizes == 0) | (sizes > MAX_NAME_BYTES)).tolist():
                yield Problem(row, name, f"is no item, which has 1 to {MAX_NAME_BYTES:,} bytes")

    def pack(self, columns: Mapping[str, pa.Array]) -> RawColumns:
        whole = dict.fromkeys(self.columns, pa.nulls(len(next(iter(columns.values())))))
        whole |= columns
        for side, join in self._joins.items():
            blanks = {name: _are_blank(whole[name]) for name in join.columns if name in whole}
            if lacking := [name for name, are_blank in blanks.items() if are_blank.true_count]:
                ids = map_keys(columns[join.on], self._id_mapping)
                found = self._attributes[side].columns_of(ids, lacking)
                whole |= {c: _filled(c, whole[c], blanks[c], found[c]) for c in lacking}
        if name := self._item_column:
            whole[ITEM_NAME] = _as_words(item_names(name, whole[name]))
        return super().pack(whole)


def plan_for(schema: Schema, attributes: Attributes, **options: Any) -> Plan:
    if isinstance(schema, StatefulSchema):
        return StatefulPlan(schema, attributes, **options)
    return Plan(schema, **options)


def item_names(name: str, column: pa.Array) -> pa.Array:
    """As they were written, without white space around them."""
    if is_list(column.type):
        if (pc.max(pc.list_value_length(column)).as_py() or 0) > 1:
            raise InputError(f"column {name!r} holds lists, but each row must have one item")
        column = pa.array([cell[0] if cell else None for cell in column.to_pylist()])
    if pa.types.is_floating(column.type):  # A frame turns whole numbers with a gap into floats.
        numbers = column.to_numpy(zero_copy_only=False)
        spelled = [np.format_float_positional(number, trim="-") for number in numbers]
        column = pa.array(spelled, pa.string(), mask=np.isnan(numbers))
    text = as_text(name, column).view(pa.large_string())
    return pc.ascii_trim_whitespace(text).view(pa.large_binary())


def names_in(words: Lists) -> list[bytes]:
    """Each example's item, from the feature ITEM_NAME."""
    data, starts = words.ids.tobytes(), np.cumsum(words.lengths) - words.lengths
    pairs = zip((8 * starts + 8).tolist(), words.ids[starts].tolist(), strict=True)
    return [data[start : start + size] for start, size in pairs]


def _as_words(names: pa.Array) -> pa.Array:
    """A batch carries only numbers, so a name goes as its size and then its bytes, 8 to a word."""
    known = names.dictionary_encode()
    packed = [
        len(name).to_bytes(8, "little") + name + bytes(-len(name) % 8)
        for name in known.dictionary.to_pylist()
    ]
    ends = np.cumsum([0, *(len(own) // 8 for own in packed)])
    words = pa.LargeListArray.from_arrays(ends, np.frombuffer(b"".join(packed), np.int64))
    return words.take(known.indices)


def _are_blank(column: pa.Array) -> pa.Array:
    if is_list(column.type):
        return pc.equal(pc.list_value_length(column).fill_null(0), 0)
    if column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.match_substring_regex(column, r"^\s*$").fill_null(True)
    return column.is_null(nan_is_null=True)


def _filled(name: str, given: pa.Array, are_blank: pa.Array, found: pa.Array) -> pa.Array:
    """The example's own value counts where it has one."""
    if not are_blank.false_count:
        return found
    if given.type == found.type:
        return pc.if_else(are_blank, found, given)
    return pc.if_else(are_blank, _as_lists(name, found), _as_lists(name, given))


def _as_lists(name: str, column: pa.Array) -> pa.Array:
    if not is_list(column.type):
        return pa.LargeListArray.from_arrays(np.arange(len(column) + 1), as_text(name, column))
    ends = np.cumsum([0, *pc.list_value_length(column).fill_null(0).to_numpy()])
    return pa.LargeListArray.from_arrays(ends, as_text(name, column.flatten()))
