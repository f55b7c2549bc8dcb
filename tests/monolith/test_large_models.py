"""`predict` and `export` on a snapshot that they take a part at a time."""

import numpy as np
import pyarrow.parquet
import pytest

import monolith
from monolith.inference import large_model, prediction
from monolith_base.files import Location
from monolith_ps.snapshot.chosen_rows import ChosenRows
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.replica.replica import Replica
from tests.monolith.cluster.conftest import JOB
from tests.monolith.cluster.threads import train_on_cluster
from tests.monolith.training.models import EVENTS, as_csv
from tests.oracle.chunks import rows_of


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An increment on three shards, with rows that have expired since its base on two."""
    folder = tmp_path_factory.mktemp("large")
    (folder / "job.yaml").write_text(JOB)
    for shards, events in ((2, EVENTS[:2000]), (3, EVENTS[2000:])):
        as_csv(folder / f"events/{shards}.csv", events)
        train_on_cluster(folder / "job.yaml", folder / "run", shards, [1])
    assert any(len(page.removed) for page in Snapshot.latest(Location(folder / "run")).pages())
    return folder / "run"


def test_scores_from_a_few_rows_at_a_time_are_those_from_all(run, monkeypatch):
    events = pyarrow.concat_tables([EVENTS] * 3)
    expected, passes = monolith.predict(run, events), []
    for module in (large_model, prediction):
        monkeypatch.setattr(module, "MIN_HELD_BYTES", 1000)
    monkeypatch.setattr(large_model, "ChosenRows", lambda *a: passes.append(1) or ChosenRows(*a))
    np.testing.assert_array_equal(monolith.predict(run, events), expected)
    assert len(passes) == 3


def test_an_export_has_the_latest_of_each_row_once(run, tmp_path):
    replica = Replica((snapshot := Snapshot.latest(Location(run))).identity)
    replica.load(snapshot)
    rows = {id_: row for (name, id_), (_, row) in rows_of(replica.tables).items() if name == "item"}
    assert monolith.export_table(run, "item", tmp_path / "item.parquet") == len(rows)
    exported = pyarrow.parquet.read_table(tmp_path / "item.parquet").to_pylist()
    assert {row["id"]: row["vector"] + row["segment_linear"] for row in exported} == rows
