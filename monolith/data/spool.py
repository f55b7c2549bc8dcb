"""Batches in a temporary file, so that nothing is parsed twice."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from monolith_features.batch import Batch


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
            self._file = pa.OSFile(f"/dev/fd/{file.fileno()}")

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def bytes(self) -> int:
        return self._offsets[-1]

    def close(self) -> None:
        self._file.close()

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows from number `start` up to `stop`."""
        stop = len(self) if stop is None else min(stop, len(self))
        for number in itertools.count(int(np.searchsorted(self._starts, start, "right")) - 1):
            if max(first := self._starts[number], start) >= stop:
                return
            begin, end = self._offsets[number : number + 2]
            block = pa.ipc.read_record_batch(self._file.read_at(end - begin, begin), self.schema)
            yield block[max(0, start - first) : stop - first]

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        return map(Batch.from_arrow, self.blocks(start, stop))
