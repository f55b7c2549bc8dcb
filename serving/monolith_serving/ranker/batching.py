"""Scores small requests together when they come faster than they are answered.

Their time goes to Python, which runs one at a time, and is much the same for several as for one. A
request that finds no other under way never waits for company.
"""

import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from monolith_base.network import Refusal
from monolith_serving.ranker.admission import Enlarge

# From columns, their length and a deadline to scores.
Score = Callable[[Mapping[str, pa.Array], int, float, Enlarge], np.ndarray]

# A larger request's time goes to the tower, so such requests run side by side.
_MAX_SMALL, _MAX_CANDIDATES = 128, 1024
# A call that is under way may only be waiting for a replica.
_MAX_WAIT_SECONDS = 0.01


@dataclasses.dataclass(eq=False)
class _Request:
    columns: Mapping[str, pa.Array]
    count: int
    deadline: float
    # Its scores, or None if it must be scored alone.
    result: concurrent.futures.Future = dataclasses.field(default_factory=concurrent.futures.Future)

    def __post_init__(self) -> None:
        self.types = [column.type for column in self.columns.values()]


class _TooLarge(Exception):
    pass


class Batcher:
    """All requests have the same columns, in one order."""

    def __init__(self, score: Score):
        self._score = score
        self._under_way = 0
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()

    def scores(
        self, columns: Mapping[str, pa.Array], count: int, deadline: float, enlarge: Enlarge
    ) -> np.ndarray:
        if count > _MAX_SMALL:
            return self._score(columns, count, deadline, enlarge)
        own = _Request(columns, count, deadline)
        if batch := self._batch_led_by(own):
            try:
                if len(batch) == 1:
                    return self._score(columns, count, deadline, enlarge)
                self._score_together(batch)
            finally:
                self._finish(batch)
        scores = own.result.result()
        return self._score(columns, count, deadline, enlarge) if scores is None else scores

    def _batch_led_by(self, own: _Request) -> list[_Request]:
        """Empty if another request has taken this one along."""
        with self._changed:
            self._waiting.append(own)
            self._changed.wait_for(
                lambda: not self._under_way or own not in self._waiting, _MAX_WAIT_SECONDS
            )
            if own not in self._waiting:
                return []
            batch, room = [own], _MAX_CANDIDATES - own.count
            for other in self._waiting:
                if other is not own and other.count <= room and other.types == own.types:
                    batch.append(other)
                    room -= other.count
            self._waiting = [other for other in self._waiting if other not in batch]
            self._under_way += 1
            return batch

    def _score_together(self, batch: list[_Request]) -> None:
        """A refusal may be any one's, so after it each is scored alone."""

        def refuse_to_enlarge() -> None:
            raise _TooLarge

        columns = {
            n: pa.concat_arrays([each.columns[n] for each in batch]) for n in batch[0].columns
        }
        ends, deadline = np.cumsum([each.count for each in batch]), min(r.deadline for r in batch)
        try:
            scores = self._score(columns, int(ends[-1]), deadline, refuse_to_enlarge)
        except (Refusal, _TooLarge):
            return
        for each, own in zip(batch, np.split(scores, ends[:-1]), strict=True):
            each.result.set_result(own)

    def _finish(self, batch: list[_Request]) -> None:
        for each in batch:
            if not each.result.done():
                each.result.set_result(None)
        with self._changed:
            self._under_way -= 1
            self._changed.notify_all()
