"""Runs the commands of a page of the manual as they are written."""

import subprocess

from tests.checkout import ROOT, tool
from tests.test_docs import blocks


def run_page(name, folder):
    """In a network of their own, since they name fixed ports."""
    script = f"PATH=$PATH:{tool('helm').parent}\n" + "\n".join(blocks(ROOT / "docs" / name, "sh"))
    command = [tool("bwrap"), "--dev-bind", "/", "/", "--proc", "/proc", "--die-with-parent"]
    command += ["--unshare-net", "--unshare-pid", "--setenv", "TMPDIR", folder]
    command += ["--unsetenv", "PYTHONPATH", "--unsetenv", "MAKEFLAGS", "bash", "-ec", script]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    return result
