import re

from tests.end_to_end.pages import run_page
from tests.monolith.report.test_report import Page


def test_its_commands_run_as_written(streaming_tools, tmp_path):
    result = run_page("tutorial.md", tmp_path)
    assert "kept: item, topic, user" in result.stderr
    assert "someone-new,3," in result.stdout and '{"items": [{"item": ' in result.stdout
    assert '"predictions"' in result.stdout
    places = re.findall(r"place (\d+)", result.stdout)
    assert places[0] != "1" == places[-1]
    (report,) = tmp_path.glob("*/online.html")
    assert "frozen, since the freeze" in Page(report).texts
