"""Progress, and failures as plain messages."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from inspector.core.errors import InspectorError, SourceChangedError
from inspector.core.progress import Reporter, reporting
from inspector.ui.kit.navigation import link
from inspector.ui.kit.text import md, message
from inspector.ui.session.data import reload
from inspector.ui.session.state import session

UNEXPECTED = "This is a fault in rl-inspect, not in your data."
_QUIET_SECONDS = 0.5  # a bar for shorter work only flickers
_UPDATE_SECONDS = 0.1
_RELOAD_SECONDS = 60  # a file that a trainer keeps writing must not make the page reload for ever


@contextmanager
def guard() -> Iterator[None]:
    """Show a failure in the block as a message, and let the page go on after it."""
    try:
        yield
    except SourceChangedError as error:
        state = session()
        reload()
        if time.monotonic() - state.reloaded_at > _RELOAD_SECONDS:
            state.reloaded_at = time.monotonic()
            st.rerun()
        st.warning(error_text(error), icon=":material/sync:")
        link("Load it again", state.page, icon=":material/refresh:")
    except InspectorError as error:
        st.error(error_text(error), icon=":material/error:")
    except Exception as error:
        logging.getLogger(__name__).exception("A page failed")
        st.error(
            f"This could not be shown ({type(error).__name__}). {UNEXPECTED} "
            "The other pages still work, and the terminal has the details for a bug report.",
            icon=":material/bug_report:",
        )


def error_text(error: object, labels: Mapping[str, str] | None = None) -> str:
    """Turn a message into Markdown, with uploads called by their names and options by their controls' labels."""
    return message(session().uploads.without_folders(str(error)), labels)


@contextmanager
def progress(label: str = "Working…") -> Iterator[Reporter]:
    """Show a spinner for slow work, and a bar for as long as the work can tell how far it is."""
    due, bar = time.monotonic() + _QUIET_SECONDS, None

    def report(task: str, done: int, total: int) -> None:
        nonlocal due, bar
        if time.monotonic() >= due:
            due, bar = time.monotonic() + _UPDATE_SECONDS, bar or st.empty()
            _draw(bar, task, done, total)

    try:
        with st.spinner(label, show_time=True), reporting(report):
            yield report
    finally:
        if bar is not None:
            bar.empty()


def _draw(bar: Any, task: str, done: int, total: int) -> None:
    # Drawing is also where Streamlit can interrupt the work, once the user has moved on.
    if done < total:
        bar.progress(done / total, md(session().uploads.without_folders(task)))
    else:
        bar.empty()
