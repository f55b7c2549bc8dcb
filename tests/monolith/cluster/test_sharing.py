"""Each worker reads only its own splits, and together they train what one process would."""

import shutil
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monolith import Feature, InputError
from monolith.cluster import shares
from monolith.cluster.shared_examples import Keys, merge_keys
from monolith.data import splits
from monolith.data.pipeline import Pipeline
from monolith.data.transformer import Transformer
from monolith_base.files import Location
from monolith_ps.protocol.step_barrier import TryAgain
from monolith_ps.snapshot.reader import Snapshot
from tests.checkout import ROOT
from tests.monolith.cluster.test_recovery import SYNCHRONOUS, Crash, before, crash
from tests.monolith.cluster.test_results import assert_same_scores
from tests.monolith.cluster.threads import Cluster, train_alone, train_on_cluster
from tests.monolith.data.reading import reader_of
from tests.monolith.training.models import EVENTS, as_csv
from tests.oracle.chunks import trained_ids

NUMBERED = """
data: {path: rows.csv}
label: click
features: {n: }
tables: {n: {segments: {linear: {dim: 1, optimizer: {name: sgd}}}}}
model: logistic
train: {batch_size: 10, xla: false}
"""
NO_TIME = "data.time=null", "tables.item.ttl=null"


@pytest.fixture(autouse=True)
def small_splits(monkeypatch):
    monkeypatch.setattr(splits, "_MIN_SPLIT_BYTES", 500)
    monkeypatch.setattr(splits, "_SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(shares, "_AHEAD_ROWS", 10)


@pytest.fixture
def numbered_job(tmp_path):
    (tmp_path / "rows.csv").write_text("n,click\n" + "".join(f"{n},{n % 2}\n" for n in range(2000)))
    (tmp_path / "job.yaml").write_text(NUMBERED)
    return tmp_path / "job.yaml"


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 7))), st.integers(1, 4))
def test_merged_keys_are_by_time_then_split_then_row(rows, size):
    def stream(worker):
        own = sorted(row for row in rows if row[1] % 3 == worker)
        keys = Keys(*np.reshape(own, (-1, 2)).T, np.arange(len(own)))
        return (keys[start : start + size] for start in range(0, len(own), size))

    merged = merge_keys(list(map(stream, range(3))))
    found = [key for keys in merged for key in zip(keys.time, keys.split, keys.number, strict=True)]
    assert found == sorted(found)
    assert [key[:2] for key in found] == sorted(rows)


@pytest.mark.parametrize(
    ("is_sorted", "changes"),
    [
        (True, ["train.holdout=0.1"]),
        (False, ["train.epochs=2", "train.shuffle=700"]),
        (False, NO_TIME),
    ],
)
def test_synchronous_workers_read_each_row_once_and_give_the_model_of_one_process(
    job, tmp_path, monkeypatch, is_sorted, changes
):
    order = np.arange(2402) if is_sorted else np.random.default_rng(0).permutation(2402)
    as_csv(tmp_path / "events/1.csv", EVENTS.take(order))
    alone = train_alone(job, tmp_path / "alone", "train.batch_size=300", *changes)
    read, transform = {}, Transformer.transform

    def counting(self, source, chunk, times):
        read.setdefault(threading.get_ident(), []).append(len(chunk))
        return transform(self, source, chunk, times)

    with monkeypatch.context() as patch:
        patch.setattr(Transformer, "transform", counting)
        result = train_on_cluster(job, tmp_path / "run", 2, [1, 1, 1], SYNCHRONOUS, *changes)
    assert sum(map(sum, read.values())) == 2402
    assert (result.examples, result.held_out) == (alone.examples, alone.held_out)
    assert result.log_loss == pytest.approx(alone.log_loss, abs=1e-5)
    assert_same_scores(tmp_path / "run", tmp_path / "alone")


