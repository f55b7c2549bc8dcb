"""What stays the same from one of a model's `Recommender`s to the next."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monolith_features.attributes import Attributes
from monolith_features.plan import Plan
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import StatefulSchema
from monolith_serving.retrieval.blend import Blend
from monolith_serving.retrieval.recommender import Recommender, Score
from monolith_serving.retrieval.sources import Nearest
from monolith_serving.retrieval.user_encoder import UserEncoder
from monolith_serving.scoring.outputs import Outputs
from monolith_serving.scoring.scorer import Scorer
from monolith_serving.scoring.tower_graph import WeightTensors


class Retriever:
    """`weights` gives all of the model's arrays: the blend's, the user tower's, and then others."""

    def __init__(
        self,
        schema: StatefulSchema,
        attributes: Attributes,
        user_tower: Any,
        weights: Callable[[], Sequence[np.ndarray]],
        score: Score | None = None,
    ):
        self.schema = schema
        self._weights, self._score = weights, score
        own = slice(Blend.ARRAYS, Blend.ARRAYS + len(user_tower.input_signature[-1]))
        tensors = WeightTensors(own)
        self._encoder = UserEncoder(schema, attributes, user_tower, lambda: tensors.of(weights()))

    def over(self, read: Callable, nearest: Nearest, score: Score | None = None) -> Recommender:
        state, blend = State(self.schema.tables, read), Blend(self._weights()[: Blend.ARRAYS])
        return Recommender(self.schema, state, nearest, self._encoder, blend, score or self._score)


def score_by(plan: Plan, scorer: Scorer, outputs: Outputs) -> Score:
    return functools.partial(_first_scores, plan.for_scoring(), scorer, outputs)


def _first_scores(
    plan: Plan, scorer: Scorer, outputs: Outputs, columns: Mapping[str, pa.Array]
) -> np.ndarray:
    logits = [logits for _, logits in scorer.scored([plan.batch_of(columns)[0]])]
    return outputs.scores(np.concatenate(logits))[:, 0]
