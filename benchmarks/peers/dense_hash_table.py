"""TensorFlow's own open-addressing table."""

import tensorflow as tf

from benchmarks.contender import Rounds
from benchmarks.peers.two_tables import TwoTables
from benchmarks.workloads import table as workload


def rounds() -> Rounds:
    def create(default: float) -> tf.lookup.experimental.DenseHashTable:
        row = tf.fill([workload.DIM], default)
        return tf.lookup.experimental.DenseHashTable(
            tf.int64, tf.float32, row, empty_key=-1, deleted_key=-2, experimental_is_anonymous=True
        )

    gradients = tf.constant(workload.gradients())
    return workload.measure(lambda: TwoTables(create).operations(gradients), tf.constant)
