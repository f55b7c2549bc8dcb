"""The rules, the dashboard, the Compose file and the workflow, each by its own checker."""

import json
import re
import subprocess

import pytest
import yaml

from tests.checkout import ROOT, tool


def check(program, *arguments):
    ended = subprocess.run([tool(program), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize(
    "command",
    [
        "promtool check rules deploy/monitoring/alerts.yaml",
        "promtool test rules tests/deploy/alerts_test.yaml",
        "docker-compose --file deploy/compose/compose.yaml config --quiet",
        "actionlint .github/workflows/ci.yaml",
    ],
)
def test_a_file_is_accepted(command):
    check(*command.split())


def test_each_panel_has_a_valid_query(tmp_path):
    panels = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    queries = [target["expr"].replace("$__rate_interval", "1m") for target in targets]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    check("promtool", "check", "rules", tmp_path / "rules")


def test_no_service_of_compose_loses_its_network_when_another_restarts():
    services = yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]
    modes = {service["network_mode"] for service in services.values() if "network_mode" in service}
    assert [services[mode.removeprefix("service:")]["command"] for mode in modes] == [
        ["sleep", "infinity"]
    ]


def test_every_service_of_compose_comes_back_after_a_reboot():
    services = yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]
    once = [name for name, each in services.items() if each.get("restart") != "unless-stopped"]
    assert once == ["topics"]


def test_the_images_pip_holds_the_builds_tools_to_the_lock():
    text = (ROOT / "deploy/images/monolith.Dockerfile").read_text()
    assert tuple(map(int, re.search(r"pip==(\d+)\.(\d+)", text).groups())) >= (25, 3)
    assert "--build-constraint /src/requirements.lock" in text
