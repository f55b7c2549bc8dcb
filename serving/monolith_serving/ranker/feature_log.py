"""Logs the features of ranked candidates, off the request's thread."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from prometheus_client import Counter

from monolith_base.background import PeriodicTask
from monolith_serving.quality.served import ServedQuality, ServedVersion
from monolith_serving.ranker.candidates import invalid, named
from monolith_serving.ranker.log_tag import LogTag
from monolith_serving.ranker.routing import Choice
from monolith_streaming import examples, logs, messages
from monolith_streaming.values import plain

LOGGED = Counter("monolith_logged_features", "Candidates, by their fate.", ["fate"])
_MAX_WAITING_BYTES = 64 << 20
_REQUEST_BYTES = 1024  # What a waiting request takes beside its inputs.
_WRITE_SECONDS = 0.05
_LOGS_AT_ONCE = 2000
_log = logging.getLogger("monolith")


class Sink(Protocol):
    """Kafka's topic, or a local joiner. It gives the actions that it hears of to `quality`."""

    quality: ServedQuality
    model: str | None  # The only one whose rankings it takes.
    item_input: str  # The input whose value is the item id.
    requires_item: bool  # Otherwise a request without it is answered, and not logged.

    def write(self, features: Sequence[Any], until: float) -> None:
        """With these `FeatureLog`s it has all from before that time."""


class _Ranking(NamedTuple):
    request_id: str
    time: float
    choice: Choice
    inputs: Mapping[str, pa.Array]
    chosen: np.ndarray  # The places of the candidates to log, the best first.
    scores: np.ndarray  # Theirs.
    bytes: int


class FeatureLog:
    """What it cannot keep up with it drops and counts, a whole request at a time."""

    def __init__(self, sink: Sink):
        self.quality, self._sink = sink.quality, sink
        self._waiting: list[_Ranking] = []
        self._waiting_bytes, self._has_warned = 0, False
        self._lock = threading.Lock()
        self._writing = PeriodicTask(self._write, _WRITE_SECONDS, "logging features")

    def add(
        self, tag: LogTag, choice: Choice, inputs: Mapping[str, pa.Array], scores: np.ndarray
    ) -> None:
        """Each input has a value for each score, or one for all."""
        if self._sink.model not in (None, choice.version.model.name):
            return
        chosen, item = np.argsort(-scores, kind="stable")[: tag.top_k], self._sink.item_input
        if len(chosen) and item not in inputs and self._sink.requires_item:
            raise invalid(f"the ranker logs features by {named(item)}, which is not given")
        if not len(chosen) or item not in inputs:
            return
        size = _REQUEST_BYTES + 2 * chosen.nbytes + sum(v.nbytes for v in inputs.values())
        with self._lock:
            if self._waiting_bytes + size > _MAX_WAITING_BYTES:
                LOGGED.labels("dropped").inc(len(chosen))
                return
            self._waiting_bytes += size
            given = choice, inputs, chosen, scores[chosen], size
            self._waiting.append(_Ranking(tag.request_id, time.time(), *given))

    def close(self) -> None:
        self._writing.stop()
        self._write()

    def _write(self) -> None:
        with self._lock:
            rankings, self._waiting, now = self._waiting, [], time.time()
        try:
            features: list[Any] = []
            for ranking in rankings:
                if len(features) >= _LOGS_AT_ONCE:
                    self._sink.write(features, ranking.time)
                    features = []
                features += self._logs_of(ranking)
            self._sink.write(features, now)
        finally:
            with self._lock:
                self._waiting_bytes -= sum(ranking.bytes for ranking in rankings)

    def _logs_of(self, ranking: _Ranking) -> list[Any]:
        features, places = [], []
        for place, cells in enumerate(_candidates(ranking)):
            try:
                log = messages.FeatureLog(features=logs.to_example(cells))
                item = _item_id(cells[self._sink.item_input])
                logs.stamp(log, ranking.request_id, item, ranking.time)
            except ValueError as error:
                LOGGED.labels("unfit").inc()
                if not self._has_warned:
                    _log.warning("a candidate's features cannot be logged: %s", error)
                self._has_warned = True
            else:
                features.append(log)
                places.append(place)
        LOGGED.labels("queued").inc(len(features))
        model, label = (
            ranking.choice.version.model,
            next(iter(ranking.choice.model.tasks.values()), None),
        )
        version = ServedVersion(model.name, model.version, label)
        self.quality.add_shown(version, ranking.choice.user, features, ranking.scores[places])
        return features


def _candidates(ranking: _Ranking) -> Iterator[dict[str, Any]]:
    """The features of each, and how it was served."""
    inputs = ranking.inputs.items()
    shared = {name: _cells(values)[0] for name, values in inputs if len(values) == 1}
    shared[examples.MODEL_VERSION] = str(ranking.choice.version.model.version)
    own = {name: _cells(values.take(ranking.chosen)) for name, values in inputs if len(values) != 1}
    own[examples.SCORE] = ranking.scores.astype(np.float32).astype(str).tolist()
    own[examples.POSITION] = list(map(str, range(1, len(ranking.chosen) + 1)))
    return (shared | dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True))


def _cells(values: pa.Array) -> list:
    """Floats stay NumPy's, which know their width, and so their shortest spelling."""
    if pa.types.is_floating(getattr(values.type, "value_type", values.type)):
        return list(map(plain, values.to_numpy(zero_copy_only=False)))
    return values.to_pylist()


def _item_id(value: Any) -> Any:
    """As an application would spell it: a column of shape [n, 1] and 42.0 both give 42."""
    (value,) = value if isinstance(value, list) else [value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
