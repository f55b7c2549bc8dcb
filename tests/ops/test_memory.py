"""Resident memory, each time in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import pytest

from monolith import HashTable, Table
from monolith_ops.table_set import TableSet

PRELUDE = """
import json, numpy as np, monolith
from benchmarks.contender import resident_bytes
monolith.HashTable(16).lookup(np.arange(50_000), training=True)
start = resident_bytes()
"""


def measured(program):
    return json.loads(subprocess.check_output([sys.executable, "-c", PRELUDE + program]))


@pytest.mark.slow
def test_growth_peaks_near_the_final_size():
    peak, final = measured("""
table = monolith.HashTable(16)
for first in range(0, 4_000_000, 50_000):
    table.lookup(np.arange(first, first + 50_000), training=True)
print([resident_bytes(peak=True) - start, resident_bytes() - start])
""")
    assert peak <= 1.25 * final
    assert 128 <= final / 4_000_000 <= 175


@pytest.mark.slow
def test_memory_levels_off_under_endless_churn():
    sizes = measured("""
table, sizes = monolith.HashTable(16, ttl=10), []
table._tables.seal()  # As if a replica had followed once, and never come back.
for now in range(200):
    # In parts: each freed result can leave a hole in malloc's heap, and large ones blur the trend.
    for ids in np.split(np.arange(50_000) + now * 50_000, 10):
        table.lookup(ids, training=True, time=now)
    table.expire(now)
    sizes.append(resident_bytes() - start)
print(sizes)
""")
    assert max(sizes[100:]) <= 1.1 * max(sizes[:50])


def test_small_tables_are_small():
    empty = TableSet({f"t{n}": Table(64, admit_after=2) for n in range(1000)})
    assert sum(table.bytes for table in empty.stats().values()) < 6_000_000
    table = HashTable(16)
    table.lookup(np.arange(100), training=True)
    assert table._tables.stats()["table"].bytes < 64_000
