"""`monolith.live`, in this process."""

import base64
import dataclasses
import shutil
import socket
import time

import numpy as np
import pyarrow.csv
import pytest
import urllib3

import monolith
from monolith import InputError
from monolith.job.spec import load_job
from monolith.learner.learner import Learner
from monolith.online import live_role, log_trainer
from monolith.simulator import simulate_shop
from monolith_base.errors import Diverged
from monolith_base.files import Location
from monolith_base.network import Network
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from monolith_streaming.local.database import Database, file_in
from monolith_streaming.local.event_log import EventLog
from tests.monolith.command import json_of, output_of, run
from tests.monolith.online.calls import CLICKS, LISTS, clicks, live, page_of, post, score
from tests.serving.waiting import eventually
from tests.streaming.events import decode_examples

ACTION = {"request_id": "r", "item_id": "tea", "kind": "click"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with live(folder := tmp_path_factory.mktemp("live"), CLICKS) as role:
        role.log = role.trainer._stream.log
        role.folder = folder
        yield role


def learn(client, rows):
    client.send_rows(rows)
    eventually(lambda: client.send_rows([], wait=True))


def test_from_nothing_posted_rows_change_a_score(shop):
    client = shop.client()
    learn(client, clicks("ann", 5, "cup") + [{"user": "bo", "item": "cup", "click": 0}] * 5)
    assert score(client, "ann") > score(client, "nobody") > score(client, "bo")


def test_a_key_counts_once_in_the_body_or_in_the_header(shop):
    body, before = {"rows": clicks("cy", 3)}, shop.log.end
    answers = [post(shop.url, body, Idempotency_Key="once") for _ in range(2)]
    assert answers == [(200, {"accepted": 3, "repeat": repeat}) for repeat in (False, True)]
    assert post(shop.url, {"rows": clicks("di"), "key": "once"})[0] == 409
    assert shop.log.end == before + 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"rows": [*clicks("a"), {"user": "a", "item": 1, "click": 5}]}, "rows[1], column 'click'"),
        ({"rows": [*clicks("a"), 7]}, "rows[1] must be an object"),
        ({"rows": clicks("a", 10_001)}, "the limit is 10,000"),
        ({"rows": {}}, "`rows` must be a list"),
        ({"row": []}, "did you mean 'rows'?"),
        ({"rows": [], "actions": []}, "either `rows` or `actions`"),
        ({"rows": [], "key": "a\nb"}, "printable"),
        ({"rows": [], "wait": 1}, "true or false"),
        ({"actions": [ACTION, ACTION | {"kind": "buy"}]}, "actions[1]: there is no kind 'buy'"),
        ({"actions": [ACTION | {"value": 2}]}, "actions[0]: the value of 'click' must be 0 or 1"),
        ({"actions": [ACTION | {"time_ms": 1767225600}]}, "actions[0]: time_ms must be milli"),
        ({"actions": [ACTION | {"item_id": None}]}, "actions[0]: item_id must have"),
        ({"actions": [ACTION | {"item_id": [1]}]}, "actions[0]: item_id cannot be"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_whole(shop, body, message):
    before = shop.log.end
    status, answer = post(shop.url, body)
    assert (status, shop.log.end) == (400, before)
    assert message in answer["error"]


def test_only_its_own_page_may_post_from_a_browser(shop):
    body, port = {"rows": []}, shop.url.rpartition(":")[2]
    assert post(shop.url, body, Origin=shop.url)[0] == 200
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        assert post(shop.url, body, Origin=origin)[0] == 403
        assert post(shop.url, {"inputs": {"user": 1}}, "predict", Origin=origin)[0] == 403
    rebound = f"other.test:{port}"
    assert post(shop.url, body, Origin=f"http://{rebound}", Host=rebound)[0] == 403


def test_events_need_a_token_beyond_loopback_and_a_password_opens_only_the_page(shop, monkeypatch):
    folders, intake = [Location(shop.folder / "run")], shop.ranker._settings.intake
    with LocalRanker(folders, RankerSettings()) as role:
        assert post(role.rest.url, {"rows": []})[0] == 501
    settings = RankerSettings(network=Network(insecure=True), intake=intake)
    with monkeypatch.context() as patch:  # Tests listen on loopback alone.
        patch.setattr("monolith_serving.api.access.is_loopback", lambda host: False)
        with LocalRanker(folders, settings) as role:
            assert post(role.rest.url, {"rows": []})[0] == 403
            assert post(role.rest.url, {"inputs": {"user": 1}}, "predict")[0] == 200
    with LocalRanker(folders, dataclasses.replace(settings, token="t")) as role:
        url, basic = role.rest.url, f"Basic {base64.b64encode(b'me:t').decode()}"
        given = ("Bearer t", "Bearer u", basic)
        assert [post(url, {"rows": []}, Authorization=a)[0] for a in given] == [200, 401, 401]
        assert "Basic" in urllib3.request("GET", url).headers["WWW-Authenticate"]
        assert urllib3.request("GET", url, headers={"Authorization": basic}).status == 200


@pytest.mark.slow
def test_it_learns_no_ranking_of_another_model_and_none_that_a_stranger_asks_for(
    tmp_path, monkeypatch, caplog
):
    (tmp_path / "news.yaml").write_text(CLICKS)
    monolith.load_job(tmp_path / "news.yaml", directory=tmp_path / "news").fit(
        {"user": [1], "item": [1], "click": [1]}
    )
    with live(tmp_path, CLICKS, "live.kinds=click", also=[tmp_path / "news"]) as role:
        for name in ("news", "shop"):
            monolith.RankerClient(role.url, name).rank({"user": 1}, [{"item": name}])
        eventually(lambda: role.trainer._stream.log.end)
        found = decode_examples(role.trainer._stream.log.read(0, 9), ["click"])
    assert [example.item for example in found] == ["shop"]

    monkeypatch.setattr(live_role, "is_loopback", lambda host: False)
    with live(tmp_path, CLICKS) as role:
        assert role.client().rank({"user": 1}, [{"item": 1}]) and not role.ranker.ranker.log
    assert "learns nothing without a token" in caplog.text


def test_a_second_one_a_taken_port_and_a_wrong_job_are_refused_before_any_training(shop, tmp_path):
    with pytest.raises(InputError, match="another run is training"), live(shop.folder, CLICKS):
        pass
    with socket.create_server(("127.0.0.1", 0)) as taken:
        role = live(tmp_path, CLICKS, http_port=taken.getsockname()[1])
        with pytest.raises(InputError, match="cannot listen"), role:
            pass
    for change, message in (("data=gone.csv", "no such file"), ("live.item=x", "no input 'x'")):
        with pytest.raises(InputError, match=message), live(tmp_path, CLICKS, change):
            pass


def test_one_job_file_serves_both_live_and_a_cluster(tmp_path):
    (job := tmp_path / "job.yaml").write_text(
        f"{LISTS}stream: examples\nsync: {{dense_every: 1.5s}}\nlive: {{max_size: 2MB, kinds: a}}"
    )
    here, there = load_job(str(job), None, ["train.holdout=0.2"], is_live=True), load_job(str(job))
    assert (here.sync.every, here.sync.dense_every, here.train.holdout) == (0.2, 1.5, 0)
    assert (there.sync.every, there.live.max_size, there.live.kinds) == (60, 2_000_000, ("a",))
    with pytest.raises(InputError, match=r"sync\.every"):
        load_job(str(job), None, ["sync.every=10ms"])


@pytest.mark.slow
def test_actions_pair_with_what_was_served_across_a_restart(tmp_path):
    candidates = [{"item": item} for item in ("tea", "cup", "pot")]
    with live(tmp_path, CLICKS) as role:
        first, second = (client := role.client()).rank({"user": "ann"}, candidates, 2)
        click = {"request_id": first.request_id, "item_id": "tea", "kind": "click"}
        now = round(1000 * time.time())
        post(role.url, {"actions": [click | {"time_ms": now - 1}, ACTION] * 2, "wait": True})
        eventually(lambda: "2 actions fitted nothing that was ranked" in page_of(role.url))
        assert role.ranker.overview.figures("shop", 1).click_rate == 0.5
    with live(tmp_path, CLICKS) as role:
        before = score(client := role.client(), "ann", "cup")
        eventually(lambda: client.send_action(second.request_id, "cup", wait=True))
        assert score(client, "ann", "cup") > before
        log = role.trainer._stream.log
        found = decode_examples(log.read(0, log.end), ["click"])
    served = {(e.item, e.labels[0][1], e.corrects): dict(e.values) for e in found}
    assert {("cup", 0, None), ("cup", 1, 0)} < served.keys()
    assert any(item == "tea" and label for item, label, _ in served)
    assert {item for item, *_ in served} == {"tea", "cup"}


def test_while_training_is_down_callers_get_429_ranking_goes_on_and_a_rollback_mends_it(
    tmp_path, monkeypatch
):
    def diverge(*_):
        raise Diverged.by_step(1)

    monkeypatch.setattr(log_trainer, "_RETRY_SECONDS", 0.1)
    with live(tmp_path, CLICKS, "live.max_backlog=5") as role:
        with monkeypatch.context() as patch:
            patch.setattr(Learner, "learn", diverge)
            assert post(role.url, body := {"rows": clicks("ann", 5), "key": "k"})[0] == 200
            eventually(lambda: "Training has stopped" in page_of(role.url))
        status, answer = post(role.url, {"rows": clicks("bo")})
        assert (status, "5 events behind" in answer["error"]) == (429, True)
        assert post(role.url, body) == (200, {"accepted": 5, "repeat": True})
        assert 0 < score(role.client(), "ann") < 1
        output_of("rollback", tmp_path / "run")
        eventually(lambda: post(role.url, {"rows": clicks("bo")})[0] == 200)
    assert json_of("inspect", tmp_path / "run")["examples"] == 6


@pytest.mark.slow
def test_the_log_is_dumped_and_then_trimmed_to_what_a_rollback_may_need(tmp_path, monkeypatch):
    monkeypatch.setattr(live_role, "_TRIM_SECONDS", 0.1)
    folder, dumps = tmp_path / "run", tmp_path / "dumps"
    with live(
        tmp_path, CLICKS, "train.snapshot_every=1", "train.keep_snapshots=2", "live.keep=1"
    ) as role:
        client, log = role.client(), role.trainer._stream.log
        for number in range(1, 4):
            client.send_rows(clicks(number, 300))
            assert json_of("dump", folder, "--out", dumps) == {"examples": 300}
            eventually(lambda n=number: Snapshot.latest(Location(folder)).state.examples == 300 * n)
        eventually(lambda: log.beginning == 600)
        assert monolith.dump_events(folder, dumps) == 0
    with Database(file_in(folder)) as database:
        assert len(EventLog(database).read(600, 9999)) == 300
    flags = "--data", dumps, "--out", tmp_path / "batch"
    assert json_of("train", tmp_path / "shop.yaml", *flags)["examples"] == 900
    assert "no event log" in run("dump", tmp_path / "batch", "--out", dumps).stderr


@pytest.mark.parametrize("has_time", [True, False])
@pytest.mark.slow
def test_after_its_files_a_click_changes_the_next_list(tmp_path, has_time):
    pyarrow.csv.write_csv(simulate_shop(600), tmp_path / "views.csv")
    data = f"data: {{path: views.csv, time: {'time' if has_time else '~'}}}\n"
    with live(tmp_path, f"{LISTS}{data}train: {{holdout: 0.2}}") as role:
        client = role.client()
        first = client.recommend({"user": "new"})[0]
        eventually(lambda: client.send_action(first.request_id, first.item, wait=True))
        assert first.item not in [each.item for each in client.recommend({"user": "new"})]
        learn(client, [{"user": "other", "item": "tent-7"}])
        assert "tent-8" in [each.item for each in client.recommend({"user": "other"})]
    known = monolith.inspect_id(tmp_path / "run", "user", "other").tables["monolith/state/users"]
    assert (known["latest_items"], known["time"] > 1e9) == (["tent-7"], has_time)
    (tmp_path / "views.csv").unlink()
    shutil.rmtree(tmp_path / "run/events")
    if not has_time:  # It goes on from its snapshot alone.
        with live(tmp_path, LISTS + data) as role:
            learn(role.client(), [{"user": "other", "item": "tent-8"}])
            assert role.client().recommend({"user": "other"})[0].item not in ("tent-7", "tent-8")


def test_rows_learn_from_each_event_and_the_tower_from_each_full_batch(tmp_path):
    def trained(batch_size, accumulates):
        tower = monolith.models.DeepFM([4])
        keys = {"batch_size": batch_size, "calibrate": False, "xla": False}
        table = tower.table(optimizer=monolith.optimizers.SGD(1e-12))
        trainer = monolith.Trainer(
            {"user": monolith.Feature()}, tower, "click", tables=table, **keys
        )
        if accumulates:
            dense = trainer._learner.dense
            dense.accumulate(6)
            saved = dense.state()
            dense.apply([np.full(v.shape, np.nan, np.float32) for v in dense.trainable], 2)
            dense.load_state(saved)  # As a rollback does, after a step that has diverged.
        trainer.fit({"user": list(range(12)), "click": [1, 0, 0] * 4})
        return trainer._learner.weights()

    expected, found = trained(6, False), trained(2, True)
    for name, weights in expected.items():
        assert found[name] == pytest.approx(weights, abs=1e-5)
