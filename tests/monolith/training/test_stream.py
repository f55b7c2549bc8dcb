"""The online stage, on a real broker."""

import concurrent.futures
import contextlib
import datetime
import itertools
import signal
import threading
import time

import numpy as np
import pytest
import tensorflow as tf
from confluent_kafka.admin import AdminClient, NewPartitions

import monolith
from deploy.local.commands import Command
from monolith import Stream
from monolith.data.topic_reader import TopicReader
from monolith.job.assembly import build_trainer
from monolith.job.spec import load_job
from monolith_base import telemetry
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from monolith_streaming import Kafka, StreamError
from tests.monolith.cluster.test_recovery import Crash, before, crash
from tests.monolith.cluster.threads import Cluster
from tests.monolith.command import json_of, run
from tests.monolith.training.models import new_trainer, state_of
from tests.serving.waiting import eventually
from tests.streaming.events import produce
from tests.streaming.joined import joined_examples
from tests.streaming.test_dump import age_out, dump

JOB = """
label: click
features: {user: , item: , number: }
model: {hidden: [8]}
train: {batch_size: 50, xla: false}
stream: {topic: TOPIC, follow: false}
"""


def job_for(topic, folder):
    (folder / "job.yaml").write_text(JOB.replace("TOPIC", topic))
    return str(folder / "job.yaml")


def trainer_for(job, out, *assignments):
    return build_trainer(load_job(job, None, assignments), job, str(out), progress=False)


def watched(trainer, numbers):
    """Adds to `numbers` those of the examples that it trains."""
    learner, run_step = trainer._learner, trainer._learner.step.run
    place = learner.schema.sparse.index("number")

    def noting(prepared, *arguments):
        result = run_step(prepared, *arguments)
        numbers.extend(prepared.batch.ids.reshape(-1, 3)[:, place].tolist())
        return result

    learner.step.run = noting
    return trainer


@contextlib.contextmanager
def following(trainer, stream):
    stop = threading.Event()
    trainer._coordinator.assign_offsets = lambda _, proposal: crash() if stop.is_set() else proposal
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(trainer.fit, stream=stream)
        try:
            yield running
        finally:
            stop.set()
            with pytest.raises(Crash):
                running.result()


def test_from_dumps_to_the_topic_each_example_is_trained_once(new_topic, tmp_path):
    topic, examples, numbers = new_topic(3), joined_examples(), []
    job, dumps = job_for(topic, tmp_path), tmp_path / "dumps"
    produce(topic, examples[:1010], (0, 1, 2))
    dump(topic, dumps)
    for part in (examples[1010:2005], examples[2005:], []):
        produce(topic, part, (0, 2))
        trainer = watched(trainer_for(job, tmp_path / "run"), numbers)
        trainer.fit(dumps, stream=Stream(topic, follow=False))
        dump(topic, dumps)  # Which now repeats what came from the topic.
    assert sorted(numbers) == list(range(3000))
    assert sum(json_of("inspect", tmp_path / "run")["offsets"][topic].values()) == 3000


def test_after_kill_9_with_full_queues_the_model_equals_an_unbroken_runs(new_topic, tmp_path):
    produce(topic := new_topic(), joined_examples() * 12)
    job, out = job_for(topic, tmp_path), Location(tmp_path / "killed")
    flags = "--set=train.snapshot_every=1s", f"--out={out}"
    with Command(tmp_path / "train", "monolith", "train", job, *flags) as command:
        saved = command.wait_for(lambda: (s := Snapshot.latest(out)) and s.state.step and s)
        command.process.send_signal(signal.SIGKILL)
    assert saved.state.position.topics[topic].offsets == {0: 50 * saved.state.step}
    resumed, unbroken = (trainer_for(job, folder) for folder in (out, tmp_path / "unbroken"))
    assert 0 < resumed.fit(stream=Stream(topic, follow=False)).examples < 36_000
    unbroken.fit(stream=Stream(topic, follow=False))
    assert state_of(resumed) == state_of(unbroken)


