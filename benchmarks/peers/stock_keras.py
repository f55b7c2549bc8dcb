"""The Wide workload in Keras's own preprocessing and Embedding layers, with the same tower."""

from collections.abc import Mapping
from typing import Any

import keras
import pyarrow as pa
import tensorflow as tf

from benchmarks.contender import Rounds, calls_per_second
from benchmarks.workloads import wide as workload
from monolith.models import DeepFM


class Model(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self._features = workload.features()
        self._hashing = keras.layers.Hashing(workload.BUCKETS)
        self._crossing = keras.layers.HashedCrossing(workload.BUCKETS)
        bounds = next(keys["buckets"] for keys in self._features.values() if "buckets" in keys)
        self._buckets = keras.layers.Discretization(list(bounds))
        self._tables = {
            name: keras.layers.Embedding(workload.BUCKETS, dim)
            for name, dim in workload.DIMS.items()
        }
        self._tower = DeepFM()
        self._compiled_tower = tf.function(self._tower, jit_compile=True)

    def call(self, inputs: Mapping[str, Any]) -> tf.Tensor:
        pooled = {name: self._embed(name, keys, inputs) for name, keys in self._features.items()}
        return (self._compiled_tower if self._tower.built else self._tower)(pooled)

    def _embed(self, name: str, keys: Mapping[str, Any], inputs: Mapping[str, Any]) -> tf.Tensor:
        table = self._tables[keys["table"]]
        if "cross" in keys:
            return table(self._crossing(tuple(inputs[part] for part in keys["cross"])))
        if "buckets" in keys:
            ids = self._buckets(tf.math.log1p(inputs[name]))
            return table(self._hashing(ids) if "hash" in keys else ids)
        if "max_length" not in keys:
            vectors = table(self._hashing(inputs[name]))
            if "mask" in keys:
                vectors *= tf.cast(inputs[name] != 0, tf.float32)[:, None]
            return vectors
        lists = tf.strings.split(inputs[name]) if "split" in keys else inputs[name]
        lists = tf.ragged.boolean_mask(lists, lists != ("0" if "split" in keys else 0))
        lists = lists[:, -keys["max_length"] :]
        vectors = table(self._hashing(lists.values))
        return tf.math.unsorted_segment_mean(vectors, lists.value_rowids(), workload.BATCH)


def rounds() -> Rounds:
    batches = [
        {name: _tensor(batch[name]) for name in batch.column_names}
        for batch in workload.examples().to_batches(workload.BATCH)
    ]
    model, optimizer = Model(), keras.optimizers.Adagrad(workload.LEARNING_RATE)
    model(batches[0])
    optimizer.build(model.trainable_variables)

    @tf.function(input_signature=[tf.nest.map_structure(tf.type_spec_from_value, batches[0])])
    def train(batch: Mapping[str, Any]) -> None:
        labels = tf.cast(batch["click"], tf.float32)[:, None]
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, model(batch)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    train(batches[0])
    while True:
        yield {"examples/s": workload.BATCH * calls_per_second(train, batches)}


def _tensor(column: pa.Array) -> tf.Tensor | tf.RaggedTensor:
    if pa.types.is_list(column.type):
        lengths = column.value_lengths().to_numpy().astype("int64")
        return tf.RaggedTensor.from_row_lengths(column.flatten().to_numpy(), lengths)
    return tf.constant(column.to_numpy(zero_copy_only=False))
