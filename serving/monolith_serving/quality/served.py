"""The latest candidates that a ranker has served, and the latest actions, in fixed memory."""

import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monolith_features.id_mapper import NO_ID
from monolith_features.label import Label
from monolith_serving.quality.figures import Comparison, Figures, compare, figures_of
from monolith_serving.release import Release

WINDOW_SECONDS = 3600
_KEPT = 500_000  # Of each of the two.
_SHOWN = np.dtype(
    [("key", "i8"), ("time", "f8"), ("version", "i4"), ("user", "i8"), ("score", "f4")]
)
_ACTIONS = np.dtype([("key", "i8"), ("time", "f8"), ("kind", "i8"), ("value", "f4")])


class ServedVersion(NamedTuple):
    name: str
    version: int
    label: Label | None  # Its first. With none, any action is a click.


class _Ring:
    def __init__(self, dtype: np.dtype):
        self._records, self._added = np.zeros(_KEPT, dtype), 0
        self._lock = threading.Lock()

    def add(self, records: list[tuple]) -> None:
        with self._lock:
            places = (self._added + np.arange(len(records))) % _KEPT
            self._records[places] = np.array(records, self._records.dtype)
            self._added += len(records)

    def copy(self) -> np.ndarray:
        with self._lock:
            return self._records[: self._added].copy()


class ServedQuality:
    """With an `impression`, only the candidates that have an action of that kind count."""

    def __init__(self, impression: str | None = None):
        self._impression = impression
        self._shown, self._actions = _Ring(_SHOWN), _Ring(_ACTIONS)
        self._numbers: dict[ServedVersion, int] = {}

    def add_shown(
        self, version: ServedVersion, user: int, features: Sequence[Any], scores: np.ndarray
    ) -> None:
        """`FeatureLog`s of one request. It has a `user` if a trial has decided by that."""
        number, now = self._numbers.setdefault(version, len(self._numbers)), time.time()
        pairs = zip(features, scores.tolist(), strict=True)
        self._shown.add([(_key(log), now, number, user, score) for log, score in pairs])

    def add_actions(self, actions: Sequence[Any]) -> None:
        now, values = time.time(), (a.value if a.HasField("value") else 1.0 for a in actions)
        pairs = zip(actions, values, strict=True)
        self._actions.add([(_key(log), now, hash(log.kind), value) for log, value in pairs])

    def figures(self, name: str, version: int) -> Figures:
        """Over the last WINDOW_SECONDS."""
        shown, clicks, targets = self._outcomes(name, version, time.time() - WINDOW_SECONDS)
        is_scored = np.isfinite(shown["score"])
        targets = None if targets is None else targets[is_scored]
        return figures_of(shown["score"][is_scored], clicks[is_scored], targets)

    def comparison(self, name: str, release: Release) -> Comparison | None:
        """Over the users whom that trial has divided. None while they are too few."""

        def side(version: int) -> tuple[np.ndarray, np.ndarray]:
            shown, clicks, _ = self._outcomes(name, version, release.since)
            return shown["user"][shown["user"] != NO_ID], clicks[shown["user"] != NO_ID]

        return compare(side(release.trial), side(release.default)) if release.trial else None

    def _outcomes(
        self, name: str, version: int, since: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """What was shown, whether each was clicked, and what the model was to predict."""
        numbers = self._numbers.copy()
        own = next((known for known in numbers if known[:2] == (name, version)), None)
        shown, actions, label = self._shown.copy(), self._actions.copy(), own and own.label
        if len(actions) == _KEPT:  # What was shown before then may have lost its actions.
            since = max(since, actions["time"].min())
        shown = shown[
            (shown["version"] == (numbers[own] if own else -1)) & (shown["time"] >= since)
        ]
        is_impression = actions["kind"] == hash(self._impression)
        if self._impression:
            shown = shown[np.isin(shown["key"], actions["key"][is_impression])]
        if not label:
            return shown, _largest(actions[~is_impression], shown["key"]) > 0, None
        values = _largest(actions[actions["kind"] == hash(label.column)], shown["key"])
        clicks = values > 0 if label.regression else label.is_positive(values)
        return shown, clicks, values if label.regression else clicks


def _key(log: Any) -> int:
    return hash((log.request_id, log.item_id))


def _largest(actions: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The largest value among each key's actions, or 0."""
    if not len(actions):
        return np.zeros(len(keys))
    actions = actions[np.lexsort((actions["value"], actions["key"]))]
    last = actions[np.searchsorted(actions["key"], keys, "right") - 1]
    return np.where(last["key"] == keys, last["value"], 0).astype(float)
