import tensorflow as tf

import monolith
from benchmarks.contender import Rounds
from benchmarks.workloads import table as workload


def rounds(shared: str = "") -> Rounds:
    gradients = tf.constant(workload.gradients())

    def create() -> workload.Operations:
        optimizer = monolith.optimizers.Adagrad(workload.LEARNING_RATE)
        table = monolith.HashTable(workload.DIM, optimizer=optimizer)
        return workload.Operations(
            insert=tf.function(lambda ids: table.lookup(ids, training=True)),
            lookup=tf.function(lambda ids: table.lookup(ids)),
            update=tf.function(lambda ids: table.apply_gradients(ids, gradients)),
        )

    return workload.measure(create, tf.constant, shared)
