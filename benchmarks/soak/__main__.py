"""python -m benchmarks.soak [--minutes N]. It exits 1 if a request fails or serving differs."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.soak.comparison import serving_equals_training
from benchmarks.soak.loop import Loop
from benchmarks.soak.traffic import Traffic
from monolith_streaming import EventLogger

# The second of each pair is never killed, so its memory has the whole time to show a leak.
VICTIMS = (
    "worker",
    "joiner",
    "ps-0",
    "replica-0",
    "ranker-0",
    "kafka",
    "ps-0",
    "replica-0",
    "ranker-0",
)
_QUIET_SECONDS = 20


def soak(loop: Loop, traffic: Traffic, period: float) -> None:
    header = ["Minute", "Rows", "Lag", *loop.roles, "Then killed"]
    print(f"Resident MB.\n\n| {' | '.join(header)} |\n{'|--:' * len(header)}|")
    started = time.monotonic()
    traffic.start()
    for number, victim in enumerate([*VICTIMS, ""], start=1):
        while time.monotonic() < started + number * period:
            time.sleep(1)
            loop.require_all_alive()
            traffic.admit_ready_rankers()
        rows = loop.metrics("replica-1").get("monolith_replica_rows", np.nan)
        lag = loop.metrics("worker").get("monolith_stream_lag", np.nan)
        sizes = [loop.resident_bytes(name) / 1e6 for name in loop.roles]
        cells = [f"{figure:,.0f}" for figure in (number * period / 60, rows, lag, *sizes)]
        print(f"| {' | '.join(cells)} | {victim} |", flush=True)
        traffic.down |= {victim} & traffic.clients.keys()
        if victim:
            loop.kill_and_restart(victim)
    traffic.ending.set()
    traffic.join()


def wait_until_trained(loop: Loop) -> None:
    before = None
    while True:
        time.sleep(_QUIET_SECONDS)
        loop.require_all_alive()
        metrics = loop.metrics("worker")
        if (step := metrics.get("monolith_step")) == before and not metrics["monolith_stream_lag"]:
            return
        before = step


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    period = 60 * parser.parse_args().minutes / (len(VICTIMS) + 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="monolith-soak-") as name, Loop(Path(name)) as loop:
        loop.start()
        with EventLogger(loop.broker.kafka.brokers) as logger:
            traffic = Traffic(loop.rankers, logger)
            loop.wait_for(traffic.admit_ready_rankers)
            soak(loop, traffic, period)
        print(f"\n{traffic.answered:,} requests were answered, and {len(traffic.failures)} failed.")
        print(f"{traffic.repeated} were cut off with their ranker, and sent to the other.")
        print(*traffic.failures[:5], sep="\n", flush=True)
        wait_until_trained(loop)
        loop.wait_for(traffic.admit_ready_rankers)
        return int(not serving_equals_training(loop, traffic) or bool(traffic.failures))


sys.exit(main())
