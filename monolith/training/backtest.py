"""What online training is worth on some data: Algorithm 1 of the Monolith paper."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from monolith.data.dumps import with_event_time
from monolith.data.source import as_data
from monolith.inference.evaluation import add_to
from monolith.quality.lists import ListMetrics, ListQuality, ask_for
from monolith.quality.metrics import Metrics, Quality
from monolith.quality.warnings import find_warnings
from monolith.report.recorder import Recorder
from monolith.report.timeline import Point
from monolith.training.coordinator import Alone
from monolith.training.file_stage import open_files
from monolith.training.fitting import BATCH_SHARE
from monolith.training.loop import TrainingLoop
from monolith.training.serving_copy import ServingCopy
from monolith.training.trainer import Trainer
from monolith_base.errors import InputError
from monolith_features.stateful.schema import recommending
from monolith_ops.table_spec import Encoding
from monolith_ps.snapshot.position import Stretch
from monolith_serving.replica.replica import Replica
from monolith_serving.retrieval.events import Events
from monolith_serving.scoring.scorer import Scored


@dataclasses.dataclass(frozen=True)
class ShardResult:
    examples: int
    online_auc: float | None
    batch_auc: float | None
    synced_bytes: int  # Sent to the serving copy just before this shard was scored.
    recall_at_10: float | None = None
    batch_recall_at_10: float | None = None


@dataclasses.dataclass(frozen=True)
class BacktestResult:
    """Over all shards together. Those figures that are not by task are the first task's. Those of
    lists are the online model's."""

    online_auc: float | None
    batch_auc: float | None
    online_log_loss: float | None
    batch_log_loss: float | None
    online_tasks: dict[str, Quality]
    batch_tasks: dict[str, Quality]
    batch_examples: int
    bad_rows: int
    shards: list[ShardResult]
    baseline_log_loss: float | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)
    recall_at_10: float | None = None
    ndcg_at_10: float | None = None
    baselines: dict[str, ListQuality] | None = None
    batch_recall_at_10: float | None = None


def backtest(
    trainer: Trainer,
    data: Any,
    shards: int = 10,
    *,
    encoding: Encoding = "float32",
    report: str | os.PathLike | None = None,
) -> BacktestResult:
    """Trains on the first 5/7 of the data. Then, for each of `shards` parts of the rest: pushes the
    touched rows over gRPC to a serving shard, scores the part with lookups there, and trains on it.

    The serving copy as it was after the batch stage gives the `batch_` figures. It holds its rows
    as `encoding`. The trainer must be new, and nothing is saved but the HTML page `report`.
    """
    return replay(trainer, data, shards, lambda _: None, encoding, report)


