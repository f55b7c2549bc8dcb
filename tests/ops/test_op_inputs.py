"""Whatever either binding is given, it answers or raises. It never takes the process down."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Table
from monolith_ops import routing
from monolith_ops.table_set import TableSet
from monolith_ops.tf.library import ops
from monolith_ops.tf.table_ops import TableOps

TABLES = TableSet({"a": Table(2, ttl=5), "b": Table(3)})
HANDLES = TableOps(TABLES)._handles
REFUSALS = (tf.errors.InvalidArgumentError, TypeError, ValueError)


def i64(*values):
    return np.array(values, np.int64)


def i32(*values):
    return np.array(values, np.int32)


def ones(*shape):
    return np.ones(shape, np.float32)


LISTS = [i64(0, 2), i32(0, 1, 1), ones(3), i32(0, 1, 3)]
POOLING = {"features": 1, "table_dims": [2], "pieces": [0, 0, 0, 2, 1, 0]}
CROSS = {"places": [0, 0, 0, 0], "input_counts": [2], "settings": [], "setting_counts": [0]}
CALLS = {
    "read": (lambda *a: ops.monolith_read(HANDLES, *a), [i64(1, 2), i64(0, 1, 2)]),
    "admit": (
        lambda *a: ops.monolith_read_or_admit(HANDLES, *a),
        [i64(1, 2), i64(0, 1, 2), i32(1, 1), i64(5), i64(1)],
    ),
    "update": (lambda *a: ops.monolith_update(HANDLES, *a), [i64(1, 2), i64(0, 1, 2), ones(5)]),
    "expire": (lambda *a: ops.monolith_expire(HANDLES, *a), [np.int64(3)]),
    "open": (ops.monolith_open_table, [TABLES.addresses[0]]),
    "pack": (lambda v, s: ops.monolith_pack_tensors([v], [s]), [i64(1, 2), i64(0, 2)]),
    "transform": (
        lambda c, o, *a: ops.monolith_transform([c], [o], *a, "cross", raw_columns=[0], **CROSS),
        [i64(1, 2), i32(0, 1, 2), np.zeros(3, np.uint8), i32(1), np.int32(2)],
    ),
    "collect": (
        lambda c, o, rows: ops.monolith_collect([c], [o], rows, [0, 0], [0, 0], [0], [0, 0], [1]),
        [i64(1, 2), i32(0, 1, 2), np.int32(2)],
    ),
    "dedup": (lambda *a: ops.monolith_dedup(*a, [0, 1]), [i64(1, 2), ones(2), i32([1, 1])]),
    "pool": (lambda *a: ops.monolith_pool(*a, **POOLING), [ones(4), *LISTS]),
    "unpool": (lambda *a: ops.monolith_pool_gradient(*a, **POOLING), [ones(2, 2), *LISTS]),
}
PLAIN_CALLS = {
    "plain read": (TABLES.read, CALLS["read"][1]),
    "plain admit": (TABLES.read_or_admit, CALLS["admit"][1]),
    "plain update": (TABLES.update, CALLS["update"][1]),
    "plain expire": (TABLES.expire, [np.int64(3)]),
    "seal": (TABLES.seal, [np.int64(0)]),
    "export": (
        lambda cursor, first, end: list(TABLES.chunks(int(cursor), True, range(first, end))),
        [np.int64(0), np.int32(0), np.int32(2)],
    ),
    "import": (lambda chunk: TABLES.load([chunk.tobytes()]), [np.zeros(0, np.uint8)]),
    "slices": (lambda ids: routing.owners(ids, 3), [i64(1, 2)]),
    "merge": (routing.merge_ids, [i64(1, 2), i64([1, 0], [1, 0])]),
    "take": (
        lambda rows, *a: routing.take_rows(rows, *a, size=5),
        [ones(5), i32(2, 3), i64(0, 1, 2), i64(1, 0)],
    ),
    "sum": (
        lambda rows, *a: routing.sum_rows(rows, *a, size=5),
        [ones(5), i32(2, 3), i64(0, 1, 2), i64(1, 0)],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_rank_or_dtype_is_an_error_eagerly_and_in_a_graph(name):
    call, arguments = CALLS[name]
    call(*arguments)
    for at, argument in enumerate(arguments):
        for wrong in (argument[None, None], argument.astype(np.complex64)):
            given = [tf.constant(a) for a in (*arguments[:at], wrong, *arguments[at + 1 :])]
            for run in (call, tf.function(call, autograph=False)):
                with pytest.raises(REFUSALS, match=r"rank|tensor|[tT]ype"):
                    run(*given)


@pytest.mark.parametrize("name", PLAIN_CALLS)
def test_a_wrong_rank_or_dtype_is_an_error_in_the_plain_binding(name):
    call, arguments = PLAIN_CALLS[name]
    call(*arguments)
    for at, argument in enumerate(arguments):
        for wrong in (argument[None, None], argument.astype(np.complex64)):
            if argument.ndim == 1 and name != "import":  # The others are no arrays to the core.
                with pytest.raises(REFUSALS, match=r"rank|cast"):
                    call(*arguments[:at], wrong, *arguments[at + 1 :])


@settings(max_examples=2500)
@given(st.sampled_from([*CALLS, *PLAIN_CALLS]), st.data())
def test_wrong_values_do_not_crash(name, data):
    call, arguments = (CALLS | PLAIN_CALLS)[name]
    at = data.draw(st.integers(0, len(arguments) - 1))
    shape = data.draw(st.tuples(*[st.integers(0, 4)] * arguments[at].ndim))
    value, size = st.integers(-2, 5) | st.sampled_from([2**31 - 1, -(2**31)]), int(np.prod(shape))
    values = np.array(data.draw(st.lists(value, min_size=size, max_size=size)), np.int64)
    with contextlib.suppress(*REFUSALS):
        call(
            *arguments[:at], values.reshape(shape).astype(arguments[at].dtype), *arguments[at + 1 :]
        )
    assert TABLES.read(i64(99), i64(0, 1, 1)).tolist() == [0, 0]


def test_a_handle_of_something_else_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a Monolith table"):
        ops.monolith_expire([tf.Variable(1.0).handle], 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no Monolith table at that address"):
        ops.monolith_open_table(TABLES.addresses[0] + 8)
