"""However files are cut up or put together, they give the rows that they give one by one."""

import csv
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monolith import Feature, InputError
from monolith.data import splits
from monolith.data.formats import delimited
from monolith.data.row_count import RowCount
from monolith_features.batch import Batch
from tests.monolith.data.reading import as_lists, numbered, read, reader_of

PRICED = {"user": Feature(), "price": Feature(dense=True)}


def in_splits(path, size, *arguments, **keys):
    """With the number of splits."""
    reader = reader_of(path, *arguments, **keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splits, "_MIN_SPLIT_BYTES", size)
        patch.setattr(splits, "_MAX_SPLIT_BYTES", size)
        patch.setattr(splits, "_SMALL_FILE_BYTES", 0)
        planned = splits.plan_splits(reader.files, reader.data, workers=2)
    batches = [  # Each by itself, as if by another worker.
        batch
        for number, split in enumerate(planned)
        for _, batch in reader.read({number: split}, RowCount(), reader.pipeline)
    ]
    return as_lists(Batch.concat(batches)), len(planned)


def one_by_one(folder, *arguments, **keys):
    files = sorted(Path(folder).rglob("*.*"))
    return as_lists(Batch.concat([read(file, *arguments, **keys) for file in files]))


@settings(max_examples=60)
@given(
    st.lists(st.text('ab,"\n é', max_size=8), min_size=1, max_size=25),
    st.integers(1, 60),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_cut_never_falls_within_a_quoted_cell(notes, size, line_end):
    text = io.StringIO()
    rows = ([n, note.replace(",", "", note.count(",") - 1), n % 2] for n, note in enumerate(notes))
    csv.writer(text, lineterminator=line_end).writerows([["user", "note", "click"], *rows])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows.csv")).write_bytes(f"\ufeffA title\n{text.getvalue()}".encode())
        features = {"user": Feature(), "note": Feature()}
        assert in_splits(path, size, features)[0] == as_lists(read(path, features))


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.vw", "rows.parquet", "day=1/rows.tsv"])
def test_each_format_is_cut_with_no_row_lost(tmp_path, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    line = {
        ".jsonl": lambda n: json.dumps({"user": n, "label": n % 2}),
        ".vw": lambda n: f"{n % 2} |user {n}",
        ".tsv": lambda n: f"{n}\t{n % 2}" if n else "user\tlabel\n0\t0",
    }.get(path.suffix)
    if line:
        path.write_text("\n".join(map(line, range(500))))
    else:
        table = pa.table(numbered(500)).rename_columns(["user", "label"])
        pyarrow.parquet.write_table(table, path, row_group_size=70)
    rows, count = in_splits(path, 400, label="label")
    assert (rows["ids"], count > 5) == (list(range(500)), True)


def test_a_part_has_the_spelling_of_its_files_first_rows(tmp_path):
    later = "".join(f"{n};1.234;01/02/2024;1\n" for n in range(40))
    (path := tmp_path / "a.csv").write_text(f"user;price;t;click\n0;1,5;25/01/2024;0\n{later}")
    rows, count = in_splits(path, 100, PRICED, time="t")
    assert rows == as_lists(read(path, PRICED, time="t"))
    assert (rows["dense"][-1], count > 5) == ([1234], True)


def test_a_bad_row_in_a_part_is_named_by_its_line_in_the_file(tmp_path):
    rows = "".join(f"{n},{7 if n == 80 else 1}\n" for n in range(99))
    (path := tmp_path / "a.csv").write_text(f"user,click\n{rows}")
    with pytest.raises(InputError, match=r"a\.csv, line 82: column 'click'"):
        in_splits(path, 50)


@pytest.mark.parametrize(("name", "encoding"), [("a.csv.gz", "utf-8"), ("a.csv", "utf-16")])
def test_a_file_that_cannot_be_entered_midway_is_one_split(tmp_path, name, encoding):
    with pa.output_stream(tmp_path / name) as file:
        file.write(("user,click\n" + "1,0\n" * 99).encode(encoding))
    assert in_splits(tmp_path / name, 10, encoding=encoding)[1] == 1


USUAL = "user,price,t,click\n1,2.5,1700000000,1\n2,3,1700000001,0\n"


@pytest.mark.parametrize(
    "other",
    [
        USUAL.rstrip(),
        "user,price,t,click\n",
        "click,t,price,user\n1,1700000002,4,3\n",
        "Sales\nuser;price;t;click\n3;4,5;1700000002;1\n",
        'user,price,t,click\n3,"4,5",1700000002,1\n',
        "user,price,t,click\n3,4,2024-01-31,1\n",
        "user,price,t,click\n3,4,20240131,1\n",
    ],
)
def test_small_files_keep_their_own_layouts_and_spellings(tmp_path, other):
    for name, text in (("1.csv", USUAL), ("2.csv", other), ("3.csv", USUAL)):
        (tmp_path / name).write_text(text)
    together = as_lists(read(tmp_path, PRICED, time="t"))
    if other.count("\n") == 1:
        (tmp_path / "2.csv").unlink()  # Alone it would be refused, for having no rows.
    assert together == one_by_one(tmp_path, PRICED, time="t")


def test_small_files_share_one_layout_and_one_batch(tmp_path, monkeypatch):
    for n in range(50):
        (tmp_path / f"{n:02}.csv").write_text(f"user,click\n{n},1\n")
    found, find = [], delimited.find_layout
    monkeypatch.setattr(delimited, "find_layout", lambda *given: found.append(1) or find(*given))
    (batch,) = reader_of(tmp_path).batches()
    assert (batch.ids.tolist(), len(found)) == (list(range(50)), 1)


@pytest.mark.parametrize(("suffix", "place"), [("csv", "line 3"), ("parquet", "row 2")])
def test_a_bad_row_among_small_files_is_named_by_its_own(tmp_path, suffix, place):
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    for n, labels in enumerate([[0, 1, 1], [1, 7], [0]]):
        write(
            pa.table({"user": np.arange(len(labels)), "click": labels}), tmp_path / f"{n}.{suffix}"
        )
    with pytest.raises(InputError, match=rf"1\.{suffix}, {place}: column 'click'"):
        read(tmp_path)
