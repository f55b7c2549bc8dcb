"""The examples of the splits that one worker reads, which it holds for all the workers.

It numbers them from 0 in the order of training. Others first ask for their keys, to learn where
each stands among all examples, and later take those that fall to them.
"""

import bisect
import collections
import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from monolith.data.examples import ExampleReader
from monolith.data.ordering import spool_by_time
from monolith.data.pipeline import Pipeline
from monolith.data.row_count import RowCount
from monolith.data.splits import plan_splits
from monolith.data.spool import take_from_blocks
from monolith_ps.protocol.step_barrier import TryAgain

KEY_COLUMNS = ["time", "split"]
_WAIT_SECONDS = 1
# One split is trained at a time, so workers read at once only as far as they may read ahead.
_AHEAD_ROWS = 1 << 18


class Share(Protocol):
    """Any thread may call it."""

    count: RowCount  # So far.
    is_counted: bool  # From the start.

    def keys(self, start: int) -> pa.RecordBatch | None:
        """Of some examples from number `start` on, or None at the end."""

    def take(self, numbers: np.ndarray) -> pa.RecordBatch:
        """They must rise."""

    def note_progress(self, own: int, of_all: int) -> None:
        """How many keys its own worker has passed."""

    def close(self) -> None: ...


class OwnSplits:
    """Splits are dealt out in turn."""

    def __init__(self, reader: ExampleReader, worker: int, workers: int):
        self._reader, self._workers = reader, workers
        splits = plan_splits(reader.files, reader.data, workers)
        self._splits = {number: splits[number] for number in range(worker, len(splits), workers)}

    def blocks(
        self, count: RowCount, pipeline: Pipeline, first: int = 0
    ) -> Iterator[pa.RecordBatch]:
        """From the split numbered `first` on."""
        splits = {number: split for number, split in self._splits.items() if number >= first}
        for number, batch in self._reader.read(splits, count, pipeline, self._workers):
            if len(batch):
                column = pa.array(np.full(len(batch), number, np.int32))
                yield batch.to_arrow().append_column("split", column)


class SpooledShare:
    """For examples that are sorted, counted or read more than once."""

    is_counted = True

    def __init__(self, splits: OwnSplits, pipeline: Pipeline, on_read: Callable[[int], None]):
        self.count = RowCount()
        self._spool = spool_by_time(splits.blocks(self.count, pipeline), on_read)

    def keys(self, start: int) -> pa.RecordBatch | None:
        return self._spool.peek(start).select(KEY_COLUMNS) if start < len(self._spool) else None

    def take(self, numbers: np.ndarray) -> pa.RecordBatch:
        return self._spool.take(numbers)

    def note_progress(self, own: int, of_all: int) -> None:
        pass

    def close(self) -> None:
        self._spool.close()


class _Progress(NamedTuple):
    own: int
    of_all: int


class StreamedShare:
    """For one pass over examples with no time. It holds in memory those around its own worker's
    place, from which no other is further than `spread` of all the examples."""

    is_counted = False

    def __init__(self, splits: OwnSplits, pipeline: Pipeline, spread: int):
        self.count = RowCount()
        self._splits, self._spread = splits, spread
        self._starts, self._split_of = [0], list[int]()  # Of each block so far.
        self._held: dict[int, pa.RecordBatch] = {}
        self._progress = collections.deque([_Progress(0, 0)])
        self._has_ended = self._is_closed = self._is_next_wanted = False
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._rereading = _Rereading(splits, self._split_of)
        self._thread = threading.Thread(target=self._read, args=[pipeline], daemon=True)
        self._thread.start()

    def keys(self, start: int) -> pa.RecordBatch | None:
        with self._changed:
            if not self._wait_for(start):
                return None
            block = bisect.bisect_right(self._starts, start) - 1
            size, split = self._starts[block + 1] - start, self._split_of[block]
        return pa.record_batch([np.zeros(size), np.full(size, split, np.int32)], KEY_COLUMNS)

    def take(self, numbers: np.ndarray) -> pa.RecordBatch:
        with self._changed:
            self._wait_for(int(numbers[-1]))
        return take_from_blocks(self._starts, self._block, numbers)

    def note_progress(self, own: int, of_all: int) -> None:
        with self._changed:
            self._progress.append(_Progress(own, of_all))
            while len(self._progress) > 1 and self._progress[1].of_all < of_all - self._spread:
                self._progress.popleft()
            for block in [b for b in self._held if self._starts[b + 1] <= self._progress[0].own]:
                del self._held[block]
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join()
        self._held.clear()

    def _block(self, number: int) -> pa.RecordBatch:
        held = self._held.get(number)
        return self._rereading.block(number) if held is None else held

    def _wait_for(self, number: int) -> bool:
        """Whether there is such an example."""
        if number == self._starts[-1]:  # Progress past a large block waits for the next one's keys.
            self._is_next_wanted = True
            self._changed.notify_all()
        if not self._changed.wait_for(
            lambda: number < self._starts[-1] or self._has_ended, _WAIT_SECONDS
        ):
            raise TryAgain("it is still reading")
        if number >= self._starts[-1] and self._failure:
            raise self._failure
        return number < self._starts[-1]

    def _has_room(self) -> bool:
        ahead = self._starts[-1] - self._progress[-1].own
        return self._is_closed or self._is_next_wanted or ahead < max(_AHEAD_ROWS, self._spread)

    def _read(self, pipeline: Pipeline) -> None:
        try:
            with contextlib.closing(self._splits.blocks(self.count, pipeline)) as blocks:  # type: ignore[type-var]
                for block in blocks:
                    with self._changed:
                        self._held[len(self._split_of)] = block
                        self._split_of.append(block["split"][0].as_py())
                        self._starts.append(self._starts[-1] + len(block))
                        self._is_next_wanted = False
                        self._changed.notify_all()
                        self._changed.wait_for(self._has_room)
                        if self._is_closed:
                            raise CancelledError
        except CancelledError:
            self._failure = TryAgain("it has stopped")
        except Exception as error:
            self._failure = error
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()


class _Rereading:
    """For a worker that has gone back to a snapshot, as it does when it and every shard restart."""

    def __init__(self, splits: OwnSplits, split_of_block: list[int]):
        self._splits, self._split_of = splits, split_of_block
        self._blocks: Iterator[tuple[int, pa.RecordBatch]] = iter(())
        self._latest: tuple[int, pa.RecordBatch] | None = None
        self._lock = threading.Lock()

    def block(self, number: int) -> pa.RecordBatch:
        with self._lock:
            first = bisect.bisect_left(self._split_of, split := self._split_of[number])
            if not (self._latest and first <= self._latest[0] <= number):
                self._blocks = enumerate(self._splits.blocks(RowCount(), Pipeline(0), split), first)
                self._latest = next(self._blocks)
            while self._latest[0] < number:
                self._latest = next(self._blocks)
            return self._latest[1]
