"""`monolith live` as a process, with callers that rank and that post events."""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import multiprocessing
import tempfile
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.contender import Rounds, seconds_of
from deploy.local.commands import Command

JOBS = {
    "label": "label: click\nfeatures: {user: {}, item: {}, topic: {}}",
    "recommend": "recommend: {user: user, item: item}",
}
ROWS_A_REQUEST = 100
_POSTERS = 4
_ROUND_SECONDS, _PAUSE_SECONDS = 10, 0.01
_RANKING_PAUSE_SECONDS = 0.04
_CANDIDATES, _SHOWN = 100, 10
_USERS, _ITEMS = 100_000, 10_000


class Caller:
    """It costs little, since it shares the server's cores."""

    def __init__(self, url: str):
        self._connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc)

    def post(self, verb: str, body: dict | str) -> tuple[int, bytes]:
        text = body if isinstance(body, str) else json.dumps(body)
        self._connection.request("POST", f"/v1/models/shop:{verb}", text.encode())
        answer = self._connection.getresponse()
        return answer.status, answer.read()

    def ask(self, verb: str, body: dict) -> dict:
        status, answer = self.post(verb, body)
        assert status == 200, answer
        return json.loads(answer)

    def rank(self, user: int, first_item: int = 0) -> dict:
        items = list(range(first_item, first_item + _CANDIDATES))
        inputs = {"user": user, "item": items, "topic": [item % 12 for item in items]}
        return self.ask("predict", {"inputs": inputs, "log_top_k": _SHOWN})


@contextlib.contextmanager
def live(job: str, changes: Sequence[str] = ()) -> Iterator[tuple[Command, str]]:
    """From an empty folder. Gives its URL too."""
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as name:
        (file := Path(name, "shop.yaml")).write_text(JOBS[job])
        flags = f"--out={name}/run", "--port=0", "--http-port=0", "--json"
        more = (f"--set={change}" for change in changes)
        with Command(Path(name, "live"), "monolith", "live", file, *flags, *more) as command:
            yield command, json.loads(command.wait_for(command.log.read_text))["http"]


def resident_bytes(command: Command) -> int:
    return 4096 * int(Path(f"/proc/{command.process.pid}/statm").read_text().split()[1])


def post_rows(url: str, rate: float, seconds: float, churn: float = 0) -> int:
    """Returns how many rows got 200. All ids move on by `churn` times their number a second."""
    started, period = time.monotonic(), ROWS_A_REQUEST * _POSTERS / rate

    def post(poster: int) -> int:
        caller, random, accepted = Caller(url), np.random.default_rng(), 0
        for turn in itertools.count(poster / _POSTERS):
            time.sleep(max(0, started + turn * period - time.monotonic()))
            if turn * period >= seconds or time.monotonic() > started + seconds:
                return accepted
            accepted += ROWS_A_REQUEST * (caller.post("events", _rows(random, churn))[0] == 200)
        raise AssertionError

    with concurrent.futures.ThreadPoolExecutor(_POSTERS) as threads:
        return sum(threads.map(post, range(_POSTERS)))


def posting() -> concurrent.futures.ProcessPoolExecutor:
    """Apart from the caller that is timed."""
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def ranking_rounds(rate: int) -> Rounds:
    with live("label") as (command, url), posting() as poster:
        caller, users = Caller(url), itertools.count()
        poster.submit(post_rows, url, 20_000, 3).result()
        while True:
            posted = poster.submit(post_rows, url, rate, _ROUND_SECONDS) if rate else None
            times, end = [], time.monotonic() + _ROUND_SECONDS
            while time.monotonic() < end:
                times.append(1000 * seconds_of(caller.rank, next(users)))
                time.sleep(_RANKING_PAUSE_SECONDS)
            accepted = posted.result() if posted else 0
            behind = seconds_of(caller.ask, "events", {"rows": [], "wait": True})
            yield {
                "events a second": accepted / _ROUND_SECONDS,
                "then all served after, s": behind,
                "ranking's median, ms": np.median(times),
                "ranking's p99, ms": np.percentile(times, 99),
                "resident MB": resident_bytes(command) / 1e6,
            }


def freshness_rounds(job: str) -> Rounds:
    """From just before a row is posted, to an answer that differs. The first is also the model's
    first row."""
    with live(job) as (command, url):
        caller, random, users = Caller(url), np.random.default_rng(0), itertools.count()
        idle, first = resident_bytes(command), _seconds_to_learn(caller, job, -1, 0)
        post_rows(url, 1000, 2)
        caller.ask("events", {"rows": [], "wait": True})
        while True:
            times = []
            for _ in range(100):
                time.sleep(random.random() / 5)
                times.append(_seconds_to_learn(caller, job, _USERS + next(users), None))
            yield {
                "the first row, s": first,
                "median, s": np.median(times),
                "p99, s": np.percentile(times, 99),
                "resident MB when idle": idle / 1e6,
            }


def _seconds_to_learn(caller: Caller, job: str, user: int, item: int | None) -> float:
    """A list must lose the clicked item, or at the very first gain it for others. A score must
    move against that of an unknown user, whom the tower's changes move alike."""

    def answer() -> object:
        if job == "label":
            inputs = {"user": [user, -2], "item": -2, "topic": -2}
            own, unknown = caller.ask("predict", {"inputs": inputs, "log_top_k": 0})["outputs"]
            return abs(own - unknown) > 1e-6
        context = {"user": user if item is None else -2}
        return [each["item"] for each in caller.ask("recommend", {"context": context})["items"]]

    before = answer()
    clicked = before[0] if isinstance(before, list) and before else item or 0
    started = time.perf_counter()
    caller.ask("events", {"rows": [{"user": user, "item": clicked, "topic": 0, "click": 1}]})
    while (now := answer()) == before or (
        item is None and isinstance(now, list) and clicked in now
    ):
        assert time.perf_counter() < started + 60, "the answer never changed"
        time.sleep(_PAUSE_SECONDS)
    return time.perf_counter() - started


def _rows(random: np.random.Generator, churn: float) -> str:
    shift, draws = churn * time.time(), random.random((3, ROWS_A_REQUEST))
    users = ((draws[0] ** 3 + shift) * _USERS).astype(int).tolist()
    items = ((draws[1] ** 3 + shift) * _ITEMS).astype(int).tolist()
    rows = (
        f'{{"user":{user},"item":{item},"topic":{item % 12},"click":{int(draw < item % 5 / 10)}}}'
        for user, item, draw in zip(users, items, draws[2].tolist(), strict=True)
    )
    return f'{{"key":"{random.bytes(16).hex()}","rows":[{",".join(rows)}]}}'
