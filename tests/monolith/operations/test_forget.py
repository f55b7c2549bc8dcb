"""A forgotten id is gone from every role, and stays gone."""

import shutil
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest

import monolith
from monolith import InputError
from monolith.operations import forgetting
from monolith.simulator import simulate, simulate_shop
from monolith_base.files import Location
from monolith_ps.control.files import Control
from monolith_ps.control.forgotten import Forgotten
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from tests.monolith.cluster.threads import train_alone, train_on_cluster
from tests.monolith.command import json_of, output_of, run
from tests.monolith.online.calls import LISTS, live, score
from tests.monolith.online.test_live import learn
from tests.oracle.chunks import sections
from tests.serving.waiting import eventually

JOB = """
data: {path: events, time: time}
label: click
features:
  user: {}
  item: {}
  both: {cross: [user, topic]}
  topic: {modulo: 5}
  clicked: {history: item, by: user, when: click, max_length: 4, table: item}
  views: {count: true, by: user}
model: logistic
train: {xla: false, keep_snapshots: 9}
"""
EVENTS = simulate(900, users=15, items=30)
OWN_TABLES = {"user", "monolith/state/history/clicked", "monolith/state/count/views"}


@pytest.fixture(autouse=True)
def quick_notice(monkeypatch):
    monkeypatch.setattr(forgetting, "_NOTICE_SECONDS", 0.5)


def add_file(folder, number):
    (folder / "events").mkdir(exist_ok=True)
    pyarrow.csv.write_csv(EVENTS[300 * number :][:300], folder / f"events/{number}.csv")
    (folder / "shop.yaml").write_text(JOB)
    return folder / "shop.yaml", folder / "run"


def saved_tables_with(folder, id_):
    """By the latest snapshot's own bytes."""
    snapshot, tables = Snapshot.latest(Location(folder)), set()
    chunks = [chunk for link in snapshot.chain() for chunk in link._own_row_chunks(range(256))]
    for section in sections(chunks):
        name = list(snapshot.identity.dims)[section["table"]]
        tables = tables - {name} if id_ in section["removed"] else tables
        tables |= {name} if id_ in section["ids"] else set()
    return tables


def test_with_no_trainer_it_leaves_serving_and_every_reader_and_no_rollback_brings_it_back(
    tmp_path,
):
    for number in range(2):
        train_alone(*add_file(tmp_path, number))
    folder, rows = tmp_path / "run", {"user": [1, 2], "item": [3, 3], "topic": [None, None]}
    known = json_of("inspect", folder, "--table", "user", "--id", 1)["tables"]
    assert known.keys() == OWN_TABLES
    views = EVENTS["user"][:600].to_pylist().count(1)
    assert known["monolith/state/count/views"]["count"] == views
    unknown, other = monolith.predict(folder, rows | {"user": [999, 2]})

    output_of("sync", "hold", folder)
    with LocalRanker([Location(folder)], RankerSettings()) as role:
        client = monolith.RankerClient(role.rest.url, "shop")
        assert client.rank({"user": 1}, [{"item": 3}])[0].score != pytest.approx(unknown)
        said = output_of("forget", folder, "--table", "user", "--id", "1.0")
        eventually(
            lambda: client.rank({"user": 1}, [{"item": 3}])[0].score == pytest.approx(unknown)
        )
    assert "snapshots 1, 2." in said and "The rows of both are under other ids" in said
    assert monolith.predict(folder, rows).tolist() == [unknown, other]
    monolith.export_table(folder, "user", tmp_path / "users.parquet")
    assert {1, 2} & set(
        pyarrow.parquet.read_table(tmp_path / "users.parquet")["id"].to_pylist()
    ) == {2}

    output_of("rollback", folder, "--to", 1)
    assert train_alone(tmp_path / "shop.yaml", folder).examples == 300
    assert not saved_tables_with(folder, 1) & OWN_TABLES
    assert saved_tables_with(folder, 2) >= OWN_TABLES
    assert "has nothing of it" in output_of("inspect", folder, "--table", "user", "--id", 1)


def test_a_ranker_that_serves_one_snapshot_forgets_too(tmp_path):
    train_alone(*add_file(tmp_path, 0))
    snapshot = Snapshot.latest(Location(tmp_path / "run"))
    with LocalRanker([snapshot.folder], RankerSettings()) as role:
        client = monolith.RankerClient(role.rest.url, "shop")
        assert score(client, 1) != score(client, "nobody")
        monolith.forget(tmp_path / "run", "user", 1)
        eventually(lambda: score(client, 1) == score(client, "nobody"))


