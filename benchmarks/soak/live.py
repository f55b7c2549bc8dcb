"""python -m benchmarks.soak.live [--minutes N]. `monolith live` while its ids come and go."""

import argparse
import time
from pathlib import Path

from benchmarks.ours.live import Caller, live, post_rows, posting, resident_bytes

# So short that each has turned over many times by the end.
_LIMITS = ("tables.*.ttl=2m", "train.snapshot_every=30s", "live.keep=2m", "live.retention=2m")
_RATE, _CHURN = 5000, 0.01
_REPORTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    period = 60 * parser.parse_args().minutes / _REPORTS
    print(f"| Minute | Events a second | Rankings | Resident MB | Disk MB |\n{'|--:' * 5}|")
    with live("label", _LIMITS) as (command, url), posting() as poster:
        caller, rankings = Caller(url), 0
        for number in range(1, _REPORTS + 1):
            posted = poster.submit(post_rows, url, _RATE, period, _CHURN)
            while not posted.done():
                _rank_and_click(caller, rankings := rankings + 1)
                time.sleep(0.1)
            figures = number * period / 60, posted.result() / period, rankings
            sizes = resident_bytes(command) / 1e6, _bytes_in(command.log.parent / "run") / 1e6
            cells = [f"{figure:,.0f}" for figure in figures] + [f"{size:.1f}" for size in sizes]
            print(f"| {' | '.join(cells)} |", flush=True)


def _rank_and_click(caller: Caller, number: int) -> None:
    answer = caller.rank(user=-number, first_item=number)
    best = number + max(range(len(scores := answer["outputs"])), key=scores.__getitem__)
    click = {"request_id": answer["request_id"], "item_id": best, "kind": "click"}
    caller.ask("events", {"actions": [click]})


def _bytes_in(folder: Path) -> int:
    while True:
        try:
            return sum(file.stat().st_size for file in folder.rglob("*"))
        except FileNotFoundError:  # A snapshot has gone meanwhile.
            continue


if __name__ == "__main__":
    main()
