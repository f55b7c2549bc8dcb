"""Lists from a ranker: the routes, their gRPC and Python forms, and how they follow training."""

import csv
import io
import time

import grpc
import numpy as np
import pyarrow as pa
import pytest
import urllib3
from monolith_serving.recommend_pb2_grpc import RecommenderStub

import monolith
from monolith import AttributeFile, Data, Feature, RankerClient, RankerError, Recommend, Table
from monolith.data.joined import JoinedParser
from monolith.simulator import simulate_shop
from monolith_base.files import Location
from monolith_serving import recommend_pb2
from monolith_serving.ranker.kafka_log import LogSettings
from monolith_serving.replica.follower import ReplicaSettings
from monolith_serving.roles.rankers import LocalRanker, RankerSettings, RemoteRanker
from monolith_serving.roles.serving_shard import ServingShard
from monolith_streaming import Kafka
from monolith_streaming.messages import FeatureLog
from tests.monolith.command import output_of
from tests.serving.calls import channel_to
from tests.serving.waiting import eventually
from tests.streaming.events import consume

VIEWS = simulate_shop(1500, users=400)
NOW = VIEWS["time"][-1].as_py()
NAMES = [*VIEWS["item"].unique().to_pylist(), "tent-new", "tea-new", "soap-new"]
ITEMS = {"sku": NAMES, "aisle": [name.partition("-")[0] for name in NAMES]}
ITEMS["tags"] = [["odd"] if name[-1] in "13579" else ["even", "round"] for name in NAMES]


def local(folder, **settings):
    return LocalRanker([Location(folder)], RankerSettings(**settings))


def items_in(listed):
    return [each.item for each in listed]


def seen_by(user):
    return {row["item"] for row in VIEWS.to_pylist() if row["user"] == user}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    keys = {"items": AttributeFile(ITEMS, key="sku"), "directory": folder, "name": "shop"}
    trainer = monolith.Trainer({"aisle": Feature()}, recommend=Recommend("user", "item"), **keys)
    trainer.fit(Data(VIEWS, time="time"))
    return folder


@pytest.fixture(scope="module")
def role(folder):
    with local(folder) as running:
        yield running


@pytest.fixture
def client(role):
    return RankerClient(role.rest.url, "shop")


def test_every_ranker_gives_the_lists_of_the_command(folder, client, tmp_path):
    users = ["3", "77", "nobody", "120"]
    (tmp_path / "users.csv").write_text("\n".join(["user", *users]))
    printed = output_of("recommend", folder, "--data", tmp_path / "users.csv", "--top", 7)
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ["user", "rank", "item", "score"]
    assert [row[:2] for row in rows] == [[u, str(rank)] for u in users for rank in range(1, 8)]
    with (
        ServingShard([Location(folder)], ReplicaSettings(0, 2)) as first,
        ServingShard([Location(folder)], ReplicaSettings(1, 2)) as second,
        RemoteRanker(
            [Location(folder)], RankerSettings(), [first.server.address, second.server.address]
        ) as remote,
        channel_to(remote.server.address) as channel,
    ):
        eventually(lambda: remote.ranker.is_ready)

        def over_grpc(context, top_k):
            context = {name: {"values": [value]} for name, value in context.items()}
            request = recommend_pb2.ListRequest(model="shop", context=context, top_k=top_k)
            return RecommenderStub(channel).Recommend(request).items

        for ask in (client.recommend, RankerClient(remote.rest.url, "shop").recommend, over_grpc):
            listed = [each for user in users for each in ask({"user": user}, 7)]
            assert items_in(listed) == [row[2] for row in rows]
            scores = [float(row[3]) for row in rows]
            assert [each.score for each in listed] == pytest.approx(scores, abs=1e-4)
        similar = RecommenderStub(channel).Similar
        request = recommend_pb2.ListRequest(model="shop", item="tea-3", exclude=["tea-4"])
        assert items_in(similar(request).items) == items_in(
            client.similar("tea-3", exclude=["tea-4"])
        )
        with pytest.raises(grpc.RpcError, match="there is no item 'nothing'"):
            similar(recommend_pb2.ListRequest(model="shop", item="nothing"))


