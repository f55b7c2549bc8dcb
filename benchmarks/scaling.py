"""What more workers, files and rows cost. On few cores that shows in CPU time and bytes."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.csv

from benchmarks.contest import Contender, hold, show
from benchmarks.ours import streaming
from benchmarks.workloads import criteo
from deploy.local.kafka import LocalKafka
from monolith.simulator import simulate

_ROWS, _START_UP_ROWS = 2_000_000, 40_000
_FEATURES = {f"i{n}": {"dense": True} for n in range(1, 14)} | {f"c{n}": {} for n in range(1, 27)}


def workers() -> None:
    with _criteo_job() as job:
        for batch, counts in ((256, (1, 0, 2, 4, 8)), (4096, (1, 0, 4))):
            contenders = _by_workers(job, counts, f"--set=train.batch_size={batch}")
            show(f"2M rows of CSV with `fm`, in batches of {batch}", hold(contenders, rounds=3))


def spooling() -> None:
    with _criteo_job() as job:
        contenders = _by_workers(job, (1, 4), "--set=train.batch_size=4096", "--set=data.time=time")
        show("The same with `data.time`", hold(contenders, rounds=1))


def partitions() -> None:
    with _folder() as folder, LocalKafka(folder) as broker:
        brokers = broker.kafka.brokers
        topic = streaming.write_examples(brokers, f"{folder}/all.tfrecord", 500_000, partitions=4)
        stream = {"topic": topic, "brokers": brokers, "follow": False}
        job = {"label": "click", "features": _FEATURES, "model": "fm", "stream": stream}
        (folder / "job.yaml").write_text(json.dumps(job | {"train": {"batch_size": 4096}}))
        given = {"job": f"{folder}/job.yaml", "port": int(brokers.rpartition(":")[2])}
        contenders = {
            _name(n): Contender("ours.workers:topic_rounds", given | {"workers": n}) for n in (1, 4)
        }
        show("500,000 examples from 4 partitions", hold(contenders, rounds=1))


def spread() -> None:
    contenders = {"Four shards": Contender("ours.workers:spread_rounds")}
    show("A tower of 40 MB", hold(contenders, rounds=1))


def pages() -> None:
    contenders = {"All ids in four slices": Contender("ours.pages:rounds")}
    show("Peak resident memory, as a share of the table", hold(contenders, rounds=1))


def small_files() -> None:
    events = simulate(200_000)
    with _folder() as folder:
        for count in (100, 5000, 100_000):
            (folder / str(count)).mkdir()
            for number, part in enumerate(events.to_batches(len(events) // count)):
                pyarrow.csv.write_csv(part, folder / f"{count}/{number:06}.csv")
        (job := folder / "job.yaml").write_text(
            "{data: {path: '100', time: time}, label: click, features: {user: , item: , topic: }}"
        )

        def command(*words: str) -> Contender:
            return Contender(
                "ours.workers:command_rounds", {"words": [words[0], str(job), *words[1:]]}
            )

        files = {
            f"{n:,} files": command("train", f"--data={folder}/{n}") for n in (5000, 100, 100_000)
        }
        show("200,000 rows of CSV", hold(files, rounds=3))
        parts = {f"{n:,} parts": command("backtest", f"--shards={n}") for n in (1000, 10)}
        show("A backtest of those rows", hold(parts, rounds=1))


def _by_workers(job: Path, counts: tuple[int, ...], *flags: str) -> dict[str, Contender]:
    given = {"job": str(job), "flags": flags}
    return {_name(n): Contender("ours.workers:rounds", given | {"workers": n}) for n in counts}


def _name(workers: int) -> str:
    return f"{workers} worker{'s' * (workers > 1)}, 2 shards" if workers else "One process"


@contextlib.contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def _criteo_job() -> Iterator[Path]:
    with _folder() as folder:
        criteo.write_csv(f"{folder}/all.csv", _ROWS + _START_UP_ROWS)
        criteo.write_csv(f"{folder}/start.csv", _START_UP_ROWS)
        job = {"label": "click", "features": _FEATURES, "model": "fm"}
        (folder / "job.yaml").write_text(json.dumps(job))
        yield folder / "job.yaml"
