"""Starting the app from the command line, a script or a notebook."""

import os
import sys
import threading
import webbrowser
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from inspector.batches.audit.inputs import read_batches
from inspector.containers.urls import is_url
from inspector.core.errors import OptionError
from inspector.ui.session.view import View
from inspector.ui.settings import MEMORY, SETTINGS

if TYPE_CHECKING:
    from inspector.ui.server import Server

LOOPBACK = "127.0.0.1"
_KEPT_OBJECTS = 8  # a notebook cell that is run again and again must not hold on to every dataset it showed


def serve(
    sources: Sequence[str],
    options: Mapping[str, Any],
    *,
    port: int | None = None,
    host: str = LOOPBACK,
    root: str | None = None,
    browser: bool = True,
) -> None:
    """Serve the app until Ctrl-C. Without a `port`, on the first free one from 8501."""
    if root is not None and not Path(root).is_dir():
        raise OptionError(f"`root` must be a folder, and {root} is not one.")
    SETTINGS.sources, SETTINGS.options = tuple(sources), dict(options)
    SETTINGS.root = None if root is None else Path(root).resolve()
    server = _start(host, port)
    if root is not None or not server.is_private:
        served = f", and what is under {SETTINGS.root}" if root else ""
        print(f"Visitors can open their uploads and the samples{served}. There is no login.", file=sys.stderr)
    _wait(server, server.url, browser, "stop")
    server.stop()


def show(source: Any, *, batch: Any = None, **options: Any) -> str:
    """Open the app. A script waits here until Ctrl-C. A notebook or a prompt goes on, and the app serves until it ends.

    Args:
        source: A path, a URL, a `Dataset` or any other object that `load` takes. Objects are shared, not copied.
        batch: A batch from your own DataLoader, as `check_batch` takes it. The app then opens on Your batch.
        **options: Those of `load`.

    Returns:
        The app's address.

    Example:
        >>> inspector.show(ds, batch=next(iter(loader)))  # doctest: +SKIP
    """
    page, params = "", {}
    if batch is not None:
        page, params = "your_batch", {"batch": token_hex(4)}
        SETTINGS.batches = {params["batch"]: read_batches(batch)}
    named = [source] if not isinstance(source, list | tuple) else source
    if named and all(isinstance(item, str | os.PathLike) for item in named):
        sources = tuple(item if is_url(item) else str(Path(item).expanduser().absolute()) for item in named)
    else:
        sources = (_register(source),)
    SETTINGS.sources, SETTINGS.options = sources, options
    server = _start(LOOPBACK, None)
    url = f"{server.url}/{page}?{urlencode({**View(sources, options).params(), **params}, doseq=True)}"
    if hasattr(sys, "ps1") or "ipykernel" in sys.modules:
        _announce(url, browser=True)
    else:
        _wait(server, url, True, "go on")  # the server stays, for the script's next `show`
    return url


@cache
def _start(host: str, port: int | None) -> "Server":
    from inspector.ui.server import Server  # here, so that `from inspector import *` does not load Streamlit

    return Server(host, port)


def _register(source: Any) -> str:
    earlier = list(SETTINGS.objects)
    number = int(earlier[-1].rpartition("-")[2]) + 1 if earlier else 1
    name = f"{MEMORY}{type(source).__name__}-{number}"
    SETTINGS.objects[name] = source
    if len(earlier) >= _KEPT_OBJECTS:
        del SETTINGS.objects[earlier[0]]
    return name


def _wait(server: "Server", url: str, browser: bool, afterwards: str) -> None:
    with suppress(KeyboardInterrupt):
        _announce(url, browser, hint=f" Press Ctrl-C to {afterwards}.")
        server.wait()


def _announce(url: str, browser: bool, hint: str = "") -> None:
    print(f"rl-inspect is at {url} {hint}".rstrip(), flush=True)
    # Without a display, Python would start a text browser in this very terminal.
    has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
    if browser and has_display:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
