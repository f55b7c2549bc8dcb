"""Turns a chunk of rows into a batch of examples, and marks the rows that are bad."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from monolith.data import joined
from monolith.data.chunk import Chunk, may_contain
from monolith.data.numbers import MAX_NUMBER, matches, to_numbers
from monolith.data.reading import naming
from monolith.data.source import Data
from monolith_features.batch import Batch
from monolith_features.label import Label
from monolith_features.plan import Plan

# A spreadsheet saves an id of 12 digits or more as 1.23457E+11. By the id mapping's version.
_ROUNDED_IDS = {
    1: r"^-?\d([.,]\d+)?[eE]\+\d\d$",
    2: r"^-?\d(,\d+[eE]\+\d\d|(\.\d{1,10})?[eE]\+(1[1-9]|[2-9]\d))$",
}
# An optimizer or a normalization sums its square over a batch, in float32.
_MAX_DENSE = 1e15


class Transformer:
    def __init__(self, data: Data, plan: Plan, tasks: Mapping[str, Label]):
        self._plan = plan
        self._labels = list(tasks.values())
        self._weight = data.weight
        numbers = [label.column for label in self._labels] + ([data.weight] if data.weight else [])
        self.columns = sorted({*plan.required, *numbers})
        self.optional = [column for column in plan.optional if column not in numbers]
        self.number_columns = sorted({*plan.number_columns, *numbers})
        self.id_columns = plan.id_columns

    def transform(self, source: str, chunk: Chunk, times: np.ndarray) -> Batch:
        """Of the good rows."""
        batch = self._features_of(source, chunk)
        labels = self._read_labels(chunk)
        if joined.is_joined(chunk) and self._labels:
            terms = joined.loss_terms(chunk, labels, self._labels)
        else:
            zeros = np.zeros_like(labels)
            mask = np.isfinite(labels).astype(np.float32)
            terms = joined.LossTerms(np.nan_to_num(labels), mask, zeros, zeros)
        weights = self._read_weights(chunk)
        batch = dataclasses.replace(batch, time=times, weight=weights, **terms._asdict())
        return batch.take(chunk.good_rows()) if chunk.bad else batch

    def check(self, source: str, chunk: Chunk) -> None:
        """Marks the rows that `transform` would, in columns of text. It may need no graph."""
        # Any text is an id, but for some that spell a number with an exponent.
        columns = (chunk.columns[name] for name in self.id_columns)
        if not self._plan.has_only_ids or any(map(_may_have_exponent, columns)):
            self._features_of(source, chunk)
        self._read_labels(chunk)
        self._read_weights(chunk)

    def _features_of(self, source: str, chunk: Chunk) -> Batch:
        with naming(source):
            batch, problems = self._plan.batch_of(chunk.columns)
            faults = list(self._plan.check(chunk.columns))
        for name in self._plan.id_columns:
            _refuse_rounded_ids(chunk, name, self._plan.id_version)
        for row, column, cause in [*problems, *faults]:
            chunk.refuse([row], column, cause)
        if self._labels:
            self._refuse_huge_values(chunk, batch.dense)
        return batch

    def _refuse_huge_values(self, chunk: Chunk, dense: np.ndarray) -> None:
        for row, feature in np.argwhere(np.abs(dense) > _MAX_DENSE):
            cause = f"is too large to train on, at over {_MAX_DENSE:g}; give the feature `log1p`"
            chunk.refuse([row], self._plan.dense_columns[feature], cause)

    def _read_labels(self, chunk: Chunk) -> np.ndarray:
        """NaN where a task has no label. A row needs one for some task."""
        labels = np.empty((len(chunk), len(self._labels)), np.float32)
        for task, label in enumerate(self._labels):
            values = to_numbers(chunk.columns[label.column])
            if label.regression:
                wrong, cause = np.abs(values) > MAX_NUMBER, "is not a number from -1e12 to 1e12"
            elif label.at_least is None:
                wrong = (values != 0) & (values != 1) & ~np.isnan(values)
                cause = (
                    "is not 0 or 1. For ratings or counts, give the label an `at_least`, "
                    "or `regression: true`"
                )
            else:
                wrong, cause = np.isinf(values), "is not a number"
            chunk.refuse(np.flatnonzero(wrong), label.column, cause)
            targets = np.where(wrong, 0, values) if label.regression else label.is_positive(values)
            labels[:, task] = np.where(np.isnan(values), np.nan, targets)
        has_none = np.isnan(labels).all(axis=1)
        if joined.is_joined(chunk):  # A correction may be for another model's task.
            has_none &= ~joined.is_correction(chunk)
        if self._labels:
            chunk.refuse(np.flatnonzero(has_none), self._labels[0].column, "is no label")
        return labels

    def _read_weights(self, chunk: Chunk) -> np.ndarray:
        if not self._weight:
            return np.ones(len(chunk), np.float32)
        weights = to_numbers(chunk.columns[self._weight])
        usable = (weights >= 0) & (weights <= MAX_NUMBER)
        chunk.refuse(np.flatnonzero(~usable), self._weight, "is not a weight from 0 to 1e12")
        return np.where(usable, weights, 0).astype(np.float32)


def _may_have_exponent(column: pa.Array) -> bool:
    if not pa.types.is_string(column.type):
        return True
    has_letter = may_contain(column, b"e") or may_contain(column, b"E")
    return has_letter and bool(matches(column, r"^\s*[-+]?[\d.,]+[eE][-+]?\d+\s*$").any())


def _refuse_rounded_ids(chunk: Chunk, name: str, id_version: int) -> None:
    column = chunk.columns[name]
    if may_contain(column, b"+"):
        rounded = np.flatnonzero(matches(column, _ROUNDED_IDS[id_version]))
        chunk.refuse(rounded, name, "is a rounded number, not an id; save ids as integers or text")
