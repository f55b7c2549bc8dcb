"""The dense part of a model that recommends: the blend's weights, the two towers and their loss."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from monolith.models.two_tower import RECENT, RECENT_MASK, ItemTower, TwoTower, UserTower
from monolith_base.errors import InputError
from monolith_features.pooling import LOOKUP_SPEC, Lookup, Pooling
from monolith_features.stateful.layouts import RECENT_ITEMS
from monolith_serving.retrieval import blend
from monolith_serving.scoring.tower_graph import export_tower

TEMPERATURE = 0.1
_NEVER = -1e4  # The logit of a negative that is no true one.


class Side(NamedTuple):
    """What `TowerFeatures` gives, and the rows of its lookup."""

    rows: Any
    lookup: Lookup
    dense: Any


class Contest(NamedTuple):
    """Each example's own item against negatives that all share. Items are given by their places
    among the distinct ones that the item tower gets."""

    recent: Any  # [examples, RECENT_ITEMS]
    mask: Any
    targets: Any
    negatives: Any
    log_q: Any  # For each item, the logarithm of its chance to be among the negatives.
    accidents: Any  # [(example, negative)] that the user has had.


class RetrievalTowers:
    def __init__(self, given: TwoTower, users: Pooling, items: Pooling, dim: int, seed: int):
        self._user = given.user or UserTower(dim, seed)
        self._item = given.item or ItemTower(dim, seed)
        self.is_built_in = given == TwoTower()
        self._users, self._items, self._dim = users, items, dim
        self._recent_specs = [tf.TensorSpec([None, RECENT_ITEMS, *rest]) for rest in ([dim], [])]
        self._build()
        self._blend = [keras.Variable(weight) for weight in blend.first_weights(seed)]
        self._tower_variables = list(
            {id(v): v for v in self._user.variables + self._item.variables}.values()
        )
        self.variables = self._blend + self._tower_variables
        numbers = tf.TensorSpec([None], tf.int64)
        matrix = tf.TensorSpec([None, None], tf.int64)
        sides = (Side(tf.TensorSpec([None]), LOOKUP_SPEC, _specs(p)[1]) for p in (users, items))
        places = tf.TensorSpec([None, RECENT_ITEMS], tf.int64), self._recent_specs[1]
        contest = Contest(*places, numbers, numbers, tf.TensorSpec([None]), matrix)
        self.gradients = tf.function(
            self._gradients, input_signature=[*sides, contest], autograph=not self.is_built_in
        )

    @functools.cached_property
    def user_graph(self) -> Any:
        """For `UserEncoder`."""
        variables = self._user.variables

        def vectors(pooled: Any, dense: Any, recent: Any, mask: Any, weights: list) -> tf.Tensor:
            with keras.StatelessScope(state_mapping=list(zip(variables, weights, strict=True))):
                return self._user_vectors(pooled, dense, recent, mask, training=False)

        weights = [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]
        signature = [*_specs(self._users), *self._recent_specs, weights]
        return tf.function(vectors, input_signature=signature, autograph=not self.is_built_in)

    @functools.cached_property
    def exported(self) -> bytes:
        return export_tower(self.user_graph, [])

    def load_weights(self, weights: Sequence[np.ndarray]) -> None:
        for variable, weight in zip(self.variables, weights, strict=True):
            variable.assign(weight)

    def _gradients(self, users: Side, items: Side, contest: Contest) -> tuple:
        """Of the users' rows, the items' rows and the towers' weights, and then the items' vectors.
        As in the other step, rows get the gradient of the summed loss, and weights of the mean."""
        for_users = self._users.forward(users.rows, users.lookup)
        for_items = self._items.forward(items.rows, items.lookup)
        with tf.GradientTape() as tape:
            tape.watch([for_users, for_items])
            vectors = self._item_vectors(for_items, items.dense, training=True)
            recent = tf.gather(vectors, contest.recent) * contest.mask[..., None]
            queries = self._user_vectors(for_users, users.dense, recent, contest.mask, True)
            loss = _sampled_softmax(queries / TEMPERATURE, vectors, contest)
        sources = [for_users, for_items, *(v.value for v in self._tower_variables if v.trainable)]
        of_users, of_items, *sums = map(
            tf.convert_to_tensor, tape.gradient(loss, sources, unconnected_gradients="zero")
        )
        count = tf.cast(tf.maximum(tf.size(contest.targets), 1), tf.float32)
        return (
            self._users.backward(of_users, users.lookup),
            self._items.backward(of_items, items.lookup),
            [gradient / count for gradient in sums],
            self._item_vectors(for_items, items.dense, training=False),
        )

    def _user_vectors(self, pooled: Any, dense: Any, recent: Any, mask: Any, training: bool) -> Any:
        inputs = self._users.tower_inputs(pooled, dense) | {RECENT: recent, RECENT_MASK: mask}
        return self._call("user", self._user, inputs, training)

    def _item_vectors(self, pooled: Any, dense: Any, training: bool) -> tf.Tensor:
        return self._call("item", self._item, self._items.tower_inputs(pooled, dense), training)

    def _call(self, side: str, model: keras.Layer, inputs: dict, training: bool) -> tf.Tensor:
        declared = getattr(model, "input", None)  # A functional model takes no others.
        try:
            own = {key: inputs[key] for key in declared} if isinstance(declared, dict) else inputs
            output = model(own, training=training)
        except KeyError as error:
            cause = f"the {side} tower asks for an input that is not among {list(inputs)}: {error}"
            raise InputError(cause) from None
        except ValueError as error:
            cause = f"the {side} tower does not fit its inputs, whose dim is {self._dim}: {error}"
            raise InputError(cause) from None
        if not (tf.is_tensor(output) and output.shape.is_compatible_with([None, self._dim])):
            given = output.shape if tf.is_tensor(output) else type(output).__name__
            raise InputError(f"the {side} tower must give vectors of {self._dim}, got {given}")
        return tf.math.l2_normalize(tf.cast(output, tf.float32), axis=1, epsilon=1e-6)

    def _build(self) -> None:
        def zeros(specs: list[tf.TensorSpec]) -> list[tf.Tensor]:
            return [tf.zeros([2, *spec.shape[1:]]) for spec in specs]

        pooled, dense = zeros(_specs(self._items))
        self._item_vectors(pooled, dense, training=False)
        pooled, dense, recent, mask = zeros(_specs(self._users) + self._recent_specs)
        self._user_vectors(pooled, dense, recent, mask, training=False)


def _specs(pooling: Pooling) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, width]) for width in (pooling.width, sum(pooling.dense_dims))]


def _sampled_softmax(queries: tf.Tensor, vectors: tf.Tensor, contest: Contest) -> tf.Tensor:
    """Without the logQ correction, popular items would be punished for being drawn often."""
    own = tf.reduce_sum(queries * tf.gather(vectors, contest.targets), axis=1)
    own -= tf.gather(contest.log_q, contest.targets)
    others = tf.matmul(queries, tf.gather(vectors, contest.negatives), transpose_b=True)
    others -= tf.gather(contest.log_q, contest.negatives)
    never = tf.fill(tf.shape(contest.accidents)[:1], _NEVER)
    others = tf.tensor_scatter_nd_add(others, contest.accidents, never)
    logits = tf.concat([own[:, None], others], axis=1)
    return tf.reduce_sum(
        tf.nn.sparse_softmax_cross_entropy_with_logits(tf.zeros_like(contest.targets), logits)
    )
