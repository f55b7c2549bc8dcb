"""The whole tower on shard 0, for an optimizer that only Keras has."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np

from monolith_ps.protocol.wire import require
from monolith_ps.shard.dense import DenseVariables
from monolith_ps.shard.tower_piece import Declaration


class KerasTower:
    """It does what a `TowerPiece` does."""

    def __init__(self, declared: Declaration, optimizer: keras.Optimizer):
        require(not declared.starts, "this optimizer needs the whole tower")
        variables = [
            keras.Variable(weight, dtype=weight.dtype.name, trainable=declared.trainable[n])
            for n, weight in declared.weights.items()
        ]
        self._dense = DenseVariables(variables, optimizer, declared.estimators)

    def weights(self) -> dict[str, np.ndarray]:
        return self._dense.weights()

    def state(self) -> dict[str, np.ndarray]:
        return self._dense.state()

    def load_state(self, saved: Mapping[str, np.ndarray]) -> None:
        shapes = {name: array.shape for name, array in saved.items()}
        require(shapes == self._dense.shapes(), "the saved tower has other shapes")
        self._dense.load_state(saved)

    def apply(self, gradients: np.ndarray, untrained: Sequence[np.ndarray], examples: int) -> None:
        trained = self._dense.trainable
        ends = np.cumsum([np.prod(variable.shape, dtype=int) for variable in trained], dtype=int)
        parts = zip(trained, np.split(gradients, ends), strict=False)
        self._dense.apply([part.reshape(v.shape).astype(v.dtype) for v, part in parts], examples)
        for variable, value in zip(self._dense.untrained, untrained, strict=True):
            variable.assign(value)
