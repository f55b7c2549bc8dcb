"""Training a job with `recommend`, its figures, and its lists for a file of users."""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import yaml

import monolith
from monolith import AttributeFile, Data, Feature, InputError, Recommend, Stream, Trainer
from monolith.data.ordering import interleaved
from monolith.quality.lists import ListMetrics
from monolith.simulator import simulate_shop
from monolith_features.batch import Batch
from monolith_serving.retrieval import covisits
from monolith_serving.retrieval.blend import SIGNALS, Blend, first_weights
from monolith_serving.retrieval.sources import Query
from tests.checkout import ROOT
from tests.monolith.command import json_of, output_of, run
from tests.monolith.report.test_report import Page
from tests.monolith.training.test_bad_stream import example
from tests.oracle import lists as oracle
from tests.streaming.events import produce

JOB = "name: shop\ndata: {path: views.csv, time: time}\nrecommend: {user: user, item: item}\n"
KEYS = Recommend("user", "item")


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(simulate_shop(1500, users=400), "views.csv")
    Path("job.yaml").write_text(JOB)
    return "job.yaml"


def test_three_lines_beat_every_baseline_and_show_it(job):
    assert yaml.safe_load(output_of("init", "views.csv"))["recommend"] == {
        "user": "user",
        "item": "item",
    }
    trained = json_of("train", job, "--set=train.holdout=0.1", "--report=train.html")
    tested = json_of("backtest", job, "--shards=3", "--report=backtest.html")
    for result in (trained, tested):
        assert list(result["baselines"]) == ["popular", "recent", "covisits"]
        for figure in ("recall_at_10", "ndcg_at_10"):
            assert result[figure] > max(each[figure] for each in result["baselines"].values())
        assert not result["warnings"]
    assert np.mean([s["recall_at_10"] for s in tested["shards"]]) == pytest.approx(
        tested["recall_at_10"], abs=1e-3
    )
    assert {"Recall at 10 over time", f"{tested['recall_at_10']:.4f}"} <= set(
        Page(Path("backtest.html")).texts
    )
    assert "covisits" in Page(Path("train.html")).texts
    assert "co-visits" in output_of("evaluate", "runs/shop", "--data=views.csv")
    assert "TwoTower for recommending" in output_of("inspect", "runs/shop")
    assert "no label" in run("predict", "runs/shop", "--data=views.csv").stderr
    assert "from 1 to 1,000" in run("recommend", "runs/shop", "--data=views.csv", "--top=0").stderr
    assert "recommend.replays" in run("train", job, "--set=train.epochs=2").stderr


