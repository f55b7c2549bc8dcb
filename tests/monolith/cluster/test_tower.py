"""A tower that is large enough to be cut over the shards."""

import contextlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

from monolith.models.built_in import BuiltIn
from monolith_base.files import Location
from monolith_ops.rpc import Responder
from monolith_ops.table_set import TableSet
from monolith_ops.table_spec import Table
from monolith_ps.shard.files import ShardFiles
from monolith_ps.shard.hosted_tower import HostedTower
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.reader import DENSE, Snapshot
from monolith_serving.replica.follower import Follower, ReplicaSettings
from tests.checkout import ROOT
from tests.monolith.cluster.test_recovery import SYNCHRONOUS, before
from tests.monolith.cluster.test_results import assert_same_scores
from tests.monolith.cluster.threads import Cluster, train_alone, train_on_cluster
from tests.monolith.training.models import EVENTS, as_csv
from tests.serving.waiting import eventually

LARGE = "model.hidden=[512, 512]"


@pytest.mark.parametrize("optimizer", ["{name: adagrad}", "{name: adagrad, global_clipnorm: 1}"])
def test_it_gives_the_model_of_one_process_on_any_number_of_shards(
    job, tmp_path, monkeypatch, optimizer
):
    # Among so many units, rounding would put a few on the other side of a ReLU's kink.
    dense = BuiltIn._dense
    monkeypatch.setattr(BuiltIn, "_dense", lambda own, n, kind=None: dense(own, n, kind and "tanh"))
    changes = LARGE, f"train.optimizer={optimizer}"
    for day, shards in enumerate([3, 2], start=2):
        as_csv(tmp_path / f"events/{day}.csv", EVENTS[2200 + 200 * day :][:200])
        train_alone(job, tmp_path / "alone", "train.batch_size=200", *changes)
        train_on_cluster(job, tmp_path / "run", shards, [1, 1], SYNCHRONOUS, *changes)
    assert_same_scores(tmp_path / "run", tmp_path / "alone")
    latest = Snapshot.latest(Location(tmp_path / "run"))
    assert sorted(file.name for file in latest.folder.children() if "dense" in file.name) == [DENSE]


def test_shards_move_even_shares_of_its_bytes(job, tmp_path, monkeypatch):
    moved, answer, check = {}, Responder.answer, Responder.check

    def note(responder, messages):
        moved[responder] = moved.get(responder, 0) + sum(map(len, messages))
        return messages

    monkeypatch.setattr(Responder, "answer", lambda r, *given: note(r, answer(r, *given)))
    monkeypatch.setattr(Responder, "check", lambda r, request: check(r, *note(r, [request])))
    train_on_cluster(job, tmp_path / "run", 4, [1], LARGE)
    assert len(moved) == 4
    assert max(moved.values()) < 1.1 * np.mean(list(moved.values()))


def test_a_stopped_shard_hands_over_its_piece_and_serving_gets_them_all(job, tmp_path):
    train_alone(job, tmp_path / "alone", LARGE)
    with Cluster(
        job, tmp_path / "run", 3, [1], LARGE, "sync={every: 1, dense_every: 1}"
    ) as cluster:
        shards, worker = [cluster.start_shard(index) for index in range(3)], cluster.new_worker(0)

        def restart():
            shards[1].stop.set()
            assert not shards[1].ending.result(60)
            shards[1] = cluster.start_shard(1)

        def compare():
            trained = worker._learner.dense.weights()["tower.1"]
            follower = Follower(ReplicaSettings(), Location(cluster.out))
            with contextlib.closing(follower):
                eventually(lambda: np.array_equal(follower.weights.arrays[1], trained))

        learner, learn = worker._learner, worker._learner.learn

        def learn_and_save(prepared):
            if learner.state.step == 3:
                learner.save(Location(cluster.out), 3)
            return learn(prepared)

        learner.learn = learn_and_save
        cluster.fit(before(before(worker, "pull", 8, restart), "push", 12, compare)).result(120)
    assert_same_scores(tmp_path / "run", tmp_path / "alone")


@pytest.mark.parametrize(("version", "weights"), [(1, [[1, 2, 3, 4]] * 2), (2, [[1, 2], [3, 4]])])
def test_each_shard_finds_its_piece_in_a_stored_handover(tmp_path, version, weights):
    shutil.copytree(ROOT / f"tests/fixtures/handover-{version}", tmp_path / "handover")
    for index in (1, 0):
        tables, tower = TableSet({"t": Table(1)}), HostedTower(None)
        ShardFiles(Location(tmp_path), index, 2, tables, tower).restore(None)
        assert named_tensors.of_tower(tower.saved)["tower.0"].tolist() == weights[index]
        assert tables.stats()["t"].rows > 0


def test_with_a_common_optimizer_not_even_shard_0_loads_tensorflow(job):
    program = (
        "import sys\n"
        "from monolith.cluster.shard_role import ShardRole\n"
        "from monolith.cluster.topology import Topology\n"
        "from monolith.job.spec import load_job\n"
        "topology = Topology('ps', 0, ['localhost:1'], ['localhost:2'])\n"
        "ShardRole(load_job(sys.argv[1]), sys.argv[1], sys.argv[1] + '.out', topology)\n"
        "print('tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, job], text=True) == "False\n"
