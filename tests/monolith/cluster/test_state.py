"""Memory and retrieval on shards, and across restarts."""

import shutil

import numpy as np
import pyarrow.csv
import pytest

import monolith
from monolith import InputError
from monolith.simulator import simulate, simulate_shop
from monolith_base.files import Location
from monolith_features.stateful.memory import Memory
from tests.monolith.cluster.test_recovery import Crash, crash
from tests.monolith.cluster.threads import Cluster, train_alone, train_on_cluster
from tests.oracle import memory as oracle

JOB = """
data: {path: events.csv, time: time}
label: click
features:
  item: {}
  clicked: {history: item, by: user, when: click, max_length: 4, table: item}
  clicks: {count: click, by: item, half_life: 1d}
model: logistic
train: {xla: false}
"""
TABLE = simulate(600, users=15, items=30)
EVENTS = list(
    zip(*(TABLE[name].to_pylist() for name in ("user", "item", "click", "time")), strict=True)
)


@pytest.fixture
def job(tmp_path):
    pyarrow.csv.write_csv(TABLE, tmp_path / "events.csv")
    (tmp_path / "job.yaml").write_text(JOB)
    return tmp_path / "job.yaml"


@pytest.fixture
def seen(monkeypatch):
    """The history and the count of each example that is trained."""
    found, advance = [], Memory.advance

    def watching(self, state, batch):
        examples, writes = advance(self, state, batch)
        found.extend(zip(examples.lists(0).each(), examples.dense[:, 0].tolist(), strict=True))
        return examples, writes

    monkeypatch.setattr(Memory, "advance", watching)
    return found


def assert_as_the_oracle(seen):
    assert [history for history, _ in seen] == [oracle.history(EVENTS, n, 4) for n in range(600)]
    counts = [oracle.count(EVENTS, n, 86400) for n in range(600)]
    np.testing.assert_allclose([count for _, count in seen], counts, rtol=1e-5)


def crash_at(worker, step, out=None):
    learner, learn = worker._learner, worker._learner.learn

    def learning(prepared):
        if learner.state.step >= step:
            out and learner.save(Location(out), 3)
            crash()
        return learn(prepared)

    learner.learn = learning
    return worker


@pytest.mark.parametrize("seed", range(3))
def test_memory_is_the_oracles_for_any_batch_size_shards_and_restart(job, tmp_path, seen, seed):
    random, out = np.random.default_rng(seed), tmp_path / "run"
    sizes = [f"train.batch_size={size}" for size in random.integers(7, 60, 2)]
    with Cluster(job, out, seed + 1, [1], sizes[0]) as cluster:
        for shard in range(seed + 1):
            cluster.start_shard(shard)
        with pytest.raises(Crash):
            cluster.fit(crash_at(cluster.new_worker(0), random.integers(1, 9), out)).result(120)
    shutil.rmtree(out / "handover", ignore_errors=True)
    if seed:
        train_on_cluster(job, out, 4 - seed, [1], sizes[1])
    else:
        train_alone(job, out, sizes[1])
    assert_as_the_oracle(seen)


def test_a_worker_that_restarts_remembers_no_example_twice(job, tmp_path, seen):
    with Cluster(job, tmp_path / "run", 2, [1], "train.batch_size=50") as cluster:
        cluster.start_shard(0), cluster.start_shard(1)
        with pytest.raises(Crash):
            cluster.fit(crash_at(cluster.new_worker(0), 5)).result(120)
        cluster.fit(cluster.new_worker(0)).result(120)
    del seen[250:300]  # It sends its last step again, which the shards ignore.
    assert_as_the_oracle(seen)


def test_shards_give_the_lists_of_one_process(tmp_path):
    pyarrow.csv.write_csv(simulate_shop(300, users=60), tmp_path / "views.csv")
    job = tmp_path / "job.yaml"
    job.write_text("{data: {path: views.csv, time: time}, recommend: {user: user, item: item}}")
    alone, shared = train_alone(job, tmp_path / "a"), train_on_cluster(job, tmp_path / "b", 2, [1])
    assert shared.baselines == alone.baselines
    one, other = (monolith.recommend(tmp_path / n, {"user": range(20)}) for n in "ab")
    np.testing.assert_allclose(one["score"], other["score"], atol=0.02)
    assert np.mean(np.equal(one["item"].to_pylist(), other["item"].to_pylist())) > 0.95


@pytest.mark.parametrize(("hosts", "changes"), [([1, 1], []), ([1], ["cluster.wire=bfloat16"])])
def test_what_would_spoil_the_state_is_refused(job, tmp_path, hosts, changes):
    with (
        Cluster(job, tmp_path / "run", 1, hosts, *changes) as cluster,
        pytest.raises(InputError, match="trains with one worker"),
    ):
        cluster.new_worker(0)
