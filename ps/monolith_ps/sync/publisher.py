"""Decides when a training shard's changes go to serving."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from monolith_base import telemetry
from monolith_base.background import PeriodicTask
from monolith_ps.control.files import POLL_SECONDS, ControlWatch
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.sync import rollback
from monolith_ps.sync.delta_sender import DeltaSender, Publication
from monolith_ps.sync.options import SyncOptions

_TICK_SECONDS = POLL_SECONDS / 5
_SHUTDOWN_SECONDS = 5
_MIN_GUARDED_ROWS = 100


class Publisher(contextlib.AbstractContextManager):
    """Publishes on the schedule of `options`, unless sync is held or the shard is rolled back.

    It begins once the run has a snapshot, which names the model. `weights` gives the tower's, at
    least as new as a snapshot's. `rollbacks` is the count at which the shard's rows were loaded.
    """

    def __init__(
        self,
        sender: DeltaSender,
        weights: Callable[[Snapshot], Mapping[str, np.ndarray]],
        options: SyncOptions,
        watch: ControlWatch,
        rollbacks: int,
    ):
        self._sender = sender
        self._weights = weights
        self._options = options
        self._watch = watch
        self._rollbacks = rollbacks
        self._publication: Publication | None = None
        self._rows_due = self._dense_due = 0.0
        self._is_expiring = False
        sender.may_send = lambda: not self._is_expiring and self._may_send()
        sender.on_unfit_rows, sender.tables.around_expiry = self._hold, self._guarding_expiry
        self._ticking = PeriodicTask(self._tick, _TICK_SECONDS, "sync", delay=0)

    def __exit__(self, failure: object, *_: object) -> None:
        """After a clean end replicas get the last changes; otherwise they load snapshots."""
        self._ticking.stop()
        self._sender.tables.around_expiry = contextlib.nullcontext
        has_published = not failure and self._publish(with_dense=True)
        self._sender.close(_SHUTDOWN_SECONDS if has_published else 0)

    def _tick(self) -> None:
        telemetry.SYNC_HELD.set(not self._may_send())
        now = time.monotonic()
        if now < min(self._rows_due, self._dense_due) or not self._may_send():
            return
        is_dense_due = now + _TICK_SECONDS >= self._dense_due
        if self._publish(is_dense_due):
            self._rows_due = now + self._options.every - _TICK_SECONDS
            if is_dense_due:
                self._dense_due = now + self._options.dense_seconds - _TICK_SECONDS

    def _publish(self, with_dense: bool) -> bool:
        control, publication = self._watch.refresh(), self._publication
        if not self._may_send():
            return False
        if with_dense or not publication:
            # Before the weights are read, so that they are at least as new.
            if not (snapshot := Snapshot.latest(control.directory, control)):
                return False
            weights = self._weights(snapshot)
            if not named_tensors.are_finite(weights):
                self._hold("a weight of the tower is not finite")
                return False
            publication = dataclasses.replace(
                publication or Publication(snapshot.identity, self._rollbacks),
                snapshot=snapshot.number,
                dense=named_tensors.encode(weights),
            )
        self._publication = self._sender.publish(publication)
        return True

    @contextlib.contextmanager
    def _guarding_expiry(self) -> Iterator[None]:
        """No replica hears of an expiry before it is judged, nor ever if the hold fails."""
        self._is_expiring, before = True, self._sender.tables.stats()
        yield
        for name, after in self._sender.tables.stats().items():
            rows, expired = before[name].rows, after.expired - before[name].expired
            if self._sender.tables.specs[name].ttl:
                telemetry.GUARDED.labels("expired_share", name).set(expired / max(rows, 1))
            is_mass = rows >= _MIN_GUARDED_ROWS and expired > self._options.max_expired_share * rows
            if is_mass and Snapshot.latest(self._watch.now.directory):
                self._hold(
                    f"{expired:,} of the {rows:,} rows of the table {name} expired at once, after "
                    "a leap in event time"
                )
        self._is_expiring = False

    def _may_send(self) -> bool:
        control = self._watch.now
        return not control.hold and control.rollbacks == self._rollbacks

    def _hold(self, reason: str) -> None:
        if self._watch.refresh().rollbacks == self._rollbacks:
            rollback.hold(self._watch.now.directory, reason)
            self._watch.refresh()
