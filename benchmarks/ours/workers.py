"""Whole commands, and what all their processes use."""

import collections
import contextlib
import dataclasses
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from benchmarks.contender import Rounds, cpu_seconds_of
from benchmarks.workloads import step

_POLL_SECONDS = 0.2


@dataclasses.dataclass
class Usage:
    cpu_seconds: float = 0
    read_bytes: int = 0  # From files.
    temporary_bytes: int = 0  # At most.
    manifest_bytes: int = 0
    cpu_by_process: dict[str, float] = dataclasses.field(default_factory=dict)
    bytes_by_connection: dict[tuple[int, int], int] = dataclasses.field(default_factory=dict)
    ports: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def cpu_of(self, role: str) -> float:
        return sum(used for name, used in self.cpu_by_process.items() if name.startswith(role))

    def bytes_at(self, ports: Sequence[int]) -> int:
        """Both ways."""
        return sum(size for (own, _), size in self.bytes_by_connection.items() if own in ports)


def rounds(job: str, workers: int, flags: list[str]) -> Rounds:
    """Each figure is a run on `all.csv` less one on `start.csv`, which is 2M rows shorter."""
    words = ["train", job, *flags, *_roles(workers)]
    while True:
        whole, start = (
            run([*words, f"--data={Path(job).parent}/{n}.csv"]) for n in ("all", "start")
        )
        figures = {
            "CPU s": whole.cpu_seconds - start.cpu_seconds,
            "MB read": (whole.read_bytes - start.read_bytes) / 1e6,
            "temporary MB": (whole.temporary_bytes - start.temporary_bytes) / 1e6,
        }
        if workers:
            figures["of which shards, s"] = whole.cpu_of("ps") - start.cpu_of("ps")
        yield figures


def topic_rounds(job: str, workers: int, port: int) -> Rounds:
    while True:
        used = run(["train", job, *_roles(workers)], counts_sockets=True)
        yield {
            "MB from Kafka": used.bytes_at([port]) / 1e6,
            "temporary MB": used.temporary_bytes / 1e6,
        }


def spread_rounds() -> Rounds:
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        pyarrow.parquet.write_table(pa.table(step.columns())[:10_000], f"{folder}/rows.parquet")
        model = {"dim": step.DIM, "hidden": [2970, 2970]}
        job = {key: step.JOB[key] for key in ("label", "features")} | {"model": model}
        Path(folder, "job.yaml").write_text(json.dumps(job | {"data": "rows.parquet"}))
        while True:
            used = run(
                ["train", f"{folder}/job.yaml", "--ps=4", "--workers=1"], counts_sockets=True
            )
            moved = [used.bytes_at([port]) for port in used.ports["ps"]]
            mean = sum(moved) / len(moved)
            yield {"mean MB moved": mean / 1e6, "most, over the mean": max(moved) / mean}


def command_rounds(words: list[str]) -> Rounds:
    while True:
        used = run(words)
        yield {"CPU s": used.cpu_seconds, "manifest, kB": used.manifest_bytes / 1e3}


def run(words: list[str], counts_sockets: bool = False) -> Usage:
    """Sockets are counted as of the last look at each."""
    used = Usage()
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        (temporary := Path(folder, "tmp")).mkdir()
        out = [f"--out={folder}/run"] if words[0] == "train" else []
        command = [sys.executable, "-m", "monolith", *words, *out, "--json"]
        used.cpu_seconds, used.read_bytes = -_children_cpu_seconds(), -_bytes_read()
        with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as process:
            while process.poll() is None:
                with contextlib.suppress(OSError, IndexError):  # A process has just ended.
                    _look_at(process.pid, temporary, used)
                if counts_sockets:
                    before = _children_cpu_seconds()
                    used.bytes_by_connection |= _connections()
                    used.cpu_seconds -= _children_cpu_seconds() - before
                time.sleep(_POLL_SECONDS)
        assert process.returncode == 0
        used.cpu_seconds += _children_cpu_seconds()
        used.read_bytes += _bytes_read()
        manifests = Path(folder).glob("run/snapshots/*/manifest.json")
        used.manifest_bytes = max((file.stat().st_size for file in manifests), default=0)
    return used


def _roles(workers: int) -> list[str]:
    return ["--ps=2", f"--workers={workers}"] if workers else []


def _look_at(pid: int, temporary: Path, used: Usage) -> None:
    sizes = {}
    for each in (pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())):
        words = Path(f"/proc/{each}/cmdline").read_text().split("\0")
        used.cpu_by_process[" ".join(words[3:5])] = cpu_seconds_of(each)
        for addresses in (word for word in words if word.startswith("--ps-addresses=")):
            used.ports["ps"] = [int(port) for port in re.findall(r":(\d+)", addresses)]
        for link in Path(f"/proc/{each}/fd").iterdir():  # Spools are open, and have no name.
            if link.readlink().is_relative_to(temporary):
                sizes[link.stat().st_ino] = link.stat().st_size
    used.temporary_bytes = max(used.temporary_bytes, sum(sizes.values()))


def _connections() -> dict[tuple[int, int], int]:
    """The bytes of each open one on loopback, by its own port and the other's."""
    listed = subprocess.check_output(["ss", "-tinHO", "state", "established"], text=True)
    moved = collections.Counter[tuple[int, int]]()
    for line in listed.splitlines():
        own, other = (int(end.rpartition(":")[2]) for end in line.split()[2:4])
        moved[own, other] += sum(map(int, re.findall(r"bytes_(?:acked|received):(\d+)", line)))
    return dict(moved)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _bytes_read() -> int:
    """With those of the children that have ended."""
    return int(Path("/proc/self/io").read_text().split()[1])
