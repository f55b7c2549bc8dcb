"""The chart's Pods, each from its image, as the first process, as its user, on a read-only root."""

import base64
import itertools
import json
import re
import subprocess
import uuid

import pyarrow.csv
import pytest
import yaml

from monolith.simulator import simulate_shop
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from tests.checkout import ROOT
from tests.containers.images import SHARD
from tests.containers.pods import Node
from tests.deploy.chart import BATCH, ONLINE, RELEASED_CHART, render
from tests.monolith.command import json_of
from tests.serving.waiting import meanwhile
from tests.streaming.events import consume

pytestmark = pytest.mark.containers
ON_LOOPBACK = {"bind": "$(POD_IP)"}
SMALL = {"images": {"shard": SHARD}}
TOWER = "import monolith\n\ndef build():\n    return monolith.models.DeepFM()\n"
SHOP = """
data: {path: views.csv, time: time}
recommend: {user: user, item: item}
tables: {item: {max_rows: 9999}}
stream: EXAMPLES
sync: {every: 1s}
"""


def training(shards):
    return {"training": {"shards": {"count": shards}}}


def test_a_batch_job_with_its_own_tower_goes_on_from_the_released_charts(engine, tmp_path):
    job = BATCH["job"] + "model: tower:build\ntables: {'*': {segments: {linear: {dim: 1}}}}\n"
    own = {"job": job, "modules": {"tower": TOWER}, "serving": {"enabled": False}}
    values = BATCH | ON_LOOPBACK | training(1) | own | {"data": "/shared/*.csv"}
    with Node(engine, tmp_path) as node:
        for day, documents in enumerate((render(values, RELEASED_CHART), render(values | SMALL))):
            rows = (f"{day}-{n % 50},{n % 70},{n % 2}\n" for n in range(2000))
            (node.shared / f"{day}.csv").write_text("user,item,click\n" + "".join(rows))
            node.apply(documents)
            node.wait_for(lambda: all(pod.advance() == 0 for pod in node.pods))
    saved = json_of("inspect", node.shared / "runs/shop/v1")
    rows = {name: table["rows"] for name, table in saved["tables"].items()}
    assert (rows, saved["examples"]) == ({"user": 100, "item": 70}, 4000)


def ask(node, verb, body, with_token=True):
    """By curl, which checks the certificate against the Service's name."""
    secret = {k: base64.b64decode(v) for k, v in node.objects["Secret", "shop-tls"].items()}
    if not (authority := node.folder / "ca.crt").exists():
        authority.write_bytes(secret["ca.crt"])
    place = "shop-ranker.ns.svc:8501"
    command = ["curl", "--silent", "--noproxy", "*", "--cacert", authority]
    command += ["--resolve", f"{place}:{node.of('ranker')[0].address}"]
    command += ["--header", f"Authorization: Bearer {secret['token'].decode()}"] * with_token
    url = f"https://{place}/v1/models/shop:{verb}"
    return json.loads(subprocess.check_output([*command, "--data", json.dumps(body), url]))


def list_of(node, user):
    answer = ask(node, "recommend", {"context": {"user": user}, "top_k": 3})
    return [each["item"] for each in answer["items"]], answer["request_id"]


def click_the_first_item(node):
    """Through Kafka and the joiner. Returns once that user's list has moved on from it."""
    (first, *_), request = list_of(node, user := uuid.uuid4().hex)
    actions = [{"request_id": request, "item_id": first, "kind": k} for k in ("show", "click")]
    assert ask(node, "events", {"actions": actions})["accepted"] == 2
    node.wait_for(lambda: has_seen(node, user, first), seconds=120)
    assert list_of(node, user)[0] != list_of(node, "a stranger")[0]
    assert not has_seen(node, "a stranger", first)


def has_seen(node, user, item):
    """A list leaves out what its user has seen."""
    answer = ask(node, "recommend", {"context": {"user": user}, "top_k": 1000})
    listed = {each["item"] for each in answer["items"]}
    return len(listed) > 100 and item not in listed


def named_metrics():
    folder = ROOT / "deploy/monitoring"
    (group,) = yaml.safe_load((folder / "alerts.yaml").read_text())["groups"]
    text = " ".join(rule["expr"] for rule in group["rules"])
    return set(re.findall(r"monolith_\w+", text + (folder / "dashboard.json").read_text()))


