"""Change cursors, which both replicas and snapshots read by."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Table
from monolith_ops.core import CoreError
from monolith_ops.table_set import TableSet
from tests.oracle.chunks import counts_of, rows_of, sections

SPECS = {"a": Table(3, ttl=4, admit_after=2), "b": Table(5, max_rows=300)}


def train(tables, a, b, now):
    ids, splits = np.concatenate([a, b]).astype(np.int64), np.cumsum([0, len(a), len(b)])
    tables.update(ids, splits, tables.read_or_admit(ids, splits, time=[now]) + 1)
    tables.expire(now)


def copy(source, target, cursor=0, with_slots=True):
    target.load(source.chunks(cursor, with_slots))


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(st.sets(st.sampled_from([0, 1])), min_size=4, max_size=14))
def test_a_base_and_its_increments_equal_the_whole_for_each_reader(seed, readers_by_step):
    random, tables = np.random.default_rng(seed), TableSet(SPECS)
    copies, cursors = [TableSet(SPECS), TableSet(SPECS, encoding="float32")], [0, 0]
    for now, readers in enumerate([*readers_by_step, {0, 1}]):
        train(tables, *random.integers(-3, 900, (2, 500)), now)
        for reader in readers:
            cursor, with_slots = tables.seal(min(cursors)), reader == 0
            copy(tables, copies[reader], cursors[reader], with_slots)
            cursors[reader] = cursor
            assert rows_of(copies[reader], with_slots) == rows_of(tables, with_slots)
    assert counts_of(copies[0]) == counts_of(tables)


def test_an_increment_holds_only_what_changed():
    tables = TableSet({"a": Table(3, ttl=4), "b": Table(5)})
    train(tables, [1], np.arange(50_000), 0)
    cursor = tables.seal()
    train(tables, [2], [7], 10)
    tables.seal(cursor)
    found = list(sections(tables.chunks(cursor)))
    changes = sorted((s["table"], s["ids"], s["removed"]) for s in found)
    assert changes == [(0, [], [1]), (0, [2], []), (1, [7], [])]


def test_a_cursor_that_fell_off_the_log_gets_everything_and_drops_stale_rows():
    specs = {"a": Table(1, ttl=1), "b": Table(1)}
    tables, replica = TableSet(specs), TableSet(specs)
    train(tables, np.arange(1000), [], 0)
    cursor = tables.seal()
    copy(tables, replica)
    for now in range(1, 40):
        train(tables, np.arange(5000) + 5000 * now, [], now)
        tables.seal(cursor)
    assert all(section["is_whole"] for section in sections(tables.chunks(cursor)))
    copy(tables, replica, cursor)
    assert rows_of(replica) == rows_of(tables)


def test_a_restored_table_admits_expires_and_evicts_as_an_unbroken_one():
    batches = np.random.default_rng(0).integers(0, 2000, (12, 2, 600))
    unbroken, restored = TableSet(SPECS), TableSet(SPECS)
    for now, (a, b) in enumerate(batches):
        train(unbroken, a, b, now)
        train(restored, a, b, now)
        saved, restored = restored, TableSet(SPECS)
        copy(saved, restored)
    assert rows_of(restored) == rows_of(unbroken)
    assert counts_of(restored) == counts_of(unbroken) != set()


def test_rows_of_another_width_are_refused():
    with pytest.raises(CoreError, match="'a' has rows of 8 floats, got 6"):
        copy(TableSet({"a": Table(3)}), TableSet({"a": Table(4)}))


def test_max_rows_holds_while_a_larger_table_loads():
    large, small = TableSet({"a": Table(2)}), TableSet({"a": Table(2, max_rows=2560)})
    large.read_or_admit(np.arange(100_000), [0, 100_000])
    sizes = []

    def chunks():
        for chunk in large.chunks(size=1000):
            yield chunk
            sizes.append(small.stats()["a"].rows)

    small.load(chunks())
    assert max(sizes) < 2560 + 2 * 100_000 / 256
    assert small.stats()["a"].rows == 2560
