"""What the other workers tell the chief: their scored examples, and their counts of records."""

import collections
from collections.abc import Iterator, Mapping

import numpy as np

from monolith.quality.metrics import Metrics, Quality
from monolith_features.label import Label
from monolith_ps.client.connections import Connections

SCORED, COUNTS = range(2)


class Reports:
    """Each is its kind and its numbers, as float64."""

    def __init__(self, connections: Connections, is_chief: bool):
        self._connections, self._is_chief = connections, is_chief
        self._received = collections.defaultdict[int, list[np.ndarray]](list)

    def send(self, kind: int, numbers: np.ndarray) -> None:
        if not self._is_chief:
            self._connections.outbox.append(np.append(float(kind), numbers).tobytes())

    def receive(self, kind: int) -> Iterator[np.ndarray]:
        while self._connections.inbox:
            report = np.frombuffer(self._connections.inbox.pop())
            self._received[int(report[0])].append(report[1:])
        yield from self._received.pop(kind, [])


class SharedMetrics(Metrics):
    """The chief's are over all workers."""

    def __init__(self, tasks: Mapping[str, Label], group: int | None, reports: Reports):
        super().__init__(tasks, group)
        self._reports = reports

    def add_scored(self, scored: np.ndarray) -> None:
        super().add_scored(scored)
        self._reports.send(SCORED, scored)

    def by_task(self, with_groups: bool = False) -> dict[str, Quality]:
        planes, tasks = 3 if self._group is None else 4, len(self._tasks)
        for report in self._reports.receive(SCORED):
            super().add_scored(report.reshape(planes, len(report) // planes // tasks, tasks))
        return super().by_task(with_groups)
