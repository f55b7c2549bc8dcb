"""How a run goes, as a bounded number of points."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from monolith.learner.learner import Learner
from monolith.learner.step import StepResult
from monolith.quality.lists import ListMetrics
from monolith.quality.metrics import Metrics
from monolith_features.label import Label
from monolith_ops.table_set import TableStats

COUNTERS = ("admitted", "expired", "evicted", "synced_bytes")
_MAX_POINTS = 64
_BINS = 2048


@dataclasses.dataclass
class Point:
    """The scores since the point before, and the state at its end. Counters are the run's."""

    online: Metrics
    frozen: Metrics
    examples: int = 0
    time: int = 0
    tables: dict[str, TableStats] = dataclasses.field(default_factory=dict)
    counters: dict[str, int] = dataclasses.field(default_factory=dict)
    has_frozen: bool = False
    lists: ListMetrics = dataclasses.field(default_factory=ListMetrics)
    frozen_lists: ListMetrics = dataclasses.field(default_factory=ListMetrics)

    @classmethod
    def empty(cls, tasks: Mapping[str, Label], has_frozen: bool = False) -> "Point":
        return cls(Metrics(tasks, bins=_BINS), Metrics(tasks, bins=_BINS), has_frozen=has_frozen)


class Timeline:
    """Whenever there are too many points, neighbours merge and the next are twice as far apart."""

    def __init__(self, learner: Learner):
        self.learner = learner
        self.points: list[Point] = []
        self._open = Point.empty(self.learner.tasks)
        self._spacing = learner.step_size
        self._marked = learner.state.examples
        self._readings = self._read(learner.store.stats())
        self._counted = np.zeros(len(COUNTERS), np.int64)

    def add(self, learned: StepResult, frozen_logits: np.ndarray | None) -> None:
        self._open.online.add(learned.batch, learned.logits)
        self._open.lists.absorb(learned.lists or ListMetrics())
        if frozen_logits is not None:
            self._open.frozen.add(learned.batch, frozen_logits)
            self._open.has_frozen = True
        if self.learner.state.examples - self._marked >= self._spacing:
            self.mark()

    def mark(self, scored: Point | None = None) -> None:
        """Ends a point, of what was added or else `scored`, unless nothing was trained since."""
        point, state = scored or self._open, self.learner.state
        if state.examples == self._marked:
            return
        point.tables = self.learner.store.stats()
        readings = self._read(point.tables)
        self._counted += np.maximum(readings - self._readings, 0)  # A shard may have restarted.
        point.counters = dict(zip(COUNTERS, self._counted.tolist(), strict=True))
        point.examples, point.time = state.examples, state.clock.now
        self._readings, self._marked = readings, state.examples
        self._open = Point.empty(self.learner.tasks)
        self.points.append(point)
        if len(self.points) > _MAX_POINTS:
            self._thin()

    def total(self, frozen: bool = False, since_freezing: bool = False) -> Metrics:
        total = Point.empty(self.learner.tasks).online
        for point in self.points:
            if point.has_frozen or not since_freezing:
                total.absorb(point.frozen if frozen else point.online)
        return total

    def _thin(self) -> None:
        kept: list[Point] = []
        may_merge = False
        for point in self.points:
            may_merge = may_merge and kept[-1].has_frozen == point.has_frozen
            if may_merge:
                earlier = kept.pop()
                point.online.absorb(earlier.online)
                point.frozen.absorb(earlier.frozen)
                point.lists.absorb(earlier.lists)
                point.frozen_lists.absorb(earlier.frozen_lists)
            kept.append(point)
            may_merge = not may_merge
        self.points, self._spacing = kept, 2 * self._spacing

    def _read(self, tables: dict[str, TableStats]) -> np.ndarray:
        turnover = np.sum([[t.admitted, t.expired, t.evicted] for t in tables.values()], axis=0)
        return np.array([*turnover, self.learner.store.synced_bytes()])