@pytest.mark.parametrize("seed", range(2))
def test_the_figures_are_the_oracles(monkeypatch, seed):
    monkeypatch.setattr(covisits, "HALF_LIFE_WEIGHT", np.inf)  # The oracle's pairs do not fade.
    random = np.random.default_rng(seed)
    users = np.where(random.random(1200) < 0.05, 0, random.integers(150, size=1200))
    items = (random.zipf(1.3, 1200) + users % 3 * 20 + np.arange(1200) // 200) % 60
    events = pa.table(
        {"user": users, "item": items, "time": 10**9 + np.cumsum(random.integers(1, 60, 1200))}
    )
    trainer = Trainer(recommend=KEYS, batch_size=int(random.integers(30, 300)))
    trainer.fit(Data(events[:900], time="time"))
    result, rows = trainer.evaluate(events[900:]), [tuple(r.values()) for r in events.to_pylist()]
    asked, lists = [row[:2] for row in rows[900:]], {user: [] for user in range(150)}
    for row in trainer.recommend({"user": range(150)}).to_pylist():
        lists[row["user"]].append(row["item"])
    assert (result.recall_at_10, result.ndcg_at_10) == pytest.approx(oracle.figures(lists, asked))
    for name, expected in oracle.baselines(rows[:900], asked).items():
        assert tuple(vars(result.baselines[name]).values()) == pytest.approx(expected, abs=1e-3)


def test_a_baseline_that_wins_is_named():
    metrics, hits = ListMetrics(), np.zeros((4, 8, 10), bool)
    hits[0, 0, 0] = hits[:2, 3, 1] = True
    metrics.add(hits)
    (warning,) = metrics.warnings("the holdout", has_label=False)
    assert "'recent' beats the model: its recall at 10 is 0.5000, against 0.2500" in warning


def test_the_blends_gradients_are_its_slopes():
    random = np.random.default_rng(0)
    weights = [w + random.normal(0, 0.01, w.shape) for w in first_weights(0)]
    signals, slopes = random.normal(size=(9, len(SIGNALS))), random.normal(size=9)
    nudges = [random.normal(0, 1e-8, w.shape) for w in weights]
    change = Blend(list(map(np.add, weights, nudges))).scores(signals) - Blend(weights).scores(
        signals
    )
    gradients = Blend(weights).gradients(signals, slopes)
    assert slopes @ change == pytest.approx(sum(map(np.vdot, gradients, nudges)), rel=1e-3)


def test_items_come_back_as_they_were_written(job):
    names = ["007", "7", 'a,"b"', "zoë", "=1+1", "-x1", "https://shop.example/" + "é" * 400]
    with Path("views.csv").open("w", newline="") as file:
        rows = [(f"u{n % 9}", names[n % 7], 10**9 + n) for n in range(40)]
        csv.writer(file).writerows([("user", "item", "time"), *rows])
    Path("users.csv").write_text("user\n042\n")
    output_of("train", job)
    _, *listed = csv.reader(io.StringIO(output_of("recommend", "runs/shop", "--data=users.csv")))
    assert {row[0] for row in listed} == {"042"}
    assert {row[2] for row in listed} == {*names, "'=1+1"} - {"=1+1"}  # A spreadsheet would run it.
    assert set(monolith.recommend("runs/shop", "users.csv")["item"].to_pylist()) == set(names)


@pytest.mark.parametrize("item", ["", "x" * 1025])
def test_a_row_with_no_item_is_bad(item):
    with pytest.raises(InputError, match=r"row 2: column 'item'.* is no item"):
        Trainer(recommend=KEYS).fit({"user": [1, 2], "item": ["a", item]})


def test_a_user_with_a_long_past_gets_none_of_it_unless_the_job_allows():
    events = {"user": [*[1] * 450, *[None] * 500], "item": [*range(450), *range(500)]}
    for exclude_seen, expected in ((True, range(450, 500)), (False, range(500))):
        trainer = Trainer(recommend=Recommend("user", "item", exclude_seen=exclude_seen))
        trainer.fit(events)
        assert sorted(trainer.recommend({"user": [1]}, 1000)["item"].to_pylist()) == list(expected)


def test_rows_that_come_user_by_user_are_interleaved_and_keep_each_users_order():
    def order_of(users):
        lengths, places = np.ones((len(users), 1), np.int32), np.arange(len(users))[:, None]
        return interleaved(Batch.unlabelled(users, np.empty(0), lengths, places), 0).dense[:, 0]

    order = order_of(users := np.repeat(np.arange(100), 10))
    assert len(set(users[order[:300]])) > 80
    assert all((np.diff(order[users[order] == user]) == 1).all() for user in range(100))
    assert order_of(np.arange(1000) % 100).tolist() == list(range(1000))


def test_a_changed_items_file_adds_items_with_no_new_event(job):
    def recommended():
        output_of(
            "train", job, "--set=items={path: items.csv, key: ID}", "--set=features.size.dense=true"
        )
        return set(monolith.recommend("runs/shop", {"user": ["x"]}, 1000)["item"].to_pylist())

    Path("items.csv").write_text("id;Size\nfirst;1,5\n")
    before = recommended()
    Path("items.csv").write_text("id;Size\nfirst;1,5\n" + "".join(f"n{n};2\n" for n in range(300)))
    assert "first" in before
    assert recommended() - before == {f"n{n}" for n in range(300)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item,price\n1,2\n2,3\n1.0,4\n", r"items.csv, line 4: the key '1.0' comes twice"),
        ("item,price\n1,2\n,3\n", r"items.csv, line 3: column 'item': an empty cell is no key"),
        ("item,price\n1,cheap\n", r"items.csv, line 2: column 'price': 'cheap' is not a number"),
        ("sku,price\n1,2\n", r"items.csv: there is no column 'item'"),
        ("item,price\n", r"items.csv: it has no rows"),
    ],
)
def test_a_bad_items_file_is_refused_by_its_line(tmp_path, text, cause):
    (tmp_path / "items.csv").write_text(text)
    items = AttributeFile(tmp_path / "items.csv", key="item")
    with pytest.raises(InputError, match=cause):
        Trainer({"price": Feature(dense=True)}, recommend=KEYS, items=items)


def test_a_join_gives_the_model_of_the_joined_rows_and_an_examples_own_value_counts():
    random, kinds = np.random.default_rng(0), np.array(["a", "b", "c", None])
    rows = {"item": random.integers(4, size=600), "click": random.integers(2, size=600)}
    own = np.array(["d", None, "", " ", None] * 120)

    def scores(data, **files):
        features, tower = {"item": Feature(), "kind": Feature()}, monolith.models.FM()
        trainer = Trainer(features, tower, "click", tables=tower.table(), **files)
        trainer.fit(data)
        return trainer.predict(data)

    items = AttributeFile({"item": ["2", "1", "0"], "kind": ["c", "b", "a"]}, key="item")
    joined = rows | {"kind": np.where(own == "d", own, kinds[rows["item"]])}
    np.testing.assert_array_equal(scores(rows | {"kind": own}, items=items), scores(joined))


