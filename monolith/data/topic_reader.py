"""Cuts a topic into ranges of offsets, each of which makes a known run of steps.

In a cluster shard 0 keeps the ranges, so that a worker that restarts walks the same steps again.
"""

import datetime
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from confluent_kafka import Message
from pydantic import BaseModel

from monolith.data.stream import Stream
from monolith_ps.snapshot.position import TopicPosition
from monolith_streaming.errors import AgedOut, StreamError, Unreachable
from monolith_streaming.topic import TIMEOUT_SECONDS, Offsets, Topic

# Large enough to spread the cost of Python over many records.
RANGE_RECORDS = 8192
_RANGE_BYTES = 8 << 20
POLL_SECONDS = 0.1
_ENDS_SECONDS = 2
_log = logging.getLogger("monolith")


class OffsetRange(BaseModel):
    first_step: int
    steps: int
    start: Offsets
    end: Offsets
    is_last: bool = False


class Records(NamedTuple):
    values: np.ndarray
    partitions: np.ndarray
    offsets: np.ndarray

    def take(self, which: np.ndarray) -> "Records":
        return Records._make(column[which] for column in self)


_NO_RECORDS = Records(np.empty(0, object), np.empty(0, int), np.empty(0, int))

# Given a step and perhaps a proposal, the range that is next for all, if there is one yet.
AssignOffsets = Callable[[int, OffsetRange | None], OffsetRange | None]


class RecordReader(Protocol):
    """A `TopicReader` or a `LogReader`."""

    topic_id: str | None
    start: Offsets
    ends: Offsets  # The partitions' latest known, for the lag.

    @property
    def is_drained(self) -> bool: ...

    def ranges(
        self, step: int, assign: AssignOffsets
    ) -> Iterator[tuple[OffsetRange, Records] | None]:
        """From the one that has `step` on. It gives None now and then while it waits."""

    def steps_of(self, chosen: OffsetRange, records: Records) -> Iterator[tuple[int, Offsets]]:
        """For each step of a range, how many of its records are then trained, and the offsets."""


