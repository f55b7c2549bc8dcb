"""Imports TensorFlow without its start-up chatter."""

import importlib
import os
import sys

SUPPORTED_TENSORFLOW = "2.21"
_THREADS = "TF_NUM_INTEROP_THREADS"
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"


def reserve_threads(fewest: int) -> None:
    """For graphs that run side by side. TensorFlow has one for each core. Call before it starts."""
    given = int(os.environ.get(_THREADS) or 0)
    os.environ[_THREADS] = str(max(fewest, given or os.cpu_count() or 0))


def load_tensorflow() -> None:
    """Call before anything imports TensorFlow. Set TF_CPP_MIN_LOG_LEVEL=0 to see its log."""
    if "tensorflow" not in sys.modules and os.environ.setdefault(_LOG_LEVEL, "3") != "0":
        # Its libraries write to the descriptor as they load, before they read that level.
        standard_error = os.dup(2)
        try:
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), 2)
                importlib.import_module("tensorflow")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
    version = importlib.import_module("tensorflow").__version__
    if not version.startswith(f"{SUPPORTED_TENSORFLOW}."):
        raise ImportError(
            f"Monolith's ops are built for TensorFlow {SUPPORTED_TENSORFLOW}, but {version} is "
            f"installed. Run: pip install 'tensorflow=={SUPPORTED_TENSORFLOW}.*'"
        )
