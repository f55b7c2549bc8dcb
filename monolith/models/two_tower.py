"""Two towers, whose vectors are near where a user is likely to have an item next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
from keras import ops

from monolith_features.stateful.tower_features import ITEM_ROW, SHARED_ROW

RECENT, RECENT_MASK = "recent_items", "recent_items.mask"
_DROPOUT, _ITEM_DROPOUT, _ROW_DROPOUT = 0.3, 0.2, 0.2


class TwoTower(NamedTuple):
    """Each is a Keras 3 model from a dict of inputs to [examples, dim]. None is the built-in one.

    Args:
        user: Gets "recent_items", the item tower's vectors of the last 20 from the latest back,
            their "recent_items.mask", a "shared_row", and the features of the `users` file.
        item: Gets the item's own "item_row", and the features of the `items` file.
    """

    user: keras.Layer | None = None
    item: keras.Layer | None = None


class _Tower(keras.Layer):
    def __init__(self, dim: int, seed: int):
        super().__init__()
        self._dim, self._seed = dim, seed

    def _build_attributes(self, shapes: Mapping[str, Any]) -> None:
        self._names = sorted(shapes.keys() - {ITEM_ROW, SHARED_ROW, RECENT, RECENT_MASK})
        self._projections = {
            name: self._dense(keras.initializers.RandomNormal(stddev=0.02, seed=self._seed))
            for name in self._names
            if tuple(shapes[name][1:]) != (self._dim,)
        }

    def _attributes(self, inputs: Mapping[str, Any]) -> Any:
        """Their sum. Those that are no vectors of the tower's length are projected to that."""
        total = 0.0
        for name in self._names:
            value = inputs[name]
            if name in self._projections:
                flat = keras.layers.Flatten()(value)
                value = self._projections[name](ops.sign(flat) * ops.log1p(ops.abs(flat)))
            total += value
        return total

    def _dense(self, initializer: Any) -> keras.Layer:
        return keras.layers.Dense(self._dim, use_bias=False, kernel_initializer=initializer)


class ItemTower(_Tower):
    """The item's own row, plus its attributes. Training leaves the row out now and then, so that
    attributes alone can place an item that nobody has had yet."""

    def build(self, shapes: Mapping[str, Any]) -> None:
        self._build_attributes(shapes)
        if self._names:
            self._dropout = keras.layers.Dropout(_ROW_DROPOUT, (None, 1), seed=self._seed)

    def call(self, inputs: Mapping[str, Any], training: bool = False) -> Any:
        if not self._names:
            return inputs[ITEM_ROW]
        return self._dropout(inputs[ITEM_ROW], training=training) + self._attributes(inputs)


class UserTower(_Tower):
    """x + xW, where x sums the recent items with a learned weight by place, and attributes."""

    def build(self, shapes: Mapping[str, Any]) -> None:
        self._build_attributes(shapes)
        self._places = self.add_weight(shape=shapes[RECENT_MASK][1:], initializer="zeros")
        self._item_dropout = keras.layers.Dropout(_ITEM_DROPOUT, seed=self._seed + 1)
        self._dropout = keras.layers.Dropout(_DROPOUT, seed=self._seed + 2)
        self._turn = self._dense("zeros")

    def call(self, inputs: Mapping[str, Any], training: bool = False) -> Any:
        fading = 1 / ops.arange(1, self._places.shape[0] + 1, dtype=self.compute_dtype) ** 0.7
        kept = self._item_dropout(inputs[RECENT_MASK], training=training)
        weights = (0.9 * kept + 0.1 * inputs[RECENT_MASK]) * fading * ops.exp(5 * self._places)
        summed = ops.squeeze(ops.expand_dims(weights, 1) @ inputs[RECENT], 1)
        x = summed + 0.3 * (inputs[SHARED_ROW] + self._attributes(inputs))
        x = self._dropout(x, training=training)
        return x + self._turn(x)
