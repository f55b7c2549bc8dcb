"""Batches in a temporary file, so that nothing is parsed twice."""

import bisect
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from monolith_features.batch import Batch

_MIN_RUN = 32


class Spool:
    """Of rows as `Batch.to_arrow` gives them, perhaps with further columns.

    Its file has no name, so a kill leaves nothing. Any thread may read it.
    """

    def __init__(self, blocks: Iterable[pa.RecordBatch]):
        self._starts, self._offsets = [0], [0]
        with tempfile.TemporaryFile() as file:
            for block in filter(len, blocks):
                self.schema = block.schema
                self._offsets.append(self._offsets[-1] + file.write(block.serialize()))
                self._starts.append(self._starts[-1] + len(block))
            file.flush()
            self._file = pa.OSFile(path := f"/dev/fd/{file.fileno()}")
            self._mapped = pa.memory_map(path)  # For a few rows of a block.
        self._read = functools.lru_cache(1)(functools.partial(self._block, self._file))

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def bytes(self) -> int:
        return self._offsets[-1]

    def close(self) -> None:
        self._file.close()
        self._mapped.close()

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows from number `start` up to `stop`."""
        stop = len(self) if stop is None else min(stop, len(self))
        for number in itertools.count(bisect.bisect_right(self._starts, start) - 1):
            if max(first := self._starts[number], start) >= stop:
                return
            yield self._read(number)[max(0, start - first) : stop - first]

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        return map(Batch.from_arrow, self.blocks(start, stop))

    def peek(self, start: int) -> pa.RecordBatch:
        """The rest of one block. Only the columns that are used are read."""
        number = bisect.bisect_right(self._starts, start) - 1
        return self._block(self._mapped, number)[start - self._starts[number] :]

    def take(self, numbers: np.ndarray) -> pa.RecordBatch:
        return take_from_blocks(self._starts, functools.partial(self._block, self._mapped), numbers)

    def _block(self, file: pa.NativeFile, number: int) -> pa.RecordBatch:
        start, end = self._offsets[number : number + 2]
        message = file.get_stream(start, end - start).read_buffer(end - start)
        return pa.ipc.read_record_batch(message, self.schema)


def take_from_blocks(
    starts: Sequence[int], block: Callable[[int], pa.RecordBatch], numbers: np.ndarray
) -> pa.RecordBatch:
    """`starts` has the number of each block's first row, and then the end. `numbers` must rise."""
    parts: list[pa.RecordBatch] = []
    while len(numbers):
        number = bisect.bisect_right(starts, numbers[0]) - 1
        own, numbers = np.split(numbers, [numbers.searchsorted(starts[number + 1])])
        parts += _take(block(number), own - starts[number])
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def _take(block: pa.RecordBatch, rows: np.ndarray) -> list[pa.RecordBatch]:
    """Arrow takes lists a value at a time, but copies a slice whole."""
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    if len(breaks) * _MIN_RUN > len(rows):
        return [block.take(rows)]
    return [block.slice(run[0], len(run)) for run in np.split(rows, breaks)]
