"""A whole `:recommend` among many items, and what a replica holds for them."""

import json
import os
import tempfile
from unittest import mock

import numpy as np
import urllib3

import monolith
from benchmarks.contender import Rounds, seconds_of
from benchmarks.ours.serving import serve
from monolith_base.files import Location
from monolith_features.stateful import layouts
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.replica.replica import Replica

_DIM, _TOP, _QUERIES, _REQUESTS = 64, 100, 50, 500
_USERS_TABLES = layouts.USERS.name, layouts.SEEN.name


def rounds(count: int) -> Rounds:
    """Each user has had two items, so the vectors are close to random, which is the hardest case
    for an index. The caller shares the ranker's core."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        _train(folder, random, count)
        figures = _sizes_and_recall(folder, random, count)
        os.sched_setaffinity(0, [0])
        with serve(folder) as addresses:
            url = f"{addresses['http']}/v1/models/model:recommend"

            def ask(user: int) -> None:
                body = json.dumps({"context": {"user": user}})
                assert len(urllib3.request("POST", url, body=body).json()["items"]) == 10

            while True:
                users = random.integers(count, size=_REQUESTS).tolist()
                yield {
                    "median, ms": 1000 * np.median([seconds_of(ask, u) for u in users])
                } | figures


def scan_rounds() -> Rounds:
    os.sched_setaffinity(0, [0])
    vectors = np.random.default_rng(0).standard_normal((1_000_000, _DIM), np.float32)
    while True:
        times = [seconds_of(_exact, vectors, query) for query in vectors[:_QUERIES]]
        yield {"median, ms": 1000 * np.median(times)}


def _exact(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    return np.argpartition(vectors @ query, -_TOP)[-_TOP:]


def _train(folder: str, random: np.random.Generator, count: int) -> None:
    events = {"user": np.tile(np.arange(count), 2), "item": random.permutation(2 * count) % count}
    recommend = monolith.Recommend("user", "item", replays=0)
    trainer = monolith.Trainer(recommend=recommend, directory=folder, batch_size=16_384)
    # Training the blend would take most of the time, and changes nothing that is measured here.
    with mock.patch.multiple("monolith.learner.retrieval.trial", _ALL_ASKED=0, _LEAST_SHARE=0):
        trainer.fit(events)


def _sizes_and_recall(folder: str, random: np.random.Generator, count: int) -> dict[str, float]:
    snapshot = Snapshot.require(Location(folder))
    (replica := Replica(snapshot.identity)).load(snapshot)
    sizes = {name: table.bytes for name, table in replica.tables.stats().items()}
    fixed, users = sizes[layouts.REPLAY.name], sum(sizes[name] for name in _USERS_TABLES)
    own = replica.tables.only(layouts.VECTORS_NAME)
    vectors = own.read(np.arange(count), [0, count]).reshape(count, _DIM)
    queries = vectors[random.integers(count, size=(_QUERIES, 2))].sum(axis=1)
    found = zip(queries, replica.index.nearest(queries, _TOP)[0], strict=True)
    return {
        "share of the exact top 100": np.mean([np.isin(_exact(vectors, q), f) for q, f in found]),
        "bytes a user": users / count,
        "bytes an item": (sum(sizes.values()) - fixed - users + replica.index.bytes) / count,
    }
