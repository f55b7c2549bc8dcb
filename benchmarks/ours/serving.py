"""Serving, as `monolith serve` and `monolith serving-ps` processes."""

import concurrent.futures
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import urllib3
from monolith_serving.lookup_pb2 import DescribeRequest, ReadRequest
from monolith_serving.lookup_pb2_grpc import LookupStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import monolith
from benchmarks.contender import Rounds, cpu_seconds_of, resident_bytes, seconds_of
from benchmarks.ours.step import new_trainer
from benchmarks.workloads import step, table
from monolith.cluster.launcher import reserved_port
from monolith.simulator import simulate
from monolith_base.network import Network, Server
from monolith_ops.table_set import TableSet
from monolith_ps.snapshot.identity import ModelIdentity
from monolith_ps.sync.delta_sender import DeltaSender, Publication
from monolith_serving.replica.follower import Follower, ReplicaSettings
from monolith_serving.scoring.tower_graph import load_tower

_CANDIDATES = 500
_LOOKUP_IDS = 2000
_ROUND_SECONDS = 5
_PUBLICATION = Publication(ModelIdentity("table", 1, "run", {"t": table.DIM}))


def freshness_rounds(every: int) -> Rounds:
    """Each small batch has one new item. It counts as served once its score is not a stranger's."""
    events, tower = simulate(), monolith.models.DeepFM()
    features = {name: monolith.Feature() for name in ("user", "item")}
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        trainer = monolith.Trainer(features, tower, "click", tables=tower.table(), directory=folder)
        trainer.fit(events)
        with serve(folder) as addresses, trainer.syncing(every=every):
            client, item = monolith.RankerClient(addresses["http"], "model"), 10**9
            while True:
                waiting, delays = {}, []
                while len(delays) < 200 or waiting:
                    if len(delays) < 200:
                        waiting[item := item + 1] = time.perf_counter()
                        batch = {
                            name: events[name][:256].to_numpy().copy()
                            for name in (*features, "click")
                        }
                        batch["item"][0] = item
                        trainer.fit(batch)
                    ranking = client.rank({"user": 0}, [{"item": i} for i in (-1, *waiting)])
                    scores = {ranked.candidate["item"]: ranked.score for ranked in ranking}
                    for served in [i for i in waiting if abs(scores[i] - scores[-1]) > 1e-6]:
                        delays.append(time.perf_counter() - waiting.pop(served))
                yield {"median, s": np.median(delays), "p99, s": np.percentile(delays, 99)}


def ingest_rounds(rate: int, apart: bool) -> Rounds:
    """Lookups at a replica of 10 million rows, while a process trains `rate` rows a second.

    With `apart`, that process has a core to itself, and no other, as if on another host.
    """
    ours, theirs = multiprocessing.Pipe()
    cores = sorted(os.sched_getaffinity(0))
    trainer = multiprocessing.get_context("spawn").Process(
        target=_train, args=(theirs, rate), daemon=True
    )
    _run_on(cores[:1] if apart else cores)
    trainer.start()
    _run_on(cores[1:] if apart else cores)
    with reserved_port() as holder, contextlib.ExitStack() as stack:
        port = holder.getsockname()[1]
        replica = stack.enter_context(
            _run("serving-ps", f"--trainers={ours.recv()}", f"--port={port}")
        )
        stub = LookupStub(stack.enter_context(Network().connect(f"127.0.0.1:{port}")))
        while not stub.Describe(DescribeRequest(), wait_for_ready=True).models:
            time.sleep(0.5)
        samples = np.random.default_rng(1).choice(_ids(table.ROWS), (1000, _LOOKUP_IDS))
        requests = [ReadRequest(run="run", ids=s.tobytes(), counts=[len(s)]) for s in samples]
        while True:
            ours.send(_ROUND_SECONDS)
            waits, sizes = [], []
            while not ours.poll():
                waits.append(seconds_of(stub.Read, requests[len(waits) % len(requests)]))
                sizes.append(resident_bytes(pid=replica.pid))
            yield {
                "rows a second": ours.recv(),
                "median, ms": 1000 * np.median(waits),
                "p99, ms": 1000 * np.percentile(waits, 99),
                "most memory, MB": max(sizes) / 1e6,
            }


def delta_rounds(rows: int) -> Rounds:
    """From `publish` until a replica has applied 10,000 touched rows."""
    random, ids = np.random.default_rng(0), _ids(rows)
    with _sending(ids) as (tables, sender, address):
        follower = Follower(ReplicaSettings(trainers=[address]))
        follower.wait_for(sender.publish(_PUBLICATION).time)
        while True:
            times = []
            for _ in range(10):
                _touch(tables, random.choice(ids, 10_000, replace=False))
                times.append(
                    seconds_of(lambda: follower.wait_for(sender.publish(_PUBLICATION).time))
                )
            yield {"ms": 1000 * np.median(times)}


