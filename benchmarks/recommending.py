"""How good the lists are, and what they cost among a million items."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import monolith
from benchmarks.contest import Contender, hold, show
from benchmarks.workloads import news

_REAL = Path("../shared/data")


def next_item() -> None:
    """Each user's last item is the test, and the one before it the validation."""
    if not _REAL.is_dir():
        return print(f"\nThe next_item workload needs the data sets in {_REAL}, and was left out.")
    log = pd.read_csv(_REAL / "amazon-beauty.csv.gz")
    from_the_end = log.groupby("user").cumcount(ascending=False)
    started, trainer = time.process_time(), monolith.load_job("examples/amazon.yaml")
    trainer.fit(log[from_the_end >= 2])
    seconds, validation, test = (
        time.process_time() - started,
        *(log[from_the_end == n] for n in (1, 0)),
    )
    results = {"Validation": trainer.evaluate(validation)}
    _add_to_histories(trainer, validation)
    results["Test"] = trainer.evaluate(test)
    return _show(f"Next item, after {seconds:.0f} CPU seconds of training", results)


def replay() -> None:
    logs = {"Simulated news": (news.clicks(), "user", "item", "time")}
    if _REAL.is_dir():
        logs["MovieTweetings"] = _REAL / "movietweetings.csv.gz", "user", "movie", "timestamp"
        logs["MovieLens small"] = (
            _REAL / "movielens-small/ratings.csv",
            "userId",
            "movieId",
            "timestamp",
        )
    results = {
        name: monolith.backtest(
            monolith.Trainer(recommend=monolith.Recommend(user, item)),
            monolith.Data(log, time=time),
        )
        for name, (log, user, item, time) in logs.items()
    }
    _show("Replay", results)


def retrieval() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or its threads would fight over the one core.
    contenders = {"An exact scan of 1,000,000": Contender("ours.retrieval:scan_rounds")} | {
        f"{n:,} users and items": Contender("ours.retrieval:rounds", {"count": n})
        for n in (1_000_000, 100_000)
    }
    show("A list among items of dim 64, on one core", hold(contenders, rounds=7))


def _add_to_histories(trainer: Any, rows: pd.DataFrame) -> None:
    """Nothing else learns of them: no weight, no count and no co-visit."""
    from monolith_features.stateful.records import State
    from monolith_serving.retrieval.events import Events
    from monolith_serving.retrieval.histories import extend_histories

    tables, zeros = trainer._learner.store.tables, np.zeros(len(rows))
    state = State(tables.specs, tables.read)
    now = trainer._learner.recommender().sources.summary["time"]
    events = Events(
        rows["user"].to_numpy(), rows["item"].to_numpy(), zeros, zeros + now, zeros == 0
    )
    for name, (ids, records) in extend_histories(state, events)[1].items():
        tables.only(name).read_or_admit(ids, [0, len(ids)])
        tables.only(name).update(ids, [0, len(ids)], records)


def _show(title: str, results: Mapping[str, Any]) -> None:
    print(f"\n## {title}: recall and NDCG at 10\n\n| | Monolith | Popular | Recent | Co-visits |")
    print("|---|--:|--:|--:|--:|")
    for name, result in results.items():
        figures = (result, *result.baselines.values())
        cells = (f"{each.recall_at_10:.4f}, {each.ndcg_at_10:.4f}" for each in figures)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
