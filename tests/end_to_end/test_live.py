"""`monolith live` as a process: killed, out of disk, in a browser, and beside Kafka and Flink."""

import concurrent.futures
import contextlib
import functools
import html
import http.server
import itertools
import json
import random
import re
import shutil
import subprocess
import threading
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
import urllib3

import monolith
from deploy.local.commands import job_of
from deploy.local.ports import free_port
from monolith.online.kafka_intake import KafkaIntake
from monolith.online.local_intake import LocalIntake
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.ranker.kafka_log import LogSettings
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from monolith_streaming import Kafka
from monolith_streaming.messages import Example
from tests.checkout import require, tool
from tests.end_to_end.pages import run_page
from tests.end_to_end.test_processes import MONOLITH, started
from tests.monolith.online.calls import CLICKS, LISTS, clicks, live, page_of, post
from tests.monolith.online.test_live import learn
from tests.serving.waiting import eventually
from tests.streaming.events import consume, produce
from tests.streaming.joiners import start_joiner
from tests.streaming.test_joiner import options_for

pytestmark = pytest.mark.slow
COUNTING = CLICKS.replace("item: {}", "item: {}, seen: {count: true, by: user}")
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>&amp;'


@contextlib.contextmanager
def live_process(folder, *flags, prefix=()):
    own = "live", folder / "shop.yaml", f"--out={folder}/run", "--port=0", "--http-port=0", "--json"
    with (
        (folder / "errors").open("a") as errors,
        started(*prefix, *MONOLITH, *own, *flags, stderr=errors) as process,
    ):
        line = process.stdout.readline()
        assert line, (folder / "errors").read_text()
        yield process, json.loads(line)["http"]


@pytest.mark.parametrize(
    ("job", "kills"),
    [(CLICKS, 2), (COUNTING, 3), pytest.param(COUNTING, 50, marks=pytest.mark.large)],
    ids=["plain", "counting", "fifty"],
)
def test_through_kills_every_event_is_trained_exactly_once(tmp_path, job, kills):
    """Each request has a user of its own. It is sent until it gets 200, and never after that."""
    (tmp_path / "shop.yaml").write_text(job)
    draw, numbers, unanswered = random.Random(0), itertools.count(), []

    def send(url, user):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return post(url, {"rows": clicks(user, 1 + user % 200), "key": str(user)})[0] == 200

    def keep_sending(url, user=None):
        while send(url, user := next(numbers) if user is None else user):
            user = time.sleep(0.02)
        return user

    for _ in range(kills):
        with (
            live_process(tmp_path, "--set=train.snapshot_every=1") as (process, url),
            concurrent.futures.ThreadPoolExecutor(3) as threads,
        ):
            cut_off = threads.map(functools.partial(keep_sending, url), unanswered or [None] * 3)
            time.sleep(draw.uniform(0.1, 2.5))
            process.kill()
            unanswered = list(cut_off)
    with live_process(tmp_path) as (process, url):
        for user in unanswered:
            eventually(functools.partial(send, url, user))
        eventually(lambda: post(url, {"rows": [], "wait": True})[1]["served"])
        process.terminate()
        assert process.wait(60) == 0
    assert "Traceback" not in (tmp_path / "errors").read_text()

    expected = {user: 1 + user % 200 for user in range(next(numbers))}
    snapshot = Snapshot.latest(Location(tmp_path / "run"))
    print(
        f"{len(expected)} requests, {snapshot.state.examples} events, {snapshot.number} snapshots"
    )
    assert snapshot.state.examples == sum(expected.values())
    assert snapshot.state.tables["user"].rows == len(expected)
    if job == COUNTING:
        pages = list(snapshot.pages_of("monolith/state/count/seen"))
        counts = [zip(p.ids, p.values.copy().view(np.float64)[:, 0], strict=True) for p in pages]
        assert dict(itertools.chain(*counts)) == expected


