import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from monolith_streaming.logins import ALLOWED_URLS
from tests.checkout import ROOT, tool
from tests.deploy.chart import BATCH, CHART, ONLINE, helm, render


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (BATCH | {"storage": {}}, "storage: set storage.claim"),
        (BATCH | {"storage": {"url": "/local"}}, "/storage/url"),
        (BATCH | {"job": ""}, "/job"),
        (BATCH | {"job": "job.yaml"}, "job: it must be a job file's text"),
        (BATCH | {"mode": "Online"}, "/mode"),
        (BATCH | {"mode": "online"}, "mode: `online` needs"),
        (BATCH | {"data": ""}, "data: Pods cannot find"),
        (BATCH | {"training": {"shards": {"count": 257}}}, "/training/shards/count"),
        (BATCH | {"training": {"shards": 4}}, "/training/shards"),
        (BATCH | {"securityContext": {"runAsUsr": 2}}, "'runAsUsr'"),
        (BATCH | {"serving": {"replica": 2}}, "'replica'"),
        (BATCH | {"rankers": {"minReplicas": 11}}, "rankers.minReplicas"),
        (BATCH | {"rankers": {"resources": {"limits": {"memory": "4GB"}}}}, "limits/memory"),
        (BATCH | {"job": BATCH["job"] + "items: {path: a.csv, key: item}"}, "items: Pods cannot"),
        (ONLINE | {"joiner": {"disk": {"size": "500GB"}}}, "/joiner/disk/size"),
        (ONLINE | {"mode": "batch"}, "mode: this job follows"),
        (ONLINE | {"kafka": {}}, "kafka.brokers"),
        (ONLINE | {"joiner": {"flags": {"window": "ten"}}}, "/joiner/flags/window"),
        (
            ONLINE | {"joiner": {"cluster": "operator"}, "storage": {"url": "s3://a"}},
            "storage.claim: the joiner needs",
        ),
    ],
)
def test_a_wrong_value_is_refused_by_its_name(values, named):
    ended = helm("template", "--kube-version=1.34.0", values=values)
    assert (ended.returncode, named in ended.stderr) == (1, True), ended.stderr


@pytest.mark.parametrize(
    ("values", "warnings"),
    [
        (BATCH, []),
        (ONLINE | {"dump": {"url": "s3://a/dumps"}}, []),
        (BATCH | {"job": "data: {path: /home/a.csv}", "data": ""}, ["holds /home/a.csv"]),
        (BATCH | {"storage": {"url": "s3://a"}}, ["holds /shared/clicks.csv"]),
        (ONLINE | {"dump": {"url": "/dumps"}}, ["Set `dump.url`"]),
        (ONLINE | {"job": "stream: examples"}, ["no `sync`"]),
        (ONLINE | {"joiner": {"cluster": "application"}}, ["Set joiner.disk.size"]),
    ],
)
def test_an_install_warns_of_a_likely_mistake(values, warnings):
    ended = helm("install", "--dry-run=client", values=values)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("WARNING") == len(warnings)
    assert all(warning in ended.stdout for warning in warnings)


def test_a_users_text_stays_text():
    job = BATCH["job"] + "# {{ fail 'é' }} \\ \"\n---\n\n"
    documents = render(BATCH | {"job": job, "data": "/shared/$(HOME): #.csv"})
    (files,) = (each["data"] for each in documents if each["kind"] == "ConfigMap")
    assert files["shop.yaml"] == job
    worker = [each for each in documents if each["kind"] == "Job"][-1]
    (container,) = worker["spec"]["template"]["spec"]["containers"]
    assert "--data=/shared/$$(HOME): #.csv" in container["command"]


def names(values, kind):
    return {each["metadata"]["name"] for each in render(values) if each["kind"] == kind}


def test_a_change_to_serving_leaves_training_alone_and_can_keep_the_old_shards():
    before = names(ONLINE, "StatefulSet")
    after = names(ONLINE | {"serving": {"shards": 2, "previousShards": 1}}, "StatefulSet")
    assert after == before | {"shop-serving-0-of-2", "shop-serving-1-of-2"}


def test_an_empty_list_of_peers_admits_nobody():
    policies = names(ONLINE | {"networkPolicy": {"clients": []}}, "NetworkPolicy")
    assert policies == {"shop-roles", "shop-metrics"}


def test_the_chart_names_the_flink_that_the_image_has():
    version = re.search(r"apache.flink==(\S+)", (ROOT / "streaming/flink.lock").read_text())[1]
    (*_, joiner) = render(ONLINE | {"joiner": {"cluster": "operator"}})
    assert joiner["spec"]["job"]["jarURI"].endswith(f"/flink-python-{version}.jar")


def test_rankers_take_events_to_the_joiners_topics():
    flags = {"actions": "a", "examples": "e", "impression": "show"}
    values = ONLINE | {"rankers": {"logFeatures": "f"}, "joiner": {"flags": flags}}
    for flag in ("--actions-topic=a", "--examples-topic=e", "--impression=show"):
        assert flag in str(render(values))


