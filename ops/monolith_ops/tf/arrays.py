"""Between NumPy and TensorFlow, each with one copy fewer than the usual way."""

from typing import Any

import numpy as np
import tensorflow as tf

_QUICKER_TO_COPY = 256 << 10


def view(tensor: Any) -> np.ndarray:
    """Read-only."""
    return np.asarray(memoryview(tensor))


def as_tensor(array: np.ndarray) -> tf.Tensor:
    """It may share the array's memory, which must then not change."""
    return (
        tf.constant(array) if array.nbytes < _QUICKER_TO_COPY else tf.raw_ops.Identity(input=array)
    )
