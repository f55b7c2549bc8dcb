"""A user's vector, from the vectors of the user's last items and from any attributes."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from monolith_features.attributes import Attributes
from monolith_features.pooling import LOOKUP_SPEC, Lookup
from monolith_features.stateful import layouts
from monolith_features.stateful.records import State
from monolith_features.stateful.schema import StatefulSchema
from monolith_features.stateful.tower_features import TowerFeatures
from monolith_ops.tf.arrays import as_tensor, view
from monolith_ops.tf.calls import unchecked
from monolith_serving.retrieval.histories import Recent


class UserEncoder:
    """`graph` is `vectors(pooled, dense, recent, mask, weights)`. It asks for the `weights` anew at
    each call."""

    def __init__(
        self,
        schema: StatefulSchema,
        attributes: Attributes,
        graph: tf.types.experimental.PolymorphicFunction,
        weights: Callable[[], Sequence[tf.Tensor]],
    ):
        assert schema.recommend
        self._vectors = layouts.vectors(schema.recommend.dim)
        self._features = features = TowerFeatures(schema, "users", attributes)
        self._graph, self._weights = graph, weights

        def encode(rows: tf.Tensor, lookup: Lookup, *rest: tf.Tensor) -> tf.Tensor:
            return graph(features.pooling.forward(rows, lookup), *rest)

        specs = tf.TensorSpec([None]), LOOKUP_SPEC, *graph.input_signature[1:]
        self._encode = unchecked(tf.function(encode, autograph=False).get_concrete_function(*specs))

    def item_vectors(self, state: State, ids: np.ndarray) -> np.ndarray:
        return state.read(self._vectors, ids)["vector"]

    def encode(
        self, state: State, users: np.ndarray, recent: Recent
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their vectors, those of their last items, and whether anything is known of each."""
        items = np.zeros(recent.items.shape, self._vectors.dtype)["vector"]
        items[recent.mask] = self.item_vectors(state, recent.items[recent.mask])
        lookup, dense = self._features.prepare(users)
        rows = state.rows(layouts.TOWER_ROWS, view(lookup.ids))
        rest = map(as_tensor, (dense, items, recent.mask.astype(np.float32)))
        (vectors,) = self._encode(as_tensor(rows), lookup, *rest, list(self._weights()))
        return view(vectors), items[:, 0], recent.mask[:, 0] | self._features.has_any(users)
