"""What watches over a trainer while it works in a run's folder."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from monolith.learner.learner import Learner
from monolith.training.quality_guard import QualityGuard
from monolith_base.errors import Diverged
from monolith_base.files import Location
from monolith_features.batch import Batch
from monolith_ps.control.files import Control, ControlWatch, RolledBack
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync import rollback
from monolith_ps.sync.options import SyncOptions


class SyncGuard(contextlib.ExitStack):
    """Notices a rollback, and holds sync when training goes wrong."""

    def __init__(self, learner: Learner, directory: Location, on_rollback: Callable[[], None]):
        super().__init__()
        self.sync: SyncOptions | None = None
        self._learner = learner
        self._directory = directory
        self._guard: QualityGuard | None = None
        self._on_rollback = on_rollback
        self.watch = self.enter_context(ControlWatch(directory, self._on_change))

    @property
    def checks_quality(self) -> bool:
        return self._guard is not None

    @contextlib.contextmanager
    def guarding(self, options: SyncOptions) -> Iterator[None]:
        self.sync = options
        if options.max_log_loss or options.calibration:
            self._guard = QualityGuard(options, self._learner.tasks)
        try:
            yield
        except Diverged:
            self._hold(f"training diverged by step {self._learner.state.step:,}")
            raise
        finally:
            self.sync = self._guard = None

    def require_current(self, must_look: bool = False) -> None:
        control = self.watch.refresh() if must_look else self.watch.now
        if control.rollbacks > self._learner.state.rollbacks:
            if self._guard:
                self._guard.clear()
            raise RolledBack

    def check_quality(self, batch: Batch, logits: np.ndarray) -> None:
        """A new model's first window is not judged, nor is anything from before a resume."""
        if not (self._guard and self.sync):
            return
        state = self._learner.state
        if self.watch.now.hold or state.examples <= self.sync.window:
            self._guard.clear()
        elif fault := self._guard.add(state.step, batch, logits):
            self._hold(fault, self._guard.first_step - 1)

    def _on_change(self, control: Control) -> None:
        if control.rollbacks > self._learner.state.rollbacks:
            self._on_rollback()

    def _hold(self, reason: str, last_good_step: int | None = None) -> None:
        is_current = self.watch.refresh().rollbacks == self._learner.state.rollbacks
        if is_current and Snapshot.latest(self._directory):
            rollback.hold(self._directory, reason, last_good_step)
            self.watch.refresh()
