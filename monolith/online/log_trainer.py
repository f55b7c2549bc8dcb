"""Trains from the event log on a thread. Whatever goes wrong there, the ranker goes on."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Sequence
from typing import Self

from monolith.data.log_reader import LogStream
from monolith.data.source import Data
from monolith.training.trainer import Trainer
from monolith_base.errors import InputError
from monolith_base.files import Location
from monolith_ps.control.files import POLL_SECONDS, Control
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync.options import SyncOptions
from monolith_streaming import StreamError
from monolith_streaming.local.event_log import TOPIC, EventLog

_RETRY_SECONDS = 2
# At a stop it trains what waits for so long. The rest stays in the log.
_DRAIN_SECONDS = 10
_log = logging.getLogger("monolith")


class LogTrainer(contextlib.AbstractContextManager):
    """`warnings` are those of its files."""

    def __init__(
        self,
        trainer: Trainer,
        data: Data,
        sync: SyncOptions,
        directory: Location,
        log: EventLog,
        warnings: Sequence[str],
    ):
        self.learner, self.warnings = trainer._learner, warnings
        self._trainer, self._data, self._sync, self._directory = trainer, data, sync, directory
        self._stream = LogStream(log)
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._train, daemon=True)

    def __enter__(self) -> Self:
        """Returns once it follows the log, and there is a snapshot to serve."""
        self._thread.start()
        while not (self._stream.has_begun.is_set() and Snapshot.latest(self._directory)):
            if error := self._error:
                self.__exit__()
                raise error
            time.sleep(0.02)
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.deadline = time.monotonic() + _DRAIN_SECONDS
        self._thread.join()

    @property
    def trained(self) -> int:
        """The offset of the first example that is not."""
        position, log = self.learner.state.position.topics.get(TOPIC), self._stream.log
        return position.offsets[0] if position and position.topic_id == log.id else log.beginning

    @property
    def failure(self) -> str | None:
        if isinstance(error := self._error, OSError):
            return f"Training cannot write to the disk, and will try again: {error}"
        return f"Training has stopped until `monolith rollback`: {error}" if error else None

    @property
    def _is_stopping(self) -> bool:
        return self._stream.deadline < math.inf

    def _train(self) -> None:
        while not self._is_stopping:
            try:
                with self._trainer.syncing(**vars(self._sync)):
                    self._error = None
                    self._trainer.fit(self._data, stream=self._stream)
            except Exception as error:
                self._error = error
                if self._stream.has_begun.is_set():
                    is_a_bug = not isinstance(error, OSError | InputError | StreamError)
                    _log.error("%s", self.failure, exc_info=is_a_bug)
                self._wait_to_go_on()

    def _wait_to_go_on(self) -> None:
        time.sleep(_RETRY_SECONDS)
        while not (self._is_stopping or isinstance(self._error, OSError)):
            with contextlib.suppress(OSError, InputError):
                if Control.read(self._directory).rollbacks > self.learner.state.rollbacks:
                    return
            time.sleep(POLL_SECONDS)
