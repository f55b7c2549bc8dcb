"""Pooling by TensorFlow's gather, multiply and segment sum."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from benchmarks.contender import Rounds
from benchmarks.workloads import pooling as workload


def rounds(xla: bool) -> Rounds:
    def prepare(lists: workload.Lists) -> tuple[Callable, Callable]:
        owners = np.repeat(np.arange(workload.LISTS, dtype=np.int32), lists.lengths)
        shared = [tf.constant(a) for a in (lists.inverse, lists.weights[:, None], owners)]
        rows, gradients = tf.constant(lists.rows), tf.constant(lists.gradients)

        @tf.function(jit_compile=xla)
        def forward(
            rows: tf.Tensor, inverse: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor
        ) -> tf.Tensor:
            weighted = tf.gather(rows, inverse) * weights
            if xla:  # Which must know the number of segments.
                return tf.math.unsorted_segment_sum(weighted, owners, workload.LISTS)
            return tf.math.segment_sum(weighted, owners)

        @tf.function(jit_compile=xla)
        def backward(
            grads: tf.Tensor, inverse: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor
        ) -> tf.Tensor:
            weighted = tf.gather(grads, owners) * weights
            return tf.math.unsorted_segment_sum(weighted, inverse, len(lists.rows))

        return lambda: forward(rows, *shared), lambda: backward(gradients, *shared)

    return workload.measure(prepare)
