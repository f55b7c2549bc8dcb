"""The event-time clock that expiry goes by."""

import time

import numpy as np
from pydantic import BaseModel

# The median is over at least this many examples, so that a short batch has no more say than others.
_WINDOW = 64
_MOST_AHEAD_SECONDS = 86400
# Expiry scans the tables, so it runs this many times in the shortest ttl, not at every step.
_SCANS_PER_TTL = 16


class Clock(BaseModel):
    """The median time of the latest examples. It never moves back, and a wild timestamp, which
    would expire every row, does not move it: nor do any number that lie in the future.

    >>> clock = Clock()
    >>> clock.advance(np.array([100, 101, 102, 9e8]))
    >>> clock.now
    101
    """

    now: int = 0
    recent: list[float] = []
    last_scan: int = 0

    def advance(self, times: np.ndarray) -> None:
        times = times[(times >= 0) & (times <= time.time() + _MOST_AHEAD_SECONDS)]
        window = np.concatenate([self.recent, times])[-max(_WINDOW, len(times)) :]
        if len(window):
            middle = (len(window) - 1) // 2
            self.now = max(self.now, int(np.partition(window, middle)[middle]))
            self.recent = window[-_WINDOW:].tolist()

    def take_scan(self, shortest_ttl: int) -> bool:
        """Whether it is time to expire rows, which the caller must then do."""
        is_due = self.now - self.last_scan >= max(1, shortest_ttl // _SCANS_PER_TTL)
        if is_due:
            self.last_scan = self.now
        return is_due
