"""Runs contenders in turns, so that a busy spell of the machine falls on all of them."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

Figures = dict[str, dict[str, list[float]]]  # By contender, then by figure: each round's value.


@dataclasses.dataclass(frozen=True)
class Contender:
    function: str  # Within this package, as module:function.
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    environment: str | None = None  # A folder in build/peers, if ours will not do.
    isolated: bool = False  # Runs in a network namespace of its own.


def hold(contenders: Mapping[str, Contender], rounds: int) -> Figures:
    """Only one contender works at a time, and the order is reversed from round to round."""
    figures: Figures = {name: {} for name in contenders}
    with contextlib.ExitStack() as stack:
        running = [
            (name, stack.enter_context(contextlib.closing(_rounds(contender))))
            for name, contender in contenders.items()
        ]
        for _ in range(rounds):
            for name, replies in running:
                for figure, value in next(replies).items():
                    figures[name].setdefault(figure, []).append(value)
            running.reverse()
    return figures


def show(title: str, figures: Figures) -> None:
    """Prints a Markdown table of medians. In brackets: the first contender's as a multiple."""
    first = next(iter(figures.values()))
    names = list(dict.fromkeys(figure for own in figures.values() for figure in own))
    print(f"\n## {title}\n\n| | {' | '.join(names)} |\n|---{'|--:' * len(names)}|")
    for contender, own in figures.items():
        cells = [_cell(own.get(name), None if own is first else first.get(name)) for name in names]
        print(f"| {contender} | {' | '.join(cells)} |", flush=True)


def _cell(values: list[float] | None, first: list[float] | None) -> str:
    if not values:
        return ""
    median = statistics.median(values)
    text = f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
    if median and max(values) > min(values):
        text += f" ±{(max(values) - min(values)) / 2 / median:.0%}"
    return f"{text} ({statistics.median(first) / median:.2f}x)" if first and median else text


def _rounds(contender: Contender) -> Iterator[dict[str, float]]:
    python, settings = sys.executable, {}
    if contender.environment:
        python = f"build/peers/{contender.environment}/bin/python"
        settings = {"TF_USE_LEGACY_KERAS": "1"}
    command = [python, "-m", "benchmarks.contender", f"benchmarks.{contender.function}"]
    if contender.isolated:
        command = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, json.dumps(contender.arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | settings,
        ) as process,
    ):
        while True:
            print(file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                log.seek(0)
                raise SystemExit(f"{contender.function} failed:\n{log.read()[-4000:]}")
            yield json.loads(reply)
