"""Training on some files or a frame: opens them, and cuts them into epochs for the loop."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from monolith.data.examples import ExampleReader
from monolith.data.ordering import Examples, shuffled, window
from monolith.data.source import Data
from monolith.learner.outliers import OUTLIER_CAUSE
from monolith.quality.metrics import Metrics
from monolith.training.file_source import FileSource
from monolith.training.loop import TrainingLoop
from monolith.training.skipping import EpochFilter, note_exclusions
from monolith_base.files import Location
from monolith_features.batch import Batch, rebatch
from monolith_ps.snapshot.position import Stretch
from monolith_serving.scoring.scorer import SCORING_BATCH

_log = logging.getLogger("monolith")


class FileStage:
    def __init__(self, loop: TrainingLoop, examples: Examples, are_dumps: bool):
        self.examples = examples
        self.outliers = 0
        self._loop = loop
        self._are_dumps = are_dumps

    def train_epochs(self, stretch: Stretch) -> None:
        """Goes on from where `stretch` says, and keeps it up to date."""
        loop, learner, epochs = self._loop, self._loop.learner, self._loop.options.epochs
        while stretch.epoch < epochs:
            end = self.examples.size if stretch.stop is None else stretch.stop
            size = None if end is None else end - stretch.start
            title = f"training epoch {stretch.epoch + 1}/{epochs}" if epochs > 1 else "training"
            loop.reporter.begin(title, None if size is None else size - stretch.trained)
            # Later epochs have seen their examples before, so their scores say little.
            metrics = Metrics(learner.tasks) if stretch.epoch else loop.first_epoch
            note_exclusions(stretch, learner.state, learner.step_size)
            skips, batches = EpochFilter(stretch, size, loop.options), self._rest_of_epoch(stretch)
            with learner.step.in_epoch(stretch.epoch):
                self._run(
                    FileSource(loop, batches, self.examples.load, self._are_dumps, stretch, skips),
                    metrics,
                )
            with loop.interrupts.held():
                stretch.epoch, stretch.trained = stretch.epoch + 1, 0

    def train_once(self, start: int, stop: int) -> None:
        """These examples in their order, with no metrics and no position."""
        rows = self.examples.between(start, stop)
        self._run(FileSource(self._loop, rows, self.examples.load, self._are_dumps))

    def batches(self, start: int, stop: int | None = None) -> Iterator[Batch]:
        """All of these examples, whichever worker would train them."""
        return map(self.examples.load, rebatch(self.examples.between(start, stop), SCORING_BATCH))

    def _run(self, source: FileSource, metrics: Metrics | None = None) -> None:
        self._loop.run(source, metrics)
        self.outliers += source.outliers

    def _rest_of_epoch(self, stretch: Stretch) -> Iterator[Any]:
        options = self._loop.options
        if not (buffer := options.shuffle):
            return self.examples.between(stretch.start + stretch.trained, stretch.stop)
        run, within = divmod(stretch.trained, buffer)
        batches = self.examples.between(stretch.start + run * buffer, stretch.stop)
        return window(shuffled(batches, buffer, [options.seed, stretch.epoch], run), within)


@contextlib.contextmanager
def open_files(
    loop: TrainingLoop, data: Data, files: Sequence[Location], must_count: bool
) -> Iterator[FileStage]:
    """At the end it tells of the rows that were left out, and adds them to the loop's count."""
    reader = ExampleReader(data, files, loop.learner.plan, loop.learner.tasks, loop.pipeline)
    loop.reporter.begin("reading")
    call_size = loop.learner.step_size * loop.learner.steps_at_once
    with loop.coordinator.open_examples(
        reader, must_count, call_size, loop.reporter.update
    ) as examples:
        stage = FileStage(loop, examples, reader.trains_dumps)
        yield stage
    count = examples.count
    loop.bad_rows += count.bad + stage.outliers
    if count.bad:
        _log.warning("skipped %s bad rows. The first is %s", f"{count.bad:,}", count.first_bad)
    if stage.outliers:
        _log.warning("skipped %s examples in which %s", f"{stage.outliers:,}", OUTLIER_CAUSE)
