"""Compose's services from their images. The tests' own broker stands in for Kafka's image."""

import contextlib
import json
import re
import signal
import subprocess

import pytest

from deploy.local.ports import free_port
from tests.checkout import ROOT, tool
from tests.containers.engines import Setting
from tests.containers.images import FLINK, FULL, writable
from tests.serving.waiting import eventually
from tests.streaming.events import consume

pytestmark = pytest.mark.containers
FOLDER = ROOT / "deploy/compose"


@pytest.mark.usefixtures("new_topic")
def test_its_users_find_ever_more_of_their_views_in_their_lists(engine, broker, tmp_path):
    shown = [tool("docker-compose"), "--project-directory", FOLDER, "config", "--format=json"]
    services, port = json.loads(subprocess.check_output(shown))["services"], free_port()
    broker.create_topics("features", "actions", "examples", "dead-letters", partitions=1)
    shared = writable(tmp_path / "shared")

    def start(name):
        service, own = services[name], f"--bind=127.0.0.1 --port=0 --http-port={port}"
        command = [word.replace("--bind=0.0.0.0", own) for word in service["command"]]
        command = [word.replace("ranker:8501", f"127.0.0.1:{port}") for word in command]
        environment = service["environment"] | {"MONOLITH_KAFKA_BROKERS": broker.kafka.brokers}
        mounts = {"/shared": (shared, True), "/job": (FOLDER, False)}
        mounts["/tmp"] = writable(tmp_path / name), True
        image = FLINK if "flink" in service["build"]["dockerfile"] else FULL
        with (tmp_path / f"{name}.log").open("w") as log:
            setting = Setting(image, command, environment, mounts, hostname="localhost")
            running[name] = engine.start(setting, stdout=log, stderr=log)
        stack.callback(running[name].wait, 60)
        stack.callback(engine.signal, running[name], signal.SIGTERM)

    def log_of(name):
        ended = [each for each, process in running.items() if process.poll() is not None]
        assert not ended, (tmp_path / f"{ended[0]}.log").read_text()[-3000:]
        return (tmp_path / f"{name}.log").read_text()

    running = {}
    with contextlib.ExitStack() as stack:
        for name in ("joiner", "trainer", "ranker"):
            start(name)
        eventually(lambda: "Status:" in log_of("ranker"), 300)
        start("users")
        # Ten of the 240 items, chosen blindly, would have 4%.
        eventually(lambda: max(map(int, ["0", *re.findall(r"(\d+)%", log_of("users"))])) > 12, 300)
        eventually(lambda: b"monolith/request_id" in b"".join(consume("examples")))
    statuses = {name: process.returncode for name, process in running.items()}
    assert statuses == {"joiner": 0, "trainer": 143, "ranker": 0, "users": 0}
