"""Forgotten ids as a chunk, which removes their rows from whatever loads it."""

from collections.abc import Iterable, Mapping

import numpy as np

from monolith_ps.control.records import Forgetting
from monolith_ps.snapshot import sections


def removal_chunk(records: Iterable[Forgetting], dims: Mapping[str, int]) -> bytes:
    """For a model whose tables have rows of those `dims`. It is in the order of the slices."""
    ids: dict[str, list[int]] = {name: [] for name in dims}
    for record in records:
        for name in record.rows.keys() & dims.keys():
            ids[name] += record.rows[name]
    pages = [
        (page.slice, page.encode(table))
        for table, name in enumerate(dims)
        for page in sections.of_removed(np.array(ids[name], np.int64), dims[name])
    ]
    return b"".join(encoded for _, encoded in sorted(pages))
