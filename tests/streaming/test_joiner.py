"""`monolith-stream join` on real Flink and Kafka. A job takes long to start, so each shows much."""

import csv
import gzip
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.local.commands import job_of
from deploy.local.flink import LocalFlink
from deploy.local.ports import free_port
from monolith_streaming.flink.options import JoinOptions
from monolith_streaming.flink.pairing import ACTION_OUTCOMES, FEATURE_OUTCOMES
from tests.oracle.join import Action, Features, offline_join
from tests.servers import PASSWORD
from tests.streaming import savepoint
from tests.streaming.events import (
    START,
    consume,
    encode,
    produce,
    unmatched_actions,
)
from tests.streaming.joiners import TOPICS, send, start_joiner, wait_for_output

MINUTE, DAY = 60_000, 86_400_000
VALUES = (("user", "zoë 😀"),)


def options_for(new_topic, **keys):
    return JoinOptions(
        ("click", "watch"), "show", **{name: new_topic(3) for name in TOPICS}, **keys
    )


def listening_addresses(command):
    """Of the command and its JVM."""
    pid = command.process.pid
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    own = [line.split()[3] for line in sockets if any(f"pid={p}," in line for p in pids)]
    assert own
    return own


def replay(file, ratings, options):
    """Ratings as impressions and actions, some lost, late or twice, in a shuffled order."""
    draw, events = random.Random(0), []
    with gzip.open(file, "rt") as stream:
        for number, row in enumerate(itertools.islice(csv.DictReader(stream), ratings)):
            key, at = (f"r{number}", row["movie"]), 1000 * int(row["timestamp"])
            values = tuple((name, row[name]) for name in ("genres", "movie", "user"))
            events += [Features(*key, at, values)] * (draw.random() > 0.01)
            events += [Action(*key, at + draw.randrange(9000), "show")] * (draw.random() > 0.05)
            delays = draw.choices([5 * MINUTE, 3 * DAY, 6 * DAY], [80, 18, 2], k=2)
            if int(row["rating"]) >= 8:
                events.append(Action(*key, at + draw.randrange(delays[0]), "click"))
            if draw.random() < 0.2:
                events.append(Action(*key, at + delays[1], "watch", float(row["rating"])))
    events += draw.sample(events, len(events) // 20)
    return sorted(events, key=lambda event: event.time + draw.randrange(options.disorder + 1))


@pytest.mark.parametrize("ratings", [5000, pytest.param(None, marks=pytest.mark.large)])
def test_movietweetings_through_a_kill_and_a_broker_restart_equals_the_offline_join(
    broker, new_topic, real_data, tmp_path, ratings
):
    times = {"window": 10 * MINUTE, "retention": 4 * DAY, "disorder": 30 * MINUTE, "idle": 120_000}
    options = options_for(new_topic, negative_rate=0.5, **times)
    events = replay(real_data / "movietweetings.csv.gz", ratings, options)
    # Time goes on, for all that still waits.
    events += [Features("end", str(n), events[-1].time + 9 * DAY, VALUES) for n in range(20)]
    events += [Action("end", str(n), events[-1].time, "show") for n in range(20)]
    examples, unmatched = offline_join(events[:-40], options)
    assert any(e.corrects == 0 and e.labels[0][0] == "watch" for e in examples)  # 3 days late.

    def send_part(part):
        for topic, kind in ((options.features, Features), (options.actions, Action)):
            own = [
                e
                for e in events[len(events) * part // 4 : len(events) * (part + 1) // 4]
                if isinstance(e, kind)
            ]
            produce(topic, [encode(e, as_json=not n % 5) for n, e in enumerate(own)], (0, 1, 2))

    send_part(0)  # A backlog, as in a replay. The rest comes live.
    with start_joiner(tmp_path, options) as joiner:
        job = job_of(joiner)
        joiner.wait_for(lambda: consume(options.examples))
        taken = job.counters()["features"]
        assert all("127.0.0.1" in address for address in listening_addresses(joiner))
        send_part(1)
        joiner.wait_for(lambda: job.counters()["features"] > taken)
        os.killpg(joiner.process.pid, signal.SIGKILL)
    with start_joiner(tmp_path, options) as joiner:
        job_of(joiner)
        send_part(2)
        broker.stop()
        broker.start()
        send_part(3)
        found, letters = wait_for_output(joiner, options, len(examples), len(unmatched))
        assert joiner.stop() == 0
    assert "going on from" in joiner.errors.read_text()
    assert found == examples
    assert unmatched_actions(letters) == unmatched
    assert len(letters) == len(unmatched)


def test_on_a_cluster_over_tls_with_poison_quiet_partitions_and_a_backlog(
    broker, new_topic, tmp_path, monkeypatch
):
    options = options_for(new_topic, window=1000, retention=2000, disorder=100, idle=1000)
    events = [Features("page", str(n), START, VALUES) for n in range(500)]
    events += [Action("page", str(n), START + 5, "show") for n in range(10)]
    events.append(Action("page", "3", START + 50, "click"))
    for delay in (-1001, -1000, 1000, 1001, 2000, 2001):
        key, at = ("edge", str(delay)), START + 2000
        events += [Features(*key, at, VALUES), Action(*key, at, "show")]
        events.append(Action(*key, at + delay, "click"))
    # One partition has a long way to go when the others have ended, an hour ahead of it.
    backlog = [Features("old", str(n), START - 3_600_000 + n, VALUES) for n in range(5000)]
    produce(options.features, map(encode, backlog), [0])
    send(options, sorted(events, key=lambda event: event.time))
    wild = Features("wild", "1", START + 730 * DAY, VALUES)
    poison = [b"\xff\x00", b"{", None, encode(wild._replace(time=START + 9999 * DAY))]
    produce(options.features, [*poison, encode(wild)], [1])
    examples, unmatched = offline_join(events, options)

    for key, value in broker.secure.items():
        monkeypatch.setenv(key, value)
    with (
        LocalFlink(tmp_path / "flink") as flink,
        start_joiner(tmp_path, options, f"--flink={flink.url}", "--parallelism=2") as joiner,
    ):
        job = job_of(joiner)
        found, letters = wait_for_output(joiner, options, len(examples), len(unmatched) + 4)
        joiner.wait_for(
            lambda: (c := job.counters())["requests_added"] - c["requests_removed"] == 1
        )
        added = job.counters()["requests_added"]
        # The wild one has closed nobody's window.
        late = [Features("next", "1", START + MINUTE * 5, VALUES)]
        send(options, [*late, Action(*late[0][:3], "show")])
        joiner.wait_for(lambda: len(consume(options.examples)) > len(examples))
        joiner.wait_for(lambda: job.counters()["requests_added"] > added)
        joiner.wait_for(
            lambda: (c := job.counters())["requests_added"] - c["requests_removed"] == 1
        )
        assert joiner.stop() == 0
    assert found == examples
    assert sorted(e.labels[0][1] for e in found if e.request == "page") == [0] * 9 + [1]
    assert unmatched_actions(letters) == unmatched
    unreadable = sorted((x["offset"], x["detail"]) for x in letters if x["reason"] == "unreadable")
    assert "in the future" in unreadable[-1][1]
    assert len(letters) == len(unmatched) + len(unreadable) == len(unmatched) + 4

    counts = json.loads(joiner.log.read_text())
    assert counts["features"] == len(consume(options.features))
    assert counts["actions"] == len(consume(options.actions))
    assert (
        counts["features"] - sum(counts[outcome] for outcome in FEATURE_OUTCOMES) == 1
    )  # The wild one.
    assert counts["actions"] == sum(counts[outcome] for outcome in ACTION_OUTCOMES)
    assert (counts["never_shown"], counts["dead_features"]) == (5490, 4)
    logs = [joiner.errors, *tmp_path.glob("logs/*.log"), *tmp_path.glob("flink/*.log")]
    for secret in (PASSWORD[-6:], "PRIVATE KEY"):
        assert [log.name for log in logs if secret in log.read_text()] == []


@pytest.mark.usefixtures("new_topic")  # Which points clients at the broker.
@pytest.mark.parametrize("version", [1, 2])
def test_a_savepoint_of_each_version_is_restored(broker, tmp_path, version):
    options, events = savepoint.options_of(version), savepoint.BEFORE + savepoint.AFTER
    broker.create_topics(*options.topics, partitions=2)
    # What it had read is garbled here, so only its state can supply that.
    for topic, kind in ((options.features, Features), (options.actions, Action)):
        produce(topic, [b"\xff" for e in savepoint.BEFORE if isinstance(e, kind)], (0, 1))
    send(options, savepoint.AFTER)
    was_sent = offline_join(savepoint.BEFORE[:2], options)[0]
    expected = [example for example in offline_join(events, options)[0] if example not in was_sent]
    saved = shutil.copytree(savepoint.fixture_of(version), tmp_path / "savepoint")
    with start_joiner(tmp_path, options, f"-Dexecution.state-recovery.path={saved}") as joiner:
        assert wait_for_output(joiner, options, len(expected), 0) == (expected, [])
    assert {example.request for example in expected} == {"sent", "waiting", "early"}


@pytest.mark.parametrize(
    ("flags", "environment", "cause"),
    [
        (["--brokers=127.0.0.1:{port}"], {}, "cannot reach Kafka at 127.0.0.1"),
        (["--features=absent"], {}, "has no topic 'absent'"),
        ([], {"PATH": "/nowhere", "JAVA_HOME": ""}, "Flink needs Java 17"),
        (["--window=2d", "--retention=1d"], {}, "no longer than --retention"),
    ],
)
def test_a_mistake_gives_one_message(new_topic, flags, environment, cause):
    flags = [flag.format(port=free_port()) for flag in flags]
    command = [sys.executable, "-m", "monolith_streaming", "join", *flags]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    (message,) = ended.stderr.splitlines()
    assert (ended.returncode, cause in message) == (2, True), message
