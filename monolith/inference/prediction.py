"""Scores rows with a saved model. It runs none of the code that defined the tower."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from monolith.data.examples import ExampleReader
from monolith.data.pipeline import Pipeline
from monolith.data.source import Data
from monolith.inference.large_model import MIN_HELD_BYTES, LargeModelScorer, weight_bytes
from monolith_base.files import Location
from monolith_features.plan import Plan
from monolith_ps.snapshot.description import ModelDescription
from monolith_ps.snapshot.reader import TOWER, Snapshot
from monolith_serving.replica.replica import Replica
from monolith_serving.scoring.description import schema_of
from monolith_serving.scoring.outputs import Outputs
from monolith_serving.scoring.scorer import Scorer
from monolith_serving.scoring.tower_graph import load_tower


def predict(directory: str | os.PathLike, data: Any) -> np.ndarray:
    """Scores `data` with the latest snapshot in `directory`, as `Trainer.predict` would."""
    return Predictor.load(Snapshot.require(Location(directory))).predict(data)


def load_scorer(snapshot: Snapshot) -> Scorer:
    """With all rows in memory."""
    replica, tower = Replica(snapshot.identity), load_tower(snapshot.read(TOWER))
    replica.load(snapshot)
    schema = schema_of(snapshot.state.model)
    return Scorer(schema, replica.tables, tower, lambda: replica.weights.arrays)


@dataclasses.dataclass(frozen=True)
class Predictor:
    plan: Plan
    scorer: Scorer | LargeModelScorer
    description: ModelDescription
    trained_with: Mapping[str, Any]  # The settings of its `Data`.

    @classmethod
    def load(cls, snapshot: Snapshot) -> "Predictor":
        model, is_large = snapshot.state.model, weight_bytes(snapshot) > MIN_HELD_BYTES
        scorer = LargeModelScorer(snapshot) if is_large else load_scorer(snapshot)
        return cls(Plan(schema_of(model)), scorer, model, snapshot.state.data)

    @functools.cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.description)

    def data_like_training(self, data: Any, *more_keys: str) -> Data:
        """A path or a frame takes the training data's settings. The order of rows is of no use."""
        if not isinstance(data, Data):
            kept = self.trained_with.keys() & {"columns", "decimal", "encoding", *more_keys}
            data = Data(data, **{key: self.trained_with[key] for key in kept})
        return dataclasses.replace(data, time=None)

    def predict(self, data: Any) -> np.ndarray:
        scores = np.concatenate(list(self.stream(data)))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def stream(self, data: Any) -> Iterator[np.ndarray]:
        """A bad row is always an error here: skipping it would shift the scores after it."""
        data = dataclasses.replace(self.data_like_training(data), weight=None, max_bad_share=0.0)
        with Pipeline(depth=2) as pipeline:
            files = [] if data.is_in_memory else data.files()
            batches = ExampleReader(data, files, self.plan, {}, pipeline).batches()
            for _, logits in self.scorer.scored(batches):
                yield self.outputs.scores(logits)
