"""Scores rows with a saved model. It runs none of the code that defined the tower."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from monolith.data.examples import ExampleReader
from monolith.data.pipeline import Pipeline
from monolith.data.source import Data
from monolith_features.batch import rebatch
from monolith_features.plan import Plan
from monolith_features.schema import Schema
from monolith_ps.files import Location
from monolith_ps.identity import Identity
from monolith_ps.snapshot import TOWER, Snapshot
from monolith_serving.replica import Replica
from monolith_serving.scorer import SCORING_BATCH, Scorer
from monolith_serving.tower_graph import load_tower


def predict(directory: str | os.PathLike, data: Any) -> np.ndarray:
    """Scores `data` with the latest snapshot in `directory`, as `Trainer.predict` would."""
    snapshot = Snapshot.require(Location(directory))
    return score_rows(*load_scorer(snapshot), data, snapshot.state["data"])


def load_scorer(snapshot: Snapshot) -> tuple[Scorer, Plan]:
    schema = Schema.from_plain(snapshot.state["model"]["schema"])
    replica = Replica(Identity.of_state(snapshot.state))
    replica.load(snapshot)
    tower = load_tower(snapshot.read(TOWER))
    return Scorer(schema, replica.tables, tower, lambda: replica.weights.tensors), Plan(schema)


def score_rows(
    scorer: Scorer, plan: Plan, data: Any, trained_with: Mapping[str, Any]
) -> np.ndarray:
    scores = np.concatenate(list(stream_scores(scorer, plan, data, trained_with)))
    return scores[:, 0] if scores.shape[1] == 1 else scores


def stream_scores(
    scorer: Scorer, plan: Plan, data: Any, trained_with: Mapping[str, Any]
) -> Iterator[np.ndarray]:
    """A bad row is always an error here: skipping it would shift the scores after it."""
    if not isinstance(data, Data):
        kept = {
            key: trained_with[key]
            for key in ("columns", "decimal", "encoding")
            if key in trained_with
        }
        data = Data(data, **kept)
    data = dataclasses.replace(data, time=None, weight=None, max_bad_share=0.0)
    with Pipeline(depth=2) as pipeline:
        reader = ExampleReader(data, [] if data.is_in_memory else data.files(), plan, {}, pipeline)
        yield from map(scorer.scores, rebatch(reader.batches(), SCORING_BATCH))
