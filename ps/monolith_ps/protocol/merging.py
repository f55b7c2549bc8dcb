"""The requests of one synchronous step, as one. ops/rpc does the same for a shard's rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monolith_ps.protocol.id_lists import IdList, PartitionedIds


class Update(NamedTuple):
    """A push, decoded. shard.proto explains the fields."""

    ids: IdList
    row_gradients: Any
    dense_gradients: np.ndarray
    dense_state: bytes
    examples: int
    version: int


def merge_updates(updates: Sequence[Update], dims: Sequence[int]) -> Update:
    """What one worker would have pushed, had it had all the examples."""
    if len(updates) == 1:
        return updates[0]
    parts = PartitionedIds.merged([update.ids for update in updates], dims)
    counts = [update.examples for update in updates]
    return Update(
        parts.whole,
        parts.sum([update.row_gradients for update in updates]),
        mean_gradients([update.dense_gradients for update in updates], counts),
        max(updates, key=lambda update: update.examples).dense_state,
        sum(counts),
        min(update.version for update in updates),
    )


def mean_gradients(gradients: Sequence[np.ndarray], examples: Sequence[int]) -> np.ndarray:
    """Each is a mean over its own examples."""
    if len(gradients) == 1:
        return gradients[0]
    mean, total = np.zeros(len(gradients[0]), np.float32), max(sum(examples), 1)
    for own, count in zip(gradients, examples, strict=True):
        mean += np.float32(count / total) * own
    return mean