def ranking_rounds(way: str, shared: int = 0) -> Rounds:
    """500 candidates of the Step model. The first `shared` fields are given once."""
    data = step.columns()
    requests = [
        {
            f"f{f:02}": data[f"f{f:02}"][start:][: 1 if f < shared else _CANDIDATES]
            for f in range(step.FIELDS)
        }
        for start in range(0, 100 * _CANDIDATES, _CANDIDATES)
    ]
    with (
        tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder,
        contextlib.ExitStack() as stack,
    ):
        trainer = new_trainer(keras.optimizers.Adagrad(step.LEARNING_RATE), folder)
        trainer.fit(data)
        if way == "tower":
            tower, weights = load_tower(trainer._learner.tower.export()), trainer._learner.weights()
            pooled = tf.random.uniform([_CANDIDATES, step.FIELDS * step.ROW], -0.05, 0.05)
            inputs = pooled, tf.zeros([_CANDIDATES, 0]), list(map(tf.constant, weights.values()))
            call, messages = lambda _: tower(*inputs).numpy(), requests
        elif way == "grpc":
            channel = Network().connect(stack.enter_context(serve(folder))["grpc"])
            call = PredictionServiceStub(stack.enter_context(channel)).Predict
            messages = [
                PredictRequest(
                    model_spec={"name": "model"},
                    inputs={k: tf.make_tensor_proto(v) for k, v in r.items()},
                )
                for r in requests
            ]
        else:
            url = f"{stack.enter_context(serve(folder))['http']}/v1/models/model:predict"
            messages = [json.dumps({"inputs": r}, default=np.ndarray.tolist) for r in requests]

            def call(body: str) -> None:
                assert urllib3.request("POST", url, body=body).json()["outputs"]

        while True:
            yield {"median, ms": 1000 * np.median([seconds_of(call, m) for m in messages * 2])}


def concurrent_rounds(callers: int) -> Rounds:
    data = step.columns()
    del data["click"]
    inputs = (
        {k: tf.make_tensor_proto(v[n:][:20]) for k, v in data.items()} for n in range(0, 2000, 20)
    )
    messages = [PredictRequest(model_spec={"name": "model"}, inputs=each) for each in inputs] * 10
    with tempfile.TemporaryDirectory(prefix="monolith-bench-") as folder:
        new_trainer(keras.optimizers.Adagrad(step.LEARNING_RATE), folder).fit(step.columns())
        with (
            serve(folder) as server,
            Network().connect(server["grpc"]) as channel,
            concurrent.futures.ThreadPoolExecutor(callers) as threads,
        ):
            call = PredictionServiceStub(channel).Predict
            while True:
                before = cpu_seconds_of(server["pid"])
                seconds = seconds_of(lambda: list(threads.map(call, messages)))
                used = cpu_seconds_of(server["pid"]) - before
                yield {"requests/s": len(messages) / seconds, "the ranker's cores": used / seconds}


def _run_on(cores: list[int]) -> None:
    """All threads of this process, and the processes that it starts."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def _ids(rows: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=rows)


def _touch(tables: TableSet, ids: np.ndarray) -> None:
    tables.update(ids, [0, len(ids)], tables.read_or_admit(ids, [0, len(ids)]))


def _train(orders: Any, rate: int) -> None:
    """For each order's number of seconds, with a sync after each second."""
    random, ids = np.random.default_rng(0), _ids(table.ROWS)
    with _sending(ids) as (tables, sender, address):
        sender.publish(_PUBLICATION)
        orders.send(address)
        while seconds := orders.recv():
            started = time.monotonic()
            for tick in range(1, 50 * seconds + 1):
                if rate:
                    _touch(tables, ids[random.integers(len(ids), size=rate // 50)])
                if tick % 50 == 25:
                    sender.publish(_PUBLICATION)
                time.sleep(max(0, started + tick / 50 - time.monotonic()))
            orders.send(rate * seconds / (time.monotonic() - started))


@contextlib.contextmanager
def _sending(ids: np.ndarray) -> Iterator[tuple[TableSet, DeltaSender, str]]:
    tables = TableSet({"t": monolith.Table(table.DIM)})
    for some in np.array_split(ids, len(ids) // table.CALL):
        _touch(tables, some)
    sender = DeltaSender(tables)
    server = Server(Network(), 0, sender.service, 4)
    try:
        yield tables, sender, server.address
    finally:
        server.drain(0)


@contextlib.contextmanager
def _run(*arguments: str) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "monolith", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serve(folder: str) -> Iterator[dict[str, Any]]:
    with _run("serve", folder, "--port=0", "--http-port=0", "--json") as process:
        yield json.loads(process.stdout.readline()) | {"pid": process.pid}
