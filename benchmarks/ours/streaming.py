"""The joiner and its peer, and training from a topic."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.contender import Rounds, resident_bytes
from benchmarks.workloads import criteo, events
from deploy.local.commands import Command, job_of
from monolith_streaming import Kafka
from monolith_streaming.flink.installation import flink_python
from monolith_streaming.topic import Topic

_FEATURES_A_ROUND = 100_000
_JOB = "examples/criteo.yaml"


def _new_topics(brokers: str, count: int, partitions: int = 2) -> list[str]:
    names, admin = (
        [uuid.uuid4().hex for _ in range(count)],
        AdminClient(Kafka(brokers).client_settings()),
    )
    for created in admin.create_topics([NewTopic(name, partitions) for name in names]).values():
        created.result()
    time.sleep(1)
    return names


@contextlib.contextmanager
def _joining(brokers: str, is_sql: bool, window_ms: int) -> Iterator[tuple[Command, list[str]]]:
    topics = _new_topics(brokers, 4)
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as state:
        if is_sql:
            arguments = ["benchmarks.peers.interval_join", brokers, *topics[:3], state, window_ms]
        else:
            flags = zip(("features", "actions", "examples", "dead-letters"), topics, strict=True)
            arguments = ["monolith_streaming", "join", f"--brokers={brokers}", f"--state={state}"]
            arguments += [f"--{flag}={topic}" for flag, topic in flags]
            # Idle for long, as event time must not move on between rounds.
            arguments += [
                f"--window={window_ms}ms",
                "--disorder=1s",
                "--idle=1h",
                "--checkpoint-every=1s",
            ]
        with Command(Path(state, "job"), *arguments, python=flink_python()) as command:
            yield command, topics


def _java_of(command: Command) -> int:
    pid = command.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def join_rounds(brokers: str, is_sql: bool, as_json: bool) -> Rounds:
    """From a backlog that is written while the job is paused, until its examples are committed."""
    with (
        _joining(brokers, is_sql, events.WINDOW_MS) as (command, topics),
        Topic(Kafka(brokers), topics[2]) as examples,
    ):
        job_of(command)
        java = _java_of(command)
        for first in range(0, 10**9, _FEATURES_A_ROUND):
            os.kill(java, signal.SIGSTOP)
            written = events.produce(brokers, topics[:2], first, _FEATURES_A_ROUND, as_json)
            os.kill(java, signal.SIGCONT)
            # Those of the last windows wait for the next round. SQL keeps a row for two of them.
            started, due = time.monotonic(), first + _FEATURES_A_ROUND - 3 * events.WINDOW_MS
            command.wait_for(lambda due=due: sum(examples.ends().values()) >= due)
            seconds = time.monotonic() - started
            time.sleep(4)  # For the rest, so that it is idle in the other's turn.
            if first:  # The first warms the JVM up.
                yield {"events/s": written / seconds}


def waiting_rounds(brokers: str, features: int) -> Rounds:
    """Memory once so many features are in state, none of whose windows has ended."""
    with _joining(brokers, is_sql=False, window_ms=86_400_000) as (command, topics):
        job = job_of(command)
        for first in range(0, features, _FEATURES_A_ROUND):
            events.produce(brokers, topics[:2], first, _FEATURES_A_ROUND, as_json=False)
            command.wait_for(lambda first=first: job.counters()["features"] >= first)
        command.wait_for(lambda: job.counters()["waiting_features"] == features)
        time.sleep(5)
        java = _java_of(command)
        live = subprocess.check_output(["jcmd", str(java), "GC.class_histogram"], text=True)
        files = [file.stat().st_size for file in command.log.parent.glob("*/shared/*")]
        figures = {
            "live heap MB": int(re.findall(r"Total +\d+ +(\d+)", live)[0]) / 1e6,
            "resident MB": resident_bytes(pid=java) / 1e6,
            "checkpoint MB": sum(files) / 1e6,
        }
    yield figures


def write_examples(brokers: str, file: str, rows: int, partitions: int = 2) -> str:
    """The same joined examples in a TFRecord file, and in the topic that it returns."""
    import tensorflow as tf

    (topic,) = _new_topics(brokers, 1, partitions)
    settings = {"queue.buffering.max.messages": 10**7, "compression.type": "lz4"}
    producer = Producer(Kafka(brokers).client_settings() | settings)
    with tf.io.TFRecordWriter(file) as writer:
        for record in criteo.joined_examples(rows):
            writer.write(record)
            producer.produce(topic, record)
    producer.flush()
    return topic


def training_rounds(batch_size: int, path: str | None = None, **stream: str) -> Rounds:
    from monolith import Stream
    from monolith.job.assembly import build_trainer
    from monolith.job.spec import load_job

    job = load_job(_JOB, None, ["train.holdout=0", f"train.batch_size={batch_size}"])
    while True:
        trainer = build_trainer(job, _JOB, None, progress=False)
        result = trainer.fit(path) if path else trainer.fit(stream=Stream(**stream, follow=False))
        seconds = result.examples / result.examples_per_second - result.profile.seconds["compile"]
        yield {"examples/s": result.examples / seconds}
