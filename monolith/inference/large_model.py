"""Scores with a snapshot whose tables may be larger than the process can hold.

It takes as many examples as have a bounded number of distinct ids, and reads the snapshot for the
rows of just those. Most data needs one such pass.
"""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from monolith.data.spool import Spool
from monolith_features.batch import Batch, rebatch
from monolith_features.pooling import Pooling
from monolith_ps.snapshot import named_tensors
from monolith_ps.snapshot.chosen_rows import ChosenRows
from monolith_ps.snapshot.reader import DENSE, TOWER, Snapshot
from monolith_serving.scoring.description import schema_of
from monolith_serving.scoring.scorer import SCORING_BATCH, Scored, Scorer
from monolith_serving.scoring.tower_graph import load_tower

# A pass holds this share of the weights, within these limits. Smaller weights are loaded whole.
_HELD_SHARE, MIN_HELD_BYTES, _MAX_HELD_BYTES = 1 / 8, 128 << 20, 4 << 30
_BYTES_TO_FIND_A_ROW = 32


def weight_bytes(snapshot: Snapshot) -> int:
    dims = snapshot.identity.dims
    return sum(4 * dims[name] * table.rows for name, table in snapshot.state.tables.items())


class LargeModelScorer:
    def __init__(self, snapshot: Snapshot):
        self._snapshot = snapshot
        self._schema = schema_of(snapshot.state.model)
        self._pooling = Pooling(self._schema)
        self._tower = load_tower(snapshot.read(TOWER))
        weights = named_tensors.of_tower(named_tensors.decode(snapshot.read(DENSE)))
        self._weights = list(weights.values())
        self._room = np.clip(_HELD_SHARE * weight_bytes(snapshot), MIN_HELD_BYTES, _MAX_HELD_BYTES)
        self._row_bytes = 4 * np.array([*snapshot.identity.dims.values()]) + _BYTES_TO_FIND_A_ROW

    def scored(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """As `Scorer.scored`."""
        rest = rebatch(batches, SCORING_BATCH)
        while True:
            ids = [[np.empty(0, np.int64)] for _ in self._row_bytes]
            with contextlib.closing(Spool(self._until_full(rest, ids))) as spool:
                if not len(spool):
                    return
                yield from self._scorer_for(ids).scored(spool.batches())

    def _until_full(
        self, batches: Iterator[Batch], ids: list[list[np.ndarray]]
    ) -> Iterator[pa.RecordBatch]:
        """Adds their ids to each table's list."""
        held = 0
        for batch in batches:
            yield batch.to_arrow()
            lookup = self._pooling.dedup(batch.ids, batch.id_weights, batch.lengths)
            splits = lookup.splits.numpy()
            for own, new in zip(ids, np.split(lookup.ids.numpy(), splits[1:-1]), strict=True):
                own.append(new)
            if (held := held + np.diff(splits) @ self._row_bytes) > self._room:
                ids[:] = [[_distinct(own)] for own in ids]
                if (held := [len(own[0]) for own in ids] @ self._row_bytes) > 0.75 * self._room:
                    return

    def _scorer_for(self, ids: list[list[np.ndarray]]) -> Scorer:
        rows = ChosenRows(self._snapshot, list(map(_distinct, ids)))
        return Scorer(self._schema, rows, self._tower, lambda: self._weights)


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    ids = np.sort(np.concatenate(parts))
    return ids[np.flatnonzero(np.append(ids[1:] != ids[:-1], len(ids) > 0))]
