"""A topic that several workers train, each from its own partitions.

The chief cuts ranges by the partitions' end offsets, with no need to read them. Offsets alone say
which step a record is in, so every worker knows the position of all after any step.
"""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from monolith.data.stream import Stream
from monolith.data.topic_reader import (
    POLL_SECONDS,
    AssignOffsets,
    OffsetRange,
    Records,
    TopicReader,
)
from monolith_ps.snapshot.position import TopicPosition
from monolith_streaming.topic import Offsets, Topic


class SharedTopicReader(TopicReader):
    """Partition p is read by worker p modulo `workers`."""

    def __init__(
        self,
        topic: Topic,
        stream: Stream,
        trained: TopicPosition | None,
        batch_size: int,
        worker: int,
        workers: int,
    ):
        self._worker, self._workers = worker, workers
        self._is_behind_since: float | None = None
        super().__init__(topic, stream, trained, batch_size)

    @property
    def is_drained(self) -> bool:
        return all(self._position.get(p, 0) >= end for p, end in self.ends.items())

    def steps_of(self, chosen: OffsetRange, records: Records) -> Iterator[tuple[int, Offsets]]:
        """A worker fills its batches from one partition after another, and may run out early."""
        sizes = {p: end - chosen.start[p] for p, end in chosen.end.items()}
        before = self._sums_before(sizes)
        shifts = np.zeros(max(sizes) + 1, int)
        shifts[list(sizes)] = [before[p] - chosen.start[p] for p in sizes]
        places = records.offsets + shifts[records.partitions]
        for done in range(self._step_size, (chosen.steps + 1) * self._step_size, self._step_size):
            taken = {p: min(max(done - before[p], 0), size) for p, size in sizes.items()}
            yield int(places.searchsorted(done)), {p: chosen.start[p] + n for p, n in taken.items()}

    def _reads(self, partition: int) -> bool:
        return partition % self._workers == self._worker

    def _order(self, records: Records) -> np.ndarray:
        return np.argsort(records.partitions, kind="stable")

    def _next_range(self, step: int, assign: AssignOffsets) -> OffsetRange | None:
        if (
            self._look_at_ends_if_due()
            and self._stream.skip_lost
            and not (self._is_away or self._worker)
        ):
            self._skip_lost()
        if chosen := assign(step, self._proposal(step) if self._worker == 0 else None):
            self._is_behind_since = None
            return chosen
        time.sleep(POLL_SECONDS)
        if self._worker == 0:
            self._look_at_ends()
        return None

    def _proposal(self, step: int) -> OffsetRange | None:
        """Each partition gives the same share of its backlog, which keeps them level in time."""
        ends = self.ends if self._stream.follow else self._last_ends
        backlog = {p: max(0, ends.get(p, 0) - offset) for p, offset in self._position.items()}
        before = self._sums_before(backlog)
        most = max(before[p] + size for p, size in backlog.items())  # Of any worker.
        size = min(most, self._wanted) // self._step_size * self._step_size
        if is_last := not self._stream.follow and most <= self._wanted:
            size = most
        elif not size:
            self._is_behind_since = (self._is_behind_since or time.monotonic()) if most else None
            if not most or time.monotonic() - (self._is_behind_since or 0) < self._stream.max_wait:
                return None
            size = most
        end = {
            p: offset
            + (before[p] + backlog[p]) * size // (most or 1)
            - before[p] * size // (most or 1)
            for p, offset in self._position.items()
        }
        steps = -(-size // self._step_size)
        return OffsetRange(
            first_step=step, steps=steps, start=self._position, end=end, is_last=is_last
        )

    def _skip_lost(self) -> None:
        """Only the chief can move the position of all past records that have aged out."""
        if (usable := self._usable(self._position)) != self._position:
            self._seek(usable)

    def _sums_before(self, sizes: Offsets) -> Offsets:
        """For each partition, the sum over the lower ones of the same worker."""
        before: Offsets = {}
        for worker in range(self._workers):
            own = [p for p in sorted(sizes) if p % self._workers == worker]
            before |= zip(
                own, itertools.accumulate(map(sizes.__getitem__, own), initial=0), strict=False
            )
        return before
