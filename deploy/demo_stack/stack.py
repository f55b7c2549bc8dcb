"""Starts every part of the loop, as a user would from a shell."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from deploy.local.commands import Command, job_of, metrics_at
from deploy.local.kafka import LocalKafka
from deploy.local.ports import free_port
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from monolith_streaming.flink.options import JoinOptions

NAME = "demo"
_JOB = """
name: demo
data: {path: history.parquet, time: time}
label: click
features: {user: {}, item: {}, topic: {}}
stream: {topic: examples}
sync: {every: 1s}
"""
_JOINER = "--impression=show --window=1s --disorder=500ms --idle=1s --checkpoint-every=1s"


class Stack(contextlib.ExitStack):
    def start(
        self, folder: Path, history: pa.Table, future: pa.Table, say: Callable[[str], object]
    ) -> None:
        """`frozen_scores` are then those that the model gives `future` after its batch stage."""
        pyarrow.parquet.write_table(history, folder / "history.parquet")
        pyarrow.parquet.write_table(future, folder / "future.parquet")
        (folder / "job.yaml").write_text(_JOB)
        self._folder, self._metrics_port, run = folder, free_port(), folder / "run"

        say("Starting Kafka.")
        broker = self.enter_context(LocalKafka(folder / "kafka"))
        broker.create_topics(*JoinOptions(kinds=("click",)).topics)
        self.brokers = brokers = broker.kafka.brokers

        say(f"Starting the Flink joiner, and training on {len(history):,} earlier impressions.")
        flags = *_JOINER.split(), f"--brokers={brokers}", f"--state={folder / 'join'}"
        joiner = self._run("monolith_streaming", "join", *flags)
        flags = f"--set=stream.brokers={brokers}", f"--metrics-port={self._metrics_port}"
        trainer = self._run("monolith", "train", folder / "job.yaml", f"--out={run}", *flags)
        frozen = trainer.wait_for(
            lambda: (s := Snapshot.latest(Location(run))) and s.state.is_fitted and s.folder
        )

        say("Starting the ranker and its serving shard.")
        flags = "--port=0", "--http-port=0", "--log-features=features", f"--brokers={brokers}"
        server = self._run("monolith", "serve", run, *flags, "--json")
        scorer = self._run("monolith", "predict", frozen, f"--data={folder / 'future.parquet'}")
        scorer.wait_for(lambda: scorer.process.poll() == 0)
        self.frozen_scores = np.loadtxt(scorer.log, skiprows=1)
        self.url = json.loads(server.wait_for(server.log.read_text))["http"]
        self.joiner = job_of(joiner)

    def trainer_metrics(self) -> dict[str, float]:
        return metrics_at(self._metrics_port)

    def _run(self, module: str, command: str, *arguments: object) -> Command:
        return self.enter_context(Command(self._folder / command, module, command, *arguments))
