"""The store of a trainer that works alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from monolith_base import telemetry
from monolith_base.errors import Diverged
from monolith_base.files import Location
from monolith_ops.table_set import TableSet, TableStats
from monolith_ops.tf.table_ops import TableOps
from monolith_ps.client.store import Lookahead, T, WrittenParts
from monolith_ps.protocol.id_lists import IdList
from monolith_ps.shard.dense import DenseVariables
from monolith_ps.snapshot import manifest, named_tensors
from monolith_ps.snapshot.cursors import SnapshotCursors
from monolith_ps.snapshot.reader import DENSE, ROWS, Snapshot


class LocalStore:
    is_local, is_synchronous, pulls_ahead = True, False, False
    worker, workers, first_step = 0, 1, 0

    def __init__(self, tables: TableSet, dense: DenseVariables):
        self.tables = tables
        self.cursors: SnapshotCursors | None = None  # While replicas may follow it.
        self._ops = TableOps(tables)
        self._dense = dense

    def run(self, steps: Callable[[], T]) -> T:
        return steps()

    def pull(self, ids: IdList, time: Any, step: Any, ahead: Lookahead | None = None) -> tf.Tensor:
        return self._ops.read_or_admit(*ids, time, step)

    def push(
        self,
        ids: IdList,
        row_gradients: tf.Tensor,
        dense_gradients: Sequence[tf.Tensor],
        examples: tf.Tensor,
    ) -> None:
        self._ops.update(ids.ids, ids.splits, row_gradients)
        self._dense.apply(dense_gradients, examples[0])

    def read(self, ids: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
        return self._ops.read(ids, splits)

    def expire(self, now: int) -> None:
        self.tables.expire(now)

    def stats(self) -> dict[str, TableStats]:
        return self.tables.stats()

    def synced_bytes(self) -> int:
        return telemetry.synced_bytes()

    def skip_to(self, step: int) -> None:
        """No other worker waits for this one."""

    def restore(self, snapshot: Snapshot, dense: Mapping[str, np.ndarray]) -> None:
        self.tables.load(snapshot.row_chunks())
        self._dense.load_state(dense)

    def write_parts(self, directory: Location, folder: Location, step: int) -> WrittenParts:
        dense = self._dense.state()
        if not named_tensors.are_finite(dense):
            raise Diverged.by_step(step)
        if self.cursors:
            self.cursors.note_saving(int(folder.name))
        parts: manifest.Parts = {
            ROWS: self.tables.chunks,
            DENSE: lambda: [named_tensors.encode(dense)],
        }
        return WrittenParts(manifest.write_parts(folder, parts))