@pytest.mark.slow
def test_the_items_file_does_not_bring_a_forgotten_item_back(tmp_path):
    (tmp_path / "items.csv").write_text("item,kind\ntea,a\ncup,b\npot,b\n")
    with live(tmp_path, LISTS + "items: {path: items.csv, key: item}") as role:
        monolith.forget(tmp_path / "run", "item", "cup")
        learn(client := role.client(), [{"user": "ann", "item": "tea"}])
        eventually(lambda: len(client.recommend({"user": "bo"})) > 1)
        assert {each.item for each in client.recommend({"user": "bo"})} == {"tea", "pot"}


def test_shards_forget_too(tmp_path):
    train_on_cluster(*add_file(tmp_path, 0), 2, [1])
    monolith.forget(tmp_path / "run", "user", 1, 3)
    train_on_cluster(*add_file(tmp_path, 1), 2, [1])
    assert (
        not (saved_tables_with(tmp_path / "run", 1) | saved_tables_with(tmp_path / "run", 3))
        & OWN_TABLES
    )
    assert saved_tables_with(tmp_path / "run", 2) >= OWN_TABLES


def test_a_wrong_table_or_folder_is_named(tmp_path):
    train_alone(*add_file(tmp_path, 0))
    for table, message in (("usr", "did you mean 'user'"), ("topic", "its rows are shared")):
        assert message in run("forget", tmp_path, "--table", table, "--id", 1).stderr
    with pytest.raises(InputError, match="has no run"):
        monolith.forget(tmp_path / "events", "user", 1)
    assert "go together" in run("inspect", tmp_path / "run", "--id", 1).stderr
    assert Forgotten(Location(tmp_path / "run")).after(0) == []


@pytest.mark.slow
def test_live_forgets_a_user_and_an_item_in_its_lists_its_index_and_its_log(tmp_path):
    pyarrow.csv.write_csv(simulate_shop(600), tmp_path / "views.csv")
    job, folder = LISTS + "data: {path: views.csv, time: time}", tmp_path / "run"

    def items(user):
        return [each.item for each in client.recommend({"user": user}, 1000)]

    def is_all_gone():
        return "tent-7" not in items("nobody") and items("ann") == items("nobody")

    with live(tmp_path, job, "train.keep_snapshots=9") as role:
        learn(client := role.client(), [{"user": u, "item": "tent-8"} for u in ("ann", "bo")])
        assert "tent-7" in items("ann") and "tent-8" not in items("ann")
        assert monolith.inspect_id(folder, "user", "ann").logged_events >= 1
        assert monolith.forget(folder, "user", "ann")[0].erased_events >= 1
        assert monolith.inspect_id(folder, "user", "ann").logged_events == 0
        assert not any(b"ann" in file.read_bytes() for file in (folder / "events").glob("*-wal"))
        index = role.ranker.catalog.entries[0].loaded.parameters.replica.index
        indexed = len(index)
        monolith.forget(folder, "item", "tent-7")
        eventually(lambda: is_all_gone() and len(index) == indexed - 1)
        with pytest.raises(monolith.RankerError, match="there is no item"):
            client.similar("tent-7")
        output_of("rollback", folder, "--to", 1)
        eventually(
            lambda: Snapshot(Location(max((folder / "snapshots").glob("*/man*")).parent)).rollbacks
        )
        eventually(lambda: client.send_rows([], wait=True) and "tent-8" not in items("bo"))
        eventually(is_all_gone)
    with live(tmp_path, job) as role:
        client = role.client()
        eventually(is_all_gone)
        learn(client, [{"user": "ann", "item": "tea-1"}])  # A user who comes back starts anew.
    known = monolith.inspect_id(folder, "user", "ann").tables["monolith/state/users"]
    assert known["latest_items"] == ["tea-1"]


def test_the_first_formats_of_its_control_files(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/releases-1", tmp_path / "control")
    (record,) = Forgotten(Location(tmp_path)).after(0)
    assert (record.time, record.columns, record.ids, record.rows) == (9, ["u"], [7], {"user": [7]})
    promotion = Control.read(Location(tmp_path)).promotion
    assert (promotion.time, promotion.share, promotion.rest, promotion.by) == (9, 0.5, 1, "u")
