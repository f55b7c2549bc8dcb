"""Follows a run, and keeps its report up to date."""

import contextlib
import logging
import os
import time

import numpy as np

from monolith.inference.prediction import load_scorer
from monolith.learner.learner import Learner
from monolith.learner.step import StepResult
from monolith.report.page import render
from monolith.report.timeline import Timeline
from monolith_base.errors import ClusterError, InputError
from monolith_base.files import Location
from monolith_features.batch import Batch
from monolith_ps.snapshot.reader import Snapshot
from monolith_serving.scoring.scorer import Scorer

_REWRITE_SECONDS = 60
_MAX_FROZEN_BYTES = 4 << 30
_log = logging.getLogger("monolith")


class Recorder(contextlib.AbstractContextManager):
    """`online` tells the page's reader what that word means in this run."""

    def __init__(self, path: str | os.PathLike, learner: Learner, command: str, online: str):
        self._file = Location(path)
        if not self._file.name.lower().endswith((".html", ".htm")):  # Or a slip could cost data.
            raise InputError(f"{path}: a report's name must end in .html")
        self.timeline = Timeline(learner)
        self._command, self._online = command, online
        self.frozen_note = "There is no frozen model to compare with."
        self._frozen: Scorer | None = None
        self._written = time.monotonic()
        if not self._file.is_file():
            self._write()  # So that a wrong path shows at once.

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ClusterError, KeyboardInterrupt):  # The shards may have gone.
            self.timeline.mark()
        if self.timeline.points and self._try_to_write():
            _log.info("wrote the report %s", self._file)

    def add(self, inputs: Batch, learned: StepResult) -> None:
        frozen = self._frozen.logits(inputs) if self._frozen else None
        is_usable = frozen is not None and np.isfinite(frozen).all()
        self.timeline.add(learned, frozen if is_usable else None)
        if time.monotonic() - self._written >= _REWRITE_SECONDS:
            self._try_to_write()

    def freeze(self, snapshot: Snapshot) -> None:
        """From here on, a copy of this snapshot scores each batch too."""
        self.timeline.mark()
        if sum(table.bytes for table in snapshot.state.tables.values()) > _MAX_FROZEN_BYTES:
            self.frozen_note = "The tables are over 4 GiB, so there is no frozen copy."
            return
        self._frozen = load_scorer(snapshot)
        self.frozen_note = f"Frozen: the model after {snapshot.state.examples:,} examples."

    def _try_to_write(self) -> bool:
        try:
            self._write()
        except OSError as error:  # No reason to lose the training or its result.
            _log.warning("%s: %s", error.filename, error.strerror)
            return False
        return True

    def _write(self) -> None:
        self._written = time.monotonic()
        page = render(self.timeline, self._command, [self._online, self.frozen_note])
        self._file.write(lambda: [page])
