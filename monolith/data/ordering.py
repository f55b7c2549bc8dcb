"""Examples in the order of training, in bounded memory."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from monolith.data.chunk import rows_per_chunk
from monolith.data.examples import ExampleReader
from monolith.data.row_count import RowCount
from monolith.data.scratch import scratch_folder
from monolith.data.spool import Spool
from monolith.data.times import connect
from monolith_features.batch import Batch, Rows, rebatch

_SORT_MEMORY = "1GB"
_INTERLEAVED_EXAMPLES = 1 << 20


class Examples(Protocol):
    """`OrderedExamples`, or a cluster's `SharedExamples`. They are numbered by time, and otherwise
    as they come."""

    size: int | None  # If they were counted.

    @property
    def count(self) -> RowCount: ...

    def between(self, start: int = 0, stop: int | None = None) -> Iterator[Any]:
        """As `Rows`, which may only say where they are."""

    def load(self, rows: Any) -> Batch: ...


class OrderedExamples:
    """To sort or to count a reader's examples, it first spools them. Otherwise it streams."""

    def __init__(self, reader: ExampleReader, must_count: bool, on_read: Callable[[int], None]):
        self.size: int | None = None
        self._reader = reader
        self._must_spool = must_count or reader.data.time is not None
        self._on_read = on_read

    def __enter__(self) -> Self:
        if self._must_spool:
            self._spool = spool_by_time(map(Batch.to_arrow, self._batches()), self._on_read)
            self.size = len(self._spool)
        return self

    def __exit__(self, *_: object) -> None:
        if self._must_spool:
            self._spool.close()

    @property
    def count(self) -> RowCount:
        return self._reader.count

    def between(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        if self.size is None:
            return window(self._batches(), start, stop)
        return self._spool.batches(start, stop)

    def load(self, rows: Batch) -> Batch:
        return rows

    def _batches(self) -> Iterator[Batch]:
        batches, user = self._reader.batches(), self._reader.user_feature
        if user is None or self._reader.data.time:
            return batches
        return (interleaved(run, user) for run in rebatch(batches, _INTERLEAVED_EXAMPLES))


def interleaved(batch: Batch, user: int) -> Batch:
    """If the examples come user by user, they are dealt out as if all users were there at once.
    Each user's keep their order. Otherwise the last examples would all be of unknown users."""
    users, _ = batch.first_ids(user)
    runs = np.cumsum(np.append(True, users[1:] != users[:-1]))
    if not runs[-1] == len(np.unique(users)) < len(users):
        return batch
    moments = np.random.default_rng(0).random(len(users))
    return batch.take(np.argsort(moments[np.lexsort((moments, runs))]))


def spool_by_time(blocks: Iterable[pa.RecordBatch], on_read: Callable[[int], None]) -> Spool:
    """Rows of one time keep their order."""
    is_sorted, latest = True, -np.inf

    def numbered() -> Iterator[pa.RecordBatch]:
        nonlocal is_sorted, latest
        count = 0
        for block in filter(len, blocks):
            times = block["time"].to_numpy()
            is_sorted &= bool((np.diff(times, prepend=latest) >= 0).all())
            latest = times[-1]
            yield block.append_column("number", pa.array(count + np.arange(len(block))))
            count += len(block)
            on_read(count)

    with scratch_folder() as folder:
        spool = Spool(numbered())
        if is_sorted:
            return spool
        with contextlib.closing(spool), connect() as connection:
            connection.execute("SET memory_limit = ?", [_SORT_MEMORY])
            connection.execute("SET temp_directory = ?", [str(folder / "sort")])
            unsorted = pa.RecordBatchReader.from_batches(spool.schema, spool.blocks())
            ordered = connection.from_arrow(unsorted).order("time, number")
            return Spool(ordered.to_arrow_reader(rows_per_chunk(len(spool), spool.bytes)))


def window(batches: Iterable[Rows], start: int, stop: int | None = None) -> Iterator[Rows]:
    """The examples from number `start` up to `stop`."""
    seen = 0
    for batch in batches:
        if seen + len(batch) > start:
            yield batch[max(0, start - seen) : None if stop is None else stop - seen]
        seen += len(batch)
        if stop is not None and seen >= stop:
            return


def shuffled(
    batches: Iterable[Rows], buffer: int, seed: Sequence[int], first: int
) -> Iterator[Rows]:
    """Shuffles each run of `buffer` examples by its own number, so a run can resume in any."""
    for number, block in enumerate(rebatch(batches, buffer), start=first):
        yield block.take(shuffle_order(seed, number, len(block)))


def shuffle_order(seed: Sequence[int], run: int, size: int) -> np.ndarray:
    return np.random.default_rng([*seed, run]).permutation(size)
