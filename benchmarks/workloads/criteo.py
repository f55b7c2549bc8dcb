"""Simulated files in the shape of Criteo's: a label, 13 counts and 26 hexadecimal ids."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.workloads.step import SIZES
from benchmarks.workloads.zipf import zipf
from monolith_streaming.examples import encode_example
from monolith_streaming.logs import to_example
from monolith_streaming.messages import Pairing

_PART_ROWS = 500_000
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def write(folder: str, rows: int) -> dict[str, str]:
    """The same rows in each format, and their paths."""
    paths = {"Parquet": f"{folder}/{rows}.parquet", "TSV": f"{folder}/{rows}.tsv"}
    random = np.random.default_rng(0)
    schema = _part(random, 1).schema
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with (
        pyarrow.parquet.ParquetWriter(paths["Parquet"], schema) as parquet,
        pyarrow.csv.CSVWriter(paths["TSV"], schema, write_options=options) as text,
    ):
        for _ in range(rows // _PART_ROWS):
            parquet.write_table(part := _part(random, _PART_ROWS))
            text.write_table(part)
    return paths


def write_csv(path: str, rows: int) -> None:
    """With a header, and a `time` that rises."""
    random = np.random.default_rng(0)
    sizes = np.diff([*range(0, rows, _PART_ROWS), rows])
    table = pa.concat_tables(_part(random, size) for size in sizes)
    table = table.append_column("time", pa.array(1_767_225_600 + np.arange(rows) // 10))
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def joined_examples(rows: int) -> Iterator[bytes]:
    """As the joiner would write them. Their first 50,000 repeat."""
    made = []
    for number, row in enumerate(_part(np.random.default_rng(0), 50_000).to_pylist()):
        labels = {"click": row.pop("click")}
        pairing = Pairing(request_id=str(number), item_id="1", negative_rate=1)
        pairing.features = to_example(row).SerializeToString()
        made.append(encode_example(pairing, 1_767_225_600_000 + number, labels))
    return itertools.islice(itertools.cycle(made), rows)


def _part(random: np.random.Generator, rows: int) -> pa.Table:
    columns = {"click": pa.array((random.random(rows) < 0.25).astype(np.int8))}
    for c in range(13):
        counts = random.lognormal(1, 2, rows).astype(np.int32)
        columns[f"i{c + 1}"] = pa.array(counts, mask=random.random(rows) < 0.2)
    for c, size in enumerate(SIZES):
        ids = zipf(random, size, rows) * 2_654_435_761 + c
        digits = _HEX[ids[:, None] >> np.arange(0, 32, 4) & 15]
        text = pa.array(digits.view("S8").ravel(), mask=random.random(rows) < 0.05)
        columns[f"c{c + 1}"] = text.cast(pa.string())
    return pa.table(columns)
