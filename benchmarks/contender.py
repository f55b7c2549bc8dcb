"""One contender's process. It runs in the peers' environments too, so it needs only Python.

A contender is a generator that does its set-up and then yields a dict of figures for each round.
"""

import json
import os
import pkgutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

Rounds = Iterator[dict[str, float]]


def calls_per_second(call: Callable, inputs: Iterable[Any]) -> float:
    count, started = 0, time.perf_counter()
    for item in inputs:
        call(item)
        count += 1
    return count / (time.perf_counter() - started)


def seconds_of(call: Callable, *arguments: Any) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def resident_bytes(peak: bool = False, pid: int | str = "self") -> int:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return 1024 * int(status["VmHWM" if peak else "VmRSS"].split()[0])


def cpu_seconds_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What libraries print must not look like a reply.
    rounds = pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))
    for _ in sys.stdin:
        print(json.dumps(next(rounds)), file=replies, flush=True)
    rounds.close()


if __name__ == "__main__":
    main()
