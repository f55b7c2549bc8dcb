"""Histories and counts against the oracle, on real tables."""

import itertools

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Feature, InputError, Label
from monolith_features.schema import Schema
from monolith_features.stateful.memory import Memory
from monolith_features.stateful.plan import plan_for
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import Extras, StatefulSchema
from monolith_ops.table_set import TableSet
from tests.oracle import memory as oracle

FEATURES = {
    "item": Feature(),
    "clicked": Feature(history="item", by="user", when="click", max_length=3, table="item"),
    "clicks": Feature(count="click", by="item", half_life=20),
}
SCHEMA = StatefulSchema(Schema(FEATURES), Extras(), {"bought": Label("bought")})
PLAN, MEMORY = plan_for(SCHEMA, {}), Memory(SCHEMA)
# As floats, their halves are NaNs, -0.0 and subnormal.
IDS = st.sampled_from([0, 1, -1, 0x7F800001_80000000, 2**63 - 1])
EVENTS = st.lists(
    st.tuples(st.none() | IDS, IDS, st.integers(0, 1), st.integers(0, 30)), min_size=1
)


def timed(events):
    times = itertools.accumulate(gap for *_, gap in events)
    return [(*event[:3], 1000 + time) for event, time in zip(events, times, strict=True)]


def batch_of(events, **more):
    *columns, times = zip(*events, strict=True)
    given = {
        n: pa.array(c, pa.int64()) for n, c in zip(("user", "item", "click"), columns, strict=True)
    }
    batch, _ = PLAN.batch_of(given | more)
    batch.time[:] = times
    return batch


def values_in(batch):
    histories = batch.lists(SCHEMA.sparse.index("clicked")).each()
    return list(zip(histories, batch.dense[:, 0].tolist(), strict=True))


def train(events, size, tables):
    """The tables go through a snapshot's chunks after each batch."""
    seen = []
    for start in range(0, len(events), size):
        batch = batch_of(events[start : start + size])
        examples, writes = MEMORY.advance(State(SCHEMA.tables, tables.read), batch)
        seen += values_in(examples)
        for name, (ids, rows) in writes.items():
            tables.only(name).read_or_admit(ids, [0, len(ids)])
            tables.only(name).update(ids, [0, len(ids)], rows)
        saved, tables = list(tables.chunks()), TableSet(SCHEMA.tables)
        tables.load(saved)
    return seen, tables


def expected(events, numbers):
    return [
        (oracle.history(events, n, 3), pytest.approx(oracle.count(events, n, 20), rel=1e-5))
        for n in numbers
    ]


@settings(max_examples=60)
@given(EVENTS.map(timed), st.integers(1, 9), st.sampled_from(["float32", "float16", "int8"]))
def test_each_example_sees_just_the_earlier_ones_and_a_replica_sees_all(events, size, encoding):
    seen, tables = train(events, size, TableSet(SCHEMA.tables))
    assert seen == expected(events, range(len(events)))

    replica = TableSet(SCHEMA.tables, encoding=encoding)
    replica.load(tables.chunks(with_slots=False))
    request = (*events[0][:2], 0, events[-1][3])
    recalled = MEMORY.recall(State(SCHEMA.tables, replica.read), batch_of([request]))
    assert values_in(recalled) == expected([*events, request], [len(events)])


@settings(max_examples=30)
@given(EVENTS, EVENTS, EVENTS, st.integers(1, 50))
def test_later_events_change_no_earlier_example(first, later, other, size):
    one, two = (
        train(timed(first + rest), size, TableSet(SCHEMA.tables))[0] for rest in (later, other)
    )
    assert one[: len(first)] == two[: len(first)]


def test_logged_values_count_over_its_own_even_if_they_are_empty():
    events = [(1, 5, 1, 1000), (1, 5, 1, 1000), (1, 5, 1, 1000), (1, 5, 1, 1000)]
    logged = {
        "monolith/clicked": pa.array([None, [8, 9], [], None], pa.list_(pa.int64())),
        "monolith/clicks": pa.array([None, 7.5, 0, None]),
    } | {f"monolith/{n}/is_logged": pa.array([None, 1, 1, None]) for n in ("clicked", "clicks")}
    state = State(SCHEMA.tables, TableSet(SCHEMA.tables).read)
    examples, _ = MEMORY.advance(state, batch_of(events, **logged))
    assert values_in(examples) == [([], 0), ([8, 9], 7.5), ([], 0), ([5, 5, 5], 3)]


def test_a_sampled_example_counts_for_all_it_stands_for_and_a_correction_for_none():
    features = {"item": Feature(), "shown": Feature(count=True, by="item")}
    schema = StatefulSchema(Schema(features), Extras(), {"click": Label("click")})
    columns = {
        "item": [1, 1, 1, 1],
        "monolith/negative_rate": [0.25] * 4,
        "monolith/has_action": [0, 1, 1, 0],
        "monolith/corrects": [None, None, 0.0, None],
    }
    batch, _ = plan_for(schema, {}).batch_of({name: pa.array(v) for name, v in columns.items()})
    examples, _ = Memory(schema).advance(State(schema.tables, TableSet(schema.tables).read), batch)
    assert examples.dense[:, 0].tolist() == [0, 4, 5, 5]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"history": "item"}, "needs `by`"),
        ({"by": "user"}, "need a `history` or a `count`"),
        ({"history": "item", "by": "user", "half_life": "1h"}, "do not go together"),
        ({"history": "item", "by": "user", "max_length": 5000}, "at most 4096"),
        ({"count": True, "by": "user", "column": "x"}, "do not go together"),
    ],
)
def test_keys_that_make_no_sense_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Feature(**keys)


def test_memory_cannot_be_built_on_memory():
    with pytest.raises(InputError, match="cannot cross 'clicked', which is a history"):
        Schema(FEATURES | {"x": Feature(cross=("item", "clicked"))})
    with pytest.raises(InputError, match="'clicked' has memory"):
        base = Schema(FEATURES | {"x": Feature(count=True, by="clicked")})
        StatefulSchema(base, Extras(), {"click": Label("click")})
