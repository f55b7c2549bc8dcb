import re

import pytest

from tests.checkout import ROOT
from tests.deploy.chart import BATCH, ONLINE, helm, render


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (BATCH | {"storage": {}}, "/storage"),
        (BATCH | {"storage": {"url": "/local"}}, "/storage/url"),
        (BATCH | {"job": ""}, "/job"),
        (BATCH | {"job": "job.yaml"}, "job: it must be a job file's text"),
        (BATCH | {"mode": "Online"}, "/mode"),
        (BATCH | {"mode": "online"}, "mode: `online` needs"),
        (BATCH | {"data": ""}, "data: Pods cannot find"),
        (BATCH | {"training": {"shards": {"count": 257}}}, "/training/shards/count"),
        (BATCH | {"training": {"shards": 4}}, "/training/shards"),
        (BATCH | {"serving": {"replica": 2}}, "'replica'"),
        (BATCH | {"rankers": {"minReplicas": 11}}, "rankers.minReplicas"),
        (BATCH | {"rankers": {"resources": {"limits": {"memory": "4GB"}}}}, "limits/memory"),
        (ONLINE | {"mode": "batch"}, "mode: this job follows"),
        (ONLINE | {"kafka": {}}, "kafka.brokers"),
        (ONLINE | {"joiner": {"flags": {"window": "ten"}}}, "/joiner/flags/window"),
        (
            ONLINE | {"joiner": {"cluster": "operator"}, "storage": {"url": "s3://a"}},
            "storage/claim",
        ),
    ],
)
def test_a_wrong_value_is_refused_by_its_name(values, named):
    ended = helm("template", "--kube-version=1.34.0", values=values)
    assert (ended.returncode, named in ended.stderr) == (1, True), ended.stderr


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
