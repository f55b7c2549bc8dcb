"""Serving tables that hold their rows as float16 or int8."""

import numpy as np
import pytest

from monolith import Table, initializers, optimizers
from monolith_ops.core import CoreError
from monolith_ops.table_set import TableSet
from tests.oracle.chunks import rows_of


def trained(values):
    table = Table(
        values.shape[1], optimizer=optimizers.SGD(2.0**60), initializer=initializers.Constant()
    )
    tables, ids = TableSet({"t": table}), np.arange(len(values))
    tables.read_or_admit(ids, [0, len(ids)])
    tables.update(ids, [0, len(ids)], -(values / 2.0**60).astype(np.float32).ravel())
    return tables


def served(values, encoding):
    source = trained(values)
    copy = TableSet(source.specs, encoding=encoding)
    copy.load(source.chunks())
    rows = copy.read(np.arange(len(values) + 1), [0, len(values) + 1])
    assert not rows[values.size :].any()
    return rows[: values.size].reshape(values.shape), copy


def test_float16_rounds_as_numpy_does_at_and_between_all_its_values():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    middles = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, middles, *(np.nextafter(middles, to) for to in (0, np.inf))])
    values = np.concatenate([values, -values])[: len(values) // 7 * 14].reshape(-1, 7)
    np.testing.assert_array_equal(served(values, "float16")[0], values.astype(np.float16))
    assert served(np.array([[1e9, -65520]]), "float16")[0].tolist() == [[65504, -65504]]


@pytest.mark.parametrize("dim", [1, 3, 4, 9, 17, 64])
def test_int8_is_within_half_a_step_of_each_rows_own_scale(dim):
    random = np.random.default_rng(dim)
    values = random.normal(size=(500, dim)) * 10.0 ** random.integers(-8, 8, (500, 1))
    values[0] = 0
    rows, copy = served(values.astype(np.float32), "int8")
    assert (np.abs(rows - values) <= np.abs(values).max(axis=1, keepdims=True) / 253).all()
    assert rows_of(copy)["t", 7][1] == rows[7].tolist()


def test_smaller_encodings_take_less_memory():
    values = np.ones((200_000, 64), np.float32)
    sizes = [served(values, kind)[1].stats()["t"].bytes for kind in ("float32", "float16", "int8")]
    assert sizes[1] < 0.65 * sizes[0]
    assert sizes[2] < 0.45 * sizes[0]


def test_an_encoded_table_does_not_train():
    copy = served(np.ones((1, 8)), "int8")[1]
    for call in (
        lambda: copy.read_or_admit([5], [0, 1]),
        lambda: copy.update([0], [0, 1], [1.0] * 8),
    ):
        with pytest.raises(CoreError, match="int8 cannot train"):
            call()


def test_a_row_that_is_not_finite_does_not_leave_for_serving():
    tables = trained(np.array([[1.0, 1e30]]))
    huge = TableSet({"t": Table(1, optimizer=optimizers.SGD(1e30))})
    huge.read_or_admit([0], [0, 1])
    huge.update([0], [0, 1], [1e14])
    assert list(tables.chunks(with_slots=False))
    with pytest.raises(CoreError, match="'t' has a weight that is not finite"):
        list(huge.chunks(with_slots=False))
