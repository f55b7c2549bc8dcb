"""600 features over 300 tables of dims 4 to 64. A tenth are lists of up to 200 ids."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.workloads.zipf import zipf

BATCH = 512
BATCHES = 16
# Stock Keras updates a whole Embedding at each step, so small tables favour it.
BUCKETS = 2000
LEARNING_RATE = 0.01
DIMS = {f"t{t:03}": (4, 8, 16, 32, 64)[t % 5] for t in range(300)}

_HASHED = {"hash": True, "modulo": BUCKETS}
_BOUNDS = {"log1p": True, "buckets": tuple(np.linspace(0.5, 8, 16).tolist())}


def features() -> dict[str, dict[str, Any]]:
    """The keys of each feature. Each has a chain of two to five transforms."""
    found = {}
    for f in range(600):
        if f % 10 == 9:
            chain = {"mask": (0,), "max_length": 200 if f % 20 == 9 else 50, **_HASHED}
            chain |= {"split": " "} if f % 50 == 9 else {}
        elif f % 10 == 8:
            chain = {"cross": (f"f{f - 8:03}", f"f{f - 7:03}"), **_HASHED}
        elif f % 10 >= 5:
            chain = _BOUNDS | (_HASHED if f % 10 == 7 else {})
        else:
            chain = _HASHED | ({"mask": (0,)} if f % 10 >= 3 else {})
        found[f"f{f:03}"] = chain | {"table": f"t{f // 2:03}"}
    return found


def examples() -> pa.Table:
    random, rows = np.random.default_rng(0), BATCH * BATCHES
    columns = {"click": pa.array(random.random(rows) < 0.25).cast(pa.int8())}
    for name, keys in features().items():
        if "max_length" in keys:
            offsets = np.concatenate([[0], np.cumsum(random.integers(0, 201, rows))])
            column = pa.ListArray.from_arrays(offsets, zipf(random, 100_000, offsets[-1]))
            as_text = column.cast(pa.list_(pa.string()))
            columns[name] = pc.binary_join(as_text, " ") if "split" in keys else column
        elif "buckets" in keys:
            columns[name] = pa.array(random.lognormal(2, 2, rows).astype(np.float32))
        elif "cross" not in keys:
            columns[name] = pa.array(zipf(random, 100_000, rows))
    return pa.table(columns)
