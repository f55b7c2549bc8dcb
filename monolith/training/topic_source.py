"""The steps of online training, from a Kafka topic or the local event log."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np

from monolith.data.joined import JoinedParser, event_times
from monolith.data.row_count import RowCount
from monolith.data.source import Data
from monolith.data.topic_reader import OffsetRange, RecordReader, Records
from monolith.data.transformer import Transformer
from monolith.learner.outliers import OUTLIER_CAUSE, find_suspects
from monolith.learner.step import PreparedBatch
from monolith.training.bad_records import BadRecords
from monolith.training.loop import Step, TrainingLoop
from monolith.training.skipping import skipped_records
from monolith_base import telemetry
from monolith_base.errors import InputError
from monolith_features.batch import Batch
from monolith_ps.control.records import Skip
from monolith_ps.snapshot.position import TopicPosition
from monolith_streaming.topic import Offsets

_WARNING_SECONDS = 60
_OFFSETS_SHOWN = 8
# After this many examples without it, a column is more likely misspelt than rare.
_EXAMPLES_TO_MISS = 1000
_log = logging.getLogger("monolith")


@dataclasses.dataclass(frozen=True)
class _TopicBatch:
    step: int
    batch: Batch
    records: Records  # That the batch is made of.
    offsets: Offsets  # Once it is trained.
    bad: int  # How many of its records are not in the batch for that reason,
    first_bad: str
    skipped: int  # and for a rollback.

    @staticmethod
    def concat(steps: Sequence["_TopicBatch"]) -> "_TopicBatch":
        """Of steps that follow one another, and leave nothing out."""
        if len(steps) == 1:
            return steps[0]
        batch = Batch.concat([step.batch for step in steps])
        columns = zip(*(step.records for step in steps), strict=True)
        records = Records._make(map(np.concatenate, columns))
        return _TopicBatch(steps[0].step, batch, records, steps[-1].offsets, 0, "", 0)


class TopicSource:
    """It ends when it is interrupted, or when its reader does. `topic` is what that reads."""

    def __init__(
        self,
        loop: TrainingLoop,
        reader: RecordReader,
        topic: str,
        data: Data,
        bad_records: BadRecords,
    ):
        self.lag = 0
        self.count = RowCount()
        self._loop, self._reader, self._topic, self._bad_records = loop, reader, topic, bad_records
        self._learner = learner = loop.learner
        self._transformer = Transformer(data, learner.plan, learner.tasks)
        self._parser = JoinedParser(self._transformer.columns, self._transformer.optional)
        self._max_bad_share = data.max_bad_share
        self._parsed = 0
        self._warned = -np.inf
        known = learner.state.position.topics.get(topic)
        # Until one good example proves the job, bad ones may be its own fault. The chief judges.
        self._is_proven = bool(known and learner.state.examples) or not loop.coordinator.is_chief
        self._passed: Offsets = {}
        self._bad_of_others = 0
        self._first_step = learner.state.step + 1
        self._position = TopicPosition(
            offsets=reader.start, is_online=True, topic_id=reader.topic_id
        )
        learner.state.position.topics[topic] = self._position
        _log.info("training from the topic %s, %s", topic, _described(reader.start))

    def __iter__(self) -> Iterator[Step | None]:
        pipeline = self._loop.pipeline
        ranges = self._reader.ranges(self._first_step, self._loop.coordinator.assign_offsets)
        parts = pipeline.map("transform", self._transform, pipeline.stage("read", ranges))
        batches = itertools.chain.from_iterable(parts)
        for ready in pipeline.map("dedup", self._prepare, batches):
            yield self._step_of(*ready) if ready else None
            self._note_lag(is_idle=not ready)

    def finish(self) -> None:
        """Call once every worker has reached the topic's end."""
        self._share_counts()
        if (bad := self.count.bad + self._bad_of_others) and not self._is_proven:
            first = self.count.first_bad or "in another worker's log"
            raise InputError(f"all {bad:,} examples are bad. The first is {first}")
        self._position.offsets = self._position.offsets | self._passed
        self._learner.state.is_fitted = True

    def _share_counts(self, examples: int = 0, bad: int = 0) -> None:
        """Gives the chief this worker's new ones. The chief adds the others' to its own."""
        examples, bad = self._loop.coordinator.share_counts(examples, bad)
        self._learner.state.examples += examples
        self._loop.examples += examples
        self._loop.bad_rows += bad
        self._bad_of_others += bad
        self._is_proven |= examples > 0

    def _transform(self, item: tuple[OffsetRange, Records] | None) -> Sequence[_TopicBatch | None]:
        if not item:
            return [None]
        chosen, records = item
        batch, good, causes, is_skipped = self._parse(records)
        steps, bad, start = [], np.array(sorted(causes), int), 0
        for number, (stop, offsets) in enumerate(self._reader.steps_of(chosen, records)):
            own = slice(*np.searchsorted(good, [start, stop]))
            own_bad = bad[slice(*np.searchsorted(bad, [start, stop]))]
            step = _TopicBatch(
                chosen.first_step + number,
                batch[own],
                records.take(good[own]),
                offsets,
                len(own_bad),
                self._describe(records, own_bad[0], causes[own_bad[0]]) if len(own_bad) else "",
                int(is_skipped[start:stop].sum()),
            )
            steps.append(step)
            start = stop
        # A snapshot may have been taken within the range.
        return self._by_call([step for step in steps if step.step >= self._first_step]) or [None]

    def _by_call(self, steps: list[_TopicBatch]) -> Sequence[_TopicBatch | None]:
        """Joins runs of full steps, if the learner has been made ready for that."""
        learner, calls = self._learner, []
        most = self._loop.steps_at_once if learner.dense.accumulates else 1

        def may_join(step: _TopicBatch) -> bool:
            is_full = len(step.batch) == learner.batch_size and not (step.bad or step.skipped)
            return most > 1 and is_full and not len(find_suspects(step.batch))

        for are_joined, group in itertools.groupby(steps, may_join):
            own, size = list(group), most if are_joined else 1
            calls += [_TopicBatch.concat(own[n : n + size]) for n in range(0, len(own), size)]
        return calls

    def _parse(self, records: Records) -> tuple[Batch, np.ndarray, dict[int, str], np.ndarray]:
        """The examples, their places among the records, why some are bad, and the skipped."""
        if not len(records.values):
            return self._learner.empty_batch, np.empty(0, int), {}, np.empty(0, bool)
        topic = self._topic
        chunk = self._parser.parse(records.values, np.arange(len(records.values)))
        times = event_times(chunk)
        batch, good = self._transformer.transform(topic, chunk, times), chunk.good_rows()
        is_skipped = skipped_records(self._learner.state.skip or Skip(), topic, records, times)
        if is_skipped.any():
            batch, good = batch.take(np.flatnonzero(~is_skipped[good])), good[~is_skipped[good]]
        if causes := {row: cause for row, cause in chunk.bad.items() if not is_skipped[row]}:
            self._bad_records.keep(records, causes)
        self._warn_of_unseen_columns(len(good))
        return batch, good, causes, is_skipped

    def _prepare(self, part: _TopicBatch | None) -> tuple[_TopicBatch, PreparedBatch] | None:
        if not part:
            return None
        self._learner.step.start_from(part.batch)
        return part, self._learner.step.prepare(part.batch)

    def _step_of(self, part: _TopicBatch, prepared: PreparedBatch) -> Step:
        prepared, outliers = self._learner.without_outliers(prepared)
        self._count_bad(part, outliers)
        self._is_proven |= self.count.good > 0

        def note_position() -> None:
            self._passed |= part.offsets
            if part.step > self._learner.store.first_step:
                self._share_counts(len(prepared.batch), part.bad + len(outliers))
            if self._is_proven or not self.count.bad + self._bad_of_others:
                self._position.offsets = self._position.offsets | self._passed

        self._learner.jump_to(part.step - 1)  # A range may begin later than the last one ended.
        return Step(prepared, len(part.batch), note_position, part.skipped, len(outliers))

    def _count_bad(self, part: _TopicBatch, outliers: np.ndarray) -> None:
        cause, bad, count = part.first_bad, part.bad + len(outliers), self.count
        if len(outliers):
            self._bad_records.keep(part.records, dict.fromkeys(outliers.tolist(), OUTLIER_CAUSE))
            cause = cause or self._describe(part.records, outliers[0], OUTLIER_CAUSE)
        count.add(len(part.batch) - len(outliers), bad, cause)
        telemetry.GUARDED.labels("bad_share", self._topic).set(count.recent_bad_share)
        if not bad:
            return
        telemetry.BAD_EXAMPLES.inc(bad)
        count.check_joined(self._max_bad_share)
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            kept = f". They are kept in {folder}" if (folder := self._bad_records.folder) else ""
            _log.warning(
                "skipped %s bad examples so far, such as %s%s", f"{count.bad:,}", cause, kept
            )

    def _note_lag(self, is_idle: bool) -> None:
        trained, ends = self._position.offsets, self._reader.ends
        self.lag = sum(max(0, end - trained.get(partition, 0)) for partition, end in ends.items())
        if is_idle and self._reader.is_drained:
            self.lag = 0  # What is left is commit markers.
        self._learner.state.is_fitted |= self.lag < self._learner.step_size
        telemetry.STREAM_LAG.set(self.lag)

    def _describe(self, records: Records, row: int, cause: str) -> str:
        place = f"partition {records.partitions[row]}, offset {records.offsets[row]}"
        return f"{self._topic}, {place}: {cause}"

    def _warn_of_unseen_columns(self, parsed: int) -> None:
        self._parsed += parsed
        if self._parsed >= _EXAMPLES_TO_MISS:
            for name in sorted(self._parser.unseen):
                _log.warning("no example so far has the column %r", name)
            self._parser.unseen.clear()


def _described(offsets: Offsets) -> str:
    shown = [f"{offset:,}" for _, offset in sorted(offsets.items())]
    if len(shown) > _OFFSETS_SHOWN:
        shown[_OFFSETS_SHOWN:] = ["..."]
    return f"at {'offsets' if len(offsets) > 1 else 'offset'} {', '.join(shown)}"
