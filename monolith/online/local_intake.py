"""`:events` under `monolith live`. Rows go to the event log, and actions to the local joiner."""

import contextlib
import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from typing import Any

import grpc
from prometheus_client import Counter, Gauge
from rich import filesize

from monolith.job.spec import Job
from monolith.online.log_trainer import LogTrainer
from monolith.online.pairing_options import item_input, join_options
from monolith.online.row_encoder import RowEncoder, require_labels
from monolith_base.errors import suggestion
from monolith_base.files import Location
from monolith_base.network import Refusal
from monolith_ps.sync.rollback import kept_snapshots
from monolith_serving.api.events import Events, NoSpace, Receipt
from monolith_serving.quality.served import ServedQuality
from monolith_serving.ranker.candidates import invalid
from monolith_serving.ranker.feature_log import LOGGED
from monolith_serving.ranker.routing import Version
from monolith_streaming.errors import DiskFull, KeyReused, StreamError, Unreachable
from monolith_streaming.local.event_log import TOPIC, EventLog
from monolith_streaming.local.joiner import LocalJoiner

LOG_BYTES = Gauge("monolith_event_log_bytes", "With the rankings that wait for actions.")
UNPAIRED = Counter("monolith_unpaired_actions", "That no ranking fitted.")
# The log leaves room for the next snapshot, without which it could never be trimmed.
_SNAPSHOT_GROWTH, _SPARE_BYTES = 1.25, 1 << 20
# Rankings make examples too, and nobody can be told to wait with those.
_BACKLOGS_TO_DROP_RANKINGS = 10
_SPARED_RANKINGS_MS = 600_000
_WARNING_SECONDS = 60
_log = logging.getLogger("monolith")