def test_a_list_has_every_live_item_but_those_seen_or_excluded(client):
    listed = items_in(client.recommend({"user": 3}, 1000, exclude=["tea-0", "soap-1", 5]))
    assert sorted(listed) == sorted(set(NAMES) - seen_by(3) - {"tea-0", "soap-1"})


@pytest.mark.parametrize("context", [{"user": "nobody"}, {"user": None}, {}])
def test_an_unknown_user_gets_what_is_popular(client, context):
    counts = VIEWS.group_by("item").aggregate([([], "count_all")])
    popular = counts.sort_by([("count_all", "descending")])["item"][:25].to_pylist()
    assert set(items_in(client.recommend(context))) <= set(popular)


def test_a_filter_reads_the_items_columns(client):
    listed = items_in(
        client.recommend({"user": 3}, 99, filter={"aisle": ["yarn", "tea"], "tags": "odd"})
    )
    wanted = {n for n in NAMES if n.startswith(("yarn", "tea")) and n[-1] in "13579"}
    assert sorted(listed) == sorted(wanted - seen_by(3))
    assert client.recommend({"user": 3}, filter={"aisle": "none"}) == []
    assert all(
        i.startswith("bike") for i in items_in(client.similar("tea-1", filter={"aisle": "bike"}))
    )


def test_similar_items_share_an_aisle_even_with_one_that_nobody_has_had(client):
    for item in ("tent-3", "tent-new"):
        listed = items_in(client.similar(item))
        assert len(listed) == 10 and item not in listed
        assert sum(name.startswith("tent") for name in listed) >= 8
    fans = [u for u in range(400) if len(own := seen_by(u)) > 2 and all("tent" in i for i in own)]
    for fan in fans:
        listed = items_in(client.recommend({"user": fan}, 100))
        assert next(item for item in listed if item.endswith("new")) == "tent-new"


@pytest.mark.parametrize(
    ("verb", "body", "status", "cause"),
    [
        ("recommend", '{"top_k": 1001}', 400, "top_k must be from 1 to 1,000"),
        ("recommend", '{"top_k": 0}', 400, "top_k must be from 1"),
        ("recommend", '{"top_k": true}', 400, "`top_k` must be a whole number"),
        ("recommend", '{"topk": 3}', 400, "unknown key 'topk'"),
        ("recommend", '{"context": {"usr": 3}}', 400, "no input 'usr'"),
        ("recommend", '{"context": {"item": 3}}', 400, "use :similar"),
        ("recommend", '{"context": {"user": {"a": 1}}}', 400, "must be a value"),
        ("recommend", '{"exclude": 3}', 400, "`exclude` must be a list"),
        ("recommend", '{"filter": {"isle": 1}}', 400, "no column 'isle'"),
        ("recommend", '{"exclude": [[1, 2]]}', 400, "a flat list"),
        ("recommend", "[", 400, "not JSON"),
        ("similar", "{}", 400, "one `item`"),
        ("similar", '{"item": "nothing"}', 404, "there is no item 'nothing'"),
        ("predict", '{"instances": [{"user": 1}]}', 400, "no label"),
    ],
)
def test_a_bad_request_is_told_why(role, verb, body, status, cause):
    answer = urllib3.request("POST", f"{role.rest.url}/v1/models/shop:{verb}", body=body)
    assert (answer.status, cause in answer.json()["error"]) == (status, True)


def test_a_model_that_only_scores_says_so(shop):
    with local(shop[0]) as role, pytest.raises(RankerError, match="only scores"):
        RankerClient(role.rest.url, "shop").recommend({"user": "ann"})


