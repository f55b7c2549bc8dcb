"""The lookups a second that the memory would allow a table that computed nothing."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.contender import Rounds

_TABLE_BYTES = 1_600_000_000
# The row, its bucket, and for about a fifth of the ids their second bucket.
_LINES_A_LOOKUP = 2.2


def rounds() -> Rounds:
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        source, program = Path(__file__).with_name("random_reads.cc"), f"{folder}/reads"
        subprocess.run(["c++", "-O2", "-pthread", source, "-o", program], check=True)
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [program, str(_TABLE_BYTES)], stdin=pipe, stdout=pipe, text=True
        ) as reads:
            while True:
                print(file=reads.stdin, flush=True)
                yield {"M lookups/s": float(reads.stdout.readline()) / _LINES_A_LOOKUP}
