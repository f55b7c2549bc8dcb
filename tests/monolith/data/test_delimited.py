"""Text files as people and spreadsheets save them."""

import contextlib
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Feature, InputError
from monolith.data.formats import delimited
from tests.monolith.data.reading import as_lists, read
from tests.oracle.ids import id_of

CLEAN = "user,price,click\n1,2.5,1\n2,1000.25,0\n"
FEATURES = {"user": Feature(), "price": Feature(dense=True)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "rows.csv"

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding) if isinstance(text, str) else text)
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", "::", ", ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\n,,\n", ",\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.upper(),
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        "Clicks of March, all users\n\n" + CLEAN,
        "Clicks,,\n,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        'user,price,click\n"1","2,5",TRUE\n"2","1.000,25",FALSE\n',
        ",click,note,price,user\n0,1.0,x,2.5,1.0\n1,0.0,y,1.00025e3,2.0\n",
    ],
)
def test_it_reads_as_the_clean_file(saved, text):
    assert as_lists(read(saved(text), FEATURES)) == as_lists(read(saved(CLEAN), FEATURES))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "3,1\n", "line 4: it has 2 cells instead of 3"),
        (CLEAN + '"a\nb",1,1\n3,1,\n', "line 6: column 'click': an empty cell is no label"),
        (CLEAN + '3,"1,234",1\n', "line 4: column 'price': '1,234' has a comma"),
        (CLEAN + "3,cheap,1\n", "line 4: column 'price': 'cheap' is not a number"),
        (CLEAN + "1.23457E+15,1,1\n", "line 4: column 'user': '1.23457E.15' is a rounded number"),
        ("user;price;click\n1.000;2,5;1\n", "'1.000' may have thousands separators"),
        (CLEAN + '"3,1,1\n4,1,1\n5",1,1\n', "line 4: a quote is not closed"),
        (CLEAN + CLEAN, "line 4: column 'price': 'price' is not a number"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8, or set data.encoding"),
        ("1,2.5,1\n", "If there is no header, set data.columns"),
        ("user,price,click\n", "it has no rows"),
        ("user,user,price,click\n1,1,1,1\n", "2 columns are named 'user'"),
        (CLEAN + "x" * (40 << 20), "longer than 16 MiB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_wrong_or_ambiguous_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text), FEATURES)


def test_what_a_message_asks_for_can_be_given(saved):
    path = saved("1::2,500::1\n", "utf-16")
    keys = {"columns": ("user", "price", "click"), "decimal": ",", "encoding": "utf-16"}
    assert read(path, FEATURES, **keys).dense.tolist() == [[2.5]]


def test_lines_are_counted_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 64)
    text = "title\nuser,click\n" + '"a\nb",1\n\n' * 100 + "c,2\n"
    with pytest.raises(InputError, match="line 303:"):
        read(saved(text))


@settings(max_examples=200)
@given(st.lists(st.text('ab0 ,;|:"é', max_size=6), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_comes_back(saved, users, separator):
    rows = [("user", "click"), *((user, 1) for user in users)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    ids = read(saved(text.getvalue())).ids.view("uint64").tolist()
    assert ids == [i for i in map(id_of, users) if i is not None]


PIECES = ["user", "click", "t", *'01,;:|"\n\r\t. {}[]\\\0é', '"user":', '"click":1', "2024-01-01"]


@settings(max_examples=400)
@given(
    st.sampled_from(["", "user,click,t\n1,1,5\n", '{"user":1,"click":1,"t":5}\n']),
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.sampled_from(["csv", "jsonl"]),
)
def test_noise_is_read_or_refused_but_never_crashes(saved, start, noise, kind):
    with contextlib.suppress(InputError):
        assert len(read(saved(start + noise), time="t", format=kind, max_bad_share=0.99)) > 0
