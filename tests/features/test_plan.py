import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.workloads import wide
from monolith import Feature, InputError, Table
from monolith_features import raw
from monolith_features.plan import Plan
from monolith_features.schema import Schema
from tests.oracle.features import values_of

WORDS = st.sampled_from(["a", "b", "0", "7", "007", " a ", ""])
NUMBERS = st.sampled_from([-3.5, 0.0, 1.0, 2.5, 7.0, 1e6])
COLUMNS = {
    "id": (pa.int64(), st.integers(-2, 8)),
    "ids": (pa.list_(pa.int64()), st.lists(st.none() | st.integers(-2, 8), max_size=5)),
    "words": (pa.list_(pa.string()), st.lists(WORDS, max_size=4)),
    "text": (pa.string(), st.lists(WORDS, max_size=5).map("::".join)),
    "number": (pa.float64(), NUMBERS),
    "numbers": (pa.string(), st.lists(NUMBERS.map(str), max_size=4).map("::".join)),
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | cells for name, (_, cells) in COLUMNS.items()}),
    max_size=12,
)
LAST_STEPS = {
    "max_length": st.integers(1, 3),
    "keep": st.sampled_from(["first", "last"]),
    "hash": st.just(True),
    "modulo": st.integers(1, 1000),
    "quotient_remainder": st.integers(2, 9),
}


@st.composite
def feature_sets(draw):
    features = {}
    for number in range(draw(st.integers(1, 7))):
        keys = draw(st.fixed_dictionaries({}, optional=LAST_STEPS))
        column = draw(st.sampled_from([*COLUMNS, *["a cross"] * 2 * bool(features)]))
        if column == "a cross":
            parts = st.lists(st.sampled_from(sorted(features)), min_size=2, max_size=3)
            keys |= {"cross": draw(parts), "max_length": 5}
        else:
            keys |= {"column": column, "split": "::" if column in ("text", "numbers") else None}
            keys["mask"] = draw(st.lists(st.sampled_from([0, 7, "1"]), max_size=2))
        if column.startswith("number"):
            keys |= {"buckets": (0, 1, 2.5), "log1p": draw(st.booleans())}
        features[f"f{number}"] = Feature(**keys, table=draw(st.sampled_from([None, "shared"])))
    return features | {"z": Feature(column="number", dense=True, log1p=draw(st.booleans()))}


def run(plan, rows):
    columns = {name: pa.array([r[name] for r in rows], COLUMNS[name][0]) for name in plan.columns}
    return [tensor.numpy() for tensor in plan.transform(plan.pack(columns))]


def check(features, rows, fuse=True):
    schema = Schema(features)
    ids, _, lengths, dense, problems = run(Plan(schema, fuse), rows)
    expected = [values_of(features, name, row) for row in rows for name in schema.sparse]
    assert lengths.ravel().tolist() == [len(values) for values in expected]
    assert ids.view(np.uint64).tolist() == [value for values in expected for value in values]
    numbers = [sum(values_of(features, name, row)) for row in rows for name in schema.dense]
    np.testing.assert_allclose(dense.ravel(), numbers, rtol=1e-6)
    assert not len(problems)


@settings(max_examples=250)
@given(feature_sets(), ROWS, st.booleans())
def test_random_chains_equal_the_oracle(features, rows, fuse):
    check(features, rows, fuse)


def test_lists_that_span_many_tiles_equal_the_oracle():
    rows = [
        {"ids": list(range(n)), "text": "::".join(map(str, range(n))), "id": n}
        for n in (0, 20_000, 1, 0, 9000, 0)
    ]
    features = {
        "a": Feature(column="ids", mask=(5,), hash=True, quotient_remainder=7),
        "b": Feature(column="text", split="::", max_length=15_000),
        "id": Feature(),
        "c": Feature(cross=("a", "id")),
    }
    check(features, rows)


def test_op_calls_do_not_grow_with_features():
    plan = Plan(Schema({name: Feature(**keys) for name, keys in wide.features().items()}))
    graph = plan.run.graph
    calls = sum(op.type == "MonolithTransform" for op in graph.get_operations())
    assert calls == plan.call_count <= 0.05 * plan.step_count


def test_weights_follow_their_ids_through_mask_and_truncation():
    feature = Feature(split=" ", weights="w", mask=("0",), max_length=2)
    plan = Plan(Schema({"f": feature, "g": Feature()}))
    result = plan.run(raw.from_tensors({"f": ["1 2 0 3"], "g": [9], "w": ["0.1 2 7 0.5"]}))
    assert result.ids.numpy().tolist() == [2, 3, 9]
    assert result.id_weights.numpy().tolist() == [2, 0.5, 1]


@pytest.mark.parametrize(
    ("keys", "cells", "cause"),
    [
        ({"buckets": (1,)}, ["1", "many"], "not a number"),
        ({"dense": True}, ["1", "1e39"], "not a number"),
        ({"dense": True, "split": " "}, ["1", "1 2"], "several values"),
        ({"split": " ", "weights": "id"}, ["1", "1 2"], "one weight for each id"),
    ],
)
def test_a_bad_cell_is_reported_with_its_row(keys, cells, cause):
    plan = Plan(Schema({"f": Feature(**keys), "id": Feature()}))
    (problem,) = plan.explain(plan.run(raw.from_tensors({"f": cells, "id": [1, 2]})).problems)
    assert problem.row == 1
    assert cause in problem.cause


def test_a_cross_that_would_take_all_memory_is_refused():
    plan = Plan(Schema({"a": Feature(), "c": Feature(cross=("a",) * 5)}))
    result = plan.run(raw.from_tensors({"a": np.arange(10_000)[None]}))
    assert "the limit is 65,536" in next(plan.explain(result.problems)).cause


@pytest.mark.parametrize(
    ("features", "tables", "message"),
    [
        ({"a": Feature(cross=("a", "b")), "b": Feature()}, None, "circle"),
        ({"user": Feature(), "c": Feature(cross=("usr", "user"))}, None, "did you mean 'user'"),
        ({"a": Feature(dense=True)}, None, "not dense"),
        ({"movie": Feature()}, {"movies": Table()}, "did you mean 'movie'"),
    ],
)
def test_features_that_do_not_fit_together_are_refused(features, tables, message):
    with pytest.raises(InputError, match=message):
        Schema(features, tables)
