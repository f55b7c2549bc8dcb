"""Shard 0's record of which offsets of a topic make which steps. It does not read them.

A `Span` of shard.proto is one range of offsets, with the step that it begins.
"""

import bisect
import threading
from collections.abc import Iterable

from monolith_ps.shard_pb2 import Span

_MAX_RANGES = 10_000
_MAX_BYTES = 64 << 20


class OffsetAssigner:
    def __init__(self) -> None:
        self._ranges: list[Span] = []
        self._bytes = 0
        self._lock = threading.Lock()

    def recall(self, ranges: Iterable[Span]) -> None:
        """Those that a worker remembers from this shard's earlier incarnation."""
        with self._lock:
            for offset_range in ranges:
                found = self._first_from(offset_range.first_step)
                if not found or found.first_step != offset_range.first_step:
                    self._add(offset_range)

    def assign_offsets(self, step: int, proposal: Span | None) -> Span | None:
        """The range that has `step`, or the next. If there is none, the proposal becomes it."""
        with self._lock:
            if place := bisect.bisect_right(self._ranges, step, key=_step_of):
                begun = self._ranges[place - 1]
                if step < begun.first_step + begun.steps:
                    return begun
            if proposal and not self._first_from(step):
                self._add(proposal)
            return self._first_from(step)

    def _first_from(self, step: int) -> Span | None:
        place = bisect.bisect_left(self._ranges, step, key=_step_of)
        return self._ranges[place] if place < len(self._ranges) else None

    def _add(self, offset_range: Span) -> None:
        copy = Span.FromString(offset_range.SerializeToString())  # Not a view of a whole request.
        bisect.insort(self._ranges, copy, key=_step_of)
        self._bytes += len(offset_range.plan)
        while len(self._ranges) > _MAX_RANGES or (self._bytes > _MAX_BYTES and self._ranges[1:]):
            self._bytes -= len(self._ranges.pop(0).plan)


def _step_of(offset_range: Span) -> int:
    return offset_range.first_step
