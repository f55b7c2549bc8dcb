"""Embedding tables as a Keras layer."""

import itertools
from collections.abc import Mapping, MutableMapping
from typing import Any, Literal, Self

import keras
import numpy as np
import tensorflow as tf

from monolith.step_variable import StepVariable
from monolith_base.errors import suggestion
from monolith_features import raw
from monolith_features.feature import Feature
from monolith_features.plan import Plan
from monolith_features.pooling import Lookup, Pooling
from monolith_features.schema import Schema, Tables
from monolith_ops.clock import Clock
from monolith_ops.id_mappings import FIRST_ID_MAPPING, ID_MAPPING
from monolith_ops.table_set import TableSet, TableStats
from monolith_ops.tf.table_ops import TableOps

# Saved rows of version 1 and 2 differ in this alone.
_SAVED_MAPPINGS = (FIRST_ID_MAPPING, ID_MAPPING)


@keras.saving.register_keras_serializable("monolith")
class Embeddings(keras.Layer):
    """From a dict of raw columns to a dict of pooled vectors, with a row for every id.

    A column is [examples], or a dense or ragged [examples, values], of text or numbers. With
    `training=True` the layer admits ids, and its rows' own optimizers run when gradients flow back
    through it. `model.save`, `save_weights` and `get_weights` include the rows.

    Args:
        features, tables: As for `Trainer`.
        time: The input with event times, in seconds since 1970. A table with a ttl needs it.
        loss_reduction: What the loss does over examples. Rows learn from the sum, so for Keras's
            usual "mean" their gradients are multiplied by the batch size.
        seed: For new rows and admission draws.
        id_mapping: How values become ids. Weights that are loaded bring their own.

    >>> from monolith import Table
    >>> layer = Embeddings({"user": Feature(), "tags": Feature(split="|")}, Table(4))
    >>> layer({"user": tf.constant([7, 8]), "tags": tf.constant(["a|b", ""])})["tags"].shape
    TensorShape([2, 4])
    """

    def __init__(
        self,
        features: Mapping[str, Feature],
        tables: Tables = None,
        *,
        time: str | None = None,
        loss_reduction: Literal["mean", "sum"] = "mean",
        seed: int = 0,
        id_mapping: str = ID_MAPPING,
        **kwargs: Any,
    ):
        super().__init__(**kwargs | {"autocast": False})
        if loss_reduction not in ("mean", "sum"):
            raise ValueError(f"loss_reduction must be 'mean' or 'sum', got {loss_reduction!r}")
        self.supports_jit = False
        self._time, self._loss_reduction, self._seed = time, loss_reduction, seed
        self._schema = Schema(features, tables, id_mapping)
        if any(feature.has_memory for feature in self._schema.features.values()):
            raise ValueError("a `history` or a `count` needs a `Trainer`, which keeps its state")
        self._shortest_ttl = min((t.ttl for t in self._schema.tables.values() if t.ttl), default=0)
        if self._shortest_ttl and not time:
            raise ValueError("a table has a ttl, so `time` must name the input with event times")
        self._plan = Plan(self._schema)
        self._pooling = Pooling(self._schema)
        self._tables = TableSet(self._schema.tables, seed)
        self._table_ops = TableOps(self._tables)
        self._clock = Clock()
        # Keras asks only for the gradients of weights. This one's brings the backward pass here.
        self._anchor = self.add_weight(shape=(), initializer="zeros", name="anchor", autocast=False)
        self._step = StepVariable(self.save_own_variables, self.load_own_variables)
        self._is_traced = False
        self.built = True

    def call(self, inputs: Mapping[str, Any], training: bool = False) -> dict[str, tf.Tensor]:
        self._is_traced |= not tf.executing_eagerly()
        columns = raw.from_tensors({name: _column(inputs, name) for name in self._plan.columns})
        *sparse, dense, problems = self._plan.transform(columns)
        tf.debugging.Assert(tf.size(problems) == 0, [self._plan.describe_first(problems)])
        lookup = self._pooling.dedup(*sparse)
        if training and self.trainable:
            pooled = self._pool_and_learn(lookup, self._advance_clock(inputs))
        else:
            pooled = self._pooling.forward(self._table_ops.read(lookup.ids, lookup.splits), lookup)
        outputs = self._pooling.tower_inputs(pooled, dense)
        return {key: tf.cast(output, self.compute_dtype) for key, output in outputs.items()}

    def stats(self) -> dict[str, TableStats]:
        """Each table's `rows`, `bytes` and counts."""
        return self._tables.stats()

    def compute_output_spec(
        self, inputs: Any, training: bool = False
    ) -> dict[str, keras.KerasTensor]:
        return {
            key: keras.KerasTensor((None, *shape), self.compute_dtype)
            for key, shape in self._pooling.shapes.items()
        }

    def get_config(self) -> dict[str, Any]:
        own = {"time": self._time, "loss_reduction": self._loss_reduction, "seed": self._seed}
        return super().get_config() | own | {"schema": self._schema.to_plain()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        schema = Schema.from_plain(config.pop("schema"))
        return cls(schema.features, schema.tables, id_mapping=schema.id_mapping, **config)

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        store["version"] = np.int64(_SAVED_MAPPINGS.index(self._schema.id_mapping) + 1)
        store["step"] = self._step.value.numpy()
        store["clock"] = np.frombuffer(self._clock.model_dump_json().encode(), np.uint8)
        for number, chunk in enumerate(self._tables.chunks()):
            store[f"rows_{number}"] = np.frombuffer(chunk, np.uint8)

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        if (version := int(np.asarray(store["version"]))) > len(_SAVED_MAPPINGS):
            raise ValueError(f"the rows were saved in format version {version}: upgrade Monolith")
        self._use_mapping(_SAVED_MAPPINGS[version - 1])
        self._step.value.assign(np.asarray(store["step"]))
        self._clock = Clock.model_validate_json(np.asarray(store["clock"]).tobytes())
        keys = set(store.keys())
        names = itertools.takewhile(keys.__contains__, map("rows_{}".format, itertools.count()))
        self._tables.load(np.asarray(store[name]).tobytes() for name in names)

    def _use_mapping(self, name: str) -> None:
        if name == self._schema.id_mapping:
            return
        if self._is_traced:
            raise ValueError(
                f"these rows have ids of {name}, and the model has already run with another "
                f"mapping. Load them into a new model, or give the layer id_mapping={name!r}"
            )
        self._schema = Schema(self._schema.features, self._schema.tables, name)
        self._plan = Plan(self._schema)

    def _pool_and_learn(self, lookup: Lookup, time: Any) -> tf.Tensor:
        step = self._step.value.assign_add(1)[None]
        rows = self._table_ops.read_or_admit(lookup.ids, lookup.splits, lookup.counts, time, step)
        pooled = self._pooling.forward(rows, lookup)

        def update_rows(gradients: tf.Tensor) -> tf.Tensor:
            row_gradients = self._pooling.backward(tf.convert_to_tensor(gradients), lookup)
            if self._loss_reduction == "mean":
                row_gradients *= tf.cast(tf.shape(gradients)[0], tf.float32)
            self._table_ops.update(lookup.ids, lookup.splits, row_gradients)
            return tf.zeros([])

        learning = tf.custom_gradient(lambda anchor: (tf.identity(pooled), update_rows))
        return learning(tf.convert_to_tensor(self._anchor))

    def _advance_clock(self, inputs: Mapping[str, Any]) -> Any:
        if not self._time:
            return ()

        def advance(times: np.ndarray) -> np.ndarray:
            now = self._clock.advance(times.ravel().astype(float), self._shortest_ttl)
            if self._shortest_ttl and self._clock.take_scan(self._shortest_ttl):
                self._tables.expire(self._clock.now)
            return np.array([now])

        return tf.py_function(lambda t: advance(t.numpy()), [_column(inputs, self._time)], tf.int64)


def _column(inputs: Mapping[str, Any], name: str) -> Any:
    if name not in inputs:
        raise ValueError(f"there is no input {name!r}; {suggestion(name, inputs)}")
    return inputs[name]
