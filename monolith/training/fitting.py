"""The stages of one call of `fit`: the files that are left, their holdout, and then the topic."""

import contextlib
import logging
import time
from collections.abc import Iterator

from monolith.data import dumps
from monolith.data.log_reader import LogReader, LogStream
from monolith.data.remaining_files import Reading, Remaining, remaining_files
from monolith.data.shared_topic import SharedTopicReader
from monolith.data.source import Data
from monolith.data.stream import Stream
from monolith.data.topic_reader import RecordReader, TopicReader
from monolith.inference.evaluation import add_to, asking
from monolith.quality.lists import ListMetrics
from monolith.quality.metrics import Metrics, Quality
from monolith.quality.warnings import NOTHING_TRAINED, find_warnings
from monolith.training.bad_records import BadRecords
from monolith.training.file_stage import open_files
from monolith.training.loop import TrainingLoop
from monolith.training.result import FitResult
from monolith.training.topic_source import TopicSource
from monolith.warm_start.plan import WarmStartResult
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ps.snapshot.position import FileGroup
from monolith_streaming import Kafka
from monolith_streaming.topic import Topic

# The paper trains on five days of seven, and then freezes one copy of the model.
BATCH_SHARE = 5 / 7
_log = logging.getLogger("monolith")


class Fitting:
    def __init__(
        self,
        loop: TrainingLoop,
        data: Data,
        stream: Stream | LogStream | None,
        directory: Location | None,
    ):
        self._loop, self._learner = loop, loop.learner
        self._data, self._stream, self._directory = data, stream, directory
        self._metrics, self._held_out = loop.first_epoch, 0  # What the result is of.
        self._lists = loop.lists
        self._started, self._seconds = time.monotonic(), 0.0

    def run(self, files: list[Location]) -> None:
        self._loop.forget()
        remaining = self._remaining(files)
        self._require_no_gaps([file for group in remaining for file in group.files])
        for number, (group, group_files) in enumerate(remaining, start=1):
            self._train_files(group, group_files, is_last=number == len(remaining))
        if not remaining:
            self._loop.take_in_attributes()
            self._loop.saver.save()
        self._loop.coordinator.after_files(self._directory, self._learner.state.step)
        if self._stream:
            self._train_topic(self._stream)

    def result(self, snapshot: Location | None, warm_start: WarmStartResult | None) -> FitResult:
        loop, learner = self._loop, self._learner
        tasks, tables = self._metrics.by_task(with_groups=True), learner.store.stats()
        first = next(iter(tasks.values()), Quality())
        scored = "the holdout" if self._held_out else "the training data"
        warnings = find_warnings(
            learner.tasks, self._metrics, loop.features_seen, scored, tables, self._lists
        )
        return FitResult(
            examples=loop.examples,
            examples_per_second=loop.examples / self._seconds if self._seconds else 0.0,
            auc=first.auc,
            log_loss=first.log_loss,
            tasks=tasks,
            held_out=self._held_out,
            bad_rows=loop.bad_rows,
            step=learner.state.step,
            tables=tables,
            snapshot=str(snapshot) if snapshot else None,
            profile=loop.profiler.result(learner, loop.pipeline),
            warm_start=warm_start,
            staleness=loop.coordinator.staleness(),
            baseline_log_loss=first.baseline_log_loss,
            warnings=warnings if loop.examples else [NOTHING_TRAINED, *warnings],
            **self._lists.fields(),
        )

    def _remaining(self, files: list[Location]) -> list[Remaining]:
        if self._data.is_in_memory:
            return [Remaining(FileGroup(), [])]
        options, position = self._loop.options, self._learner.state.position
        order = {
            "data.time": self._data.time,
            "train.shuffle": options.shuffle,
            "train.seed": options.seed if options.shuffle else None,
        }
        files = dumps.without_streamed(files, position)
        reading = Reading.WHOLE
        if self._learner.store.workers > 1:
            reading = Reading.ENDS if self._loop.coordinator.is_chief else Reading.NOTHING
        return remaining_files(position, files, order, options.epochs, reading)

    def _require_no_gaps(self, files: list[Location]) -> None:
        """With no stream to go on to, the choice of dumps is the user's."""
        for gap in dumps.gaps_before(files, self._learner.state.position):
            if self._stream and not self._stream.skip_lost:
                raise InputError(f"{gap}. To go on all the same, set stream.skip_lost")
            _log.warning("%s", gap)

    def _train_files(self, group: FileGroup, files: list[Location], is_last: bool) -> None:
        loop, learner = self._loop, self._learner
        holdout = loop.options.holdout if is_last else 0
        will_freeze = bool(loop.recorder and self._directory) and is_last and not self._stream
        must_count = bool(holdout) or loop.options.epochs > 1 or will_freeze
        with open_files(loop, self._data, files, must_count) as stage:
            size = stage.examples.size or 0
            cut = size - round(size * holdout)
            group.extend_to(cut if cut < size else None)
            if will_freeze:
                left = sum(stretch.left_of_first_epoch(size) for stretch in group.stretches)
                loop.freeze_at = learner.state.examples + BATCH_SHARE * left
            for stretch in group.stretches:
                stage.train_epochs(stretch)
            loop.take_in_attributes()
            self._end_stage()
            learner.state.is_fitted |= is_last
            dumps.note_trained(files, learner.state.position)
            loop.reporter.summarize("train", loop.first_epoch)
            loop.saver.save()
            if holdout and group.covered is not None and loop.coordinator.is_chief:
                loop.reporter.begin("scoring the holdout")
                self._metrics, self._lists = Metrics(learner.tasks, learner.group), ListMetrics()
                self._held_out = size - group.covered
                given = stage.batches(group.covered), learner.schema, learner.recommender
                add_to([self._metrics], learner.scorer.scored(asking(*given, [self._lists])))
                loop.reporter.summarize("holdout", self._metrics)

    def _train_topic(self, stream: Stream | LogStream) -> None:
        loop = self._loop
        loop.freeze()
        bad_records = BadRecords(self._directory, stream.topic)
        # The pipeline's threads stop before the consumer closes.
        with self._open(stream) as reader, loop.pipeline:
            source = TopicSource(loop, reader, stream.topic, self._data, bad_records)
            loop.reporter.begin("online")
            loop.run(source, loop.first_epoch)
        loop.bad_rows += source.count.bad
        loop.reporter.show_recent(loop.recent, only_if_due=False)
        self._end_stage()
        source.finish()
        loop.saver.save()

    @contextlib.contextmanager
    def _open(self, stream: Stream | LogStream) -> Iterator[RecordReader]:
        """Of several workers each reads its own partitions."""
        learner, store = self._learner, self._learner.store
        trained = learner.state.position.topics.get(stream.topic)
        if isinstance(stream, LogStream):
            learner.prepare_for_events()
            self._loop.pipeline.depth = 0  # More threads would only take Python from the ranker.
            yield LogReader(stream, trained, learner.batch_size)
            return
        with Topic(Kafka(stream.brokers), stream.topic) as topic:
            given = topic, stream, trained, learner.batch_size
            is_shared = store.workers > 1
            yield (
                SharedTopicReader(*given, store.worker, store.workers)
                if is_shared
                else TopicReader(*given)
            )

    def _end_stage(self) -> None:
        self._seconds = time.monotonic() - self._started
        self._loop.coordinator.barrier(self._learner.state.step)