def test_an_items_file_may_have_nested_fields_and_keys_that_come_late(tmp_path):
    lines = [{"item": 4006381333931 + n, "box": {"width": n}} for n in range(1500)]
    lines[-1]["kind"] = "rare"
    (path := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, lines)))
    trainer = Trainer({"kind": Feature()}, recommend=KEYS, items=AttributeFile(path, key="item"))
    assert trainer._learner.attributes["items"].rows.column_names == ["item", "kind", "box.width"]
    trainer.fit({"user": [1, 2], "item": [5006381333931.0] * 2})
    assert trainer.recommend({"user": [3]}, 1)["item"].to_pylist() == [5006381333931]


def own_towers():
    recent, row = keras.Input((20, 8), name="recent_items"), keras.Input((8,), name="item_row")
    user = keras.Model({"recent_items": recent}, keras.layers.GRU(8, go_backwards=True)(recent))
    return monolith.TwoTower(user, keras.Model({"item_row": row}, keras.layers.Dense(8)(row)))


def test_towers_of_ones_own_train_and_recommend_without_their_code(job):
    towers = f"--set=recommend.towers={__name__}:own_towers"
    assert "dim" in run("train", job, towers).stderr
    result = json_of("train", job, towers, "--set=recommend.dim=8")
    assert result["recall_at_10"] > result["baselines"]["popular"]["recall_at_10"]
    assert len(monolith.recommend("runs/shop", {"user": [1]})) == 10
    with pytest.raises(InputError, match="pass it as `towers`"):
        monolith.load_run("runs/shop")


def test_a_new_version_keeps_what_the_old_one_knew(job):
    output_of("train", job)
    trainer = Trainer(recommend=KEYS, warm_start="runs/shop", version=2)
    users = {"user": range(30)}
    assert trainer.recommend(users)["item"] == monolith.recommend("runs/shop", users)["item"]
    with pytest.raises(InputError, match="their own future"):
        trainer.fit(Data("views.csv", time="time"))


def test_of_a_topic_only_examples_with_an_action_count(new_topic):
    actions = [{"monolith/has_action": int(n % 7 == 3)} for n in range(700)]
    produce(topic := new_topic(), [example(n, 10**9 + n, **own) for n, own in enumerate(actions)])
    trainer = Trainer(recommend=KEYS)
    assert trainer.fit(stream=Stream(topic, follow=False)).examples == 700
    assert trainer.recommend({"user": ["new"]}, 1)["item"].to_pylist() == [3]
    assert sorted(trainer.recommend({"user": [0]})["item"].to_pylist()) == [0, 1, 2, 4, 5, 6]


FIXTURE = ROOT / "tests/fixtures/recommend-4"
STORED = {"user": [1, 2, "new"], "item": ["a1", "a2", "b" * 50]}


def stored_trainer(directory):
    features = {
        "item": Feature(),
        "kind": Feature(),
        "clicked": Feature(history="item", by="user", when="click", max_length=3, table="item"),
        "clicks": Feature(count="click", by="item", half_life=60),
    }
    items = AttributeFile({"item": ["a1", "a2", "a99"], "kind": ["x", "y", "x"]}, key="item")
    tower, recommend = monolith.models.FM(), Recommend("user", "item", dim=4)
    keys = {"tables": tower.table(2), "recommend": recommend, "items": items, "batch_size": 20}
    return Trainer(features, tower, "click", directory=directory, **keys)


def stored_events(start):
    numbers = np.arange(start, start + 120)
    items = [f"a{n * 7 % 11}" if n % 10 else "b" * 50 for n in numbers]
    columns = {"user": (numbers % 4).astype(str), "item": items, "click": numbers % 3 > 0}
    return Data(columns | {"time": 10**9 + numbers}, time="time")


def outcome_of(directory):
    """The blend's lists, and the label's scores."""
    rows = {name: list(map(str, values)) for name, values in STORED.items()}
    recommender = stored_trainer(directory)._learner.recommender()
    (found,) = recommender.sources.candidates(np.array([99]), Query())
    listed = monolith.recommend(directory, rows, 20)
    scores = [*recommender.blend.scores(found.signals), *monolith.predict(directory, rows)]
    return listed["item"].to_pylist(), [*map(float, scores), *listed["score"].to_pylist()]


def test_a_stored_run_recommends_as_it_did_and_goes_on(tmp_path):
    shutil.copytree(FIXTURE / "run", tmp_path / "run")
    items, scores = json.loads((FIXTURE / "expected.json").read_text())
    assert outcome_of(tmp_path / "run") == (items, pytest.approx(scores, abs=1e-4))
    assert stored_trainer(tmp_path / "run").fit(stored_events(120)).step == 12


if __name__ == "__main__":  # Only for a new format version.
    stored_trainer(folder := Path(sys.argv[1], "run")).fit(stored_events(0))
    (folder.parent / "expected.json").write_text(json.dumps(outcome_of(folder)))
