"""The one training loop: alone or as a worker, from files or a topic, in `fit` or `backtest`."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from monolith.data.pipeline import Pipeline
from monolith.learner.learner import Learner
from monolith.learner.options import TrainOptions
from monolith.learner.profile import Profiler
from monolith.learner.step import PreparedBatch
from monolith.quality.feature_statistics import FeatureStatistics
from monolith.quality.lists import ListMetrics
from monolith.quality.metrics import Metrics, RecentMetrics
from monolith.report.recorder import Recorder
from monolith.training.coordinator import Coordinator
from monolith.training.interrupts import Interrupts
from monolith.training.progress import ProgressReporter
from monolith.training.saver import Saver
from monolith.training.sync_guard import SyncGuard
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot

_log = logging.getLogger("monolith")


@dataclasses.dataclass(frozen=True)
class Step:
    """What a source hands to the loop."""

    prepared: PreparedBatch
    size: int  # How far it takes the source, with the examples that were left out.
    note_position: Callable[[], None]  # Puts that into the learner's state.
    skipped: int = 0  # Left out for a rollback,
    outliers: int = 0  # and as too extreme to learn from.


class Source(Protocol):
    """A `FileSource` or a `TopicSource`."""

    @property
    def lag(self) -> int | None:
        """How many examples of a topic wait to be trained."""

    def __iter__(self) -> Iterator[Step | None]:
        """It gives None now and then while it waits."""


class TrainingLoop(contextlib.ExitStack):
    """Feeds a learner, watches it and saves it to `directory`, for one call of `fit` or
    `backtest`. That call may `run` several sources, one after another."""

    def __init__(
        self,
        learner: Learner,
        coordinator: Coordinator,
        options: TrainOptions,
        progress: bool,
        directory: Location | None = None,
        sync_guard: SyncGuard | None = None,
    ):
        super().__init__()
        self.learner = learner
        self.coordinator = coordinator
        self.options = options
        self.examples = self.bad_rows = self._skipped = 0
        self.first_epoch = coordinator.new_metrics(learner.tasks, learner.group)
        self.lists = ListMetrics()
        self.recent = RecentMetrics(learner.tasks)
        self.features_seen = FeatureStatistics(learner.schema)
        self.profiler = Profiler()
        self.recorder: Recorder | None = None
        self.freeze_at = math.inf  # A count of the model's examples.
        self._directory = directory
        self._sync_guard = sync_guard
        self.interrupts = Interrupts(coordinator.on_signal)
        self.saver = Saver(learner, directory, options, self.interrupts, sync_guard)
        self.enter_context(self.interrupts)
        self.reporter = self.enter_context(ProgressReporter(learner, progress, directory))
        self.pipeline = self.enter_context(Pipeline(options.pipeline_depth))

    @property
    def steps_at_once(self) -> int:
        """How many steps a `Step` may hold. A report and the guard look at each by itself."""
        is_watched = self.recorder or (self._sync_guard and self._sync_guard.checks_quality)
        return 1 if is_watched else self.learner.steps_at_once

    def run(self, source: Source, metrics: Metrics | None = None) -> None:
        """`metrics` get each batch as it was scored just before it was trained."""
        passed = 0
        for step in source:
            if step is None or self._learn(step, metrics) or not step.size:
                self._between_steps()
            passed += step.size if step else 0
            if metrics:
                shown = metrics if source.lag is None else self.recent
                self.reporter.update(passed, shown, source.lag, self.lists.recall())

    def take_in_attributes(self) -> None:
        """What the steps so far have left of that."""
        is_due = bool(self.learner.state.step)
        while is_due:
            with self.interrupts.held():
                is_due = self.learner.take_in_attributes()

    def forget(self) -> None:
        """What `monolith forget` has named since the last call. A snapshot makes that last."""
        if self._sync_guard and self.learner.forget(self._sync_guard.watch.forgettings):
            self.saver.save()

    def freeze(self) -> None:
        """Gives the report its frozen model, by way of a snapshot."""
        self.freeze_at = math.inf
        if self.recorder and self._directory and self.learner.state.step:
            self.saver.save()
            self.recorder.freeze(Snapshot.require(self._directory))

    def _learn(self, step: Step, metrics: Metrics | None) -> bool:
        """Returns False if the step is passed over."""
        learner = self.learner
        self._count_skipped(step.skipped)
        if self._sync_guard:
            self._sync_guard.require_current()
        before = learner.state.examples
        started, will_compile = time.perf_counter(), not learner.step.is_compiled
        with self.interrupts.held():  # No signal may part a step from its position.
            learned = learner.learn(step.prepared)
            added = learner.state.examples - before
            step.note_position()
            if learned and self.recorder and metrics is self.first_epoch:
                self.recorder.add(step.prepared.batch, learned)
        self.examples += added - step.outliers
        if not learned:
            return False
        self.profiler.add(
            step.prepared, learned, time.perf_counter() - started if will_compile else 0
        )
        batch = learned.batch
        if learner.tasks:
            self.features_seen.add(batch)
        if learned.lists:
            self.lists.absorb(learned.lists)
        if self._sync_guard:
            self._sync_guard.check_quality(batch, learned.logits)
        self.recent.add(batch, learned.logits)
        if metrics:
            metrics.add(batch, learned.logits)
            self.reporter.summarize("train", metrics, only_if_due=True)
        if learner.state.examples >= self.freeze_at:
            self.freeze()
        return True

    def _between_steps(self) -> None:
        if self._sync_guard:
            self._sync_guard.require_current()
        self.forget()
        self.reporter.show_recent(self.recent)
        self.saver.save_if_due()

    def _count_skipped(self, count: int) -> None:
        if count and not self._skipped:
            _log.info("leaving out the examples that the rollback names")
            self.callback(lambda: _log.info("left out %s examples", f"{self._skipped:,}"))
        self._skipped += count
