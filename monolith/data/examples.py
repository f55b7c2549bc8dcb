"""Turns rows of data into batches of examples, and accounts for the rows that are bad."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from monolith.data.chunk import Chunk, may_contain
from monolith.data.formats.arrow import read_memory
from monolith.data.label import Label
from monolith.data.numbers import DecimalMark, matches, to_numbers
from monolith.data.pipeline import Pipeline
from monolith.data.reading import naming, read_chunks
from monolith.data.source import Data
from monolith.data.times import TimeParser
from monolith_features import raw
from monolith_features.batch import Batch
from monolith_features.plan import Plan
from monolith_ops.arrays import as_tensor, view
from monolith_ops.errors import InputError
from monolith_ps.files import Location

# Bad rows come in clumps, so only this many over the allowed share stop a run before its end.
_BAD_ROW_SLACK = 1000


@dataclasses.dataclass
class RowCount:
    """Of one reading of the data."""

    good: int = 0
    bad: int = 0
    first_bad: str | None = None

    def check(self, max_bad_share: float, slack: int = 0) -> None:
        if self.bad and not max_bad_share:
            raise InputError(self.first_bad)
        if self.bad > max_bad_share * (self.good + self.bad) + slack:
            raise InputError(
                f"{self.bad:,} of {self.good + self.bad:,} rows are bad, more than "
                f"data.max_bad_share allows. The first is {self.first_bad}"
            )


class ExampleReader:
    """Reads some `files` of `data`, or the table that it holds, in the order of the rows."""

    def __init__(
        self,
        data: Data,
        files: Sequence[Location],
        plan: Plan,
        tasks: Mapping[str, Label],
        pipeline: Pipeline,
    ):
        self.data = data
        self.count = RowCount()
        self._files = files
        self._plan = plan
        self._labels = list(tasks.values())
        self._pipeline = pipeline
        numbers = [label.column for label in self._labels] + ([data.weight] if data.weight else [])
        self._wanted = sorted({*plan.columns, *numbers, *([data.time] if data.time else [])})
        self._number_columns = sorted({*plan.number_columns, *numbers})

    def batches(self) -> Iterator[Batch]:
        self.count = count = RowCount()
        chunks = self._pipeline.stage("read", self._chunks())
        for source, chunk, batch in self._pipeline.map("transform", self._transform, chunks):
            if chunk.bad and not count.bad:
                place = min(chunk.bad)
                count.first_bad = f"{source}, {chunk.unit} {place}: {chunk.bad[place]}"
            count.bad += len(chunk.bad)
            count.good += len(batch)
            count.check(self.data.max_bad_share, _BAD_ROW_SLACK)
            yield batch
        count.check(self.data.max_bad_share)
        if not count.good:
            raise InputError(f"{self._files[0] if self._files else 'the table'}: it has no rows")

    def _chunks(self) -> Iterator[tuple[str, Chunk, np.ndarray]]:
        data = self.data
        sources = [(str(file), read_chunks(file, self._wanted, data)) for file in self._files]
        for source, chunks in sources or [("the table", read_memory(data.path, self._wanted))]:
            decimal_mark = DecimalMark(self._number_columns, data.decimal)
            times = TimeParser(data.time or "", data.time_format)
            for chunk in chunks:
                with naming(source):
                    decimal_mark.normalize(chunk)
                    decimal_mark.refuse_grouped_ids(chunk, self._plan.id_columns)
                    yield source, chunk, self._times(chunk, times)

    def _times(self, chunk: Chunk, parser: TimeParser) -> np.ndarray:
        if not self.data.time:
            return np.zeros(len(chunk))
        times = parser.parse(chunk.columns[self.data.time])
        cause = "is not a time in the file's spelling; data.time_format can give that"
        chunk.refuse(np.flatnonzero(~np.isfinite(times)), self.data.time, cause)
        return times

    def _transform(self, item: tuple[str, Chunk, np.ndarray]) -> tuple[str, Chunk, Batch]:
        source, chunk, times = item
        with naming(source):
            columns = raw.from_arrow({name: chunk.columns[name] for name in self._plan.columns})
        transformed = self._plan.run(raw.RawColumns._make(map(as_tensor, columns)))
        ids, id_weights, lengths, dense, problems = map(view, transformed)
        for row, column, cause in self._plan.explain(problems):
            chunk.refuse([row], column, cause)
        for name in self._plan.id_columns:
            _refuse_rounded_ids(chunk, name)
        labels = self._read_labels(chunk)
        batch = Batch(
            ids,
            id_weights,
            lengths,
            dense,
            time=times,
            weight=self._read_weights(chunk),
            labels=np.nan_to_num(labels),
            label_mask=np.isfinite(labels).astype(np.float32),
            logit_offset=np.zeros_like(labels),
        )
        return source, chunk, batch.take(chunk.good_rows()) if chunk.bad else batch

    def _read_labels(self, chunk: Chunk) -> np.ndarray:
        """NaN where a task has no label. A row needs one for some task."""
        labels = np.empty((len(chunk), len(self._labels)), np.float32)
        for task, label in enumerate(self._labels):
            values = to_numbers(chunk.columns[label.column])
            if label.at_least is None:
                wrong = ~np.isin(values, (0, 1)) & ~np.isnan(values)
                cause = "is not 0 or 1. For ratings or counts, give the label an `at_least`"
            else:
                wrong, cause = np.isinf(values), "is not a number"
            chunk.refuse(np.flatnonzero(wrong), label.column, cause)
            threshold = 1 if label.at_least is None else label.at_least
            labels[:, task] = np.where(np.isnan(values), np.nan, values >= threshold)
        for label in self._labels[:1]:
            chunk.refuse(np.flatnonzero(np.isnan(labels).all(axis=1)), label.column, "is no label")
        return labels

    def _read_weights(self, chunk: Chunk) -> np.ndarray:
        if not self.data.weight:
            return np.ones(len(chunk), np.float32)
        weights = to_numbers(chunk.columns[self.data.weight])
        usable = (weights >= 0) & (weights <= 1e12)
        chunk.refuse(np.flatnonzero(~usable), self.data.weight, "is not a weight from 0 to 1e12")
        return np.where(usable, weights, 0).astype(np.float32)


def _refuse_rounded_ids(chunk: Chunk, name: str) -> None:
    if may_contain(column := chunk.columns[name], b"+"):
        rounded = np.flatnonzero(matches(column, r"^-?\d([.,]\d+)?[eE]\+\d\d$"))
        chunk.refuse(rounded, name, "is a rounded number, not an id; save ids as integers or text")
