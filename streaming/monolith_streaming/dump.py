"""Copies the examples topic to TFRecord files, each example once.

The files are the only state: a run goes on from the offsets of the last one.
"""

import contextlib
import logging
import tempfile
import time
from typing import IO

from monolith_streaming.dump_folder import MAX_FILE_BYTES, DumpFolder, writing
from monolith_streaming.dump_record import DumpRecord
from monolith_streaming.errors import AgedOut, StreamError, Unreachable
from monolith_streaming.kafka import Kafka
from monolith_streaming.topic import Offsets, Topic

_PAUSE_SECONDS = 1
_TRIES = 5
_log = logging.getLogger("monolith")


class Dumper(contextlib.ExitStack):
    def __init__(self, kafka: Kafka, topic: str, folder: str, every_ms: int, skip_lost: bool):
        super().__init__()
        self.folder = DumpFolder(folder)
        self._every, self._skip_lost = every_ms, skip_lost
        self._last: DumpRecord | None = None
        self._topic = self.enter_context(Topic(kafka, topic))

    def run(self, follow: bool) -> None:
        """Unless it is to follow, it also writes the time partition that is not over yet."""
        until, failures = self._topic.ends(), 0
        has_begun, must_look = False, True
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                try:
                    if must_look:
                        self._last = self.folder.find_last()
                        has_begun, must_look = True, False
                    if not self._write_next(None if follow else until):
                        if not follow:
                            return
                        time.sleep(_PAUSE_SECONDS)
                    failures = 0
                except (Unreachable, OSError) as error:
                    # A write may take effect though its answer is lost.
                    failures, must_look = failures + 1, True
                    if failures >= _TRIES and not (follow and has_begun):
                        raise
                    if failures == 1:
                        _log.warning("%s; trying again", error)
                    time.sleep(_PAUSE_SECONDS)

    def _write_next(self, until: Offsets | None) -> bool:
        topic, last = self._topic, self._last
        topic_id, start = self._same_topic_id(), self._start()
        limits = topic.ends() if until is None else until
        waiting = {p: offset for p, offset in start.items() if offset < limits.get(p, 0)}
        firsts = [r for r in topic.read(waiting, waiting) if r.offset() < limits[r.partition()]]
        if not firsts:
            return False
        now, earliest = int(time.time() * 1000), min(record.timestamp()[1] for record in firsts)
        begin = max(min(earliest, now) // self._every * self._every, last.time_ms if last else 0)
        if until is None and now < begin + self._every:
            return False
        period_end = max(begin + self._every, earliest + 1)
        cuts = topic.offsets_at(period_end)
        ends = {p: max(start[p], min(cuts[p], limits[p])) for p in waiting}
        for first in firsts:
            # Times need not rise with offsets, so a cut may lie before records that are due.
            if first.timestamp()[1] < period_end and ends[first.partition()] <= first.offset():
                ends[first.partition()] = limits[first.partition()]
        with tempfile.TemporaryFile() as staged:
            end, count = self._stage(staged, waiting, ends)
            number = last.number + 1 if last else 1
            record = DumpRecord(number, topic.name, start, start | end, count, begin, topic_id)
            self._same_topic_id()
            self.folder.commit(record, staged)
        self._last = record
        return True

    def _same_topic_id(self) -> str | None:
        """The offsets of the last file mean nothing in another topic."""
        last, name, topic_id = self._last, self._topic.name, self._topic.topic_id()
        if last and last.topic != name:
            raise StreamError(f"{self.folder.path} is a dump of {last.topic!r}, not of {name!r}")
        if last and last.topic_id not in (None, topic_id):
            raise StreamError(
                f"the topic {name} was made anew, or this is another cluster: its id is "
                f"{topic_id}, and {self.folder.path} is a dump of {last.topic_id}. "
                "Use another folder"
            )
        return topic_id

    def _start(self) -> Offsets:
        beginnings = self._topic.beginnings()
        if not self._last:
            return beginnings
        start = dict.fromkeys(beginnings, 0) | self._last.end
        try:
            self._topic.require_present(start)
        except AgedOut as error:
            if not self._skip_lost:
                raise AgedOut(f"{error}. To go on without them, give --skip-lost") from None
        return {p: max(offset, beginnings[p]) for p, offset in start.items()}

    def _stage(self, staged: IO[bytes], start: Offsets, end: Offsets) -> tuple[Offsets, int]:
        """Returns where it has got to, and with how many examples."""
        reached, count = dict(start), 0
        with writing(staged) as write:
            for record in self._topic.read(start, end):
                if record.offset() < end[partition := record.partition()]:
                    write(record.value() or b"")
                    reached[partition], count = record.offset() + 1, count + 1
                    if not count % 1000 and staged.tell() > MAX_FILE_BYTES:
                        return reached, count
        return end, count
