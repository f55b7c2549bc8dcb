"""10 million random 62-bit ids, dim 16, Adagrad, in calls of 65,536 distinct ids."""

import dataclasses
import gc
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.contender import Rounds, calls_per_second, resident_bytes

CALL = 65_536
CALLS = 153
ROWS = CALL * CALLS
DIM = 16
LEARNING_RATE = 0.05
_TIMED_CALLS = 60


@dataclasses.dataclass(frozen=True)
class Operations:
    """Of one empty table. A table of fixed size has no `insert`."""

    insert: Callable[[Any], Any] | None
    lookup: Callable[[Any], Any]
    update: Callable[[Any], Any]


def measure(create: Callable[[], Operations], as_tensor: Callable, shared: str = "") -> Rounds:
    """Each round fills a new table. The ids may have their "low" or "high" 32 bits `shared`."""
    random = np.random.default_rng(0)
    ids = random.integers(2**62, size=ROWS)
    if shared in ("low", "high"):
        ids = random.permutation(ROWS) << (32 if shared == "low" else 0)
    new = [as_tensor(call) for call in ids.reshape(CALLS, CALL)]
    stored = [as_tensor(call) for call in random.permutation(ids).reshape(CALLS, CALL)]

    def traced() -> Operations:
        table = create()
        for call in filter(None, (table.lookup, table.update, table.insert)):
            call(new[0])
        return table

    # What a framework loads at its first call is not the table's memory. This table is kept, or
    # the measured one could take over its pages and seem to cost nothing.
    warm_up = [traced()]
    gc.collect()
    while True:
        before, table, figures = resident_bytes(), traced(), {}
        for name, call, calls in (
            ("M inserts/s", table.insert, new[1:]),
            ("M lookups/s", table.lookup, stored[:_TIMED_CALLS]),
            ("M updates/s", table.update, stored[-_TIMED_CALLS:]),
        ):
            if call:
                figures[name] = calls_per_second(call, calls) * CALL / 1e6
        if warm_up:  # Later tables reuse what the allocator has kept.
            figures["resident bytes a row"] = (resident_bytes() - before) / ROWS
        del table, call, warm_up[:]
        gc.collect()
        yield figures


def gradients() -> np.ndarray:
    return np.random.default_rng(1).normal(0, 0.1, (CALL, DIM)).astype(np.float32)