def exported(pods):
    texts = (pod.get("/metrics").decode() for pod in pods)
    # With no trial and no label, those gauges are declared and have no value.
    name = r"^(?:# TYPE (?=monolith_trial_|monolith_served_))?(monolith_\w+)"
    return set(itertools.chain(*(re.findall(name, text, re.M) for text in texts)))


def test_the_online_loop_learns_a_click_outlasts_a_kill_reshards_and_stops(
    engine, broker, new_topic, tmp_path
):
    topics = {name: new_topic() for name in ("features", "actions", "examples", "dead-letters")}
    times = dict.fromkeys(("window", "disorder", "idle", "checkpoint-every"), "1s")
    flags = topics | times | {"impression": "show"}
    own = {
        "job": SHOP.replace("EXAMPLES", topics["examples"]),
        "data": "/shared/views.csv",
        "kafka": {"brokers": broker.kafka.brokers},
        "serving": {"replicas": 1},
        "rankers": {"logFeatures": topics["features"]},
        "joiner": {"cluster": "application", "flags": flags, "disk": {"size": "1Gi"}},
        "dump": {"url": "/shared/dumps", "every": "1s"},
    }
    values, run = ONLINE | ON_LOOPBACK | SMALL | own, Location(tmp_path / "shared/runs/shop/v1")
    with Node(engine, tmp_path) as node:
        pyarrow.csv.write_csv(views := simulate_shop(visits=1000), node.shared / "views.csv")
        node.apply(render(values | training(2)))
        roles = [pod for pod in node.pods if "readinessProbe" in pod.container]
        (ranker,) = node.of("ranker")
        node.wait_for(lambda: ranker.passes("startupProbe"))
        node.wait_for(lambda: all(pod.passes("readinessProbe") for pod in roles), seconds=400)
        assert "token" in ask(node, "recommend", {}, with_token=False)["error"]
        node.wait_for(lambda: Snapshot.latest(run).state.is_fitted)
        node.wait_for(lambda: has_seen(node, **views.drop_columns("time").to_pylist()[-1]))
        click_the_first_item(node)
        node.wait_for(lambda: named_metrics() <= exported(roles), seconds=20)
        node.wait_for(lambda: list(node.shared.glob("dumps/**/*.tfrecord.gz")))
        assert list(tmp_path.glob("*-taskmanager-0/state/*/db"))
        node.of("worker")[0].run("monolith", "promote", "/shared/runs/shop", "--version=1")

        # These users' histories are on both shards, and in no snapshot.
        rows = [{"user": f"new-{n}", "item": "tent-7"} for n in range(20)]

        def all_are_known():
            return all(has_seen(node, **row) for row in rows)

        assert not any(has_seen(node, **row) for row in rows)
        assert ask(node, "events", {"rows": rows})["accepted"] == 20
        node.wait_for(all_are_known)
        with meanwhile(lambda: ask(node, "recommend", {"context": {"user": 1}}), 1) as answers:
            node.of("ps")[1].crash()
            rows.append({"user": "after the kill", "item": "tent-7"})
            assert ask(node, "events", {"rows": rows[-1:]})["accepted"] == 1
            node.wait_for(lambda: has_seen(node, **rows[-1]))
            node.wait_for(all_are_known, seconds=20)  # Each shard syncs on its own clock.

            before = Snapshot.latest(run).number
            node.apply(render(values | training(1)))
            (shard,), (manager, _) = node.of("ps"), node.of("joiner")
            manager.crash()
            node.wait_for(lambda: shard.passes("readinessProbe"))
            # The old chief has saved, and the new shard has waited for that.
            assert int(re.search(r"restoring from \S+?(\d+)\"", shard.log.read_text())[1]) > before
            click_the_first_item(node)
        assert [answer for answer in answers if not answer.get("items")] == []
        assert all_are_known()
        assert "Restoring job" in manager.log.read_text()

        left = list(node.pods)
        node.apply([each for each in render(values) if each["kind"] == "Service"])
        node.wait_for(lambda: all(pod in node.stopped for pod in left), seconds=60)
    assert {pod.process.returncode for pod in node.stopped} <= {0, 143}
    assert Snapshot.latest(run).state.examples == len(views) + len(consume(topics["examples"]))