class LocalIntake:
    """It is also the `Sink` of the ranker's feature log."""

    requires_item = False
    learns_from_rankings = True
    threads = 1  # More would take Python from the rankings, and store no more.

    def __init__(self, job: Job, directory: Location, log: EventLog, trainer: LogTrainer):
        learner = trainer.learner
        self.model: str | None = job.name
        self.item_input = item_input(job, learner.schema)
        self.quality = ServedQuality(job.live.impression)
        self._job, self._directory, self._log, self._trainer = job, directory, log, trainer
        self._options = join_options(job, learner.schema)
        self._joiner = LocalJoiner(log, self._options, expects_actions=bool(job.live.kinds))
        self._encoder = RowEncoder(job.data, learner.schema, learner.attributes, learner.tasks)
        self._reserved_bytes, self._unpaired, self._warned = _SPARE_BYTES, 0, -math.inf

    def take(self, events: Events, versions: Sequence[Version]) -> Receipt:
        own = [entry for entry in versions if entry.model.run == self._trainer.learner.state.run]
        if not own:
            cause = f"only the model {self._job.name!r} is trained here, so only it takes events"
            raise Refusal(grpc.StatusCode.NOT_FOUND, cause)
        with _as_refusals():
            is_new, waits = True, False
            if events.actions:
                waits = self._take_actions(events.actions)
            elif events.rows:
                is_new = self._take_rows(events)
        return Receipt(is_new, self._until_served(own[0], self._options.window * waits))

    def write(self, features: Sequence[Any], until: float) -> None:
        limit = _BACKLOGS_TO_DROP_RANKINGS * self._job.live.max_backlog
        if weight := self._job.data.weight:
            for log in features:
                log.features.features.feature[weight].bytes_list.value[:] = [b"1"]
        try:
            if features and (self._backlog() > limit or self._is_disk_full()):
                LOGGED.labels("lost").inc(len(features))
            elif features:
                self._joiner.add(features)
            self._joiner.advance(int(1000 * until) - 1)
        except StreamError as error:
            raise OSError(error) from None
        self._tell_of_unpaired()

    def trim(self) -> None:
        """A rollback may go to any snapshot that is kept, so the oldest one counts."""
        with contextlib.suppress(FileNotFoundError, StreamError):  # The next call tries again.
            kept, live = kept_snapshots(self._directory), self._job.live
            size = sum(size for chunks in kept[-1].parts.values() for size, _ in chunks)
            self._reserved_bytes = int(_SNAPSHOT_GROWTH * size) + _SPARE_BYTES
            positions = [snapshot.state.position.topics.get(TOPIC) for snapshot in kept]
            covered = min(
                p.offsets[0] if p and p.topic_id == self._log.id else 0 for p in positions
            )
            self._joiner.trim(live.max_size, _SPARED_RANKINGS_MS, live.max_size // 2)
            self._log.trim(covered, time.time() - live.keep, live.max_size)
            self._joiner.trim(live.max_size, _SPARED_RANKINGS_MS)
            LOG_BYTES.set(self._log.database.bytes)

    def facts(self) -> dict[str, str]:
        return {
            "Examples so far": f"{self._log.end:,}",
            "Waiting to be trained": f"{self._backlog():,}",
            "Actions since the start": f"{self._joiner.counts['actions']:,}",
            "The log's size": filesize.decimal(self._log.database.bytes),
        }

    def warnings(self) -> list[str]:
        found = [self._trainer.failure, self._describe_backlog(), self._describe_unpaired()]
        found.append("The disk is full, so events are refused" if self._is_disk_full() else None)
        return [*filter(None, found), *self._trainer.warnings]

    def _take_rows(self, events: Events) -> bool:
        try:
            self._require_room()
        except Refusal:
            if events.key and self._log.has(events.key, events.checksum):
                return False
            raise
        return self._log.append(self._encoder.encode(events.rows), events.key, events.checksum)

    def _take_actions(self, actions: Sequence[Any]) -> bool:
        if not self.item_input:
            raise invalid("no input of the model is known to be the item; set the job's live.item")
        kinds = [*self._options.kinds, *filter(None, [self._options.impression])]
        for number, action in enumerate(actions):
            if (kind := action.kind[:100]) not in kinds:
                hint = f"{suggestion(kind, kinds)} (the job's live.kinds can add others)"
                raise invalid(f"actions[{number}]: there is no kind {kind!r}; {hint}")
        require_labels(actions, self._trainer.learner.tasks)
        self._require_room()
        waits = self._joiner.add(actions=actions)
        self.quality.add_actions(actions)
        return waits

    def _until_served(self, version: Version, window_ms: int) -> Iterator[None]:
        closed = int(1000 * time.time()) + window_ms
        while window_ms and self._joiner.watermark < closed:
            yield
        end = self._log.end
        while self._trainer.trained < end:
            yield
        trained_at = time.time()
        while time.time() - version.loaded.parameters.age < trained_at:
            yield

    def _require_room(self) -> None:
        if self._is_disk_full():
            raise NoSpace("the disk has room only for the next snapshot")
        if cause := self._describe_backlog():
            raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{cause}; try again")

    def _backlog(self) -> int:
        return self._log.end - self._trainer.trained

    def _is_disk_full(self) -> bool:
        return shutil.disk_usage(self._log.database.file.parent).free < self._reserved_bytes

    def _describe_backlog(self) -> str | None:
        if (backlog := self._backlog()) < self._job.live.max_backlog:
            return None
        return f"Training is {backlog:,} events behind, so new ones are refused"

    def _describe_unpaired(self) -> str | None:
        if not (count := self._joiner.counts["dead_actions"]):
            return None
        return (
            f"{count:,} actions fitted nothing that was ranked, and were not learned. Send the "
            f"`request_id` of the ranker's answer, and the {self.item_input} as `item_id`"
        )

    def _tell_of_unpaired(self) -> None:
        new = self._joiner.counts["dead_actions"] - self._unpaired
        self._unpaired += new
        UNPAIRED.inc(new)
        if new and time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            _log.warning("%s", self._describe_unpaired())


@contextlib.contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except DiskFull as error:
        raise NoSpace(error) from None
    except KeyReused as error:
        raise Refusal(grpc.StatusCode.ALREADY_EXISTS, str(error)) from None
    except Unreachable as error:
        raise Refusal(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{error}; try again") from None
    except StreamError as error:
        raise Refusal(grpc.StatusCode.UNAVAILABLE, str(error)) from None
