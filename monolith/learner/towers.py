"""A model's dense weights: those that find items, and those of the label's tower."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from monolith.learner.compatibility import another_model
from monolith.learner.options import TrainOptions
from monolith.learner.retrieval.training import RetrievalTraining
from monolith.models.two_tower import TwoTower
from monolith.tower.losses import Losses
from monolith.tower.tower import Tower
from monolith_features.attributes import Attributes, AttributeTable
from monolith_features.label import Label
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema
from monolith_features.stateful.layouts import VECTORS_NAME
from monolith_features.stateful.schema import recommending
from monolith_ps.snapshot.description import TowerDescription
from monolith_ps.snapshot.reader import ATTRIBUTES, TOWER, USER_TOWER, Snapshot


class Towers:
    """It has a `ranking` tower, `retrieval`, or both."""

    def __init__(
        self,
        schema: Schema,
        attributes: Attributes,
        model: keras.Layer | None,
        two_towers: TwoTower,
        tasks: Mapping[str, Label],
        losses: Losses,
        options: TrainOptions,
    ):
        own, calibrate = recommending(schema), bool(options.calibrate)
        self.ranking = Tower(model, Pooling(schema), tasks, calibrate, losses) if tasks else None
        self.retrieval = (
            RetrievalTraining(own, attributes, two_towers, options.seed) if own else None
        )
        self._items = attributes.get("items")
        self._first = self.retrieval.towers.variables if self.retrieval else []
        self.variables = self._first + (self.ranking.variables if self.ranking else [])
        self.estimators = list(self.ranking.estimators) if self.ranking else []

    @property
    def is_announcing(self) -> bool:
        return bool(self.retrieval and not self.retrieval.has_announced)

    def describe_ranking(self) -> TowerDescription:
        if not self.ranking:
            return _described(TwoTower.__name__, [])
        return _described(type(self.ranking.model).__name__, self.ranking.variables)

    def describe_retrieval(self) -> TowerDescription | None:
        if not self.retrieval:
            return None
        is_built_in = self.retrieval.towers.is_built_in
        return _described(TwoTower.__name__ if is_built_in else "own", self._first)

    def export(self) -> dict[str, bytes]:
        """By the name of their part of a snapshot."""
        parts = {TOWER: self.ranking.export()} if self.ranking else {}
        return parts | ({USER_TOWER: self.retrieval.towers.exported} if self.retrieval else {})

    def load_weights(self, weights: Sequence[np.ndarray]) -> None:
        if self.retrieval:
            self.retrieval.towers.load_weights(weights[: len(self._first)])
        if self.ranking:
            self.ranking.load_weights(weights[len(self._first) :])

    def restore(self, snapshot: Snapshot, weights: Sequence[np.ndarray]) -> None:
        self.load_weights(weights)
        # Its code may have changed.
        if self.ranking and not self.ranking.computes_as(snapshot.read(TOWER)):
            cause = "the job's tower gives other logits than the saved one from the same weights"
            raise another_model(snapshot, cause)
        if self.retrieval:
            self.retrieval.load_index(snapshot.pages_of(VECTORS_NAME))
            self.retrieval.announce(self._announced_in(snapshot))

    def _announced_in(self, snapshot: Snapshot) -> np.ndarray | None:
        """The items that are, or None if there is nothing to announce."""
        if not self._items or snapshot.state.is_announcing:
            return np.empty(0, np.int64)
        saved = snapshot.read(ATTRIBUTES["items"])
        return None if saved == self._items.encoded else AttributeTable.decode(saved).ids


def _described(name: str, variables: Sequence[keras.Variable]) -> TowerDescription:
    return TowerDescription(class_name=name, weight_shapes=[list(v.shape) for v in variables])
