"""Learns how far to trust each part of a model, so that no learning rate has to be right.

    logit = z + θ · [1, z, Σ w, each feature's w, dense inputs]

`z` is the tower's logit and `w` are first-order weights. Each example is scored before it is
trained, so fitting θ to those scores is a validation that never ends: a feature that only adds
noise is scaled down, and one that learns too slowly is scaled up. θ is small, so Newton's method
finds it within a few steps. The tower and the rows learn from what error is left.

The whole gain on `z` is never negative. A tower may start out backwards by chance, and if θ turned
it round, all that it then learned would count against it.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

# The standard deviations of θ's prior. A term is multiplied by its own.
_INTERCEPT, _GAIN = 10.0, 0.5
_LONE_GAIN = 4.0  # Of a tower with no first-order weights, whose logits start out tiny.
_DENSE, _ALL_DENSE = 0.25, 1.5  # Of each, and at most of their sum.
# A step costs the cube of the number of terms. Further weights share terms, and further dense
# inputs are left to the tower.
_MAX_WEIGHTS, _MAX_DENSE = 256, 256


class Calibrator:
    def __init__(self, tasks: int, weights: int, dense: int):
        """`weights` and `dense` count what `terms` will get."""
        self._per_term = -(-weights // _MAX_WEIGHTS)
        shared = -(-weights // self._per_term) + 1 if weights else 0
        size = 2 + shared + min(dense, _MAX_DENSE)
        self._own_gain = _GAIN if weights else _LONE_GAIN
        self.state = keras.Variable(
            np.zeros((tasks, size, size + 3)), dtype="float32", name="calibration"
        )

    def terms(
        self, logits: tf.Tensor, weights: Sequence[tf.Tensor], dense: tf.Tensor | None
    ) -> tf.Tensor:
        """[tasks, examples, terms]"""
        common = [tf.fill([tf.shape(logits)[0], 1], _INTERCEPT)]
        if weights:
            joined = tf.concat(weights, axis=1)
            joined = tf.pad(joined, [[0, 0], [0, -len(weights) % self._per_term]])
            groups = tf.reshape(joined, [-1, joined.shape[1] // self._per_term, self._per_term])
            joined = _GAIN * tf.reduce_sum(groups, axis=2)
            common += [tf.reduce_sum(joined, axis=1, keepdims=True), joined]
        if dense is not None:
            dense = dense[:, :_MAX_DENSE]
            common.append(min(_DENSE, _ALL_DENSE / dense.shape[1] ** 0.5) * dense)
        own = tf.unstack(self._own_gain * logits[:, :, None], axis=1)
        return tf.stack([tf.concat([*common, logit], axis=1) for logit in own])

    def correction(self, terms: tf.Tensor, first_logits: tf.Tensor | None = None) -> tf.Tensor:
        """[examples, tasks]. Until it has seen an example, it is `first_logits`."""
        state = tf.convert_to_tensor(self.state)
        correction = tf.transpose(tf.reduce_sum(terms * state[:, None, :, -2], axis=2))
        if first_logits is None:
            return correction
        return tf.where(state[0, 0, -1] > 0, correction, first_logits)

    def statistics(
        self, terms: tf.Tensor, correction: tf.Tensor, slopes: tf.Tensor, curvatures: tf.Tensor
    ) -> tf.Tensor:
        """For `newton`. The last two are the derivatives of the mean loss."""
        weighted = terms * tf.transpose(curvatures)[:, :, None]
        pulls = tf.transpose(curvatures * correction - slopes)[:, :, None]
        means = tf.matmul(terms, tf.concat([weighted, pulls], axis=2), transpose_a=True)
        last_columns = np.zeros((*self.state.shape[:2], 2), np.float32)
        last_columns[:, -1, 0] = -1 / self._own_gain  # The floor, at which θ cancels `z`.
        return tf.concat([means, last_columns], axis=2)
