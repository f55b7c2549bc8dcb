from collections.abc import Callable

import numpy as np
import tensorflow as tf

import monolith
from benchmarks.contender import Rounds
from benchmarks.workloads import pooling as workload
from monolith_features.pooling import Lookup, Pooling
from monolith_features.schema import Schema


def rounds() -> Rounds:
    return workload.measure(_prepare)


def _prepare(lists: workload.Lists) -> tuple[Callable, Callable]:
    distinct, dim = lists.rows.shape
    pooling = Pooling(Schema({"f": monolith.Feature(pool="sum")}, monolith.Table(dim)))
    offsets = np.concatenate([[0], np.cumsum(lists.lengths)]).astype(np.int32)
    fields = np.array([0, distinct]), lists.inverse, lists.weights, offsets
    lookup = Lookup(None, None, *map(tf.constant, fields))
    rows, gradients = tf.constant(lists.rows.ravel()), tf.constant(lists.gradients)
    forward = tf.function(lambda rows: pooling.forward(rows, lookup))
    backward = tf.function(lambda gradients: pooling.backward(gradients, lookup))
    return lambda: forward(rows), lambda: backward(gradients)
