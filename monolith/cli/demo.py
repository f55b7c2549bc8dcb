"""`monolith demo`: a backtest on simulated traffic, a live ranker, and a list after a click."""

import dataclasses
import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import monolith
from monolith.cli import lifetime, logs, printing
from monolith.simulator import simulate, simulate_shop
from monolith_base.files import Location
from monolith_serving.roles.rankers import LocalRanker, RankerSettings

_NAME = "demo"
_USER = 0
_NEW_ITEM = {"item": "brand-new", "topic": 3}
_VISITOR, _CLICKED = "new-visitor", "tent-7"
_RIVALS = 99
_ROUNDS = 6
_IMPRESSIONS, _CLICKS = 8, 6  # Of the new item, in each round.
_CLIMB_LINE = "{seconds:4.1f} s  {clicks:2} clicks  score {score:.3f}  place {place:3} of {of}"


def run_demo(as_json: bool, keep_running: bool) -> None:
    logs.log.setLevel(logging.WARNING)
    say = (lambda text="": None) if as_json else printing.say
    events = simulate()
    say(
        f"Simulated traffic: {len(events):,} impressions over 14 days, with long-tailed ids,\n"
        "new items all the time and drifting taste. A DeepFM trains on the first 10 days.\n"
        "Then one copy stays frozen, and one is synced over gRPC every 8 hours."
    )
    with tempfile.TemporaryDirectory(prefix="monolith-demo-") as folder:
        trainer = _new_trainer(folder)
        result = monolith.backtest(trainer, monolith.Data(events, time="time"), shards=12)
        if not as_json:
            printing.show_backtest(result, as_json=False)
        trainer.fit(monolith.Data(events[-1:], time="time"))  # For a first snapshot.
        with trainer.syncing(every=1), LocalRanker([Location(folder)], RankerSettings()) as role:
            say("\nNow a live ranker, synced every second. An item appears, and users like it.\n")
            climb = []
            for moment in _climb(trainer, role, events):
                climb.append(moment)
                say(_CLIMB_LINE.format(**moment, of=_RIVALS + 1))
            lists = _lists_around_a_click(say)
            curl = _curl_line(role.rest.url)
            stop = lifetime.StopSignal() if keep_running else None
            if as_json:
                live = {"simulated": True, "new_item": climb, "lists": lists, "curl": curl}
                print(json.dumps(dataclasses.asdict(result) | live), flush=True)
            when = "until Ctrl-C" if stop else "under `monolith demo --keep-running`"
            say(f"\nThe ranker answers {when}:\n{curl}\n")
            say("On your own data: monolith init FILE > job.yaml, then monolith backtest job.yaml")
            if stop:
                stop.wait()


def _new_trainer(folder: str) -> "monolith.Trainer":
    tower = monolith.models.DeepFM()
    features = {name: monolith.Feature() for name in ("user", "item", "topic")}
    tables = {"item": tower.table(ttl="2d"), "*": tower.table()}
    return monolith.Trainer(
        features, tower, "click", tables=tables, directory=folder, name=_NAME, progress=True
    )


def _climb(
    trainer: "monolith.Trainer", role: LocalRanker, events: pa.Table
) -> Iterator[dict[str, Any]]:
    """Where the ranker puts the new item among the latest ones, as its clicks are trained."""
    latest = events[-5000:]
    rivals = latest.group_by(["item", "topic"], use_threads=False).aggregate([])[:_RIVALS]
    client, started = monolith.RankerClient(role.rest.url, _NAME), time.monotonic()
    follower: Any = role.catalog.entries[0].loaded.parameters
    for number in range(_ROUNDS + 1):
        if number:
            impressions = {
                "user": latest["user"][number * _IMPRESSIONS :][:_IMPRESSIONS],
                "time": latest["time"][-_IMPRESSIONS:],
                "click": np.arange(_IMPRESSIONS) < _CLICKS,
            } | {name: [value] * _IMPRESSIONS for name, value in _NEW_ITEM.items()}
            trainer.fit(monolith.Data(impressions, time="time"))
            follower.wait_for(time.time())
        ranking = client.rank({"user": _USER}, [_NEW_ITEM, *rivals.to_pylist()])
        place = [ranked.index for ranked in ranking].index(0)
        seconds, score = time.monotonic() - started, ranking[place].score
        yield {"seconds": seconds, "clicks": number * _CLICKS, "score": score, "place": place + 1}


def _lists_around_a_click(say: Callable[[str], None]) -> dict[str, list]:
    views = simulate_shop()
    say(f"\nA second model learns to recommend from {len(views):,} simulated views of a shop.\n")
    with tempfile.TemporaryDirectory(prefix="monolith-demo-") as folder:
        recommend = monolith.Recommend("user", "item")
        trainer = monolith.Trainer(recommend=recommend, directory=folder, name=_NAME, progress=True)
        trainer.fit(monolith.Data(views, time="time"))
        with trainer.syncing(every=1), LocalRanker([Location(folder)], RankerSettings()) as role:
            client = monolith.RankerClient(role.rest.url, _NAME)
            follower: Any = role.catalog.entries[0].loaded.parameters
            before = [each.item for each in client.recommend({"user": _VISITOR}, top_k=5)]
            say(f"For a new visitor:          {'  '.join(map(str, before))}")
            click = {"user": [_VISITOR], "item": [_CLICKED], "time": views["time"][-1:]}
            trainer.fit(monolith.Data(click, time="time"))
            follower.wait_for(time.time())
            after = [each.item for each in client.recommend({"user": _VISITOR}, top_k=5)]
            say(f"After a click on {_CLICKED}:    {'  '.join(map(str, after))}")
    return {"before": before, "after": after}


def _curl_line(url: str) -> str:
    request = {"context": {"user": _USER}, "instances": [_NEW_ITEM, _NEW_ITEM | {"item": "unseen"}]}
    return f"curl {url}/v1/models/{_NAME}:predict -d '{json.dumps(request)}'"
