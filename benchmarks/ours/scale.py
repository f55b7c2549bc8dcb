"""One very large table, and very many small ones."""

import gc
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import tensorflow as tf

import monolith
from benchmarks.contender import Rounds, calls_per_second, resident_bytes
from benchmarks.workloads.table import CALL
from deploy.local.commands import Command, metrics_at
from deploy.local.ports import free_port
from monolith_base.files import Location
from monolith_ops.table_set import TableSet
from monolith_ops.tf.table_ops import TableOps
from monolith_ps.shard.handover import HandoverState, read_handover, write_handover
from monolith_ps.snapshot.reader import ROWS

_TIMED_CALLS = 100
_ODD = np.int64(0x1E3779B97F4A7C15)  # So its multiples are distinct, and need no memory.


def rows_rounds(rows: int) -> Rounds:
    """The first round fills a table, saves it and restores it. The others only look up."""
    random, splits = np.random.default_rng(0), tf.constant([0, CALL], tf.int64)
    calls = [tf.constant(random.integers(rows, size=CALL) * _ODD) for _ in range(_TIMED_CALLS)]
    specs = {"t": monolith.Table(4)}
    TableSet(specs).read_or_admit(calls[0], splits)

    before, tables = resident_bytes(), TableSet(specs)
    for start in range(0, rows, CALL):
        ids = np.arange(start, min(start + CALL, rows)) * _ODD
        tables.read_or_admit(ids, [0, len(ids)])
    figures = {"resident bytes a row": (resident_bytes() - before) / rows}
    tables.update(calls[0], splits, tf.ones([4 * CALL]))
    expected = [tables.read(call, splits) for call in calls[:10]]

    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        started = time.perf_counter()
        write_handover(Location(folder), HandoverState(follows=[0]), {ROWS: tables.chunks})
        figures["seconds to save"] = time.perf_counter() - started
        saved = read_handover(Location(folder))
        figures["MB saved"] = (saved.folder / ROWS).size() / 1e6
        tables = TableSet(specs)
        gc.collect()
        started = time.perf_counter()
        tables.load(saved.chunks(ROWS))
        figures["seconds to restore"] = time.perf_counter() - started
    assert tables.stats()["t"].rows == rows
    np.testing.assert_array_equal([tables.read(call, splits) for call in calls[:10]], expected)

    table_ops = TableOps(tables)
    read = tf.function(lambda ids: table_ops.read(ids, splits))
    read(calls[0])
    while True:
        yield figures | {"ns a lookup": 1e9 / CALL / calls_per_second(read, calls)}
        figures = {}


def tables_rounds(count: int) -> Rounds:
    """A job with an id feature and a table for each column, from its command to its first step."""
    names, spec = [f"f{n}" for n in range(count)], monolith.models.DeepFM.table()
    TableSet({"first": spec})
    before, empty = resident_bytes(), TableSet(dict.fromkeys(names, spec))
    figures = {"resident MB of the empty tables": (resident_bytes() - before) / 1e6}
    assert len(empty.stats()) == count

    random = np.random.default_rng(0)
    columns = {name: random.integers(100, size=25_600) for name in names}
    job = {"data": "data.parquet", "label": "y", "features": {name: {} for name in names}}
    while True:
        with tempfile.TemporaryDirectory(prefix="monolith-bench-") as name:
            folder = Path(name)
            table = pa.table(columns | {"y": columns["f0"] % 2})
            pyarrow.parquet.write_table(table, folder / "data.parquet")
            (folder / "job.yaml").write_text(json.dumps(job))
            port, started = free_port(), time.perf_counter()
            flags = f"--out={folder / 'run'}", f"--metrics-port={port}", "--json"
            with Command(folder / "log", "monolith", "train", folder / "job.yaml", *flags) as train:
                train.wait_for(lambda port=port: metrics_at(port).get("monolith_step"))
                figures["seconds to the first step"] = time.perf_counter() - started
                train.process.wait()
                figures["seconds to 100 steps and a snapshot"] = time.perf_counter() - started
                assert len(json.loads(train.log.read_text())["tables"]) == count
        yield figures
        figures = {}
