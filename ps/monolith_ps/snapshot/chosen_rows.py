"""The weights of some ids, from a snapshot whose tables need not fit in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monolith_ops.routing import owners
from monolith_ops.table_spec import SLICES
from monolith_ps.snapshot.reader import Snapshot
from monolith_ps.snapshot.sections import Section


class ChosenRows:
    """It reads the snapshot once. `ids` has each table's, sorted and distinct."""

    def __init__(self, snapshot: Snapshot, ids: Sequence[np.ndarray]):
        dims = snapshot.identity.dims.values()
        self._tables = [_Table(own, dim) for own, dim in zip(ids, dims, strict=True)]
        for page in snapshot.pages():
            self._tables[page.table].take_from(page)

    def read(self, ids: Any, splits: Any) -> np.ndarray:
        """As `TableSet.read`, for any of the chosen ids."""
        by_table = zip(self._tables, np.split(ids, np.asarray(splits)[1:-1]), strict=True)
        return np.concatenate([t.weights[np.searchsorted(t.ids, own)] for t, own in by_table], None)


class _Table:
    def __init__(self, ids: np.ndarray, dim: int):
        self.ids, self.weights = ids, np.zeros((len(ids), dim), np.float32)
        slices = owners(ids, SLICES)
        ends = np.cumsum(np.bincount(slices, minlength=SLICES))
        self._places_by_slice = np.split(np.argsort(slices, kind="stable"), ends[:-1])

    def take_from(self, page: Section) -> None:
        if not len(places := self._places_by_slice[page.slice]):
            return
        if page.is_whole:
            self.weights[places] = 0
        self.weights[self._find(page.removed)[1]] = 0
        rows, places = self._find(page.ids)
        self.weights[places] = page.values[rows, : self.weights.shape[1]]

    def _find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these are chosen, and their places."""
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        is_chosen = self.ids[places] == ids
        return is_chosen, places[is_chosen]