def test_a_new_item_comes_with_the_next_sync_and_an_expired_one_never(tmp_path):
    keys = {"tables": {"item": Table(ttl="20d")}, "directory": tmp_path}
    trainer = monolith.Trainer(recommend=Recommend("user", "item"), **keys)
    trainer.fit(Data(VIEWS[-1000:], time="time"))
    with trainer.syncing(every=1, max_expired_share=1), local(tmp_path) as role:
        client, follower = (
            RankerClient(role.rest.url, "model"),
            role.catalog.entries[0].loaded.parameters,
        )

        def after(users, items, days):
            events = {"user": users, "item": items, "time": [NOW + days * 86400] * len(users)}
            trainer.fit(Data(events, time="time"))
            follower.wait_for(time.time())

        after(range(1000, 1040), ["fresh"] * 40, 0)
        assert "fresh" in items_in(client.recommend({"user": "nobody"}))
        assert client.similar("fresh")
        for days in (9, 18, 27, 36, 45, 54):
            after(range(200), [f"late-{n % 5}" for n in range(200)], days)
        for user in (*range(300, 320), "nobody"):
            assert sorted(items_in(client.recommend({"user": user}, 999))) == [
                f"late-{n}" for n in range(5)
            ]
        assert len(follower.replica.index) == 5
        with pytest.raises(RankerError, match="expired"):
            client.similar("fresh")


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """The folder and the trainer of a model with a label, memory and both files."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("clicks")
    events = VIEWS[:2000].append_column("click", pa.array(random.integers(2, size=2000)))
    features = {name: Feature() for name in ("user", "item", "aisle")} | {
        "age": Feature(dense=True),
        "clicked": Feature(history="item", by="user", when="click", table="item"),
        "views": Feature(count=True, by="aisle", half_life="1d", log1p=True),
    }
    trainer = monolith.Trainer(
        features,
        tower := monolith.models.DeepFM([8]),
        "click",
        tables=tower.table(),
        recommend=Recommend("user", "item"),
        items=AttributeFile(ITEMS, key="sku"),
        users=AttributeFile({"id": range(300), "age": random.random(300)}, key="id"),
        directory=folder,
    )
    trainer.fit(Data(events, time="time"))
    return folder, trainer


def test_a_labels_model_orders_the_list_from_ids_alone(clicks):
    folder, trainer = clicks
    expected = trainer.recommend({"user": [3]})
    rows = {"user": [3] * 10, "item": expected["item"]}
    assert np.all(np.diff(expected["score"]) <= 0)
    np.testing.assert_allclose(monolith.predict(folder, rows), expected["score"], atol=1e-6)
    assert monolith.load_run(folder).recommend({"user": [3]})["item"] == expected["item"]
    assert np.abs(trainer.predict(rows | {"age": [9.0] * 10}) - expected["score"]).min() > 0
    with local(folder) as role:
        client = RankerClient(role.rest.url, "model")
        listed = client.recommend({"user": 3})
        ranked = client.rank({"user": 3}, [{"item": item} for item in items_in(listed)])
    assert items_in(listed) == expected["item"].to_pylist()
    for each in (listed, ranked):
        np.testing.assert_allclose([own.score for own in each], expected["score"], atol=1e-6)


def test_a_logged_list_has_the_memory_that_scored_it(clicks, new_topic):
    (folder, trainer), topic = clicks, new_topic()
    with local(folder, log=LogSettings(Kafka(), topic, "item")) as role:
        client = RankerClient(role.rest.url, "model")
        listed = client.recommend({"user": 3}, 4, request_id="r") + client.recommend(
            {"user": "new"}, 1
        )
    logs = list(map(FeatureLog.FromString, consume(topic)))
    assert [(x.request_id, x.item_id) for x in logs] == [(e.request_id, e.item) for e in listed]
    records = np.array([log.features.SerializeToString() for log in logs], object)
    plan = trainer._learner.plan
    columns = JoinedParser(plan.required, plan.optional).parse(records, np.arange(5)).columns
    np.testing.assert_allclose(trainer.predict(columns), [e.score for e in listed], atol=1e-6)
    assert columns["monolith/clicked/is_logged"].null_count == 0
    assert columns["monolith/clicked"][0].as_py() and not columns["monolith/clicked"][4].as_py()
    assert min(map(float, columns["monolith/views"].to_pylist())) > 0
