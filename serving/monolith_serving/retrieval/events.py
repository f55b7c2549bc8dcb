"""The examples of a batch, as retrieval sees them."""

from typing import NamedTuple

import numpy as np

from monolith_features.batch import Batch
from monolith_features.stateful.memory import Inputs, plausible
from monolith_features.stateful.plan import names_in
from monolith_features.stateful.schema import ITEM_NAME, StatefulSchema, ids_in


class Events(NamedTuple):
    users: np.ndarray  # NO_ID for a visitor with no id.
    items: np.ndarray
    names: np.ndarray  # Of the items, as bytes.
    times: np.ndarray
    are_done: np.ndarray  # Otherwise the item was only shown.

    def only(self, chosen: np.ndarray) -> "Events":
        return Events._make(field[chosen] for field in self)

    @staticmethod
    def of(schema: StatefulSchema, batch: Batch) -> "Events":
        inputs, names = Inputs(schema), np.empty(len(batch), object)
        names[:] = names_in(inputs.lists(batch, ITEM_NAME))
        done = inputs.numbers(batch, schema.when) if schema.when else inputs.were_acted_on(batch)
        return Events(
            inputs.keys(batch, ids_in(schema.user_column)),
            inputs.keys(batch, ids_in(schema.item_column)),
            names,
            plausible(batch.time),
            (done > 0) & (batch.weight > 0),
        )