def test_it_outlasts_silence_a_restart_poison_and_new_partitions(broker, new_topic, tmp_path):
    topic, examples, numbers = new_topic(), joined_examples(), []
    trainer = trainer_for(job_for(topic, tmp_path), tmp_path / "run", "train.snapshot_every=1s")
    with following(watched(trainer, numbers), Stream(topic)) as running:
        # A ranker can start before any example exists.
        eventually(lambda: Snapshot.latest(Location(tmp_path / "run")))
        produce(topic, [b"\xff", None, *examples[:7]])
        eventually(lambda: len(numbers) == 7 or running.done())
        broker.stop()
        broker.start()
        admin = AdminClient(Kafka().client_settings())
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        broker.create_topics(topic)
        eventually(lambda: len(admin.list_topics(timeout=30).topics[topic].partitions) == 2)
        produce(topic, examples[7:130], (0, 1))
        eventually(lambda: len(numbers) >= 130 or running.done())
        # What was trained last is saved, though no step follows.
        eventually(lambda: Snapshot.latest(Location(tmp_path / "run")).state.examples == 130)
        eventually(lambda: telemetry.STREAM_LAG._value.get() == 0)
    assert sorted(numbers) == list(range(130))


def test_a_run_can_start_from_an_offset_a_time_or_the_end(new_topic):
    topic, now = new_topic(), round(time.time())
    produce(topic, joined_examples()[:60], timestamp=1000 * (now - 100))
    produce(topic, joined_examples()[60:100], timestamp=1000 * (now - 50))
    moment = datetime.datetime.fromtimestamp(now - 70, datetime.UTC).isoformat()
    for start, count in (("90", 10), (moment, 40), ("latest", 0)):
        assert (
            new_trainer(xla=False).fit(stream=Stream(topic, start=start, follow=False)).examples
            == count
        )


def test_aged_out_offsets_and_a_missing_topic_are_said_clearly(new_topic, tmp_path):
    produce(topic := new_topic(), joined_examples()[:10])
    command = "train", job_for(topic, tmp_path), "--out", tmp_path / "run"
    assert json_of(*command)["examples"] == 10
    produce(topic, joined_examples()[10:40])
    age_out(topic, 25)
    ended = run(*command)
    assert ended.returncode == 2
    assert "partition 0: offsets 10 to 24 have aged out" in ended.stderr
    assert json_of(*command, "--set=stream.skip_lost=true")["examples"] == 15
    with pytest.raises(StreamError, match="has no topic 'absent'"):
        new_trainer().fit(stream=Stream("absent"))


def test_a_wrong_label_stops_it_and_mixed_types_do_not(new_topic):
    typed = []
    for number, record in enumerate(joined_examples()):
        features = (example := tf.train.Example.FromString(record)).features.feature
        if number % 3 == 1 or number > 2000:
            features["user"].int64_list.value[:] = [int(features["user"].bytes_list.value[0])]
        typed.append(example.SerializeToString())
    states = []
    for records in (typed, joined_examples()):
        produce(topic := new_topic(), records)
        (trainer := new_trainer(xla=False)).fit(stream=Stream(topic, follow=False))
        states.append(state_of(trainer))
    assert states[0] == states[1]
    with pytest.raises(monolith.InputError, match=r"offset 0: column 'buy'.* is no label"):
        new_trainer(label="buy").fit(stream=Stream(topic, follow=False))


@pytest.mark.parametrize("lost", ["nobody", "chief", "chief and shard 0"])
def test_a_cluster_skips_no_example(new_topic, tmp_path, lost):
    produce(topic := new_topic(3), joined_examples(), (0, 1, 2))
    numbers = []
    with Cluster(job_for(topic, tmp_path), tmp_path / "run", 2, [2, 3]) as cluster:

        def start(worker):
            return cluster.threads.submit(worker.fit, cluster.job.data, stream=cluster.job.stream)

        shards = [cluster.start_shard(index) for index in (0, 1)]
        workers = [watched(cluster.new_worker(index), numbers) for index in (0, 1)]
        if lost != "nobody":
            before(workers[0], "pull", 12, crash)
        runs = list(map(start, workers))
        if lost != "nobody":
            with pytest.raises(Crash):
                runs[0].result(120)
            if "shard" in lost:
                shards[0].stop.set()
                shards[0].ending.result(60)
                shards[0] = cluster.start_shard(0)
            runs[0] = start(watched(cluster.new_worker(0), numbers))
        results = [each.result(120) for each in runs]
    assert results[0].tables["number"].rows == 3000
    assert set(numbers) == set(range(3000))
    assert len(numbers) <= 3000 + 50 * (lost != "nobody")  # It sends its last step again.


