"""The examples of all the workers' shares, in the order that one process would give them.

Every worker merges the keys of all, which are a few bytes each, and loads only the examples that it
trains. So the position is a plain count, whatever the number of workers.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from monolith_ps.shard_pb2 import KeysReply, KeysRequest

from monolith.cluster.share_service import Peer, ShareService, decode
from monolith.cluster.shares import Share
from monolith.data.ordering import window
from monolith.data.row_count import RowCount
from monolith_features.batch import Batch
from monolith_ps.protocol.step_barrier import TryAgain

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Keys:
    """`Rows` that say where their examples are."""

    time: np.ndarray
    split: np.ndarray  # Its number, modulo the workers, is their owner's.
    number: np.ndarray  # Within the owner's share.

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, part: Any) -> "Keys":
        return Keys(self.time[part], self.split[part], self.number[part])

    def take(self, examples: np.ndarray) -> "Keys":
        return self[examples]

    @staticmethod
    def concat(parts: Sequence["Keys"]) -> "Keys":
        columns = zip(*((part.time, part.split, part.number) for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Keys(*map(np.concatenate, columns))

    def count_up_to(self, time: float, split: int) -> int:
        """Of keys in their order."""
        first, end = self.time.searchsorted(time), self.time.searchsorted(time, "right")
        return int(first + self.split[first:end].searchsorted(split, "right"))


def merge_keys(streams: Sequence[Iterator[Keys]]) -> Iterator[Keys]:
    """Each stream is in the order of time and split, and no two have one split."""
    heads = {stream: head for stream in streams if (head := next(stream, None))}
    while heads:
        limit = min((head.time[-1], head.split[-1]) for head in heads.values())
        counts = {stream: head.count_up_to(*limit) for stream, head in heads.items()}
        parts = [heads[stream][:count] for stream, count in counts.items() if count]
        merged = Keys.concat(parts)
        yield merged if len(parts) == 1 else merged[np.lexsort((merged.split, merged.time))]
        rests = ((s, heads[s][count:] or next(s, None)) for s, count in counts.items())
        heads = {stream: rest for stream, rest in rests if rest}


class SharedExamples:
    """`Examples`, from the `own` share and those of the `peers`, by worker. `check` judges the
    count of all their rows."""

    def __init__(
        self,
        group: int,
        own: Share,
        service: ShareService,
        peers: Mapping[int, Peer],
        check: Callable[[RowCount], None],
        pause: Callable[[float], None],
    ):
        self.size: int | None = None
        self.count = RowCount()
        self._group, self._own, self._service, self._peers = group, own, service, peers
        self._workers = range(len(peers) + 1)
        self._check, self._pause = check, pause
        self._counts: dict[int, KeysReply] = {}
        if own.is_counted:
            self._counts = {worker: self._ask(worker, 0) for worker in self._workers}
            self._sum_counts()
            self.size = self.count.good

    def between(self, start: int = 0, stop: int | None = None) -> Iterator[Keys]:
        return window(self._all_keys(), start, stop)

    def load(self, rows: Keys) -> Batch:
        owners = rows.split % len(self._workers)
        order = np.lexsort((rows.number, owners))
        present, starts = np.unique(owners[order], return_index=True)
        asked = [
            self._peers[owner].begin_take(self._group, numbers)
            if owner in self._peers
            else functools.partial(self._patiently, self._own.take, numbers)
            for owner, numbers in zip(
                present.tolist(), np.split(rows.number[order], starts[1:]), strict=True
            )
        ]
        batch = Batch.concat([Batch.from_arrow(result()) for result in asked])
        return batch if (order[1:] > order[:-1]).all() else batch.take(np.argsort(order))

    def _all_keys(self) -> Iterator[Keys]:
        own = of_all = 0
        (me,) = self._workers - self._peers.keys()
        for keys in merge_keys(list(map(self._keys_of, self._workers))):
            self._own.note_progress(own, of_all)
            yield keys
            own += int((keys.split % len(self._workers) == me).sum())
            of_all += len(keys)
        self._sum_counts()

    def _keys_of(self, worker: int) -> Iterator[Keys]:
        start = 0
        while (reply := self._ask(worker, start)).keys:
            time, split = (column.to_numpy() for column in decode(reply.keys).columns)
            yield Keys(time, split, np.arange(start, start := start + len(time)))
        self._counts[worker] = reply

    def _ask(self, worker: int, start: int) -> KeysReply:
        request = KeysRequest(group=self._group, start=start)
        if worker in self._peers:
            return self._peers[worker].keys(request)
        return self._patiently(self._service.keys, request)

    def _patiently(self, call: Callable[[Any], T], argument: Any) -> T:
        while True:
            try:
                return call(argument)
            except TryAgain:
                self._pause(0)

    def _sum_counts(self) -> None:
        self.count = RowCount()
        for _, own in sorted(self._counts.items()):
            self.count.add(own.good, own.bad, own.first_bad.decode(errors="replace"))
        self._check(self.count)
