"""TensorFlow Recommenders Addons' cuckoo table, with Adagrad's accumulator in a second one, as
its own optimizer wrapper keeps it. The wrapper itself is slower, so it is left out."""

import itertools
import weakref

import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding

from benchmarks.contender import Rounds
from benchmarks.peers.tensorflow_tower import make_tower
from benchmarks.peers.two_tables import TwoTables
from benchmarks.workloads import step, table

_numbers = itertools.count()


def table_rounds() -> Rounds:
    gradients = tf.constant(table.gradients())
    return table.measure(lambda: _create(table.DIM).operations(gradients), tf.constant)


def step_rounds() -> Rounds:
    """All fields share one table, which is faster than one each."""
    tables, tower = _create(step.ROW), make_tower()
    field_bits = tf.range(step.FIELDS, dtype=tf.int64) * 2**32

    @tf.function
    def train(ids: tf.Tensor, labels: tf.Tensor) -> None:
        distinct, inverse = tf.unique(tf.reshape(ids + field_bits, [-1]))
        rows = tables.weights.lookup(distinct)
        gradients = tower(tf.gather(rows, inverse), labels)
        summed = tf.math.unsorted_segment_sum(gradients, inverse, tf.size(distinct))
        tables.update(distinct, rows, summed, step.LEARNING_RATE)

    return step.measure(train, tf.constant)


def _create(dim: int) -> TwoTables:
    def create(default: float) -> dynamic_embedding.CuckooHashTable:
        cuckoo = dynamic_embedding.CuckooHashTable(
            tf.int64, tf.float32, tf.fill([dim], default), f"t{next(_numbers)}", checkpoint=False
        )
        # TFRA frees a table only with the process.
        weakref.finalize(cuckoo, tf.raw_ops.DestroyResourceOp, resource=cuckoo.resource_handle)
        return cuckoo

    return TwoTables(create)
