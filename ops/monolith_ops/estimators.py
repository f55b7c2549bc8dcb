"""Dense weights that are solved for from running statistics: see ops/kernels/estimators.h."""

import numpy as np

from monolith_ops import core

MOMENTS, NEWTON = "moments", "newton"


def update(name: str, state: np.ndarray, statistics: np.ndarray, examples: int) -> None:
    """In place. `state` is contiguous float32, and `statistics` flat."""
    shape, statistics = (
        np.array(state.shape, np.int64),
        np.require(statistics, np.float32, ["C", "A"]),
    )
    core.call("update_estimator", name.encode(), shape, state, statistics, examples)
