import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

import pytest

from inspector import InspectorError
from inspector.ui import server
from inspector.ui.launch import serve
from tests.ui.browser import running_server

NOTEBOOK = """
import sys, urllib.request
import numpy as np
import inspector
from inspector.ui.settings import SETTINGS

sys.ps1 = ">>> "
ds = inspector.Dataset.from_arrays(observations=np.zeros(3), actions=np.zeros(3))
first, second = inspector.show(ds), inspector.show(ds.select([0]))
assert first != second and first.split("?")[0] == second.split("?")[0]
assert next(iter(SETTINGS.objects.values())) is ds
address = inspector.show(ds, batch=(np.ones((2, 3)),))
assert "/your_batch?" in address and SETTINGS.batches[address.rpartition("batch=")[2]][0]["0"].shape == (2, 3)
print(urllib.request.urlopen(first.split("?")[0] + "_stcore/health").read().decode())
"""


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        monkeypatch.setattr(server, "FIRST_PORT", port)
        with server.listen("127.0.0.1", None) as found:
            assert found.getsockname()[1] > port
        with pytest.raises(InspectorError, match=f"Port {port} is in use"):
            serve([], {}, port=port)


def test_a_root_must_be_a_folder(tmp_path):
    with pytest.raises(InspectorError, match="must be a folder"):
        serve([], {}, root=str(tmp_path / "missing"))


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_the_server_cleanly(capfd):
    with running_server() as process:
        assert process.url.startswith("http://127.0.0.1:")
        assert urlopen(f"{process.url}/_stcore/health").read() == b"ok"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert capfd.readouterr().err == ""


def test_show_returns_at_a_prompt_and_keeps_serving(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")  # a program that does nothing
    run = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stdout.splitlines()[-1:]) == (0, ["ok"]), run.stderr
