"""Weighted sums of 4,096 lists of 1 to 50 Zipf ids, from the batch's distinct rows and back."""

import dataclasses
from collections.abc import Callable

import numpy as np

from benchmarks.contender import Rounds, calls_per_second
from benchmarks.workloads.zipf import zipf

LISTS = 4096


@dataclasses.dataclass(frozen=True)
class Lists:
    lengths: np.ndarray
    inverse: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    gradients: np.ndarray


def measure(prepare: Callable[[Lists], tuple[Callable, Callable]]) -> Rounds:
    """`prepare` gives the forward and the backward pass, which take no arguments."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 51, LISTS, np.int32)
    distinct, inverse = np.unique(zipf(random, 1_000_000, lengths.sum()), return_inverse=True)
    weights = random.random(len(inverse), np.float32)
    passes = {}
    for dim in (16, 64):
        rows, gradients = (random.random((n, dim), np.float32) for n in (len(distinct), LISTS))
        forward, backward = prepare(
            Lists(lengths, inverse.astype(np.int32), weights, rows, gradients)
        )
        sums = np.add.reduceat(rows[inverse] * weights[:, None], np.cumsum(lengths) - lengths)
        np.testing.assert_allclose(forward(), sums, rtol=1e-4)
        backward()
        passes |= {f"forward, dim {dim}": forward, f"backward, dim {dim}": backward}
    while True:
        yield {
            name: calls_per_second(lambda run: run(), [run] * 50) * len(inverse) / 1e6
            for name, run in passes.items()
        }
