"""A table of a few huge slices, on its way through every role that holds or reads it."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from monolith_serving.lookup_pb2 import DescribeRequest
from monolith_serving.lookup_pb2_grpc import LookupStub

from benchmarks.contender import Rounds, resident_bytes
from monolith.cluster.launcher import reserved_port
from monolith_base.files import Location
from monolith_base.network import Network
from monolith_ops.routing import owners
from monolith_ops.table_spec import SLICES
from monolith_ps.snapshot.reader import Snapshot

_ROWS = 5_000_000
_JOB = {
    "data": "rows",
    "label": "y",
    "features": {"t": {}},
    "model": {"name": "fm", "dim": 64},
    "train": {"batch_size": 8192},
    "sync": {"every": 1},
}


def rounds() -> Rounds:
    """A shard trains the table and saves it. Another restores it, and feeds a replica that has no
    snapshot. Then `predict` scores every id, and `export` writes every row."""
    with (
        tempfile.TemporaryDirectory(prefix="monolith-bench-") as name,
        contextlib.ExitStack() as stack,
    ):
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(_JOB))
        (folder / "rows").mkdir()
        ids = _ids_of_four_slices()
        pyarrow.parquet.write_table(pa.table({"t": ids, "y": ids % 2}), folder / "rows/all.parquet")
        shard, worker, replica = (
            stack.enter_context(reserved_port()).getsockname()[1] for _ in range(3)
        )
        role = [folder / "job.yaml", f"--out={folder}/run", f"--ps-addresses=127.0.0.1:{shard}"]
        role.append(f"--worker-addresses=127.0.0.1:{worker}")
        peaks = {}
        with _started("worker", *role) as training:
            peaks["saving"] = _peak_of("ps", *role)
            assert not training.wait()
        size = Snapshot.require(Location(folder / "run")).state.tables["t"].bytes
        with (
            _started("ps", *role) as restored,
            _started("serving-ps", f"--trainers=127.0.0.1:{shard}", f"--port={replica}") as fed,
            Network().connect(f"127.0.0.1:{replica}") as channel,
        ):
            while not LookupStub(channel).Describe(DescribeRequest(), wait_for_ready=True).models:
                time.sleep(0.5)
            peaks["restoring and feeding"] = resident_bytes(peak=True, pid=restored.pid)
            peaks["the replica"] = resident_bytes(peak=True, pid=fed.pid)
        peaks["predict"] = _peak_of("predict", folder / "run", f"--data={folder}/rows")
        peaks["export"] = _peak_of(
            "export", folder / "run", "--table=t", f"--out={folder}/t.parquet"
        )
        yield {"the table, MB": size / 1e6} | {name: peak / size for name, peak in peaks.items()}


def _ids_of_four_slices() -> np.ndarray:
    parts = (np.arange(start, start + _ROWS) for start in range(0, _ROWS * SLICES // 4, _ROWS))
    return np.concatenate([part[owners(part, SLICES) < 4] for part in parts])


@contextlib.contextmanager
def _started(*words: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "monolith", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _peak_of(*words: object) -> int:
    with _started(*words) as process:
        peak = 0
        while process.poll() is None:
            with contextlib.suppress(KeyError):  # It has just ended.
                peak = resident_bytes(peak=True, pid=process.pid)
            time.sleep(0.02)
        assert process.returncode == 0
        return peak
