"""DeepFM (Guo et al. 2017)."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from monolith_ops.table_spec import Segment, Table


@keras.saving.register_keras_serializable("monolith")
class DeepFM(keras.Model):
    """logit = Σ w[i] + Σ <v[i], v[j]> over all pairs of features + MLP(all v, dense features)

    `v` is a feature's vector, and `w` the "linear" segment of the same row: use `DeepFM.table`.
    Only vectors of one length interact. Sequences go to the MLP alone.

    Args:
        hidden: The widths of the MLP's layers.
        tasks: The number of logits. Each has its own last layer, and its own share of both sums.
        seed: For the first weights.
    """

    def __init__(
        self, hidden: Sequence[int] = (64, 32), tasks: int = 1, seed: int = 0, **kwargs: Any
    ):
        super().__init__(**kwargs)
        if not isinstance(hidden, Sequence) or not all(
            isinstance(n, int) and n > 0 for n in hidden
        ):
            raise ValueError(f"hidden must be a list of positive whole numbers, got {hidden!r}")
        self.hidden, self.tasks, self.seed = list(hidden), tasks, seed
        self.mlp = [
            keras.layers.Dense(
                width,
                activation="relu" if depth < len(hidden) else None,
                kernel_initializer=keras.initializers.GlorotUniform(seed + depth),
            )
            for depth, width in enumerate([*hidden, tasks])
        ]
        self.shares = self.add_weight(shape=(tasks,), initializer="ones", trainable=tasks > 1)

    @staticmethod
    def table(dim: int = 8, **settings: Any) -> Table:
        """A `Table` whose rows also hold the first-order weight."""
        segments = {"linear": Segment(1), **settings.pop("segments", {})}
        return Table(dim, segments=segments, **settings)

    def call(self, inputs: Mapping[str, Any]) -> Any:
        fields: dict[int, list] = collections.defaultdict(list)
        linear, others = [], []
        for name, value in sorted(inputs.items()):
            if len(value.shape) > 2 or name.endswith(".mask"):
                others.append(ops.reshape(value, (-1, math.prod(value.shape[1:]))))
            elif name.endswith(".linear"):
                linear.append(value)
            else:
                (fields[value.shape[1]] if value.shape[1] > 1 else others).append(value)

        vectors = {dim: ops.concatenate(values, axis=1) for dim, values in sorted(fields.items())}
        shallow = ops.sum(ops.concatenate(linear, axis=1), axis=1) if linear else 0.0
        for dim, flat in vectors.items():
            stacked = ops.reshape(flat, (-1, len(fields[dim]), dim))
            pairs = ops.square(ops.sum(stacked, axis=1)) - ops.sum(ops.square(stacked), axis=1)
            shallow += ops.sum(pairs, axis=1) / 2

        deep = ops.concatenate([*vectors.values(), *others], axis=1)
        for layer in self.mlp:
            deep = layer(deep)
        return ops.add(deep, ops.multiply(ops.expand_dims(shallow, -1), self.shares))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "hidden": self.hidden,
            "tasks": self.tasks,
            "seed": self.seed,
        }
