"""A shard's piece of the tower with its optimizer, in NumPy."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from monolith_ops import estimators
from monolith_ps.protocol.wire import require
from monolith_ps.shard.optimizers import Optimizer

# An optimizer makes a dozen passes over its weights, and so many stay in the cache.
_BLOCK = 1 << 15
_STEPS = "optimizer.0"


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What a worker says of the tower as it joins. shard.proto explains the fields."""

    weights: Mapping[int, np.ndarray]  # By the number of their variable, rising.
    trainable: Sequence[bool]
    estimators: Sequence[str]
    starts: Sequence[int]

    def estimator_of(self, variable: int) -> str | None:
        place = variable - (len(self.trainable) - len(self.estimators))
        return self.estimators[place] if place >= 0 else None

    @property
    def trained(self) -> list[np.ndarray]:
        return [weight for n, weight in self.weights.items() if self.trainable[n]]

    @property
    def untrained(self) -> list[np.ndarray]:
        return [weight for n, weight in self.weights.items() if not self.trainable[n]]


class TowerPiece:
    """Its state has the names that `DenseVariables` gives to the whole variables."""

    def __init__(self, declared: Declaration, optimizer: Optimizer):
        self._declared, self._optimizer = declared, optimizer
        self._weights = {n: np.array(weight) for n, weight in declared.weights.items()}
        stepped = [
            n for n in self._weights if declared.trainable[n] and not declared.estimator_of(n)
        ]
        sizes = [self._weights[n].size for n in stepped]
        # The weights that the optimizer steps, and then each of their slots.
        self._flat = np.array([0, *optimizer.first_slots], np.float32)[:, None].repeat(
            sum(sizes), 1
        )
        self._steps = np.zeros((), np.int64)
        self._slots: dict[int, np.ndarray] = {}
        for n, own in zip(stepped, np.split(self._flat, np.cumsum(sizes), axis=1), strict=False):
            own[0] = self._weights[n].ravel()
            self._weights[n], self._slots[n] = own[0].reshape(self._weights[n].shape), own[1:]

    def weights(self) -> dict[str, np.ndarray]:
        """They change with the next update."""
        given = self._declared.weights
        return {
            f"tower.{n}": w.astype(given[n].dtype, copy=False) for n, w in self._weights.items()
        }

    def state(self) -> dict[str, np.ndarray]:
        named = {name: array.copy() for name, _, array in self._named()}
        return named | {name: weight.copy() for name, weight in self.weights().items()}

    def load_state(self, saved: Mapping[str, np.ndarray]) -> None:
        """Of the whole tower, or of this piece."""
        for name, start, array in self._named():
            values = saved[name].ravel() if name in saved else np.empty(0)
            own = values if values.size == array.size else values[start : start + array.size]
            require(own.size == array.size, f"the saved tower's {name} has another shape")
            array[...] = own.reshape(array.shape)

    def apply(self, gradients: np.ndarray, untrained: Sequence[np.ndarray], examples: int) -> None:
        """`gradients` are flat, and `untrained` has the new values of the other variables."""
        self._steps += 1
        size, step = self._flat.shape[1], int(self._steps)
        for start in range(0, size, _BLOCK):
            weights, *slots = self._flat[:, start : start + _BLOCK]
            own = gradients[start : start + len(weights)].copy()  # The copy is aligned.
            self._optimizer.apply(weights, own, slots, step)
        values = iter(untrained)
        for n, weight in self._weights.items():
            if name := self._declared.estimator_of(n):
                estimators.update(name, weight, gradients[size : size + weight.size], examples)
                size += weight.size
            elif not self._declared.trainable[n]:
                weight[...] = next(values)

    def _named(self) -> Iterator[tuple[str, int, np.ndarray]]:
        """Each array, with where it begins in its variable."""
        declared = self._declared
        starts = dict(zip(self._weights, declared.starts, strict=False))
        for n, weight in self._weights.items():
            yield f"tower.{n}", starts.get(n, 0), weight
        yield _STEPS, 0, self._steps
        for n, slots in self._slots.items():
            first = 1 + len(slots) * sum(declared.trainable[:n])
            for number, slot in enumerate(slots, start=first):
                yield f"optimizer.{number}", starts.get(n, 0), slot.reshape(self._weights[n].shape)
