"""The web server, on a thread of its own, so that a notebook can go on while it serves."""

import errno
import os
import socket
import threading
import tomllib
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import streamlit as st
import uvicorn

from inspector.core.errors import InspectorError, OptionError
from inspector.ui.session.sources import is_loopback, is_private
from inspector.ui.settings import HOME

FIRST_PORT = 8501
_PORTS_TRIED = 100
_POLL_SECONDS = 0.05
_SHUTDOWN_SECONDS = 2


class Server:
    """The running app. Streamlit allows only one in a process."""

    def __init__(self, host: str, port: int | None) -> None:
        listener = listen(host, port)
        address, port = listener.getsockname()[:2]
        app = _configured_app(address, port)
        self.is_private = is_private()
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        base = st.get_option("server.baseUrlPath").strip("/")
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/{base}".rstrip("/")
        config = uvicorn.Config(
            app,
            log_level="error",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ws_ping_timeout=None,  # a page that computes for long answers pings late
            ws_per_message_deflate=False,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="server", daemon=True)
        self._thread.start()
        while not self._server.started:
            self._thread.join(_POLL_SECONDS)
            if not self._thread.is_alive():
                raise InspectorError("The app's server did not start. The lines above give the cause.")

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(10 * _POLL_SECONDS)  # on Windows, Ctrl-C cannot interrupt an endless join

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(2 * _SHUTDOWN_SECONDS)


def listen(host: str, port: int | None) -> socket.socket:
    """Open a listening socket on `port`, or on the first free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family)
        except OverflowError as error:
            raise OptionError(f"`port` must be from 0 to 65535, not {port}.") from error
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise OptionError(f"Cannot listen on {host}: {error.strerror}. Check `host` and `port`.") from error
    if port is None:
        raise OptionError(f"Ports {FIRST_PORT} to {candidate} are all in use. Name a free one with `port`.")
    raise OptionError(f"Port {port} is in use. Choose another `port`, or leave it out to get a free one.")


def _configured_app(address: str, port: int) -> st.App:
    """Make the app, with the config.toml beside its script. That beats the user's files, and the environment both."""
    hosts = _users_allowed_hosts()
    hosts = [*hosts, "127.0.0.1", "localhost", address] if hosts or is_loopback(address) else ["*"]
    settings = {"ADDRESS": address, "PORT": str(port), "ALLOWED_HOSTS": " ".join(hosts)}
    app = st.App(HOME / "app.py")
    with patch.dict(os.environ, {f"STREAMLIT_SERVER_{name}": value for name, value in settings.items()}):
        if st.get_option("server.port") != port or not st.get_option("server.allowedHosts"):  # read once a process
            raise InspectorError(
                "This program has already configured Streamlit, so the app cannot start in it. "
                "Save the data with inspector.export, and open that with the rl-inspect command."
            )
    return app


def _users_allowed_hosts() -> list[str]:
    """Read `server.allowedHosts` from the places that Streamlit documents, where our config.toml would hide it."""
    hosts: list[str] = []
    for path in (folder / ".streamlit" / "config.toml" for folder in (Path.home(), Path.cwd())):
        with suppress(OSError, ValueError):  # Streamlit itself reports a file that it cannot parse
            hosts = tomllib.loads(path.read_text("utf-8")).get("server", {}).get("allowedHosts", hosts)
    return os.environ.get("STREAMLIT_SERVER_ALLOWED_HOSTS", "").split() or hosts
