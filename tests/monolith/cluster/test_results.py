"""A cluster computes what one process does."""

import numpy as np
import pytest

import monolith
from monolith_base.files import Location
from monolith_ops.rpc import Responder
from monolith_ops.table_set import TableSet
from monolith_ops.table_spec import slices_of
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.scoring.description import schema_of
from tests.monolith.cluster.threads import Cluster, train_alone, train_on_cluster
from tests.monolith.training.models import EVENTS, as_csv
from tests.oracle.chunks import counts_of, rows_of
from tests.oracle.ids import slice_of


def assert_same_scores(first, second):
    scores = (monolith.predict(out, EVENTS) for out in (first, second))
    np.testing.assert_allclose(*scores, atol=1e-5, rtol=0)


def pushes_by_round(monkeypatch):
    """A list that gets how many requests each update of a shard is made of."""
    rounds, apply = [], Responder.apply
    monkeypatch.setattr(Responder, "apply", lambda r, p: (rounds.append(len(p)), apply(r, p)))
    return rounds


def row_counts(result):
    return {name: table.rows for name, table in result.tables.items()}


@pytest.mark.parametrize("shards", [1, 2, 3])
def test_one_worker_gives_the_scores_of_a_single_process(job, tmp_path, shards):
    alone = train_alone(job, tmp_path / "alone", "train.holdout=0.1")
    result = train_on_cluster(job, tmp_path / "run", shards, [1], "train.holdout=0.1")
    assert_same_scores(tmp_path / "run", tmp_path / "alone")
    assert (result.examples, row_counts(result)) == (alone.examples, row_counts(alone))
    assert result.auc == pytest.approx(alone.auc, abs=1e-5)


@pytest.mark.parametrize(
    ("hosts", "hierarchical", "pushes_a_step"),
    [([1, 1], True, 2), ([2, 2, 3, 3], False, 4), ([2, 2, 3, 3], True, 2)],
)
def test_synchronous_workers_give_those_of_one_with_all_their_examples(
    job, tmp_path, hosts, monkeypatch, hierarchical, pushes_a_step
):
    alone = train_alone(job, tmp_path / "alone", f"train.batch_size={100 * len(hosts)}")
    rounds, mode = (
        pushes_by_round(monkeypatch),
        f"cluster={{synchronous: true, hierarchical: {hierarchical}}}",
    )
    result = train_on_cluster(job, tmp_path / "run", 2, hosts, mode)
    assert_same_scores(tmp_path / "run", tmp_path / "alone")
    assert (result.examples, row_counts(result)) == (2402, row_counts(alone))
    assert result.log_loss == pytest.approx(alone.log_loss, abs=1e-5)  # Over all the workers.
    assert rounds == [pushes_a_step] * 2 * result.step


def test_workers_that_know_their_nodes_are_merged_by_those(job, tmp_path, monkeypatch):
    train_alone(job, tmp_path / "alone", "train.batch_size=400")
    rounds = pushes_by_round(monkeypatch)
    with Cluster(job, tmp_path / "run", 1, [2, 3, 4, 5], "cluster.synchronous=true") as cluster:
        cluster.start_shard(0, node="c")
        workers = [cluster.new_worker(index, node=node) for index, node in enumerate("abab")]
        assert [run.result(120).step for run in list(map(cluster.fit, workers))] == [7] * 4
    assert rounds[-1] == 2
    assert_same_scores(tmp_path / "run", tmp_path / "alone")


def test_asynchronous_workers_train_each_row_once_and_stay_close(tmp_path):
    as_csv(tmp_path / "rows.csv", EVENTS[:1001].append_column("n", [np.arange(1001)]))
    (tmp_path / "job.yaml").write_text(
        "{data: rows.csv, label: click, features: {n: , twice: {column: n}}, "
        "cluster: {max_lead: 2}, tables: {twice: {admit_after: 2}}, train: {batch_size: 10}}"
    )
    result = train_on_cluster(tmp_path / "job.yaml", tmp_path / "run", 2, [1, 1, 1])
    assert row_counts(result) == {"n": 1001, "twice": 0}
    # Each of two others can be from two steps behind to two ahead, and a pull comes a step early.
    assert 0 < result.staleness.mean <= result.staleness.max <= 2 * 5 + 1


def test_rows_in_16_bits_come_close(job, tmp_path):
    alone = train_alone(job, tmp_path / "alone")
    result = train_on_cluster(job, tmp_path / "run", 2, [1], "cluster.wire=bfloat16")
    assert 0 < abs(result.log_loss - alone.log_loss) < 0.002


@pytest.mark.slow
def test_a_run_moves_between_numbers_of_shards_and_one_process(job, tmp_path):
    for day, shards in enumerate([3, 2, None, 5, 1], start=2):
        as_csv(tmp_path / f"events/{day}.csv", EVENTS[2200 + 100 * day :][:100])
        train_alone(job, tmp_path / "alone")
        train_on_cluster(job, tmp_path / "run", shards, [1]) if shards else train_alone(
            job, tmp_path / "run"
        )
    assert Snapshot.latest(Location(tmp_path / "run")).base
    assert_same_scores(tmp_path / "run", tmp_path / "alone")


def test_saved_on_three_shards_it_loads_on_any_number_with_the_same_rows(job, tmp_path):
    train_alone(job, tmp_path / "alone")
    train_on_cluster(job, tmp_path / "run", 3, [1])
    snapshot = Snapshot.latest(Location(tmp_path / "alone"))
    whole = TableSet(schema_of(snapshot.state.model).tables)
    whole.load(snapshot.row_chunks())
    for shards in (1, 2, 5):
        rows, counts = {}, set()
        with Cluster(job, tmp_path / "run", shards, [1]) as cluster:
            for index in range(shards):
                role = cluster.start_shard(index)
                role.stop.set()
                role.ending.result()
                own = rows_of(role.service.tables)
                assert all(slice_of(id_) in slices_of(index, shards) for _, id_ in own)
                rows, counts = rows | own, counts | counts_of(role.service.tables)
        expected = rows_of(whole)
        assert (rows.keys(), counts) == (expected.keys(), counts_of(whole))
        for key, (seen, values) in expected.items():
            assert rows[key] == (seen, pytest.approx(values, abs=1e-5, rel=1e-5))
