"""The time by which a shard's rows expire."""

# A worker that has brought no time for so many steps has no examples, and holds nothing up.
_IDLE_STEPS = 1000


class SlowestClock:
    """Each worker's partitions of a topic may be at another time. By the latest of them, rows would
    expire that a slower worker is still training."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, int]] = {}

    def note(self, workers: list[int], step: int, time: int) -> None:
        self._latest |= dict.fromkeys(workers, (step, time))

    def now(self, step: int) -> int:
        latest = list(self._latest.values())
        return min((time for at, time in latest if at > step - _IDLE_STEPS), default=0)
