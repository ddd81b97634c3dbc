import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Small arrays gain nothing from threads, and lose much on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A run that was started in the background would hand down an ignored Ctrl-C to the commands that it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--golden-dir",
        type=Path,
        default=Path(__file__).parent / "data" / "golden",
        help="folder of golden cases for tests/conformance",
    )


@pytest.fixture(autouse=True)
def _keep_main_module(monkeypatch):
    """Streamlit's AppTest leaves app.py as `__main__`, which each spawned worker of a later test would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
