"""What a shard knows of the workers, apart from their requests."""

import collections
import threading
import time
from collections.abc import Sequence

from monolith_ps.shard_pb2 import HeartbeatReply, HeartbeatRequest

CHIEF = 0
# While the chief is away the workers soon wait for it, so this is reached only by a faulty peer.
_MAX_REPORT_BYTES = 64 << 20


class WorkerRegistry:
    def __init__(self, workers: int, deadline: float):
        self.joined: set[int] = set()
        self.is_done = False
        self._deadline = deadline
        self._heard = [time.monotonic()] * workers
        self._reported = [0] * workers
        self._told_done: set[int] = set()
        self._nodes: dict[int, bytes] = {}
        self._files: Sequence[int] | None = None
        self._reports: collections.deque[bytes] = collections.deque()
        self._lock = threading.Lock()

    def join(self, worker: int, files: Sequence[int], node: bytes) -> Sequence[int]:
        """Returns the job's files: those of the first worker, even if more have come since."""
        with self._lock:
            self.joined.add(worker)
            self._nodes[worker] = node
            self._heard[worker] = time.monotonic()
            self._files = list(files) if self._files is None else self._files
            return self._files

    def answer(self, beat: HeartbeatRequest) -> HeartbeatReply:
        with self._lock:
            self._heard[beat.worker] = time.monotonic()
            self._reported[beat.worker] = beat.reported_step
            if sum(map(len, self._reports)) < _MAX_REPORT_BYTES:
                self._reports.extend(beat.reports)
            self.is_done |= beat.is_done
            if self.is_done:
                self._told_done.add(beat.worker)
            reply = HeartbeatReply(
                missing=self.missing(), reported_step=min(self._reported), is_done=self.is_done
            )
            if len(self._nodes) == len(self._heard) and (node := self._nodes[beat.worker]):
                reply.neighbours.extend(sorted(w for w, n in self._nodes.items() if n == node))
            while self._reports and beat.worker == CHIEF:
                reply.reports.append(self._reports.popleft())
            return reply

    def missing(self) -> list[int]:
        limit = time.monotonic() - self._deadline
        return [] if self.is_done else [w for w, heard in enumerate(self._heard) if heard < limit]

    @property
    def all_know_of_the_end(self) -> bool:
        return len(self._told_done) == len(self._heard)