def train_topic_on(workers, job, out, numbers, *assignments):
    """Each worker's numbers go to its own list. Returns the chief's result."""
    with Cluster(job, out, 2, [1] * workers, *assignments) as cluster:
        cluster.start_shard(0), cluster.start_shard(1)
        trainers = [watched(cluster.new_worker(n), numbers[n]) for n in range(workers)]
        runs = [cluster.threads.submit(t.fit, None, stream=cluster.job.stream) for t in trainers]
        return [each.result(120) for each in runs][0]  # noqa: RUF015


@pytest.mark.parametrize("synchronous", [False, True])
def test_workers_read_only_their_partitions_and_their_number_may_change(
    new_topic, tmp_path, monkeypatch, synchronous
):
    topic, examples, fetched, keep = new_topic(3), joined_examples(), [], TopicReader._keep
    monkeypatch.setattr(TopicReader, "_keep", lambda r, m: (fetched.extend(m), keep(r, m)))
    given = job_for(topic, tmp_path), tmp_path / "run"
    for workers, start in ((2, 0), (4, 1000), (1, 2000)):
        for partition, own in enumerate(np.split(np.arange(start, start + 1000), [130, 700])):
            produce(topic, [examples[number] for number in own], [partition])
        produce(topic, [b"\xff"], [1])
        numbers = [[] for _ in range(workers)]
        result = train_topic_on(workers, *given, numbers, f"cluster.synchronous={synchronous}")
        assert list(map(len, numbers)) == {2: [430, 570], 4: [130, 570, 300, 0], 1: [1000]}[workers]
        assert sorted(itertools.chain(*numbers)) == list(range(start, start + 1000))
        assert (result.examples, result.bad_rows) == (1000, 1)
    assert len(fetched) == 3003
    assert Snapshot.latest(Location(tmp_path / "run")).state.examples == 3000


@pytest.mark.parametrize("bad", [0, 1])
def test_a_worker_with_only_bad_records_neither_fails_nor_holds_back(new_topic, tmp_path, bad):
    produce(topic := new_topic(2), joined_examples()[:300], [1 - bad])
    produce(topic, [b"\xff"], [bad])
    result = train_topic_on(2, job_for(topic, tmp_path), tmp_path / "run", [[], []])
    assert (result.examples, result.bad_rows) == (300, 1)
    position = Snapshot.latest(Location(tmp_path / "run")).state.position
    assert position.topics[topic].offsets == {bad: 1, 1 - bad: 300}


def test_a_chief_that_saved_within_a_range_trains_the_rest_of_it(new_topic, tmp_path):
    produce(topic := new_topic(2), joined_examples(), (0, 1))
    numbers = []
    with Cluster(job_for(topic, tmp_path), tmp_path / "run", 1, [1, 1]) as cluster:

        def start(worker):
            return cluster.threads.submit(worker.fit, None, stream=cluster.job.stream)

        cluster.start_shard(0)
        chief, other = (watched(cluster.new_worker(index), numbers) for index in (0, 1))
        learner, learn = chief._learner, chief._learner.learn

        def save_and_crash(prepared):
            if learner.state.step == 7:
                learner.save(Location(cluster.out), 3)
                crash()
            return learn(prepared)

        learner.learn, running = save_and_crash, start(other)
        with pytest.raises(Crash):
            start(chief).result(120)
        start(watched(cluster.new_worker(0), numbers)).result(120), running.result(120)
    assert sorted(numbers) == list(range(3000))


def test_workers_follow_a_topic_of_which_the_chiefs_partition_is_silent(new_topic, tmp_path):
    topic, numbers = new_topic(2), []
    changes = "stream.follow=true", "train.snapshot_every=1s"
    with Cluster(job_for(topic, tmp_path), tmp_path / "run", 1, [1, 1], *changes) as cluster:
        cluster.start_shard(0)
        for worker in (watched(cluster.new_worker(index), numbers) for index in (0, 1)):
            cluster.threads.submit(worker.fit, None, stream=cluster.job.stream)
        for end in (7, 1000):
            produce(topic, joined_examples()[len(numbers) : end], [1])
            eventually(
                lambda end=end: (
                    (latest := Snapshot.latest(Location(cluster.out)))
                    and latest.state.position.topics[topic].offsets == {0: 0, 1: end}
                )
            )
    assert sorted(numbers) == list(range(1000))
