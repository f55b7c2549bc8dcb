"""Keeps forgotten ids out of old examples, which a restart or a rollback trains again."""

from collections.abc import Sequence

import numpy as np

from monolith_features.batch import Batch
from monolith_features.schema import Schema
from monolith_ps.control.records import Forgetting


class ForgottenIds:
    """For batches of the schema `inputs`. An example with no time counts as old."""

    def __init__(self, inputs: Schema, records: Sequence[Forgetting] = ()):
        self.records = len(records)
        self._times: dict[tuple[int, int], float] = {}  # By a feature's place, and id.
        for place, name in enumerate(inputs.sparse):
            for record in records if inputs.features[name].keeps_ids else ():
                if inputs.column_of(name) in record.columns:
                    self._times |= {(place, id_): record.time for id_ in record.ids}
        self._ids = np.unique(np.array([id_ for _, id_ in self._times], np.int64))

    def places_in(self, batch: Batch) -> np.ndarray:
        """Among its ids."""
        if not len(self._ids):
            return self._ids
        nearest = self._ids.take(self._ids.searchsorted(batch.ids), mode="clip")
        if not len(places := np.flatnonzero(nearest == batch.ids)):
            return places
        examples, features = (owners[places] for owners in batch.id_owners())
        keys = zip(features.tolist(), batch.ids[places].tolist(), strict=True)
        return places[batch.time[examples] <= [self._times.get(key, -np.inf) for key in keys]]
