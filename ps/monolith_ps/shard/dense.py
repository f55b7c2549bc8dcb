"""The tower's variables and their optimizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from monolith_ops.tf.library import ops


class DenseVariables:
    """`estimators` name the updates of the last variables, which the optimizer leaves alone."""

    def __init__(
        self,
        variables: Sequence[keras.Variable],
        optimizer: keras.Optimizer,
        estimators: Sequence[str] = (),
    ):
        self.estimators = list(estimators)
        self.variables = list(variables)
        self.trainable = [variable for variable in variables if variable.trainable]
        self.untrained = [variable for variable in variables if not variable.trainable]
        self._optimizer = optimizer
        self._optimized = self.trainable[: len(self.trainable) - len(estimators)]
        if self._optimized:
            optimizer.build(self._optimized)
        # An optimizer is dozens of tiny ops, which XLA makes a few.
        self._compiled = tf.function(
            lambda gradients, examples: self._optimize(gradients), jit_compile=True, autograph=False
        )
        self._graph = tf.function(self._apply, autograph=False)
        self._gathered: list[tf.Variable] = []

    @property
    def accumulates(self) -> bool:
        return bool(self._gathered)

    def apply(self, gradients: Sequence[Any], examples: Any) -> None:
        """One for each of `trainable`, as a mean over this many examples."""
        run = self._graph if tf.executing_eagerly() else self._apply
        run(gradients, tf.cast(examples, tf.float32))

    def accumulate(self, examples: int) -> None:
        """In graphs that are traced from now on, the optimizer waits for gradients of so many."""
        sums = [tf.Variable(tf.zeros_like(variable)) for variable in self._optimized]
        count = tf.Variable(0.0)
        self._gathered = [*sums, count]

        def optimize_and_clear() -> None:
            self._optimize([total / count for total in sums])
            self._clear_gathered()

        def add(gradients: Sequence[tf.Tensor], more: tf.Tensor) -> None:
            for total, gradient in zip(sums, gradients, strict=True):
                total.assign_add(tf.math.multiply_no_nan(gradient, more))
            tf.cond(count.assign_add(more) >= examples, optimize_and_clear, lambda: None)

        self._compiled = tf.function(add, jit_compile=True, autograph=False)
        self._graph = tf.function(self._apply, autograph=False)

    def weights(self) -> dict[str, np.ndarray]:
        """What serving needs."""
        return {f"tower.{i}": variable.numpy() for i, variable in enumerate(self.variables)}

    def state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._named().items()}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the arrays of `state`."""
        return {name: tuple(variable.shape) for name, variable in self._named().items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._named().items():
            variable.assign(state[name])
        self._clear_gathered()

    def _clear_gathered(self) -> None:
        for total in self._gathered:
            total.assign(tf.zeros_like(total))

    def _apply(self, gradients: Sequence[tf.Tensor], examples: tf.Tensor) -> None:
        if count := len(self._optimized):
            self._compiled(gradients[:count], examples)
        estimated = zip(self.estimators, self.trainable[count:], gradients[count:], strict=True)
        for name, variable, statistics in estimated:
            variable.assign(ops.monolith_estimate(variable.value, statistics, examples, name))

    def _optimize(self, gradients: Sequence[tf.Tensor]) -> None:
        self._optimizer.apply(gradients, self._optimized)

    def _named(self) -> dict[str, keras.Variable]:
        # By position, since Keras's own names depend on what else the process has built. The
        # learning rate is left out, so that a job can change it.
        state = [v for v in self._optimizer.variables if v.name != "learning_rate"]
        return {
            f"{owner}.{i}": variable
            for owner, variables in (("tower", self.variables), ("optimizer", state))
            for i, variable in enumerate(variables)
        }
