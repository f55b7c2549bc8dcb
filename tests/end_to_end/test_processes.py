"""The command as a user's shell runs it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pyarrow.parquet
import pytest

from monolith.simulator import simulate
from tests.monolith.command import json_of
from tests.serving.calls import needs_curl

pytestmark = pytest.mark.slow
MONOLITH = [sys.executable, "-m", "monolith"]
# Without the settings that this process has given TensorFlow. Bazel finds packages by PYTHONPATH.
SHELL = {"PATH": "/usr/bin:/bin", "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


@contextlib.contextmanager
def started(*command, **keys):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(list(map(str, command)), text=True, **pipes | {"env": SHELL} | keys)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


@needs_curl
def test_the_demo_shows_the_online_model_pull_away_and_a_new_item_climb():
    with started(*MONOLITH, "demo", "--json", "--keep-running") as process:
        demo = json.loads(process.stdout.readline())
        answer = subprocess.run(demo["curl"], shell=True, capture_output=True, env=SHELL).stdout
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    first, *_, last = demo["new_item"]
    assert first["place"] > 20 > last["place"]
    assert json.loads(answer)["predictions"][0] == pytest.approx(last["score"], abs=0.05)
    gains = [shard["online_auc"] - shard["batch_auc"] for shard in demo["shards"]]
    assert demo["simulated"]
    assert "tent-8" in set(demo["lists"]["after"]) - set(demo["lists"]["before"])
    assert gains[0] == 0 < gains[3] < gains[-1]
    assert demo["online_auc"] > demo["batch_auc"] + 0.05
    assert [line for line in errors.splitlines() if "/s" not in line] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_goes_on_after_a_signal(tmp_path, number):
    pyarrow.parquet.write_table(simulate(150_000), tmp_path / "events.parquet")
    job, out = tmp_path / "job.yaml", tmp_path / "run"
    job.write_text("data: events.parquet\nlabel: click\nfeatures: {user: , item: }")
    command = ["train", job, "--out", out, "--set", "train={batch_size: 16, snapshot_every: 1}"]
    with subprocess.Popen([*MONOLITH, *command], stderr=subprocess.PIPE, env=SHELL) as process:
        while process.poll() is None and not (out / "snapshots/00000002").exists():
            time.sleep(0.001)
        process.send_signal(number)  # As a second snapshot is being written.
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    done = json_of("inspect", out)["examples"]
    assert 0 < done < 150_000
    assert json_of(*command, "--set", "train.batch_size=1024")["examples"] == 150_000 - done
