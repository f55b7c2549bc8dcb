"""The chart's Pods, run with their own commands, environment and files. No container is run."""

import base64
import itertools
import json
import re
import subprocess
import uuid

import pytest
import yaml

from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from monolith_streaming import EventLogger
from tests.checkout import ROOT
from tests.deploy.chart import BATCH, ONLINE, render
from tests.deploy.pods import Node
from tests.monolith.command import json_of

pytestmark = pytest.mark.slow
ON_LOOPBACK = {"bind": "$(POD_IP)"}
TOWER = "import monolith\n\ndef build():\n    return monolith.models.DeepFM()\n"


def training(shards, workers=1):
    return {"training": {"shards": {"count": shards}, "workers": {"count": workers}}}


def test_a_batch_job_with_its_own_tower_ends_after_its_last_snapshot(tmp_path):
    job = BATCH["job"] + "model: tower:build\ntables: {'*': {segments: {linear: {dim: 1}}}}\n"
    own = {"job": job, "modules": {"tower": TOWER}, "serving": {"enabled": False}}
    with Node(tmp_path) as node:
        rows = (f"{n % 50},{n % 70},{n % 2}\n" for n in range(2000))
        (node.shared / "clicks.csv").write_text("user,item,click\n" + "".join(rows))
        node.apply(render(BATCH | ON_LOOPBACK | training(1, 2) | own))
        node.wait_for(lambda: all(pod.advance() == 0 for pod in node.pods))
    tables = json_of("inspect", node.shared / "runs/shop/v1")["tables"]
    assert {name: table["rows"] for name, table in tables.items()} == {"user": 50, "item": 70}


def rank(node, items, with_token=True):
    """By curl, which checks the certificate against the Service's name."""
    secret = {k: base64.b64decode(v) for k, v in node.objects["Secret", "shop-tls"].items()}
    (node.folder / "ca.crt").write_bytes(secret["ca.crt"])
    place = "shop-ranker.ns.svc:8501"
    command = ["curl", "--silent", "--noproxy", "*", "--cacert", node.folder / "ca.crt"]
    command += ["--resolve", f"{place}:{node.of('ranker')[0].address}"]
    command += ["--header", f"Authorization: Bearer {secret['token'].decode()}"] * with_token
    body = json.dumps({"context": {"user": 1}, "instances": [{"item": item} for item in items]})
    url = f"https://{place}/v1/models/shop:predict"
    return json.loads(subprocess.check_output([*command, "--data", body, url]))


def has_its_own_score(node, item):
    one, other = rank(node, [item, "never shown"])["predictions"]
    return abs(one - other) > 1e-4


def click_a_new_item(node, logger):
    """Returns once its row is served."""
    request = rank(node, [item := uuid.uuid4().hex])["request_id"]
    for kind in ("show", "click"):
        logger.log_action(request, item, kind)
    node.wait_for(lambda: has_its_own_score(node, item))
    return item


def named_metrics():
    folder = ROOT / "deploy/monitoring"
    (group,) = yaml.safe_load((folder / "alerts.yaml").read_text())["groups"]
    text = " ".join(rule["expr"] for rule in group["rules"])
    return set(re.findall(r"monolith_\w+", text + (folder / "dashboard.json").read_text()))


def test_the_online_loop_serves_a_click_over_tls_and_reshards(broker, new_topic, tmp_path):
    topics = {name: new_topic() for name in ("features", "actions", "examples", "dead-letters")}
    times = dict.fromkeys(("window", "disorder", "idle", "checkpoint-every"), "1s")
    job = ONLINE["job"].replace("examples", topics["examples"]) + "tables: {item: {max_rows: 9999}}"
    own = {
        "job": job,
        "kafka": {"brokers": broker.kafka.brokers},
        "serving": {"replicas": 1},
        "rankers": {"logFeatures": topics["features"]},
        "joiner": {"cluster": "application", "flags": topics | times | {"impression": "show"}},
        "dump": {"url": "/shared/dumps", "every": "1s"},
    }
    run = tmp_path / "shared/runs/shop/v1"
    logger = EventLogger(features=topics["features"], actions=topics["actions"])
    with logger, Node(tmp_path) as node:
        node.apply(render(ONLINE | ON_LOOPBACK | own | training(2)))
        roles = [pod for pod in node.pods if "readinessProbe" in pod.container]
        (ranker,) = node.of("ranker")
        node.wait_for(lambda: ranker.passes("startupProbe"))
        assert not ranker.passes("readinessProbe")  # Training has no snapshot yet.
        node.wait_for(lambda: all(pod.passes("readinessProbe") for pod in roles))
        assert "token" in rank(node, [1], with_token=False)["error"]
        first = click_a_new_item(node, logger)

        def exported():
            texts = (pod.get("/metrics").decode() for pod in roles)
            # With no trial and no negative, those gauges are declared and have no value.
            name = r"^(?:# TYPE (?=monolith_trial_|monolith_served_auc))?(monolith_\w+)"
            return set(itertools.chain(*(re.findall(name, t, re.M) for t in texts)))

        node.wait_for(lambda: named_metrics() <= exported(), seconds=20)
        assert list(node.shared.glob("dumps/**/*.tfrecord.gz"))

        before = Snapshot.latest(Location(run)).number
        node.apply(render(ONLINE | ON_LOOPBACK | own | training(1)))
        (shard,), (manager, _) = node.of("ps"), node.of("joiner")
        manager.crash()
        node.wait_for(lambda: shard.passes("readinessProbe"))
        # The old chief has saved, and the new shard has waited for that.
        assert int(re.search(r"restoring from \S+?(\d+)\"", shard.log.read_text())[1]) > before
        click_a_new_item(node, logger)
        assert has_its_own_score(node, first)
        assert "Restoring job" in manager.log.read_text()
