"""DeepFM on 26 id fields of 10 to 10 million values, Zipf 1.1, with batches in memory."""

from collections.abc import Callable

import numpy as np

from benchmarks.contender import Rounds, calls_per_second
from benchmarks.workloads.zipf import zipf

SIZES = np.geomspace(10, 10_000_000, 26).round().astype(np.int64)
FIELDS = len(SIZES)
DIM = 16
ROW = DIM + 1  # With the first-order weight.
HIDDEN = (256, 128)
BATCH = 4096
BATCHES = 60
LEARNING_RATE = 0.01
# For tables that collide: each field has at most this many rows.
MAX_BUCKETS = 1_000_000

_ADAGRAD = {"name": "adagrad", "learning_rate": LEARNING_RATE}
JOB: dict = {
    "label": "click",
    "features": {f"f{f:02}": {} for f in range(FIELDS)},
    "tables": {"*": {"optimizer": _ADAGRAD}},
    "model": {"dim": DIM, "hidden": HIDDEN},
    "train": {"batch_size": BATCH, "optimizer": _ADAGRAD},
}


def batches() -> tuple[np.ndarray, np.ndarray]:
    """Ids as [batches, examples, fields], and labels as [batches, examples, 1]."""
    random = np.random.default_rng(0)
    ids = np.stack([zipf(random, size, (BATCHES, BATCH)) for size in SIZES], axis=-1)
    return ids, (random.random((BATCHES, BATCH, 1)) < 0.25).astype(np.float32)


def columns() -> dict[str, np.ndarray]:
    """The same examples, as a table."""
    ids, labels = batches()
    return {f"f{f:02}": ids[..., f].ravel() for f in range(FIELDS)} | {"click": labels.ravel()}


def measure(step: Callable, as_tensor: Callable) -> Rounds:
    """`step(ids, labels)` trains on one batch. The first pass, which makes rows, is not timed."""
    inputs = [(as_tensor(ids), as_tensor(labels)) for ids, labels in zip(*batches(), strict=True)]
    calls_per_second(lambda batch: step(*batch), inputs)
    while True:
        yield {"examples/s": BATCH * calls_per_second(lambda batch: step(*batch), inputs)}
