"""The Keras optimizers that treat each weight alone, and so can run on a piece of the tower.

Their arguments, defaults and slots are Keras's, so a snapshot goes on in one process as well.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Optimizer:
    learning_rate: float = 0.001
    weight_decay: float | None = None

    @property
    def first_slots(self) -> list[float]:
        """The value that each of a weight's slots starts with."""
        return []

    def apply(self, w: np.ndarray, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> None:
        """In place. `step` counts from 1."""
        if self.weight_decay:
            w -= w * self.weight_decay * self.learning_rate
        w -= self._decrement(g, slots, step)

    def _decrement(self, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> np.ndarray:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class SGD(Optimizer):
    learning_rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False

    @property
    def first_slots(self) -> list[float]:
        return [0.0] if self.momentum else []

    def _decrement(self, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> np.ndarray:
        if not slots:
            return g * self.learning_rate
        (velocity,) = slots
        velocity[:] = velocity * self.momentum - g * self.learning_rate
        return g * self.learning_rate - velocity * self.momentum if self.nesterov else -velocity


@dataclasses.dataclass(frozen=True)
class Adagrad(Optimizer):
    initial_accumulator_value: float = 0.1
    epsilon: float = 1e-7

    @property
    def first_slots(self) -> list[float]:
        return [self.initial_accumulator_value]

    def _decrement(self, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> np.ndarray:
        (squares,) = slots
        squares += g * g
        return self.learning_rate * g / np.sqrt(squares + self.epsilon)


@dataclasses.dataclass(frozen=True)
class RMSprop(Optimizer):
    rho: float = 0.9
    epsilon: float = 1e-7

    @property
    def first_slots(self) -> list[float]:
        return [0.0]

    def _decrement(self, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> np.ndarray:
        (squares,) = slots
        squares[:] = self.rho * squares + (1 - self.rho) * (g * g)
        return self.learning_rate * g / np.sqrt(squares + self.epsilon)


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    @property
    def first_slots(self) -> list[float]:
        return [0.0, 0.0]

    def _decrement(self, g: np.ndarray, slots: Sequence[np.ndarray], step: int) -> np.ndarray:
        mean, squares = slots
        mean += (g - mean) * (1 - self.beta_1)
        squares += (g * g - squares) * (1 - self.beta_2)
        first, second = 1 - np.array([self.beta_1, self.beta_2], np.float32) ** np.float32(step)
        rate = self.learning_rate * np.sqrt(second) / first
        return mean * rate / (np.sqrt(squares) + self.epsilon)


@dataclasses.dataclass(frozen=True)
class AdamW(Adam):
    weight_decay: float | None = 0.004


_BY_NAME = {kind.__name__.lower(): kind for kind in (SGD, Adagrad, RMSprop, Adam, AdamW)}


def find_optimizer(name: str, arguments: Mapping[str, Any]) -> Optimizer | None:
    """None if only Keras has it, or one of these arguments, such as `clipnorm`."""
    if not (kind := _BY_NAME.get(name.lower())):
        return None
    known = {field.name for field in dataclasses.fields(kind)}
    are_plain = all(isinstance(value, int | float) for value in arguments.values())
    return kind(**arguments) if are_plain and arguments.keys() <= known else None
