"""Standardizes dense inputs by their running mean and spread, so that their units do not matter."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

# In standard deviations: the most that a tower sees, and that one value counts in the statistics.
_MAX_INPUT, _MAX_COUNTED = 8.0, 100.0


class Scaler:
    """For dense features of these `dims`. A plain number also gives its logarithm, which suits
    counts and prices. A column is 0 until it has varied."""

    def __init__(self, dims: Sequence[int]):
        self._width = sum(dims)
        column_dims = np.repeat(dims, dims)
        self._numbers = np.flatnonzero(column_dims == 1)
        # The product of two vectors then has a variance of 1, like that of two numbers.
        column_dims = np.append(column_dims, np.ones(len(self._numbers)))
        self._sizes = (column_dims**-0.25).astype(np.float32)
        self._by_kind = np.argsort(column_dims, kind="stable")
        self.state = keras.Variable(
            np.zeros((3, len(column_dims))), dtype="float32", name="moments"
        )

    def scale(self, dense: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The tower's inputs. And all columns: plain numbers, their logarithms, then vectors."""
        mean, variance, _ = tf.unstack(tf.convert_to_tensor(self.state))
        standard = tf.math.divide_no_nan(self._columns(dense) - mean, tf.sqrt(variance))
        standard = tf.clip_by_value(standard, -_MAX_INPUT, _MAX_INPUT)
        standard *= self._sizes
        return standard[:, : self._width], tf.gather(standard, self._by_kind, axis=1)

    def statistics(self, dense: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
        """For the estimator `moments`. `shares` is [examples, 1], and sums to 1."""
        mean, variance, _ = tf.unstack(tf.convert_to_tensor(self.state))
        limit = tf.where(variance > 0, _MAX_COUNTED * tf.sqrt(variance), np.inf)
        gaps = tf.clip_by_value(self._columns(dense) - mean, -limit, limit)
        gap, square = (tf.reduce_sum(shares * each, axis=0) for each in (gaps, tf.square(gaps)))
        return tf.stack([mean + gap, gap, square])

    def _columns(self, dense: tf.Tensor) -> tf.Tensor:
        numbers = tf.gather(dense, self._numbers, axis=1)
        return tf.concat([dense, tf.sign(numbers) * tf.math.log1p(tf.abs(numbers))], axis=1)
