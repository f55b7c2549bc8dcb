"""Where the training step gets rows and leaves gradients."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from monolith_ops.table_set import TableSet


class Store(Protocol):
    """Both methods run inside the step's graph. `TableSet` explains the tensors."""

    def pull(
        self, ids: tf.Tensor, splits: tf.Tensor, counts: tf.Tensor, time: tf.Tensor, step: tf.Tensor
    ) -> tf.Tensor: ...

    def push(
        self,
        ids: tf.Tensor,
        splits: tf.Tensor,
        row_gradients: tf.Tensor,
        dense_gradients: Sequence[tf.Tensor],
    ) -> None: ...


class Shard:
    """A store in this process: tables, dense variables, and a Keras optimizer for those."""

    def __init__(
        self, tables: TableSet, variables: Sequence[keras.Variable], optimizer: keras.Optimizer
    ):
        self.tables = tables
        self._variables = list(variables)
        self._trainable = [variable for variable in variables if variable.trainable]
        self._optimizer = optimizer
        if self._trainable:
            optimizer.build(self._trainable)
        # An optimizer is dozens of tiny ops, which XLA makes a few.
        self._apply = tf.function(self._apply_dense, jit_compile=True, autograph=False)

    def pull(
        self, ids: tf.Tensor, splits: tf.Tensor, counts: tf.Tensor, time: tf.Tensor, step: tf.Tensor
    ) -> tf.Tensor:
        return self.tables.read_or_admit(ids, splits, counts, time, step)

    def push(
        self,
        ids: tf.Tensor,
        splits: tf.Tensor,
        row_gradients: tf.Tensor,
        dense_gradients: Sequence[tf.Tensor],
    ) -> None:
        self.tables.update(ids, splits, row_gradients)
        if self._trainable:
            self._apply(dense_gradients)

    def weights(self) -> dict[str, np.ndarray]:
        """What serving needs."""
        return {f"tower.{i}": variable.numpy() for i, variable in enumerate(self._variables)}

    def dense_state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._named_variables().items()}

    def load_dense_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._named_variables().items():
            variable.assign(state[name])

    def _apply_dense(self, gradients: Sequence[tf.Tensor]) -> None:
        self._optimizer.apply(gradients, self._trainable)

    def _named_variables(self) -> dict[str, keras.Variable]:
        # By position, since Keras's own names depend on what else the process has built. The
        # learning rate is left out, so that a job can change it.
        state = [v for v in self._optimizer.variables if v.name != "learning_rate"]
        return {
            f"{owner}.{i}": variable
            for owner, variables in (("tower", self._variables), ("optimizer", state))
            for i, variable in enumerate(variables)
        }
