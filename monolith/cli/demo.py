"""`monolith demo`: a backtest on simulated traffic."""

import dataclasses
import json

import monolith
from monolith.cli import reports
from monolith.simulator import simulate


def run_demo(as_json: bool) -> None:
    events = simulate()
    if not as_json:
        reports.say(
            f"Simulated traffic: {len(events):,} impressions over 14 days, with long-tailed ids,\n"
            "new items all the time and drifting taste. A DeepFM trains on the first 10 days.\n"
            "Then one copy stays frozen, and one is synced over gRPC every 8 hours."
        )
    tower = monolith.models.DeepFM()
    features = {name: monolith.Feature() for name in ("user", "item", "topic")}
    tables = {"item": tower.table(ttl="2d"), "*": tower.table()}
    trainer = monolith.Trainer(features, tower, "click", tables=tables, progress=True)
    result = monolith.backtest(trainer, monolith.Data(events, time="time"), shards=12)
    if as_json:
        print(json.dumps(dataclasses.asdict(result) | {"simulated": True}))
        return
    reports.show_backtest(result, as_json=False)
    reports.say("On your own data: monolith init FILE > job.yaml, then monolith backtest job.yaml")
