"""The Step workload's model on shards, which are `monolith ps` processes."""

import concurrent.futures
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import monolith
from benchmarks.contender import Rounds, resident_bytes
from benchmarks.hosts import two_hosts
from benchmarks.workloads import step, table
from monolith.cluster.coordinator import ClusterCoordinator
from monolith.cluster.launcher import reserved_port
from monolith.cluster.topology import Topology
from monolith.job.assembly import build_trainer
from monolith.job.spec import load_job
from monolith_ps.client.exchanges import Pull
from monolith_ps.protocol.id_lists import IdList

_TABLE_JOB = {
    "label": "y",
    "features": {"t": {}},
    "tables": {"t": {"dim": table.DIM, "segments": {}}},
}


class _StayingJoined(ClusterCoordinator):
    """So that a worker can `fit` many times."""

    def joined(self, data: Any, files: list, rollbacks: int) -> Any:
        return contextlib.nullcontext(files)

    def after_files(self, directory: Any, step: int) -> None:
        pass


def step_rounds(wire: str = "float32") -> Rounds:
    data = step.columns()
    with _worker_and_shards(step.JOB | {"cluster": {"wire": wire}}, 2) as (worker, *_):
        worker.fit(data)
        while True:
            yield {"examples/s": worker.fit(data).examples_per_second}


def hosts_rounds(hierarchical: bool) -> Rounds:
    """Two hosts with a shard and four synchronous workers each."""
    cluster = {"synchronous": True, "hierarchical": hierarchical}
    with _folder(step.JOB | {"cluster": cluster}) as folder, two_hosts() as hosts:
        pyarrow.parquet.write_table(pa.table(step.columns()), data := folder / "data.parquet")
        shards = ",".join(f"{host.address}:7000" for host in hosts)
        workers = ",".join(f"{host.address}:{7001 + w}" for host in hosts for w in range(4))
        flags = [f"--ps-addresses={shards}", f"--worker-addresses={workers}", "--insecure"]
        flags += [f"--data={data}", "--set=train.batch_size=1024"]
        with contextlib.ExitStack() as stack:
            roles = [
                stack.enter_context(
                    _role(folder, kind, index, [*flags, f"--bind={host.address}"], host.prefix)
                )
                for kind, places in (("ps", hosts), ("worker", np.repeat(hosts, 4)))
                for index, host in enumerate(places)
            ]
            assert not any(role.wait() for role in roles)
        scores = monolith.predict(folder, data).astype(float)
        yield {
            "MB between the hosts": hosts[0].link_bytes() / 1e6,
            "sum of squared scores, in 1/1,000": 1000 * float(scores @ scores),
        }


def saving_rounds(touched: int) -> Rounds:
    """Saves a shard of 10 million rows while steps go on: all rows, or those `touched` since."""
    random = np.random.default_rng(0)
    ids = random.integers(2**62, size=table.ROWS)
    with _worker_and_shards(_TABLE_JOB, 1) as (worker, (shard,), folder):
        store, steps = worker._learner.store, iter(range(1, 2**31))
        weights = worker._learner.weights().values()
        fields = store._tower.push_fields([np.zeros_like(weight) for weight in weights])

        def train(some: np.ndarray) -> float:
            started = time.perf_counter()
            ids, step = IdList(some, [0, len(some)], np.ones(len(some), "i")), next(steps)
            pulled = store.exchanges.pull(Pull(ids, step))
            store.exchanges.push(ids, pulled.rows, step, fields)
            store.exchanges.flush()
            return time.perf_counter() - started

        for some in ids.reshape(table.CALLS, -1):
            train(some)
        if touched:
            store.save(1, 0, 0)
        for number in range(2, 2**31):
            for some in np.array_split(ids[:touched], touched // table.CALL + 1):
                train(some)
            Path(f"/proc/{shard.pid}/clear_refs").write_text("5")  # Resets the peak.
            before, started, waits = resident_bytes(pid=shard.pid), time.perf_counter(), []
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                saving = thread.submit(store.save, number, number - 1 if touched else 0, 0)
                while not (waits and saving.done()):
                    waits.append(train(random.choice(ids[: touched or None], 4096)))
            seconds, part = (
                time.perf_counter() - started,
                folder / f"snapshots/{number:08}/rows-0.bin",
            )
            peak, size = resident_bytes(peak=True, pid=shard.pid), part.stat().st_size
            part.unlink()
            yield {
                "seconds": seconds,
                "MB written": size / 1e6,
                "longest step, ms": 1000 * max(waits),
                "extra memory, % of the table": 100 * (peak - before) / store.stats()["t"].bytes,
            }


@contextlib.contextmanager
def _folder(job: dict[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        Path(folder, "job.yaml").write_text(json.dumps(job))
        yield Path(folder)


@contextlib.contextmanager
def _role(
    folder: Path, kind: str, index: int, flags: list[str], prefix: Any = ()
) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "monolith", kind, f"{folder}/job.yaml", f"--out={folder}"]
    with subprocess.Popen([*prefix, *command, f"--index={index}", *flags]) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def _worker_and_shards(job: dict[str, Any], count: int) -> Iterator[tuple[Any, list, Path]]:
    with _folder(job) as folder, contextlib.ExitStack() as stack:
        ports = (stack.enter_context(reserved_port()).getsockname()[1] for _ in range(count + 1))
        own, *shards = (f"127.0.0.1:{port}" for port in ports)
        flags = [f"--ps-addresses={','.join(shards)}", f"--worker-addresses={own}"]
        processes = [stack.enter_context(_role(folder, "ps", i, flags)) for i in range(count)]
        spec = load_job(path := str(folder / "job.yaml"))
        coordinator = _StayingJoined(spec, Topology("worker", 0, shards, [own]))
        worker: Any = build_trainer(spec, path, None, coordinator, progress=False)
        worker._learner.store.open([])
        stack.callback(worker._learner.store.connections.close)
        yield worker, processes, folder
