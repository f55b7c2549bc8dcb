"""Cuts the local event log into ranges, as `TopicReader` does a topic."""

import dataclasses
import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from monolith.data.topic_reader import RANGE_RECORDS, AssignOffsets, OffsetRange, Records
from monolith_ps.snapshot.position import TopicPosition
from monolith_streaming.errors import StreamError
from monolith_streaming.local.event_log import TOPIC, EventLog
from monolith_streaming.topic import Offsets

# How often it looks. A range has a cost however small it is, so a busy log gathers for longer.
_QUIET_SECONDS, _BUSY_SECONDS = 0.04, 0.15
_log = logging.getLogger("monolith")


@dataclasses.dataclass
class LogStream:
    """Stands in for a `Stream`. Another thread may watch it, and end it."""

    topic: ClassVar = TOPIC
    skip_lost: ClassVar = True

    log: EventLog
    has_begun: threading.Event = dataclasses.field(default_factory=threading.Event)
    # Once this is set, reading ends at the log's end, or by `time.monotonic` at this time.
    deadline: float = math.inf


class LogReader:
    def __init__(self, stream: LogStream, trained: TopicPosition | None, step_size: int):
        self._stream, self._log, self._step_size = stream, stream.log, step_size
        self.topic_id: str | None = self._log.id
        self._position = self._first_offset(trained)
        self.start, self.ends = {0: self._position}, {0: self._log.end}

    @property
    def is_drained(self) -> bool:
        return self._position >= self.ends[0]

    def ranges(
        self, step: int, assign: AssignOffsets
    ) -> Iterator[tuple[OffsetRange, Records] | None]:
        self._stream.has_begun.set()
        while time.monotonic() < self._stream.deadline:
            is_ending, self.ends = self._stream.deadline < math.inf, {0: self._log.end}
            if is_ending and self.is_drained:
                return
            started = time.monotonic()
            waiting = min(self.ends[0] - self._position, max(RANGE_RECORDS, self._step_size))
            size = waiting // self._step_size * self._step_size or waiting
            taken = self._take(step, size) if size else None
            yield taken
            step += taken[0].steps if taken else 0
            if waiting < RANGE_RECORDS:
                pause = _BUSY_SECONDS if size >= self._step_size else _QUIET_SECONDS
                time.sleep(max(0, started + pause - time.monotonic()))

    def steps_of(self, chosen: OffsetRange, records: Records) -> Iterator[tuple[int, Offsets]]:
        for number in range(1, chosen.steps + 1):
            end = min(chosen.start[0] + number * self._step_size, chosen.end[0])
            yield int(records.offsets.searchsorted(end)), {0: end}

    def _take(self, step: int, size: int) -> tuple[OffsetRange, Records]:
        start = self._position
        if not (values := self._log.read(start, start + size)):
            raise StreamError(f"{self._log.database.file} has lost the events from {start:,} on")
        self._position, steps = start + len(values), -(-len(values) // self._step_size)
        chosen = OffsetRange(
            first_step=step, steps=steps, start={0: start}, end={0: self._position}
        )
        cells, offsets = np.fromiter(values, object), np.arange(start, self._position)
        records = Records(cells, np.zeros_like(offsets), offsets)
        return chosen, records.take(np.flatnonzero(cells.astype(bool)))  # The others are erased.

    def _first_offset(self, trained: TopicPosition | None) -> int:
        beginning, end, file = self._log.beginning, self._log.end, self._log.database.file
        if not trained or trained.topic_id != self.topic_id:
            return beginning
        if (offset := trained.offsets[0]) > end:
            raise StreamError(
                f"{file} ends at event {end:,}, but the model has trained {offset:,}. If it is an "
                "older copy, move it away"
            )
        if offset < beginning:
            _log.warning(
                "%s events were trimmed before this model got them", f"{beginning - offset:,}"
            )
        return max(offset, beginning)