def pods(values):
    """The spec of each workload's Pods, by the workload's name up to its generation."""
    workloads = [each for each in render(values) if "template" in each.get("spec", {})]
    name = r"shop-(ps|worker|serving|ranker|joiner-\w+)"
    return {
        re.match(name, w["metadata"]["name"])[1]: w["spec"]["template"]["spec"] for w in workloads
    }


def command(spec):
    return spec["containers"][0]["command"]


def test_shards_and_replicas_get_the_small_image_if_there_is_one():
    for shard, expected in (("", set()), ("small", {"ps", "serving"})):
        found = pods(ONLINE | {"images": {"shard": shard}}).items()
        assert {role for role, s in found if s["containers"][0]["image"] == "small"} == expected


def test_the_pods_ids_can_be_set():
    own = {"runAsUser": 1_000_680_000, "fsGroup": 2000, "supplementalGroups": [7]}
    for spec in pods(
        ONLINE | {"securityContext": own, "joiner": {"cluster": "application"}}
    ).values():
        assert spec["securityContext"].items() >= (own | {"runAsNonRoot": True}).items()


def test_rocksdb_gets_a_sized_volume():
    disk = {"size": "500Gi", "storageClass": "fast"}
    found = pods(ONLINE | {"joiner": {"cluster": "application", "disk": disk}})
    manager, worker = found["joiner-jobmanager"], found["joiner-taskmanager"]
    (volume,) = (each["ephemeral"] for each in worker["volumes"] if each["name"] == "state")
    claim = volume["volumeClaimTemplate"]["spec"]
    assert (claim["resources"]["requests"]["storage"], claim["storageClassName"]) == (
        "500Gi",
        "fast",
    )
    assert {"name": "state", "mountPath": "/state"} in worker["containers"][0]["volumeMounts"]
    assert "-Dstate.backend.rocksdb.localdir=/state" in command(worker)
    assert "ephemeral" not in str(manager)
    # The operator merges these by position.
    (*_, joiner) = render(ONLINE | {"joiner": {"cluster": "operator", "disk": disk}})
    common, own = (
        s["podTemplate"]["spec"] for s in (joiner["spec"], joiner["spec"]["taskManager"])
    )
    assert own["volumes"][:-1] == common["volumes"]
    assert own["containers"][0]["volumeMounts"][:-1] == common["containers"][0]["volumeMounts"]


def test_the_joiner_gets_its_flags_and_may_fetch_its_tokens():
    flags = {"epoch": 2, "reuse-transaction-ids": True}
    own = {"joiner": {"cluster": "application", "flags": flags}}
    found = pods(ONLINE | own | {"env": {"MONOLITH_KAFKA_TOKEN_URL": "https://sso/token"}})
    assert {"--epoch=2", "--reuse-transaction-ids"} <= set(command(found["joiner-jobmanager"]))
    allowed = {"name": "JDK_JAVA_OPTIONS", "value": f"-D{ALLOWED_URLS}=https://sso/token"}
    assert allowed in found["joiner-taskmanager"]["containers"][0]["env"]


def test_the_pod_monitor_takes_labels():
    documents = render(ONLINE | {"podMonitor": True, "podMonitorLabels": {"release": "stack"}})
    (monitor,) = (each for each in documents if each["kind"] == "PodMonitor")
    assert monitor["metadata"]["labels"]["release"] == "stack"


@pytest.mark.parametrize(
    ("job", "workers", "item"),
    [
        ("label: click\nfeatures: {user: , item: }", 2, "item"),
        ("label: click\nfeatures: {item: , seen: {count: click, by: item}}", 1, "item"),
        ("recommend: {user: user_id, item: sku}", 1, "sku"),
        ("recommend: {user: u, item: film}\nfeatures: {film: {column: movieId}}", 1, "movieId"),
    ],
)
def test_the_job_settles_the_workers_and_the_item_input(job, workers, item):
    found = pods(ONLINE | {"job": f"{job}\nstream: examples", "rankers": {"logFeatures": "f"}})
    (addresses,) = (word for word in command(found["worker"]) if "--worker-addresses" in word)
    assert addresses.count(":7000") == workers
    assert f"--item-input={item}" in command(found["ranker"])


STARTING = (
    "import monolith.cli.main as m, time; m.main = lambda: (print('waiting'), time.sleep(99))"
)


@pytest.mark.parametrize(
    "script",
    [
        (CHART / "files/order.py", "start", "127.0.0.2", "127.0.0.3"),
        ("-uc", f"{STARTING}; m.start()"),
    ],
)
def test_a_pod_that_waits_or_starts_stops_on_sigterm_as_the_first_process(script):
    first = [
        tool("bwrap"),
        "--die-with-parent",
        "--dev-bind",
        "/",
        "/",
        "--unshare-pid",
        "--as-pid-1",
    ]
    with subprocess.Popen([*first, sys.executable, *script], stdout=subprocess.PIPE) as sandbox:
        try:
            assert b"waiting" in sandbox.stdout.readline()
            waiter = Path(f"/proc/{sandbox.pid}/task/{sandbox.pid}/children").read_text()
            os.kill(int(waiter), signal.SIGTERM)
            assert sandbox.wait(30) == 143
        finally:
            sandbox.kill()
