"""The Step workload's DeepFM for the TensorFlow peers, compiled by XLA as ours is."""

import itertools
from collections.abc import Callable

import tensorflow as tf

from benchmarks.workloads import step as workload


def make_tower() -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Takes rows as [examples * fields, ROW] and labels, trains the MLP, and gives the rows'
    gradients. It has no Keras in it, since TFRA needs an older one."""
    widths = list(itertools.pairwise([workload.FIELDS * workload.DIM, *workload.HIDDEN, 1]))
    kernels = [tf.Variable(tf.random.normal(shape, stddev=0.05)) for shape in widths]
    biases = [tf.Variable(tf.zeros(width)) for _, width in widths]
    squares = [tf.Variable(tf.fill(weight.shape, 0.1)) for weight in kernels + biases]

    @tf.function(jit_compile=True)
    def tower(rows: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(rows)
            fields = tf.reshape(rows, [workload.BATCH, workload.FIELDS, workload.ROW])
            vectors, linear = tf.split(fields, [workload.DIM, 1], axis=2)
            deep = tf.reshape(vectors, [workload.BATCH, -1])
            pairs = tf.reduce_sum(tf.reduce_sum(vectors, 1) ** 2 - tf.reduce_sum(vectors**2, 1), 1)
            for kernel, bias in zip(kernels[:-1], biases[:-1], strict=True):
                deep = tf.nn.relu(deep @ kernel + bias)
            logits = deep @ kernels[-1] + biases[-1] + tf.reduce_sum(linear, 1) + pairs[:, None] / 2
            loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        for_rows, *for_weights = tape.gradient(loss, [rows, *kernels, *biases])
        for weight, square, summed in zip(kernels + biases, squares, for_weights, strict=True):
            mean = summed / workload.BATCH
            root = tf.sqrt(square.assign_add(mean**2) + 1e-7)
            weight.assign_sub(workload.LEARNING_RATE * mean / root)
        return for_rows

    return tower