def replay(
    trainer: Trainer,
    data: Any,
    shards: int,
    after_sync: Callable[[Replica], None],
    encoding: Encoding = "float32",
    report: str | os.PathLike | None = None,
) -> BacktestResult:
    learner, data = trainer._learner, as_data(data)
    if learner.state.step:
        raise ValueError("backtest needs a trainer that has not been trained")
    if shards < 1:
        raise ValueError(f"shards must be at least 1, got {shards}")
    if encoding not in (known := get_args(Encoding)):
        raise ValueError(f"encoding must be one of {known}, got {encoding!r}")
    files = [] if data.is_in_memory else data.files()
    data = with_event_time(data, files)
    learner.use_data(data)
    with (
        TrainingLoop(learner, Alone(), trainer._options, trainer._progress) as loop,
        open_files(loop, data, files, must_count=True) as stage,
        ServingCopy(learner, encoding) as serving,
    ):
        size = stage.examples.size or 0
        cut = round(size * BATCH_SHARE)
        parts = _cut_into(shards, cut, size)

        def sync() -> int:
            synced_bytes = serving.sync()
            after_sync(serving.replica)
            return synced_bytes

        def auc_of(
            scored: Iterable[Scored], overall: Metrics, charted: Metrics | None
        ) -> float | None:
            own = Metrics(learner.tasks)
            add_to([own, overall, charted] if charted else [own, overall], scored)
            return own.first().auc

        def recall_in(part: tuple[int, int], *others: ListMetrics) -> float | None:
            own = ListMetrics()
            if schema := recommending(learner.schema):
                for batch in stage.batches(*part):
                    ask_for(serving.recommender(), Events.of(schema, batch), [own, *others])
            return own.recall()

        loop.recorder = recorder = _recorder(loop, report, cut, shards)
        stage.train_epochs(Stretch(start=0, stop=cut))
        loop.take_in_attributes()
        frozen_lists, lists = ListMetrics(), ListMetrics()
        frozen, online = (Metrics(learner.tasks, learner.group) for _ in range(2))
        points = [Point.empty(learner.tasks, has_frozen=True) if recorder else None for _ in parts]
        if recorder:
            recorder.timeline.mark()
        synced_bytes = sync()
        loop.reporter.begin("scoring frozen", size - cut)
        results: list[ShardResult] = []
        in_one_pass = _by_part(serving.scorer.scored(stage.batches(cut)), parts)
        for part, scored, point in zip(parts, in_one_pass, points, strict=True):
            auc = auc_of(scored, frozen, point.frozen if point else None)
            recall = recall_in(part, frozen_lists, *([point.frozen_lists] if point else []))
            results.append(ShardResult(part[1] - part[0], None, auc, 0, None, recall))
            loop.reporter.update(part[1] - cut, frozen)
        loop.reporter.begin("online", size - cut)
        for number, (part, point) in enumerate(zip(parts, points, strict=True)):
            if number:
                synced_bytes = sync()
            scored = serving.scorer.scored(stage.batches(*part))
            results[number] = dataclasses.replace(
                results[number],
                online_auc=auc_of(scored, online, point.online if point else None),
                recall_at_10=recall_in(part, lists, *([point.lists] if point else [])),
                synced_bytes=synced_bytes,
            )
            loop.reporter.update(part[1] - cut, online, recall=lists.recall())
            stage.train_once(*part)
            if recorder:
                recorder.timeline.mark(point)
    tables = learner.store.stats()
    return BacktestResult(
        online_auc=online.first().auc,
        batch_auc=frozen.first().auc,
        online_log_loss=online.first().log_loss,
        batch_log_loss=frozen.first().log_loss,
        online_tasks=online.by_task(with_groups=True),
        batch_tasks=frozen.by_task(with_groups=True),
        batch_examples=cut,
        bad_rows=loop.bad_rows,
        shards=results,
        baseline_log_loss=online.first().baseline_log_loss,
        warnings=find_warnings(
            learner.tasks, online, loop.features_seen, "the online stage", tables, lists
        ),
        batch_recall_at_10=frozen_lists.recall(),
        **lists.fields(),
    )


def _cut_into(shards: int, start: int, stop: int) -> list[tuple[int, int]]:
    if (size := stop - start) < shards:
        raise InputError(f"the last 2/7 of the data are {size} rows, too few for {shards} shards")
    return list(itertools.pairwise(start + size * i // shards for i in range(shards + 1)))


def _by_part(scored: Iterator[Scored], parts: list[tuple[int, int]]) -> Iterator[Iterator[Scored]]:
    """Each part's must be used up before the next is taken."""
    rest: Scored | None = None

    def take(count: int) -> Iterator[Scored]:
        nonlocal rest
        while count:
            batch, logits = rest or next(scored)
            rest = (batch[count:], logits[count:]) if len(batch) > count else None
            yield batch[:count], logits[:count]
            count -= min(count, len(batch))

    return (take(stop - start) for start, stop in parts)


def _recorder(
    loop: TrainingLoop, report: str | os.PathLike | None, cut: int, shards: int
) -> Recorder | None:
    if not report:
        return None
    online = (
        "Online: each batch is scored just before it is trained, and after the freeze by a serving "
        f"copy that is synced {shards:,} times."
    )
    recorder = loop.enter_context(Recorder(report, loop.learner, "backtest", online))
    recorder.frozen_note = f"Frozen: the model after {cut:,} examples."
    return recorder
