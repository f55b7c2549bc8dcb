"""Every role as a process of its own, which can be killed and started again."""

import contextlib
import os
import signal
from collections.abc import Callable
from pathlib import Path

from benchmarks.contender import resident_bytes
from deploy.local.commands import Command, job_of, metrics_at
from deploy.local.kafka import LocalKafka
from deploy.local.ports import free_port
from monolith_streaming.flink.options import JoinOptions

_JOB = """
name: soak
label: click
features: {user: {}, item: {}, pair: {cross: [user, item]}}
tables: {"*": {ttl: 2m}}
stream: {topic: examples}
sync: {every: 1s}
train: {snapshot_every: 30s}
cluster: {full_snapshot_every: 3}
"""
_JOINER = "--window=2s --retention=30s --disorder=1s --idle=2s --checkpoint-every=2s"


class Loop(contextlib.ExitStack):
    def __init__(self, folder: Path):
        super().__init__()
        self.run, self._folder = folder / "run", folder
        self.roles: dict[str, Command] = {}
        self.replicas, shards, (worker,) = (
            [f"127.0.0.1:{free_port()}" for _ in range(count)] for count in (2, 2, 1)
        )
        self.rankers = {f"ranker-{n}": free_port() for n in range(2)}
        self.broker = LocalKafka(folder / "kafka")
        self._metrics_ports: dict[str, int] = {}

        brokers, job = f"--brokers={self.broker.kafka.brokers}", folder / "job.yaml"
        job.write_text(_JOB)
        training = [job, f"--out={self.run}", f"--set=stream.{brokers[2:]}"]
        training += [f"--ps-addresses={','.join(shards)}", f"--worker-addresses={worker}"]
        ranker = ["ranker", self.run, "--port=0", f"--serving-ps={','.join(self.replicas)}"]
        ranker += ["--log-features=features", brokers]
        self._commands: dict[str, list] = {
            "joiner": [
                "join",
                "--kinds=click",
                *_JOINER.split(),
                brokers,
                f"--state={folder}/join",
            ],
            "worker": ["worker", *training],
            **{f"ps-{n}": ["ps", f"--index={n}", *training] for n in range(2)},
            **{
                f"replica-{n}": ["serving-ps", self.run, f"--port={address.partition(':')[2]}"]
                for n, address in enumerate(self.replicas)
            },
            **{name: [*ranker, f"--http-port={port}"] for name, port in self.rankers.items()},
        }

    def start(self) -> None:
        self.enter_context(self.broker).create_topics(*JoinOptions(kinds=("click",)).topics)
        for name in self._commands:
            self._start(name)
        job_of(self.roles["joiner"])

    def kill_and_restart(self, name: str) -> None:
        if name == "kafka":
            self.broker.kill()
            return self.broker.start()
        os.killpg((process := self.roles[name].process).pid, signal.SIGKILL)
        process.wait()
        return self._start(name)

    def require_all_alive(self) -> None:
        for role in self.roles.values():
            role.wait_for(lambda role=role: role.process.poll() is None)

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """A role that ends meanwhile is named, with its last words."""

        def holds() -> bool:
            self.require_all_alive()
            return condition()

        self.roles["ranker-0"].wait_for(holds)

    def metrics(self, name: str) -> dict[str, float]:
        return metrics_at(self._metrics_ports[name])

    def resident_bytes(self, name: str) -> int:
        """With that of its children."""
        return _of_family(self.roles[name].process.pid)

    def _start(self, name: str) -> None:
        module, arguments = "monolith_streaming", self._commands[name]
        if name != "joiner":
            port = self._metrics_ports.setdefault(name, free_port())
            module, arguments = "monolith", [*arguments, f"--metrics-port={port}"]
        self.roles[name] = self.enter_context(Command(self._folder / name, module, *arguments))


def _of_family(pid: int) -> int:
    try:
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
        own = resident_bytes(pid=pid)
    except (OSError, KeyError):  # It has just ended.
        return 0
    return own + sum(_of_family(int(child)) for child in " ".join(lists).split())
