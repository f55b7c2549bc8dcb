"""The steps of one pass over examples from files or a frame."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from monolith.learner.step import PreparedBatch
from monolith.training.loop import Step, TrainingLoop
from monolith.training.skipping import EpochFilter
from monolith_features.batch import Batch, rebatch
from monolith_ps.snapshot.position import Stretch


class FileSource:
    """`batches` and `load` are as `Examples` gives them. It keeps `stretch` up to date.

    Nobody can mend a topic's dumps, unlike other files, so from those it `drops_outliers`.
    """

    lag = None

    def __init__(
        self,
        loop: TrainingLoop,
        batches: Iterable[Any],
        load: Callable[[Any], Batch],
        drops_outliers: bool = False,
        stretch: Stretch | None = None,
        skips: EpochFilter | None = None,
    ):
        self.outliers = 0
        self._loop, self._learner = loop, loop.learner
        self._batches, self._load = batches, load
        self._prepared_step = self._learner.state.step
        self._drops_outliers = drops_outliers
        self._stretch, self._skips = stretch, skips

    def __iter__(self) -> Iterator[Step]:
        for size, prepared in self._loop.pipeline.map("dedup", self._prepare, self._by_call()):
            skipped, outliers = size - len(prepared.times), np.empty(0)
            if self._drops_outliers:
                prepared, outliers = self._learner.without_outliers(prepared)
                self.outliers += len(outliers)
            note_position = functools.partial(self._note_position, size)
            yield Step(prepared, size, note_position, skipped, len(outliers))

    def _by_call(self) -> Iterator[Any]:
        """The examples of as many steps as may run at once. A short last step comes alone."""
        may_leave_out = self._drops_outliers or (self._stretch and self._stretch.exclusions)
        step_size = self._learner.step_size
        call_size = step_size if may_leave_out else step_size * self._loop.steps_at_once
        for batch in rebatch(self._batches, call_size):
            yield from rebatch([batch], len(batch) // step_size * step_size or step_size)

    def _prepare(self, rows: Any) -> tuple[int, PreparedBatch]:
        learner, kept = self._learner, rows
        if self._skips and (is_skipped := self._skips.skipped(rows.time)).any():
            kept = rows.take(np.flatnonzero(~is_skipped))
        steps = max(1, len(kept) // learner.step_size)
        self._prepared_step += steps
        if self._prepared_step < learner.store.first_step or not len(kept):  # They will not run.
            return len(rows), PreparedBatch(learner.empty_batch, kept.time, steps)
        if not learner.step.has_start:
            learner.step.start_from(self._load(kept[: learner.step_size]))
        own = self._own_share(kept, steps)
        prepared = learner.step.prepare(self._load(own) if len(own) else learner.empty_batch)
        return len(rows), prepared._replace(times=kept.time)

    def _own_share(self, rows: Any, steps: int) -> Any:
        """Of each step."""
        store, size = self._learner.store, len(rows) // steps
        if store.workers == 1:
            return rows
        own = slice(
            size * store.worker // store.workers, size * (store.worker + 1) // store.workers
        )
        return rows.take(np.arange(len(rows)).reshape(steps, size)[:, own].ravel())

    def _note_position(self, size: int) -> None:
        if self._stretch:
            self._stretch.trained += size
