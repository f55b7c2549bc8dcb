"""A tower as a SavedModel that runs without the code that built it.

The graph is `logits(pooled, dense, weights)`. It holds no weights, so one export serves for as
long as the model trains. It is trusted code: load it only from a snapshot that the operator names.
"""

import io
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

TowerGraph = Callable[[tf.Tensor, tf.Tensor, list[tf.Tensor]], tf.Tensor]


def export_tower(logits: TowerGraph, vocabularies: list) -> bytes:
    """`vocabularies` are the hash tables of its lookup layers."""
    module = tf.Module()
    module.logits, module.vocabularies = logits, vocabularies
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(buffer, "w") as archive:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, folder, signatures={}, options=options)
        for path in sorted(Path(folder).rglob("*")):
            archive.write(path, path.relative_to(folder), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def load_tower(exported: bytes) -> TowerGraph:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(exported)) as archive:
        archive.extractall(folder)
        module = tf.saved_model.load(folder)
    module.logits.module = module  # Its vocabularies would go with it.
    return module.logits


class WeightTensors:
    """A `part` of the weights as tensors. They are converted again only for another list."""

    def __init__(self, part: slice) -> None:
        self._part = part
        self._latest: tuple[Sequence, list[tf.Tensor]] = (), []

    def of(self, arrays: Sequence[np.ndarray]) -> list[tf.Tensor]:
        source, tensors = self._latest
        if source is not arrays:
            tensors = [tf.constant(array) for array in arrays[self._part]]
            self._latest = arrays, tensors
        return tensors
