"""The app's own server, asked for pages as a browser asks. What the browser then takes to draw them is not counted."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from benchmarks.race import DisagreementError, figure, verdict
from inspector.ui.kit.feedback import UNEXPECTED

COLUMNS = ("Page", "Request", "Waited, ms", "Server CPU, ms", "Sent, kB", "Target")
_OPENING_MS, _CONTROL_MS, _MOST_BYTES = 3000, 300, 2 * 10**6
# Each page is opened, and then has these controls changed, one at a time. The checks start in the background with
# Overview, so their page comes next: it waits for them, and their CPU time is counted nowhere else.
_VISITS: list[tuple[str, dict[str, object]]] = [
    ("overview", {}),
    ("checks", {}),
    ("episodes", {"episode": 7, "step": 1}),
    ("features", {}),
    ("padding", {"side": "left", "episodes": "10-40"}),
    ("windows", {"context": 64, "episode": 7, "step": 1}),
    ("compare", {}),
    ("export", {"table": "transitions"}),
    ("source", {}),
    ("overview", {"gamma": 0.99, "select.min_length": 2}),
]


def pages(path: Path, n_steps: int) -> Iterator[tuple[str, ...]]:
    with (
        _serving(path) as (pid, port),
        connect(f"ws://127.0.0.1:{port}/_stcore/stream", max_size=None, proxy=None) as browser,
    ):
        for page, controls in _VISITS:
            requests = [("open", {}, _OPENING_MS if page == "overview" else None)]
            requests += [(f"`{name}`", {name: value}, _CONTROL_MS) for name, value in controls.items()]
            chosen: dict[str, object] = {}
            for label, change, limit in requests:
                chosen |= change
                started, used = time.perf_counter(), _cpu_seconds(pid)
                received = b"".join(_rerun(browser, page, chosen))
                waited, cpu = 1e3 * (time.perf_counter() - started), 1e3 * (_cpu_seconds(pid) - used)
                if UNEXPECTED.encode() in received or (page == "overview" and f"{n_steps:,}".encode() not in received):
                    raise DisagreementError(f"The {page} page did not show the dataset.")
                targets = [verdict(f"{limit:,} ms", cpu <= limit)] if limit else []
                targets.append(verdict("2 MB", len(received) <= _MOST_BYTES))
                yield page.capitalize(), label, *map(figure, (waited, cpu, len(received) / 1e3)), ", ".join(targets)


def _rerun(browser: Any, page: str, parameters: dict[str, object]) -> Iterator[bytes]:
    request = BackMsg()
    request.rerun_script.page_name = "" if page == "overview" else page
    request.rerun_script.query_string = urlencode(parameters)
    browser.send(request.SerializeToString())
    while True:
        yield (data := browser.recv())
        message = ForwardMsg.FromString(data)
        if message.HasField("script_finished") and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
            return


@contextmanager
def _serving(path: Path) -> Iterator[tuple[int, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "inspector.cli", str(path), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            server.stdout.readline()  # its address, once it listens
            yield server.pid, port
        finally:
            server.terminate()


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
