import re
import subprocess

from tests.checkout import ROOT, tool
from tests.monolith.report.test_report import Page
from tests.test_docs import blocks


def test_its_commands_run_as_written(streaming_tools, tmp_path):
    """In a network of its own, since it names fixed ports."""
    script = "\n".join(blocks(ROOT / "docs/tutorial.md", "sh"))
    command = [tool("bwrap"), "--dev-bind", "/", "/", "--proc", "/proc", "--die-with-parent"]
    command += ["--unshare-net", "--unshare-pid", "--setenv", "TMPDIR", tmp_path]
    command += ["--unsetenv", "PYTHONPATH", "--unsetenv", "MAKEFLAGS", "bash", "-ec", script]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert "kept: item, topic, user" in result.stderr
    assert "someone-new,3," in result.stdout and '{"items": [{"item": ' in result.stdout
    assert '"predictions"' in result.stdout
    places = re.findall(r"place (\d+)", result.stdout)
    assert places[0] != "1" == places[-1]
    (report,) = tmp_path.glob("*/online.html")
    assert "frozen, since the freeze" in Page(report).texts
