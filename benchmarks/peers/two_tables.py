"""Adagrad on a key-value table that knows no optimizer."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks.workloads import table as workload


class TwoTables:
    def __init__(self, create: Callable[[float], Any]):
        """`create` makes a table whose absent ids read as the given number."""
        self.weights, self._squares = create(0.01), create(0.1)

    def update(self, ids: tf.Tensor, rows: tf.Tensor, gradients: tf.Tensor, rate: float) -> None:
        squares = self._squares.lookup(ids) + gradients**2
        self._squares.insert(ids, squares)
        self.weights.insert(ids, rows - rate * gradients * tf.math.rsqrt(squares + 1e-7))

    def operations(self, gradients: tf.Tensor) -> workload.Operations:
        new_rows = tf.random.uniform(gradients.shape, -0.05, 0.05)  # Drawn once, in its favour.
        new_squares = tf.fill(gradients.shape, 0.1)

        def insert(ids: tf.Tensor) -> None:
            self.weights.insert(ids, new_rows)
            self._squares.insert(ids, new_squares)

        def update(ids: tf.Tensor) -> None:
            self.update(ids, self.weights.lookup(ids), gradients, workload.LEARNING_RATE)

        return workload.Operations(*map(tf.function, (insert, self.weights.lookup, update)))
