"""A user's Keras model, as the dense part of the step."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from monolith.models.built_in import BuiltIn
from monolith.tower.calibrator import Calibrator
from monolith.tower.keras_checks import warn_of_probabilities, warn_of_unused_settings
from monolith.tower.losses import Losses, Objective
from monolith.tower.probe import give_same_logits
from monolith.tower.scaler import Scaler
from monolith_base.errors import InputError
from monolith_features.label import Label
from monolith_features.pooling import Pooling
from monolith_ops import estimators
from monolith_serving.scoring.tower_graph import TowerGraph, export_tower, load_tower


class Forward(NamedTuple):
    """`logits` are standard ones, as `Objective` takes them. The rest is the calibrator's."""

    logits: tf.Tensor
    terms: tf.Tensor = None
    correction: tf.Tensor = None


class Tower:
    """`model` takes a dict of pooled features. It gives logits as [examples, tasks], as [examples]
    for one task, or as a dict by task. A regression's logit is its prediction.

    With `calibrate`, a `Calibrator` follows the model. A built-in model also gets a `Scaler`, and
    its parts are calibrated one by one. A user's model is taken as a whole.
    """

    def __init__(
        self,
        model: keras.Layer,
        pooling: Pooling,
        tasks: Mapping[str, Label],
        calibrate: bool,
        losses: Losses = None,
    ):
        if not isinstance(model, keras.Layer):
            raise TypeError(f"a tower must be a Keras 3 model, got {type(model).__name__}")
        self.model = model
        self.objective = Objective(tasks, losses)
        # AutoGraph takes seconds, and only a user's code can need it.
        self.needs_autograph = bool(losses) or type(model).__module__.split(".")[0] != "monolith"
        self.pooling = pooling
        self._exported = b""
        self.tasks, dims = list(tasks), pooling.dense_dims
        dense_count = sum(dims)
        self._input_specs = [tf.TensorSpec([None, n]) for n in (pooling.width, dense_count)]
        by_part = calibrate and isinstance(model, BuiltIn)
        first_order = (k for k, s in pooling.shapes.items() if k.endswith(".linear") and s == (1,))
        self._first_order = list(first_order) if by_part else []
        self.scaler = Scaler(dims) if by_part and dims else None
        dense_terms = dense_count + dims.count(1) if self.scaler else 0
        self.calibrator = (
            Calibrator(len(tasks), len(self._first_order), dense_terms) if calibrate else None
        )
        parts = {estimators.MOMENTS: self.scaler, estimators.NEWTON: self.calibrator}
        self.estimators = {name: part.state for name, part in parts.items() if part}
        # One call builds the model, and shows at once if it does not fit.
        try:
            self._build(tf.zeros([2, pooling.width]), tf.zeros([2, dense_count]))
        except KeyError as error:
            raise InputError(
                f"the tower asks for an input that is not among {list(pooling.shapes)}: {error}"
            ) from None
        # Tracing builds the layers that only training uses, and runs none.
        for_training = tf.function(
            lambda *given: self._model_logits(pooling.tower_inputs(*given), training=True),
            autograph=self.needs_autograph,
        )
        traced = for_training.get_concrete_function(*self._input_specs)
        warn_of_unused_settings(model)
        if not any(label.regression for label in tasks.values()):
            warn_of_probabilities(traced.outputs[0])

    @property
    def variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.estimators.values()]

    @property
    def supports_xla(self) -> bool:
        return all(layer.supports_jit for layer in self.model._flatten_layers())

    def load_weights(self, weights: Sequence[np.ndarray]) -> None:
        for variable, weight in zip(self.variables, weights, strict=True):
            variable.assign(weight)
        self._refresh_statistics()

    def computes_as(self, exported: bytes) -> bool:
        """Whether that tower gives the same logits from this one's weights."""
        words = [word for layer in self._lookups for word in layer.get_vocabulary()]
        numbers = [float(word) for word in words if not isinstance(word, str)]
        weights = [tf.convert_to_tensor(variable) for variable in self.variables]
        return give_same_logits(load_tower(exported), self.graph, weights, numbers)

    def logits(self, pooled: tf.Tensor, dense: tf.Tensor, training: bool) -> tf.Tensor:
        return self.objective.in_label_units(self.forward(pooled, dense, training).logits)

    def forward(
        self, pooled: tf.Tensor, dense: tf.Tensor, training: bool, first_logits: Any = None
    ) -> Forward:
        dense_terms = None
        if self.scaler:
            dense, dense_terms = self.scaler.scale(dense)
        inputs = self.pooling.tower_inputs(pooled, dense)
        logits = self._model_logits(inputs, training)
        if not self.calibrator:
            return Forward(logits)
        terms = self.calibrator.terms(logits, [inputs[k] for k in self._first_order], dense_terms)
        correction = tf.stop_gradient(self.calibrator.correction(terms, first_logits))
        return Forward(logits + correction, terms, correction)

    @functools.cached_property
    def graph(self) -> TowerGraph:
        """The model for scoring, with its weights as an argument."""
        variables = self.variables

        def logits(pooled: tf.Tensor, dense: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
            with keras.StatelessScope(state_mapping=list(zip(variables, weights, strict=True))):
                return self.logits(pooled, dense, training=False)

        weights = [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]
        signature = [*self._input_specs, weights]
        return tf.function(logits, input_signature=signature, autograph=self.needs_autograph)

    def export(self) -> bytes:
        """The same bytes at each call."""
        if not self._exported:
            tables = [layer.lookup_table for layer in self._lookups]
            try:
                self._exported = export_tower(self.graph, tables)
            except (AssertionError, ValueError) as error:
                cause = str(error).partition("\n")[0]
                raise InputError(f"the tower cannot be saved as a graph: {cause}") from None
        return self._exported

    def _model_logits(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        # A functional model declares its inputs, and takes no others.
        declared = getattr(self.model, "input", None)
        if isinstance(declared, dict):
            inputs = {key: inputs[key] for key in declared}
        return self._as_matrix(self.model(inputs, training=training))

    def _build(self, pooled: tf.Tensor, dense: tf.Tensor) -> None:
        try:
            self.logits(pooled, dense, training=False)
        except TypeError:
            # Keras builds in a scratch graph, where a Normalization leaves its copies.
            self._refresh_statistics()
            self.logits(pooled, dense, training=False)

    def _refresh_statistics(self) -> None:
        for layer in self.model._flatten_layers():
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()  # It computes with copies of its weights.

    @property
    def _lookups(self) -> list[keras.Layer]:
        kinds = keras.layers.IntegerLookup, keras.layers.StringLookup
        return [layer for layer in self.model._flatten_layers() if isinstance(layer, kinds)]

    def _as_matrix(self, output: Any) -> tf.Tensor:
        if isinstance(output, Mapping) and output.keys() == set(self.tasks):
            output = tf.concat([tf.reshape(output[task], [-1, 1]) for task in self.tasks], axis=1)
        if tf.is_tensor(output) and output.shape.rank == 1:
            output = output[:, None]
        if not tf.is_tensor(output) or not output.shape.is_compatible_with([None, len(self.tasks)]):
            given = output.shape if tf.is_tensor(output) else type(output).__name__
            raise InputError(f"the tower must give a logit for each of {self.tasks}, got {given}")
        return tf.cast(output, tf.float32)
