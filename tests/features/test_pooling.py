"""Dedup and pooling against TensorFlow's gather and segment sum, and their gradients."""

import collections

import numpy as np
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from monolith import Feature, Segment, Table
from monolith_features.pooling import Pooling
from monolith_features.schema import Schema

VOCABULARY, LENGTH = 40, 3
# A feature's pooling, its table, and the least and the most ids that it has in an example.
FEATURES = st.tuples(
    st.sampled_from(["sum", "mean", "sqrt", "sequence"]),
    st.sampled_from("abc"),
    st.sampled_from([(1, 1), (0, 1), (0, LENGTH), (0, 0)]),
)


def stock_pool(table, pool, lists, weights):
    lengths = [len(ids) for ids in lists]
    owners = np.repeat(np.arange(len(lists)), lengths)
    ids, weights = (np.concatenate([[], *parts]) for parts in (lists, weights))
    weights = weights.astype(np.float32)[:, None]
    weighted = tf.gather(table, ids.astype(int)) * weights
    if pool == "sequence":
        places = np.concatenate([[], *(e * LENGTH + np.arange(n) for e, n in enumerate(lengths))])
        rows = tf.math.unsorted_segment_sum(weighted, places.astype(int), len(lists) * LENGTH)
        return tf.reshape(rows, [len(lists), LENGTH, table.shape[1]])
    sums, total, squares = (
        tf.math.unsorted_segment_sum(x, owners, len(lists)) for x in (weighted, weights, weights**2)
    )
    return tf.math.divide_no_nan(sums, {"sum": 1.0, "mean": total, "sqrt": squares**0.5}[pool])


@settings(max_examples=120)
@given(
    kinds=st.lists(FEATURES, min_size=1, max_size=5),
    dim=st.sampled_from([1, 4, 7, 8, 16, 29, 32, 64, 100]),
    examples=st.sampled_from([0, 1, 2, 9, 150]),
    is_weighted=st.booleans(),
)
@example([("mean", "a", (1, 1)), ("sum", "a", (0, 3)), ("sum", "b", (1, 1))], 16, 4000, False)
def test_values_and_gradients_match_tensorflow(kinds, dim, examples, is_weighted):
    random = np.random.default_rng(dim)
    features = {
        f"f{f}": Feature(pool=pool, table=table, max_length=LENGTH)
        for f, (pool, table, _) in enumerate(kinds)
    }
    schema = Schema(features, Table(dim, segments={"extra": Segment(2)}))
    lists, weights = {}, {}
    for name, (_, _, (least, most)) in zip(features, kinds, strict=True):
        lengths = random.integers(least, most + 1, examples)
        lists[name] = [random.integers(VOCABULARY, size=n) for n in lengths]
        weights[name] = [random.uniform(0.5, 2, n) if is_weighted else np.ones(n) for n in lengths]

    def by_example(parts, dtype):
        ordered = (parts[name][e] for e in range(examples) for name in schema.sparse)
        return np.concatenate([[], *ordered]).astype(dtype)

    pooling = Pooling(schema)
    lookup = pooling.dedup(
        by_example(lists, np.int64),
        by_example(weights, np.float32) if is_weighted else [],
        np.array([[len(ids) for ids in lists[name]] for name in schema.sparse], np.int32).T,
    )
    distinct, counts = (np.split(t.numpy(), lookup.splits[1:-1]) for t in lookup[:2])
    for table, ids, found in zip(schema.tables, distinct, counts, strict=True):
        users = [name for name in features if features[name].table == table]
        expected = collections.Counter(i for name in users for ids in lists[name] for i in ids)
        assert sorted(zip(ids, found, strict=True)) == sorted(expected.items())

    def flat(tables):
        parts = (tf.gather(table, ids) for table, ids in zip(tables, distinct, strict=True))
        return np.concatenate([part.numpy().ravel() for part in parts])

    tables = {
        t: tf.random.stateless_normal([VOCABULARY, dim + 2], [0, ord(t)]) for t in schema.tables
    }
    pooled, dense = pooling.forward(flat(tables.values()), lookup), tf.zeros([examples, 0])
    gradients = tf.random.stateless_normal(pooled.shape, [1, 1])
    found, upstream = (pooling.tower_inputs(matrix, dense) for matrix in (pooled, gradients))
    with tf.GradientTape() as tape:
        tape.watch(tables)
        loss = 0
        for name, feature in features.items():
            whole = stock_pool(tables[feature.table], feature.pool, lists[name], weights[name])
            for key, part in ((name, whole[..., :dim]), (f"{name}.extra", whole[..., dim:])):
                np.testing.assert_allclose(found[key], part, atol=1e-5)
                loss += tf.reduce_sum(part * upstream[key])
            if feature.pool == "sequence":
                mask = tf.sequence_mask([len(ids) for ids in lists[name]], LENGTH)
                np.testing.assert_array_equal(found[f"{name}.mask"], mask)
    expected = map(tf.convert_to_tensor, tape.gradient(loss, list(tables.values())))
    np.testing.assert_allclose(pooling.backward(gradients, lookup), flat(expected), atol=2e-4)
