"""A model's figures on labelled data, without training on it."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from monolith.data.examples import ExampleReader
from monolith.data.pipeline import Pipeline
from monolith.inference.prediction import Predictor
from monolith.quality.feature_statistics import FeatureStatistics
from monolith.quality.lists import ListMetrics, ListQuality, ask_for
from monolith.quality.metrics import Metrics, Quality
from monolith.quality.warnings import find_warnings
from monolith_base.files import Location
from monolith_features.batch import Batch
from monolith_features.schema import Schema
from monolith_features.stateful.schema import recommending
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.retrieval.events import Events
from monolith_serving.retrieval.recommender import Recommender
from monolith_serving.scoring.description import labels_of, schema_of
from monolith_serving.scoring.scorer import Scored, require_finite


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The fields mean what those of `fit`'s result do."""

    examples: int
    auc: float | None
    log_loss: float | None
    baseline_log_loss: float | None
    tasks: dict[str, Quality]
    bad_rows: int
    warnings: list[str]
    recall_at_10: float | None = None
    ndcg_at_10: float | None = None
    baselines: dict[str, ListQuality] | None = None


def evaluate(directory: str | os.PathLike, data: Any) -> Evaluation:
    """Of the latest snapshot in `directory`. `data` is read as its training data was."""
    return evaluate_with(Predictor.load(Snapshot.require(Location(directory))), data)


def evaluate_with(predictor: Predictor, data: Any) -> Evaluation:
    model = predictor.description
    tasks, schema = labels_of(model), schema_of(model)
    group_by = model.setup.options.get("group_by") if model.setup else None
    metrics = Metrics(tasks, schema.sparse.index(group_by) if group_by and tasks else None)
    data, features_seen = (
        predictor.data_like_training(data, "weight", "max_bad_share"),
        FeatureStatistics(schema),
    )
    with Pipeline(depth=2) as pipeline:
        files = [] if data.is_in_memory else data.files()
        reader = ExampleReader(data, files, predictor.plan, tasks, pipeline)
        batches = asking(reader.batches(), schema, predictor.recommender, [lists := ListMetrics()])
        for batch, logits in predictor.scorer.scored(batches):
            metrics.add(batch, require_finite(logits))
            if tasks:
                features_seen.add(batch)
    by_task = metrics.by_task(with_groups=True)
    first = next(iter(by_task.values()), Quality())
    return Evaluation(
        examples=reader.count.good,
        auc=first.auc,
        log_loss=first.log_loss,
        baseline_log_loss=first.baseline_log_loss,
        tasks=by_task,
        bad_rows=reader.count.bad,
        warnings=find_warnings(tasks, metrics, features_seen, "this data", lists=lists),
        **lists.fields(),
    )


def asking(
    batches: Iterable[Batch],
    schema: Schema,
    recommender: Callable[[], Recommender] | None,
    metrics: Sequence[ListMetrics],
) -> Iterator[Batch]:
    """The same examples. A model that recommends is first asked for each."""
    for batch in batches:
        if recommender and (own := recommending(schema)):
            ask_for(recommender(), Events.of(own, batch), metrics)
        yield batch


def add_to(metrics: Sequence[Metrics], scored: Iterable[Scored]) -> None:
    for batch, logits in scored:
        for each in metrics:
            each.add(batch, require_finite(logits))
