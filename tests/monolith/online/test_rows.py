"""Posted rows are trained as the same rows of a file are, or refused whole."""

import dataclasses
import json
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monolith import Data, Feature, Label
from monolith.data.chunk import Chunk
from monolith.data.examples import ExampleReader
from monolith.data.joined import JoinedParser, event_times
from monolith.data.pipeline import Pipeline
from monolith.data.transformer import Transformer
from monolith.online.row_encoder import RowEncoder
from monolith_base.network import Refusal
from monolith_features.plan import Plan
from monolith_features.schema import Schema
from monolith_serving.api.events import parse_events

SCHEMA = Schema(
    {
        "user": Feature("who.id"),
        "tags": Feature(),
        "both": Feature(cross=("user", "tags")),
        "price": Feature(dense=True),
    }
)
TASKS = {"click": Label("click"), "liked": Label("rating", at_least=4)}
DATA = Data(time="time", weight="weight")
ROW = {"who": {"id": 7}, "tags": ["a", 2], "price": 1.5, "click": 1, "rating": 3, "weight": 2}
ONLY_IDS = Transformer(Data(), Plan(Schema({"id": Feature()})), {})


@pytest.fixture(scope="module")
def encode():
    encoder = RowEncoder(DATA, SCHEMA, {}, TASKS)
    return lambda *rows: encoder.encode(
        parse_events(json.dumps({"rows": rows}).encode(), None).rows
    )


def batch_of(records):
    transformer = Transformer(DATA, Plan(SCHEMA), TASKS)
    chunk = JoinedParser(transformer.columns).parse(
        np.array(records, object), np.arange(len(records))
    )
    batch = transformer.transform("log", chunk, event_times(chunk))
    assert not chunk.bad
    return batch


@pytest.mark.parametrize(
    "times", [[1767225600, 1767225601.5], ["2026-01-01", "2026-01-01T00:00:09Z"]]
)
def test_they_give_the_batch_that_a_file_of_them_gives(encode, tmp_path, times):
    other = {"who": {"id": 2**63 + 1}, "tags": "zoë", "price": None, "click": False, "rating": None}
    rows = [ROW | {"time": times[0], "more": [{"a": 1}]}, other | {"weight": 1, "time": times[1]}]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = dataclasses.replace(DATA, path=file)
    (expected,) = ExampleReader(data, data.files(), Plan(SCHEMA), TASKS, Pipeline(0)).batches()
    found = batch_of(encode(*rows))
    for field in dataclasses.fields(found):
        np.testing.assert_array_equal(getattr(found, field.name), getattr(expected, field.name))


def test_letter_case_does_not_count_an_absent_column_is_empty_and_no_time_is_now(encode):
    before = time.time()
    batch = batch_of(encode({"WHO.ID": 7, "Click": "yes", "weight": 1}, ROW | {"time": 1767225600}))
    assert batch.lists(SCHEMA.sparse.index("user")).each() == [[7], [7]]
    assert batch.label_mask.tolist() == [[1, 0], [1, 1]]
    assert before - 1 < batch.time[0] < time.time() + 1 > batch.time[1] == 1767225600


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"click": 2}, r"rows\[1\], column 'click': '2' is not 0 or 1"),
        ({"click": None, "rating": None}, r"rows\[1\], column 'click'.* is no label"),
        ({"price": "cheap"}, r"rows\[1\], column 'price': 'cheap' is not a number"),
        ({"price": {"b64": "/w=="}}, r"rows\[1\], column 'price'.* is not a number"),
        ({"weight": -1}, r"rows\[1\], column 'weight'"),
        ({"tags": [["a"]]}, r"rows\[1\], column 'tags' must be a value or a flat list"),
        ({"who": {"id": 1.5e300}}, r"rows\[1\], column 'who.id'"),
        ({"time": "soon"}, r"rows\[1\], column 'time': 'soon' is not a time"),
        ({"time": 4e9}, r"rows\[1\], column 'time'.* in the future"),
        ({"time": [1, 2]}, "column 'time' holds lists"),
        ({"monolith/time_ms": 1}, r"rows\[1\]: no column can be named"),
        ({"note": "x" * 600_000}, r"rows\[1\] is over 512 KiB, with the column 'note'"),
        ({"who": {"id": [1] * 300}, "tags": [1] * 300}, r"rows\[1\].* too many combinations"),
    ],
)
def test_a_bad_row_is_named_with_its_column(encode, change, message):
    with pytest.raises(Refusal, match=message):
        encode(ROW, ROW | change, ROW)


def test_a_misspelt_column_is_not_taken_for_an_empty_one(encode):
    misspelt = {key.replace("price", "prize"): value for key, value in ROW.items()}
    with pytest.raises(
        Refusal, match=r"rows\[1\]: there is no column 'price'; did you mean 'prize'"
    ):
        encode(ROW, misspelt)
    with pytest.raises(Refusal, match=r"rows\[0\]: there is no column"):
        encode({})


@given(st.from_regex(r"\s?[-+]?[0-9a]{0,2}[.,]?\d?[eE]?[-+]?\d{0,3}\s?", fullmatch=True))
def test_the_check_without_a_graph_finds_what_the_transform_does(text):
    checked, transformed = (Chunk({"id": pa.array([text])}, np.arange(1)) for _ in range(2))
    ONLY_IDS.check("rows", checked)
    ONLY_IDS.transform("rows", transformed, np.zeros(1))
    assert checked.bad == transformed.bad
