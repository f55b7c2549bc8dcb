"""When a training loop takes its snapshots."""

import concurrent.futures
import math
import time

from monolith.learner.learner import Learner
from monolith.learner.options import TrainOptions
from monolith.training.interrupts import Interrupts
from monolith.training.sync_guard import SyncGuard
from monolith_base.background import result_of
from monolith_base.files import Location
from monolith_features.stateful.schema import with_state
from monolith_ps.snapshot.reader import Snapshot


class Saver:
    """With no `directory` it saves nothing."""

    def __init__(
        self,
        learner: Learner,
        directory: Location | None,
        options: TrainOptions,
        interrupts: Interrupts,
        sync_guard: SyncGuard | None,
    ):
        self.snapshot: Location | None = None  # The last that `save` wrote.
        self._learner = learner
        self._directory = directory
        self._options = options
        self._interrupts = interrupts
        self._sync_guard = sync_guard
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._in_background: concurrent.futures.Future | None = None
        self._saved, self._saved_at = self._progress(), time.monotonic()
        if directory and sync_guard and sync_guard.sync and not Snapshot.latest(directory):
            self._saved_at = -math.inf  # Serving can begin only once there is a snapshot.

    def save(self) -> None:
        """Writes a snapshot now, unless there is nothing new."""
        if not (directory := self._destination()):
            return
        with self._interrupts.held():
            self._wait_for_background()
            self.snapshot = self._learner.save(directory, self._options.keep_snapshots)
            self._saved, self._saved_at = self._progress(), time.monotonic()

    def save_if_due(self) -> None:
        """Also raises what has gone wrong in the background."""
        if self._in_background and self._in_background.done():
            self._wait_for_background()
        if time.monotonic() - self._saved_at < self._options.snapshot_every:
            return
        # State that ran ahead of the position would have its examples twice after a restart.
        if self._learner.store.is_local or with_state(self._learner.schema):
            self.save()
        elif directory := self._destination():
            self._begin_in_background(directory)

    def _begin_in_background(self, directory: Location) -> None:
        """Shards write their parts while they go on training."""
        learner, keep = self._learner, self._options.keep_snapshots
        with self._interrupts.held():
            if not self._in_background:
                state = learner.state.model_copy(deep=True)
                self._in_background = self._thread.submit(learner.save, directory, keep, state)
            self._saved_at = time.monotonic()

    def _wait_for_background(self) -> None:
        saving, self._in_background = self._in_background, None
        if saving:
            result_of(saving)

    def _destination(self) -> Location | None:
        """The directory, if there is anything to save there."""
        if not self._directory or self._progress() == self._saved:
            return None
        if self._sync_guard:
            self._sync_guard.require_current(must_look=True)
        return self._directory

    def _progress(self) -> tuple[int, int, bool]:
        state = self._learner.state
        return state.step, state.forgotten, state.is_fitted
