"""One of ten shards fails after 5/7 of the data, and goes on from an older snapshot.

The failure is simulated in one process: the shard's slices are saved and loaded as a shard does it.
"""

import bisect
import itertools

import numpy as np

from benchmarks.experiments.setting import DAY, Charts, Setting, over_seeds, show
from monolith.report.chart import Axis, draw
from monolith.training.fitting import BATCH_SHARE
from monolith_ops.table_spec import ALL_SLICES, slices_of

SHARDS = 10
PARTS = range(1, 6)


def run(setting: Setting) -> Charts:
    with setting.start(0) as whole:
        failure = round(whole.size * BATCH_SHARE)
        day = seventh = round(whole.size / 7)  # The paper's data spans a week.
        if setting.job.data.time:
            then = whole.time_at(failure) - DAY
            day = failure - bisect.bisect(range(failure), then, key=whole.time_at)
    print(
        f"The day before the failure has {day:,} examples, and a seventh of the data {seventh:,}."
    )

    unbroken = np.array([_aucs(setting, seed, 0, range(0)) for seed in setting.seeds])
    cases = {"one shard, a day": (day, False), "all shards, a day": (day, True)}
    cases |= {"one shard, 1/7 of the data": (seventh, False)} if day != seventh else {}
    lines = []
    for name, (lost, is_all) in cases.items():
        broken = [
            _aucs(setting, seed, lost, ALL_SLICES if is_all else slices_of(seed % SHARDS, SHARDS))
            for seed in setting.seeds
        ]
        lines.append(over_seeds(name, PARTS, broken - unbroken))
    rows = {".4f": [over_seeds("unbroken", PARTS, unbroken)], "+.5f": lines}
    show("AUC, by fifth of the rest", PARTS, rows)
    x_axis = Axis("fifths of the data after the failure", ticks=PARTS)
    title = f"AUC lost by falling back, on {setting.name}"
    yield "fallback", draw(title, x_axis, Axis(), lines)


def _aucs(setting: Setting, seed: int, lost: int, slices: range) -> list[float]:
    with setting.start(seed) as run:
        tables, failure = run.learner.store.tables, round(run.size * BATCH_SHARE)
        saved_at = failure - lost
        saved_at -= saved_at % run.learner.step_size if lost else 0  # So the steps stay the same.
        run.train(run.examples.between(0, saved_at))
        snapshot = list(tables.chunks(slices=slices))
        run.train(run.examples.between(saved_at, failure))
        tables.load(snapshot, slices)
        edges = np.linspace(failure, run.size, len(PARTS) + 1, dtype=int).tolist()
        return [run.train(run.examples.between(*part)) for part in itertools.pairwise(edges)]
