"""The stored format monolith-ids-1."""

import decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monolith import Feature
from monolith_features import raw
from monolith_features.plan import Plan
from monolith_features.schema import Schema
from tests.oracle.ids import id_of

PLAN = Plan(Schema({"x": Feature()}))


def ids_of(values, kind=None):
    result = PLAN.run(raw.from_arrow({"x": pa.array(values, kind)}))
    assert not len(result.problems)
    return result.ids.numpy().view(np.uint64).tolist()


# These never change: every stored row is filed under them.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("42", 42),
        ("42.0", 42),
        ("-1", 0xFFFFFFFFFFFFFFFF),
        ("18446744073709551615", 0xFFFFFFFFFFFFFFFF),
        ("-9223372036854775808", 0x8000000000000000),
        ("9007199254740993", 0x0020000000000001),
        ("18446744073709551616", 0x2B319D91A8A8019B),
        ("0042", 0xB232015A73E7F66E),
        ("+42", 0x9530DE050EC8FFE5),
        ("1.5", 0x4377C3DD55C11591),
        ("Comedy", 0x67C3A3B93DFFD4D6),
        ("a longer text, in three words", 0xDBCFEE5ECBA88CC2),
        ("映画", 0x483A6421B1D82742),
    ],
)
def test_vectors(text, expected):
    assert ids_of([text]) == [expected]


def test_the_vector_of_a_cross():
    plan = Plan(Schema({"a": Feature(), "b": Feature(), "c": Feature(cross=("a", "b"), hash=True)}))
    ids = plan.run(raw.from_tensors({"a": [1], "b": [2]})).ids.numpy().view(np.uint64)
    assert ids.tolist() == [1, 2, 0x1D602121E3F4C183]


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint16(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()]
)
def test_a_whole_number_of_any_type_is_its_own_id(kind):
    assert ids_of([42, None, 0], kind) == [42, 0]


def test_other_spellings_of_a_number():
    assert ids_of([decimal.Decimal("42.00")]) == ids_of([b"42"]) == ids_of([" 42.0\t"]) == [42]
    assert ids_of(pa.array(["42"]).dictionary_encode()) == [42]
    assert ids_of([0.1], pa.float32()) == ids_of([0.1]) == ids_of(["0.1"])
    assert ids_of([float("nan"), -0.0]) == [0]


@given(st.lists(st.text() | st.from_regex(r" ?-?[0-9]{1,21}(\.0?[01]?)? ?", fullmatch=True)))
def test_any_text_maps_as_the_docs_say(texts):
    assert ids_of(texts, pa.string()) == [i for i in map(id_of, texts) if i is not None]


@pytest.mark.parametrize(("value", "kind"), [(2.0**53, pa.float64()), (2.0**24, pa.float32())])
def test_a_float_past_its_exact_range_is_a_problem_of_its_column(value, kind):
    result = PLAN.run(raw.from_arrow({"x": pa.array([value - 1, -value], kind)}))
    ((row, column, cause),) = PLAN.explain(result.problems)
    assert (row, column) == (1, "x")
    assert "too large to be an exact id" in cause
