import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import tensorflow as tf

import monolith
from benchmarks.contender import Rounds, calls_per_second
from benchmarks.workloads import step as workload
from monolith.tower.losses import Targets


def rounds() -> Rounds:
    """Through `Trainer.fit`, so with transforms, dedup and the running AUC."""
    trainer = new_trainer(keras.optimizers.Adagrad(workload.LEARNING_RATE))
    trainer.fit(data := workload.columns())
    while True:
        yield {"examples/s": trainer.fit(data).examples_per_second}


def command_rounds() -> Rounds:
    """The command's own figure on ten passes over the same rows, less its compiling."""
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        rows = pa.concat_tables([pa.table(workload.columns())] * 10)
        pyarrow.parquet.write_table(rows, f"{folder}/rows.parquet")
        Path(folder, "job.yaml").write_text(json.dumps(workload.JOB | {"data": "rows.parquet"}))
        command = [sys.executable, "-m", "monolith", "train", f"{folder}/job.yaml", "--json"]
        for number in itertools.count():
            if number % 5:  # A run is long, so it takes part in every fifth round.
                yield {}
                continue
            result = json.loads(
                subprocess.check_output([*command, "--profile", f"--out={folder}/{number}"])
            )
            seconds = len(rows) / result["examples_per_second"]
            yield {"examples/s": len(rows) / (seconds - result["profile"]["seconds"]["compile"])}


def tower_rounds() -> Rounds:
    """The same compiled tower and dense optimizer, on pooled vectors that never change."""
    optimizer = keras.optimizers.Adagrad(workload.LEARNING_RATE)
    learner = new_trainer(optimizer)._learner

    @tf.function
    def step(inputs: tuple) -> list[tf.Tensor]:
        *outputs, dense_gradients = learner.step.tower_gradients(*inputs)
        learner.dense.apply(dense_gradients, workload.BATCH)
        return outputs

    size, labels = workload.BATCH, workload.batches()[1]
    pooled = tf.random.uniform([size, workload.FIELDS * workload.ROW], -0.05, 0.05)
    rest = tf.ones([size, 1]), tf.zeros([size, 1]), tf.zeros([size, 1])
    last = tf.zeros([1]), tf.constant(np.array([size]))
    inputs = [(pooled, tf.zeros([size, 0]), Targets(tf.constant(y), *rest), *last) for y in labels]
    step(inputs[0])
    while True:
        yield {"examples/s": size * calls_per_second(step, inputs)}


def new_trainer(optimizer: keras.Optimizer, directory: str | None = None) -> monolith.Trainer:
    tower = monolith.models.DeepFM(workload.HIDDEN)
    table = tower.table(workload.DIM, optimizer=monolith.optimizers.Adagrad(workload.LEARNING_RATE))
    features = {f"f{f:02}": monolith.Feature() for f in range(workload.FIELDS)}
    return monolith.Trainer(
        features,
        tower,
        "click",
        tables=table,
        optimizer=optimizer,
        batch_size=workload.BATCH,
        directory=directory,
    )
