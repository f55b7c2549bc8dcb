"""A store that is spread over shards in other processes."""

import collections
import concurrent.futures
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from monolith_base.background import result_of
from monolith_base.errors import Diverged, InputError
from monolith_base.files import Location
from monolith_base.network import Network
from monolith_ops.table_set import TableStats
from monolith_ps import shard_pb2 as messages
from monolith_ps.client.connections import Connections
from monolith_ps.client.exchanges import Exchanges, Pull
from monolith_ps.client.remote_tower import RemoteTower
from monolith_ps.client.store import Lookahead, T, WrittenParts
from monolith_ps.protocol.cluster_spec import ClusterSpec
from monolith_ps.protocol.id_lists import IdList
from monolith_ps.protocol.step_barrier import push_tick
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.manifest import PartIndex, write_parts
from monolith_ps.snapshot.reader import DENSE, Snapshot, piece_part

# More than a worker's pipeline can hold.
_RANGES_AHEAD = 256


class RemoteStore:
    """A step's graph calls back into Python for its pull and its push.

    That holds one of TensorFlow's threads while it waits, so the process needs spare ones.
    """

    is_local = False
    tables = None

    def __init__(
        self,
        spec: ClusterSpec,
        worker: int,
        addresses: Sequence[str],
        network: Network,
        deadline: float,
        tower: RemoteTower,
        full_snapshot_every: int,
    ):
        self.worker, self.workers, self.first_step = worker, spec.workers, 0
        self.is_synchronous = spec.synchronous and spec.workers > 1
        # Such a pull misses the worker's own last push, as it misses those of the others anyway.
        self.pulls_ahead = not spec.synchronous and spec.workers > 1 and spec.max_lead > 0
        self.connections = Connections(
            spec, worker, addresses, network, deadline, self._join_fields
        )
        self.exchanges = Exchanges(spec, worker, self.connections, tower.bytes)
        self.files: Sequence[int] = []
        self._rollbacks = 0
        self._spec = spec
        self._full_snapshot_every = full_snapshot_every
        self._tower = tower
        self._step = self._version = 0
        self._failure: BaseException | None = None
        self._ranges: collections.deque = collections.deque(maxlen=spec.max_lead + _RANGES_AHEAD)
        # A step, a snapshot's calls and those for statistics are under way together.
        self._threads = concurrent.futures.ThreadPoolExecutor(2 * spec.shards + 1)

    def open(self, files: Sequence[int], rollbacks: int = 0) -> None:
        """Joins the job, which settles `files` and `first_step`."""
        self.files, self._rollbacks = files, rollbacks
        replies = self.connections.open()
        self.files = list(replies[0].files)
        # A pull comes with the push before it, which another shard may never have got.
        self.first_step = (max(reply.passed for reply in replies) - 1) // 2

    @property
    def passed_step(self) -> int:
        """The last that this incarnation has sent or skipped."""
        return self.connections.shards[0].passed // 2

    def skip_to(self, step: int) -> None:
        for shard in self.connections.shards:
            shard.passed = max(shard.passed, push_tick(step))
            if self.is_synchronous or shard.index == 0:  # Where others may be waiting for it.
                shard.beat_now.set()

    def assign_offsets(self, step: int, proposal: messages.Span | None) -> bytes:
        """The plan of the range that has `step`, or else of the next, if there is one."""
        request = messages.AgreeRequest(worker=self.worker, step=step, proposal=proposal)
        assigned = self.connections.call(self.connections.shards[0], "Agree", request)
        if assigned.plan:
            self._ranges.append(assigned)
        return assigned.plan

    def run(self, steps: Callable[[], T]) -> T:
        """On another thread, since a signal is not handled while this one is within TensorFlow."""
        try:
            result = result_of(self._threads.submit(steps))
        except tf.errors.OpError:
            self.exchanges.abandon()
            if failure := self._failure:
                self._failure = None
                raise failure from None
            raise
        self.exchanges.flush()
        return result

    def pull(self, ids: IdList, time: Any, step: Any, ahead: Lookahead | None = None) -> tf.Tensor:
        variables = self._tower.dense.variables
        upcoming = [*ahead.ids, ahead.time] if ahead and self.pulls_ahead else []
        types = [tf.float32, *(variable.dtype for variable in variables)]
        rows, *weights = self._in_python(self._pull, [step, *ids, time, *upcoming], types)
        for variable, weight in zip(variables, weights, strict=True):
            weight.set_shape(variable.shape)
            variable.assign(weight)
        rows.set_shape([None])
        return rows

    def push(
        self,
        ids: IdList,
        row_gradients: tf.Tensor,
        dense_gradients: Sequence[tf.Tensor],
        examples: tf.Tensor,
    ) -> None:
        gradients = (tf.cast(gradient, tf.float32) for gradient in dense_gradients)
        values = [
            next(gradients) if variable.trainable else tf.convert_to_tensor(variable)
            for variable in self._tower.dense.variables
        ]
        self._in_python(self._push, [ids.ids, ids.splits, row_gradients, examples, *values], [])

    def read(self, ids: tf.Tensor, splits: tf.Tensor) -> np.ndarray:
        rows, weights, _ = self.exchanges.pull(Pull(IdList(ids, splits, ()), step=0))
        variables = self._tower.dense.variables
        for variable, weight in zip(variables, self._tower.decode(weights), strict=True):
            variable.assign(weight)
        return rows

    def expire(self, now: int) -> None:
        self.exchanges.must_expire = True

    def stats(self) -> dict[str, TableStats]:
        replies = self._ask_all("Stats", messages.StatsRequest())
        sums = np.sum([[getattr(r, key) for key in TableStats.__match_args__] for r in replies], 0)
        return dict(zip(self._spec.tables, map(TableStats, *sums.tolist()), strict=True))

    def synced_bytes(self) -> int:
        return sum(reply.synced_bytes for reply in self._ask_all("Stats", messages.StatsRequest()))

    def staleness(self) -> tuple[float, int]:
        """The mean and the most, since shard 0 started."""
        reply = self.connections.call(self.connections.shards[0], "Stats", messages.StatsRequest())
        return reply.mean_staleness, reply.max_staleness

    def restore(self, snapshot: Snapshot, dense: Mapping[str, np.ndarray]) -> None:
        """Each shard loads its own part."""
        self.skip_to(snapshot.state.step)

    def write_parts(self, directory: Location, folder: Location, step: int) -> WrittenParts:
        """Shards begin once all workers are past `step`, so no example can be skipped."""
        latest, base = Snapshot.latest(directory), 0
        # No snapshot builds on one that has a forgotten id.
        if latest and len(latest.chain()) < self._full_snapshot_every and not latest.removals():
            base = latest.number
        parts = self.save(int(folder.name), base, step)
        for part in parts:
            if not (folder / part).is_file():
                raise InputError(f"{folder / part} is not here: all roles must share one --out")
        if pieces := [name for name in map(piece_part, range(self._spec.shards)) if name in parts]:
            parts = {name: chunks for name, chunks in parts.items() if name not in pieces}
            parts |= self._join_pieces(folder, pieces)
        return WrittenParts(parts, self._spec.shards, base)

    def save(self, number: int, base: int, step: int) -> PartIndex:
        replies = self._ask_all("Save", messages.SaveRequest(number=number, base=base, step=step))
        return {part: chunks for r in replies for part, chunks in json.loads(r.index).items()}

    def _join_pieces(self, folder: Location, names: Sequence[str]) -> PartIndex:
        """A snapshot has the tower whole, so that it loads on any number of shards."""
        pieces = []
        for name in names:
            with (folder / name).open() as file:
                pieces.append(named_tensors.decode(file.read()))
            (folder / name).remove()
        state = self._tower.join_state(pieces)
        return write_parts(folder, {DENSE: lambda: [named_tensors.encode(state)]})

    def _in_python(self, function: Callable, inputs: list, types: list) -> list[tf.Tensor]:
        def keeping_its_failure(*arrays: np.ndarray) -> Any:
            try:
                return function(*arrays)
            except BaseException as error:  # TensorFlow passes on only its text.
                self._failure = error
                raise

        return tf.numpy_function(keeping_its_failure, inputs, types)

    def _pull(self, step: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        def pull_of(step: int, ids: Any, splits: Any, counts: Any, time: np.ndarray) -> Pull:
            return Pull(IdList(ids, splits, counts), step, int(time[0]) if len(time) else None)

        self._step, upcoming = int(step[0]), arrays[4:]
        ahead = pull_of(self._step + 1, *upcoming) if upcoming and len(upcoming[0]) else None
        rows, weights, self._version = self.exchanges.pull(pull_of(self._step, *arrays[:4]), ahead)
        return [rows, *self._tower.decode(weights)]

    def _push(self, ids: Any, splits: Any, gradients: Any, examples: Any, *values: Any) -> None:
        common: dict[str, Any] = {"examples": int(examples[0]), "version": self._version}
        fields = [own | common for own in self._tower.push_fields(values)]
        if not all(np.isfinite(np.frombuffer(own["dense_gradients"], "f")).all() for own in fields):
            raise Diverged.by_step(self._step)
        self.exchanges.push(IdList(ids, splits, ()), gradients, self._step, fields)

    def _ask_all(self, method: str, request: Any) -> list[Any]:
        """In parallel, since a shard may wait for other workers, who wait for another shard."""
        call = functools.partial(self.connections.call, method=method, request=request)
        return list(self._threads.map(call, self.connections.shards))

    def _join_fields(self, shard: int) -> dict[str, Any]:
        fields = {"rollbacks": self._rollbacks} | self._tower.join_fields(shard)
        return fields if shard else fields | {"files": self.files, "spans": list(self._ranges)}
