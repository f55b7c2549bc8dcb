"""The tower's variables and their optimizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


class DenseVariables:
    def __init__(self, variables: Sequence[keras.Variable], optimizer: keras.Optimizer):
        self.variables = list(variables)
        self.trainable = [variable for variable in variables if variable.trainable]
        self.untrained = [variable for variable in variables if not variable.trainable]
        self._optimizer = optimizer
        if self.trainable:
            optimizer.build(self.trainable)
        # An optimizer is dozens of tiny ops, which XLA makes a few.
        self._compiled = tf.function(self._apply, jit_compile=True, autograph=False)

    def apply(self, gradients: Sequence[Any]) -> None:
        if self.trainable:
            self._compiled(gradients)

    def weights(self) -> dict[str, np.ndarray]:
        """What serving needs."""
        return {f"tower.{i}": variable.numpy() for i, variable in enumerate(self.variables)}

    def state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._named().items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._named().items():
            variable.assign(state[name])

    def _apply(self, gradients: Sequence[tf.Tensor]) -> None:
        self._optimizer.apply(gradients, self.trainable)

    def _named(self) -> dict[str, keras.Variable]:
        # By position, since Keras's own names depend on what else the process has built. The
        # learning rate is left out, so that a job can change it.
        state = [v for v in self._optimizer.variables if v.name != "learning_rate"]
        return {
            f"{owner}.{i}": variable
            for owner, variables in (("tower", self.variables), ("optimizer", state))
            for i, variable in enumerate(variables)
        }
