"""A serving copy of a model's parameters, or of one shard of them."""

import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from monolith_features.stateful.layouts import VECTORS_NAME
from monolith_ops.table_set import TableSet
from monolith_ops.table_spec import ALL_SLICES, Encoding, Table
from monolith_ps.control.records import Forgetting
from monolith_ps.snapshot import named_tensors, sections
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.snapshot.reader import DENSE, Snapshot
from monolith_ps.snapshot.removals import removal_chunk
from monolith_serving.retrieval.index import ItemIndex


class SyncPosition(NamedTuple):
    """How far some rows have got. A later position is greater."""

    rollbacks: int
    snapshot: int
    time: float


NEVER_SYNCED = SyncPosition(-1, 0, 0.0)


class Weights(NamedTuple):
    """The tower's. They are replaced as one, so a reader has all of the old or all of the new."""

    arrays: list[np.ndarray]
    encoded: bytes = b""
    rollbacks: int = NEVER_SYNCED.rollbacks
    time: float = 0.0

    @classmethod
    def of(cls, arrays: Mapping[str, Any], rollbacks: int, time: float) -> "Weights":
        tower = named_tensors.of_tower(arrays)
        return cls(list(tower.values()), named_tensors.encode(tower), rollbacks, time)


class Replica:
    """Rows without optimizer slots, changed in place a slice at a time while they are read.

    The replica that has slice 0 also has the tower's weights. If the model recommends, each has an
    `index` of its own items.
    """

    def __init__(
        self, model: ModelIdentity, slices: range = ALL_SLICES, encoding: Encoding = "float32"
    ):
        self.model = model
        self.slices = slices
        specs = {name: Table(dim) for name, dim in model.dims.items()}
        self.tables = TableSet(specs, encoding=encoding)
        self.weights = Weights([])
        self.index = ItemIndex(model.dims.get(VECTORS_NAME, 0))
        self._vectors = self.tables.only(VECTORS_NAME) if self.index.dim else None
        self._indexed, self._indexing = 0, threading.Lock()  # A cursor of that table.
        self.reached = NEVER_SYNCED  # By all slices.
        self.max_rollbacks = 0  # That it has heard of. It takes no row from before that one.
        self._positions = dict.fromkeys(slices, NEVER_SYNCED)
        self._advanced = threading.Condition()

    @property
    def is_whole(self) -> bool:
        return self.reached != NEVER_SYNCED

    @property
    def age(self) -> float:
        return max(0.0, time.time() - min(position.time for position in self._positions.values()))

    def load(self, snapshot: Snapshot, loaded: int = 0) -> None:
        """If it has exactly the rows of the snapshot `loaded`, it takes only later increments."""
        position = SyncPosition(snapshot.rollbacks, snapshot.number, snapshot.state.time)
        self.max_rollbacks = max(self.max_rollbacks, position.rollbacks)
        self.tables.load(snapshot.row_chunks(self.slices, loaded), self.slices)
        self.advance(self.slices, position, b"" if self.slices.start else snapshot.read(DENSE))

    def advance(self, slices: range, position: SyncPosition, dense: bytes = b"") -> None:
        if dense:
            self.weights = Weights.of(
                named_tensors.decode(dense), position.rollbacks, position.time
            )
        self._update_index()
        with self._advanced:
            self._positions |= dict.fromkeys(slices, position)
            self.reached = min(self._positions.values())
            self._advanced.notify_all()

    def forget(self, records: Iterable[Forgetting]) -> None:
        self.tables.remove(removal_chunk(records, self.model.dims), self.slices)
        self._update_index()

    def wait_for(self, moment: float, seconds: float) -> bool:
        """Whether it gets all that was published up to `moment`, within so many seconds."""
        with self._advanced:
            return self._advanced.wait_for(
                lambda: all(position.time >= moment for position in self._positions.values()),
                seconds,
            )

    def _update_index(self) -> None:
        if not self._vectors:
            return
        with self._indexing:
            cursor = self._vectors.seal(self._indexed)
            chunks = self._vectors.chunks(self._indexed, with_slots=False, slices=self.slices)
            self.index.load(page for chunk in chunks for page in sections.decode(chunk))
            self._indexed = cursor