@pytest.mark.parametrize("changes", [[], ["data.time=n"]])
def test_workers_that_die_and_change_in_number_skip_no_example(numbered_job, tmp_path, changes):
    out = tmp_path / "run"
    with Cluster(numbered_job, out, 2, [1, 1, 1], *changes) as cluster:
        cluster.start_shard(0), cluster.start_shard(1)
        chief, other, lost = map(cluster.new_worker, range(3))
        learner, learn = chief._learner, chief._learner.learn

        def save_and_crash(prepared):
            if learner.state.step >= 30:
                learner.save(Location(out), 3)
                crash()
            return learn(prepared)

        learner.learn = save_and_crash
        runs = list(map(cluster.fit, [chief, other, before(lost, "push", 9, crash)]))
        with pytest.raises(Crash):
            runs[2].result(120)
        cluster.fit(cluster.new_worker(2))
        with pytest.raises(Crash):
            runs[0].result(120)
    shutil.rmtree(out / "handover", ignore_errors=True)
    done = Snapshot.latest(Location(out)).state.examples
    assert train_on_cluster(numbered_job, out, 1, [1, 1], *changes).examples == 2000 - done > 0
    assert trained_ids(Snapshot.latest(Location(out))) == set(range(2000))


def test_a_streamed_share_holds_little_and_reads_again_what_it_has_dropped(numbered_job, tmp_path):
    reader = reader_of(tmp_path / "rows.csv", {"n": Feature()})
    share = shares.StreamedShare(shares.OwnSplits(reader, 1, 2), reader.pipeline, spread=100)
    ids, held = [], []
    while keys := share.keys(len(ids)):
        ids += share.take(len(ids) + np.arange(len(keys)))["ids"].flatten().to_pylist()
        share.note_progress(len(ids), len(ids))
        held.append(sum(map(len, list(share._held.values()))))
    assert max(held) < 0.6 * len(ids)
    for start in (3, 700, 200):
        numbers = np.arange(start, start + 200, 7)
        assert share.take(numbers)["ids"].flatten().to_pylist() == [ids[n] for n in numbers]
    share.close()


def test_a_streamed_share_goes_past_a_block_larger_than_it_reads_ahead(numbered_job, tmp_path):
    reader = reader_of(tmp_path / "rows.csv", {"n": Feature()})
    share = shares.StreamedShare(shares.OwnSplits(reader, 0, 2), reader.pipeline, spread=1)
    rows = 0
    while keys := share.keys(rows):
        rows += len(keys)
    assert rows == share.count.good > 500
    share.close()


def test_a_stopped_worker_tells_the_others_to_try_again(numbered_job, tmp_path):
    reader = reader_of(tmp_path / "rows.csv", {"n": Feature()})
    with Pipeline(2) as stopped:
        pass
    share = shares.StreamedShare(shares.OwnSplits(reader, 0, 2), stopped, spread=1)
    with pytest.raises(TryAgain, match="it has stopped"):
        share.keys(0)


@pytest.mark.parametrize("changes", [[], ["train.holdout=0.1"]])
def test_the_chief_names_a_bad_row_that_another_worker_has_read(numbered_job, tmp_path, changes):
    rows = tmp_path / "rows.csv"
    rows.write_text(rows.read_text().replace("\n200,0\n", "\n200,7\n"))  # In the second split.
    with pytest.raises(InputError, match=r"rows\.csv, line 202: column 'click'"):
        train_on_cluster(numbered_job, tmp_path / "run", 1, [1, 1], *changes)
    allowed = "data.max_bad_share=0.0006"  # Of all rows, and not of one worker's.
    assert (
        train_on_cluster(numbered_job, tmp_path / "2", 1, [1, 1], allowed, *changes).bad_rows == 1
    )


def test_a_run_that_the_first_release_saved_within_a_file_goes_on(numbered_job, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/within-a-file-1", out := tmp_path / "run")
    saved = Snapshot.latest(Location(out))
    assert trained_ids(saved) == set(range(saved.state.examples))
    result = train_on_cluster(numbered_job, out, 2, [1, 1, 1])
    assert result.examples == 2000 - saved.state.examples > 0
    assert trained_ids(Snapshot.latest(Location(out))) == set(range(2000))
