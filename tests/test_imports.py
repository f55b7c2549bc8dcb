import subprocess
import sys


def test_help_and_settings_do_not_import_tensorflow():
    program = (
        "import sys, monolith, monolith.cli.main, monolith.job.spec;"
        "monolith.Table(), monolith.Feature(), monolith.optimizers.Adam();"
        "print('tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
