"""A ranker's end of Kafka: it writes what it has ranked, and listens for the actions on that."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from monolith_base.background import PeriodicTask
from monolith_serving.quality.served import ServedQuality
from monolith_serving.ranker.feature_log import LOGGED
from monolith_streaming import EventLogger, Kafka, StreamError, logs
from monolith_streaming.errors import AgedOut, Unreachable
from monolith_streaming.messages import ActionLog
from monolith_streaming.topic import Topic, require_topics

_LISTEN_SECONDS = 0.5
_ACTIONS_AT_ONCE = 20_000
_log = logging.getLogger("monolith")


@dataclasses.dataclass(frozen=True)
class LogSettings:
    kafka: Kafka
    topic: str
    item_input: str  # The input whose value is the item id.
    actions: str = "actions"
    examples: str = "examples"
    impression: str | None = None  # As the joiner has it.


class KafkaLog(contextlib.ExitStack):
    """Every ranker reads all new actions, since a click need not pass the one that ranked."""

    model: str | None = None
    requires_item = True

    def __init__(self, settings: LogSettings):
        super().__init__()
        self.item_input, self.quality = settings.item_input, ServedQuality(settings.impression)
        try:
            require_topics(settings.kafka, [settings.topic])
        except Unreachable as error:  # Serving must be able to start without it.
            _log.warning("%s; features wait for it in memory", error)
        self._logger = EventLogger(settings.kafka, features=settings.topic, check=False)
        self._lost = 0
        self.callback(self._logger.close, 5)
        self._actions = self.enter_context(Topic(settings.kafka, settings.actions))
        self.callback(PeriodicTask(self._listen, _LISTEN_SECONDS, "served figures", delay=0).stop)

    def write(self, features: Sequence[Any], until: float) -> None:
        for log in features:
            self._logger.send(log, log.SerializeToString())
        lost, self._lost = self._logger.dropped - self._lost, self._logger.dropped
        LOGGED.labels("lost").inc(lost)

    def _listen(self) -> None:
        topic, actions = self._actions, []
        try:
            if not topic.consumer.assignment():
                topic.consumer.assign(topic.places(topic.ends(timeout=1)))
            for record in topic.consumer.consume(_ACTIONS_AT_ONCE, 0):
                if record.error():
                    topic.is_end(record)  # Which raises if the error lasts.
                    continue
                with contextlib.suppress(logs.Unreadable):  # The joiner tells of those.
                    actions.append(logs.read_log(ActionLog, record.value() or b""))
        except AgedOut:
            topic.consumer.unassign()
        except StreamError as error:
            raise ConnectionError(error) from None
        self.quality.add_actions(actions)