def test_on_a_full_disk_events_get_507_ranking_goes_on_and_nothing_is_lost(tmp_path):
    (tmp_path / "shop.yaml").write_text(CLICKS)
    small_disk = "--dev-bind", "/", "/", "--size", 8 << 20, "--tmpfs", tmp_path / "run"
    prefix = tool("bwrap"), "--die-with-parent", *small_disk
    with live_process(tmp_path, "--set=train.snapshot_every=1", prefix=prefix) as (process, url):
        (inner,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        folder = Path(f"/proc/{inner}/root{tmp_path}/run")
        assert post(url, {"rows": clicks("ann", 7)})[0] == 200
        with pytest.raises(OSError, match="No space"):
            (folder / "filler").write_bytes(bytes(8 << 20))
        status, answer = post(url, {"rows": clicks("bo")})
        assert (status, "not stored" in answer["error"]) == (507, True)
        for _ in range(40):
            assert post(url, {"inputs": {"user": "ann", "item": 1}}, "predict")[0] == 200
            time.sleep(0.1)
        assert "The disk is full" in page_of(url)
        (folder / "filler").unlink()
        assert post(url, {"rows": clicks("bo", 2)})[0] == 200
        eventually(lambda: (s := Snapshot.latest(Location(folder))) and s.state.examples == 9)


def in_browser(url, folder):
    """The document, once the page has run."""
    require(shutil.which("chromium"), "it needs Chromium")
    flags = "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"
    flags += "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags += f"--user-data-dir={folder}/chromium", "--virtual-time-budget=5000", "--dump-dom"
    return subprocess.run(
        ["chromium", *flags, url], capture_output=True, text=True, timeout=120
    ).stdout


def test_a_browser_shows_ids_as_text_and_another_origins_page_cannot_post(tmp_path):
    with live(tmp_path, LISTS) as role:
        learn(role.client(), [{"user": "ann", "item": MARKUP}, {"user": MARKUP, "item": "tea"}])
        query = urllib.parse.urlencode({"model": "shop", "input.user": MARKUP})
        page = in_browser(f"{role.url}/?{query}", tmp_path)
        assert f"<td>{html.escape(MARKUP, quote=False)}</td>" in page and "<td>tea" not in page
        assert "<title>Monolith</title>" in page and "monolith/state/users" in page
        outside_values = re.sub(r'value="[^"]*"|<td>.*?</td>', "", page)
        assert not re.search(r"<img|<script|<link|src=|href=|url\(", outside_values)

        request = {
            "method": "POST",
            "mode": "no-cors",
            "body": '{"rows": [{"user": 1, "item": 1}]}',
        }
        (tmp_path / "index.html").write_text(
            f"<script>fetch('{role.url}/v1/models/shop:events', {json.dumps(request)})"
            ".then(() => document.title = 'answered')</script>"
        )
        files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as other:
            threading.Thread(target=other.serve_forever, daemon=True).start()
            page = in_browser(f"http://127.0.0.1:{other.server_port}/", tmp_path)
            other.shutdown()
        assert "<title>answered</title>" in page
        assert role.trainer._stream.log.end == 2


def test_the_same_events_through_live_and_through_kafka_and_flink_give_the_same_examples(
    new_topic, tmp_path, monkeypatch
):
    window = 10_000
    options = options_for(new_topic, window=window, negative_rate=0.5, disorder=500, idle=1000)
    job = CLICKS + "live: {kinds: [click, watch], impression: show, "
    job += "window: 10s, negative_rate: 0.5}"
    ranked, write, draw = [], LocalIntake.write, random.Random(0)
    monkeypatch.setattr(
        LocalIntake, "write", lambda i, logs, t: (ranked.extend(logs), write(i, logs, t))
    )
    settings = LogSettings(Kafka(), options.features, "item", options.actions, options.examples)

    def actions_on(log):
        """Some are early, some late, some twice, and some on what was never shown."""
        delays = {"show": [5], "click": [-20, window, window + 1, window + 900], "watch": [70]}
        for kind, choices in delays.items():
            if draw.random() < (0.9 if kind == "show" else 0.4):
                action = {"request_id": log.request_id, "item_id": log.item_id, "kind": kind}
                action |= {"time_ms": log.time_ms + draw.choice(choices)}
                yield from [action | {"value": 2.5} if kind == "watch" else action] * draw.choice(
                    [1, 2]
                )

    def contents(records):
        examples = map(Example.FromString, records)
        return sorted(example.SerializeToString(deterministic=True) for example in examples)

    with (
        live(tmp_path, job) as role,
        LocalRanker(
            [Location(tmp_path / "run")], RankerSettings(log=settings, intake=KafkaIntake(settings))
        ) as other,
    ):
        for user in range(20):
            role.client().rank({"user": user}, [{"item": item} for item in range(5)])
        eventually(lambda: len(ranked) == 100)
        produce(options.features, [log.SerializeToString() for log in ranked])
        actions = [action for log in ranked for action in actions_on(log)]
        rows = [{"user": "zoë", "item": [1, 2], "click": 1}]
        for url in (role.url, other.rest.url):
            assert post(url, {"actions": actions})[0] == 200
            answers = [post(url, {"rows": rows, "key": "k"})[1]["repeat"] for _ in range(2)]
            assert answers == [False, True]
            assert post(url, {"rows": [rows[0] | {"click": 3}]})[0] == 400
        eventually(lambda: other.overview.quality._actions.copy().size == len(actions))
        (own_row,), (their_row,) = role.trainer._stream.log.read(0, 1), consume(options.examples)
        joiner = role.ranker._settings.intake._joiner
        eventually(lambda: joiner.watermark > ranked[-1].time_ms + window)
        own = role.trainer._stream.log.read(1, 10**6)
    with start_joiner(tmp_path, options) as flink:
        job_of(flink)
        flink.wait_for(lambda: time.sleep(1) or len(consume(options.examples)) > len(own))
    theirs = consume(options.examples)
    theirs.remove(their_row)
    assert contents(own) == contents(theirs)
    features = [Example.FromString(record).features.feature for record in own]
    assert 10 < sum("monolith/corrects" in each for each in features) < len(own) - 40
    served = {
        each[f"monolith/served/{name}"].bytes_list.value[0]
        for each in features
        for name in ("position", "version")
    }
    assert served == {b"1", b"2", b"3", b"4", b"5"}
    rows = [Example.FromString(row).features.feature for row in (own_row, their_row)]
    assert {name for name in rows[0] if rows[0][name] != rows[1][name]} <= {"monolith/time_ms"}


def test_a_ranker_says_so_when_kafka_has_not_taken_the_events(tmp_path):
    (tmp_path / "shop.yaml").write_text(CLICKS)
    monolith.load_job(tmp_path / "shop.yaml", directory=tmp_path / "run").fit(
        {"user": [1], "item": [1], "click": [1]}
    )
    intake = KafkaIntake(LogSettings(Kafka(f"127.0.0.1:{free_port()}"), "features", "item"))
    with LocalRanker([Location(tmp_path / "run")], RankerSettings(intake=intake)) as role:
        status, answer = post(role.rest.url, {"rows": clicks("ann"), "key": "k"})
    assert (status, "Kafka has not taken" in answer["error"]) == (503, True)
    assert not intake._written and not intake._under_way


def lists_in(result):
    answers = [json.loads(line) for line in re.findall(r'\{"items".*', result.stdout)]
    return [[each["item"] for each in answer["items"]] for answer in answers]


def test_the_guide_to_a_web_shop(tmp_path):
    before, after = lists_in(result := run_page("live.md", tmp_path))
    assert "tent-8" in set(after) - set(before)
    clicked, rest = re.search(r"clicked (\S+) and got (.*)", result.stdout).groups()
    assert clicked.startswith("yarn") and "yarn" in rest and f"'{clicked}'" not in rest
    assert list(tmp_path.glob("*/runs/shop-2/snapshots"))


def test_the_guide_to_a_cluster(streaming_tools, tmp_path):
    kept, learned = lists_in(run_page("live-to-cluster.md", tmp_path))
    assert "tent-8" in kept and "yarn-4" in set(learned) - set(kept)
    (manifest,) = tmp_path.glob("*/shop.k8s.yaml")
    assert "/shared/runs/shop/v1" in manifest.read_text()
    known = monolith.inspect_id(manifest.parent / "volume/runs/shop/v1", "user", "ann")
    assert known.tables["monolith/state/users"]["latest_items"] == ["yarn-3", "tent-7"]
