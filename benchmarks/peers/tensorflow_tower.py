"""The Step workload's DeepFM for the TensorFlow peers, compiled by XLA as ours is."""

import itertools
from collections.abc import Callable

import tensorflow as tf

from benchmarks.workloads import step as workload


def new_weights() -> tuple[list[tf.Variable], list[tf.Variable]]:
    """Each layer's kernel and bias, and their Adagrad sums. No Keras: TFRA needs an older one."""
    weights = [
        tf.Variable(first)
        for shape in itertools.pairwise([workload.FIELDS * workload.DIM, *workload.HIDDEN, 1])
        for first in (tf.random.normal(shape, stddev=0.05), tf.zeros(shape[1]))
    ]
    return weights, [tf.Variable(tf.fill(weight.shape, 0.1)) for weight in weights]


def gradients_of(rows: tf.Tensor, labels: tf.Tensor, weights: list) -> list[tf.Tensor]:
    """Of the summed loss: for `rows`, which are [examples * fields, ROW], then for the weights."""
    with tf.GradientTape() as tape:
        tape.watch([rows, weights])
        fields = tf.reshape(rows, [workload.BATCH, workload.FIELDS, workload.ROW])
        vectors, linear = tf.split(fields, [workload.DIM, 1], axis=2)
        deep = tf.reshape(vectors, [workload.BATCH, -1])
        pairs = tf.reduce_sum(tf.reduce_sum(vectors, 1) ** 2 - tf.reduce_sum(vectors**2, 1), 1)
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            deep = tf.nn.relu(deep @ kernel + bias)
        logits = deep @ weights[-2] + weights[-1] + tf.reduce_sum(linear, 1) + pairs[:, None] / 2
        loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
    return tape.gradient(loss, [rows, *weights])


def make_tower() -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Takes rows and labels, trains the MLP, and gives the rows' gradients."""
    weights, squares = new_weights()

    @tf.function(jit_compile=True)
    def tower(rows: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        for_rows, *for_weights = gradients_of(rows, labels, weights)
        for weight, square, summed in zip(weights, squares, for_weights, strict=True):
            mean = summed / workload.BATCH
            root = tf.sqrt(square.assign_add(mean**2) + 1e-7)
            weight.assign_sub(workload.LEARNING_RATE * mean / root)
        return for_rows

    return tower