class TopicReader:
    def __init__(self, topic: Topic, stream: Stream, trained: TopicPosition | None, step_size: int):
        self._topic, self._stream, self._step_size = topic, stream, step_size
        self.topic_id = topic.topic_id()
        if trained and trained.topic_id not in (None, self.topic_id):
            if stream.topic_id != self.topic_id:
                raise self._made_anew(trained.topic_id, self.topic_id)
            trained = None
        self._wanted = max(1, RANGE_RECORDS // step_size) * step_size
        self.ends = self._last_ends = topic.ends()
        self._looked, self._is_away = time.monotonic(), False
        self._seek(self._usable(trained.offsets if trained else self._first_offsets()))
        self.start = self._position

    @property
    def is_drained(self) -> bool:
        return not len(self._pending.values) and self._has_fetched(self.ends)

    def ranges(
        self, step: int, assign: AssignOffsets
    ) -> Iterator[tuple[OffsetRange, Records] | None]:
        while True:
            if not (chosen := self._next_range(step, assign)):
                yield None
                continue
            if any(self._position.get(p) != offset for p, offset in chosen.start.items()):
                self._seek(self._position | chosen.start)
            while not self._has_fetched(chosen.end):
                self._fetch(self._wanted)
                self._drop_surplus(chosen.end)
                yield None
            records = self._take(chosen.end)
            yield chosen, records
            if chosen.is_last:
                return
            step = chosen.first_step + chosen.steps

    def steps_of(self, chosen: OffsetRange, records: Records) -> Iterator[tuple[int, Offsets]]:
        offsets, count = chosen.start, len(records.values)
        for begin, end in itertools.pairwise([*range(0, count, self._step_size), count]):
            step = Records._make(column[begin:end] for column in records)
            offsets = chosen.end if end == count else offsets | ends_of(step)
            yield end, offsets

    def _reads(self, partition: int) -> bool:
        return True

    def _next_range(self, step: int, assign: AssignOffsets) -> OffsetRange | None:
        self._fetch(self._wanted - len(self._pending.values))
        chosen = assign(step, self._proposal(step))
        if not chosen and len(self._pending.values) >= self._step_size:
            time.sleep(POLL_SECONDS)  # `_fetch` has not waited.
        return chosen

    def _first_offsets(self) -> Offsets:
        start = self._stream.start
        if isinstance(start, datetime.datetime):
            moment = start if start.tzinfo else start.replace(tzinfo=datetime.UTC)
            return self._topic.offsets_at(max(0, round(moment.timestamp() * 1000)))
        if isinstance(start, int):
            return dict.fromkeys(self.ends, start)
        return self._topic.beginnings() if start == "earliest" else self.ends

    def _usable(self, offsets: Offsets) -> Offsets:
        offsets = dict.fromkeys(self.ends, 0) | offsets
        try:
            self._topic.require_present(offsets)
        except AgedOut as error:
            if not self._stream.skip_lost:
                raise AgedOut(
                    f"{error} before they were trained. To go on without them, set "
                    "stream.skip_lost; or train the dumps afresh, with another --out"
                ) from None
            _log.warning("%s before they were trained; going on without them", error)
            return {p: max(offsets.get(p, 0), low) for p, low in self._topic.beginnings().items()}
        return offsets

    def _seek(self, offsets: Offsets) -> None:
        self._position = dict(offsets)
        self._fetched = {p: offset for p, offset in offsets.items() if self._reads(p)}
        self._pending, self._pending_bytes, self._waiting_since = _NO_RECORDS, 0, 0.0
        self._topic.consumer.assign(self._topic.places(self._fetched))

    def _fetch(self, most: int) -> None:
        self._look_at_ends_if_due()
        if most <= 0:
            return
        consumer = self._topic.consumer
        messages = consumer.consume(most, 0)
        if not messages and len(self._pending.values) < self._step_size:
            messages = [m] if (m := consumer.poll(POLL_SECONDS)) is not None else []
        notices = [m for m in messages if m.error()] if any(map(Message.error, messages)) else []
        if records := [m for m in messages if not m.error()] if notices else messages:
            self._keep(records)
        try:
            for notice in filter(self._topic.is_end, notices):  # Which is past any commit marker.
                partition = notice.partition()
                self._fetched[partition] = max(self._fetched[partition], notice.offset())
        except AgedOut:
            self._require_same_topic(TIMEOUT_SECONDS)
            self._seek(self._usable(self._position))

    def _keep(self, messages: list) -> None:
        values = [value or b"" for value in map(Message.value, messages)]
        new = Records(
            np.fromiter(values, object, len(values)),
            np.fromiter(map(Message.partition, messages), int, len(values)),
            np.fromiter(map(Message.offset, messages), int, len(values)),
        )
        self._fetched |= ends_of(new)
        self._pending = Records._make(map(np.concatenate, zip(self._pending, new, strict=True)))
        self._pending_bytes += sum(map(len, values))
        self._waiting_since = self._waiting_since or time.monotonic()

    def _proposal(self, step: int) -> OffsetRange | None:
        pending, count = self._pending, len(self._pending.values)
        if not self._stream.follow and self._has_fetched(self._last_ends):
            end, steps = dict(self._fetched), -(-count // self._step_size)
            return OffsetRange(
                first_step=step, steps=steps, start=self._position, end=end, is_last=True
            )
        fitting = max(self._step_size, _RANGE_BYTES * count // max(self._pending_bytes, 1))
        size = min(count, fitting, self._wanted) // self._step_size * self._step_size
        if not size:
            has_waited = count and time.monotonic() - self._waiting_since >= self._stream.max_wait
            # Without `follow`, the rest is sure to come, and waiting keeps the batches full.
            if not (has_waited and self._stream.follow):
                return None
            size = count
        partitions, firsts = np.unique(pending.partitions[size:], return_index=True)
        cuts = dict(zip(partitions.tolist(), pending.offsets[size:][firsts].tolist(), strict=True))
        end, steps = self._fetched | cuts, -(-size // self._step_size)
        return OffsetRange(first_step=step, steps=steps, start=self._position, end=end)

    def _has_fetched(self, ends: Offsets) -> bool:
        return all(self._fetched.get(p, 0) >= end for p, end in ends.items() if self._reads(p))

    def _is_before(self, ends: Offsets) -> np.ndarray:
        limits = np.zeros(max(self._position) + 1, int)
        limits[list(ends)] = list(ends.values())
        return self._pending.offsets < limits[self._pending.partitions]

    def _drop_surplus(self, ends: Offsets) -> None:
        """Bounds what other partitions pile up while one is awaited. They are fetched again."""
        if (~(is_needed := self._is_before(ends))).sum() > 16 * self._wanted:
            self._pending = self._pending.take(is_needed)
            limits = self._position | ends
            self._fetched = {p: min(offset, limits[p]) for p, offset in self._fetched.items()}
            self._topic.consumer.assign(self._topic.places(self._fetched))

    def _take(self, ends: Offsets) -> Records:
        is_taken = self._is_before(ends)
        taken, self._pending = self._pending.take(is_taken), self._pending.take(~is_taken)
        self._pending_bytes = sum(map(len, self._pending.values))
        self._waiting_since = time.monotonic() if len(self._pending.values) else 0.0
        self._position = self._position | ends
        return taken.take(self._order(taken))

    def _order(self, records: Records) -> np.ndarray:
        """It depends on the offsets alone, and spreads each partition evenly."""
        order = np.argsort(records.partitions, kind="stable")
        sizes = np.unique(records.partitions, return_counts=True)[1]
        shares = np.concatenate([[], *(np.arange(size) / size for size in sizes)])
        return order[np.argsort(shares, kind="stable")]

    def _require_same_topic(self, timeout: float) -> None:
        if (topic_id := self._topic.topic_id(timeout)) != self.topic_id and self.topic_id:
            raise self._made_anew(self.topic_id, topic_id)

    def _made_anew(self, before: str | None, now: str | None) -> StreamError:
        return StreamError(
            f"the topic {self._topic.name} was made anew, or this is another cluster: its id was "
            f"{before}. To train the new one from stream.start, set stream.topic_id to {now!r}"
        )

    def _look_at_ends_if_due(self) -> bool:
        if is_due := time.monotonic() - self._looked > _ENDS_SECONDS:
            self._look_at_ends()
            self._looked = time.monotonic()
        return is_due

    def _look_at_ends(self) -> None:
        try:
            self.ends = self._topic.ends(timeout=1)
            self._require_same_topic(timeout=1)
        except Unreachable as error:
            if not self._is_away:
                _log.warning("%s; waiting for it", error)
            self._is_away = True
        else:
            if self._is_away:
                _log.info("Kafka answers again")
            self._is_away = False
            if new := dict.fromkeys(self.ends.keys() - self._position.keys(), 0):
                _log.info("%s has %s partitions now", self._topic.name, len(self.ends))
                own = dict.fromkeys(filter(self._reads, new), 0)
                self._topic.consumer.incremental_assign(self._topic.places(own))
                self._position, self._fetched = self._position | new, self._fetched | own


def ends_of(records: Records) -> Offsets:
    """One past each partition's last."""
    partitions, lasts = np.unique(records.partitions[::-1], return_index=True)
    return dict(zip(partitions.tolist(), (records.offsets[::-1][lasts] + 1).tolist(), strict=True))
