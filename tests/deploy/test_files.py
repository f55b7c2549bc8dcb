"""The rules, the dashboard, the Compose file and the workflow, each by its own checker."""

import json
import subprocess

import pytest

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
