"""The check report. Pages that only mention it have it made in the background, and do not wait for it."""

import threading
from contextlib import suppress
from pathlib import PurePath

import streamlit as st

import inspector
from inspector.analysis.source_names import with_short_names
from inspector.checks.findings import Report
from inspector.figures.report import report_html
from inspector.ui.kit.download import download_button
from inspector.ui.kit.navigation import link
from inspector.ui.kit.results import cached
from inspector.ui.session.data import Data
from inspector.ui.session.state import session
from inspector.ui.session.store import unreported

# Checks read every value. Past this that takes minutes, so it waits until the user opens the Checks page.
UNASKED_BYTES = 2 * 2**30
_POLL_SECONDS = 2.0

_background = threading.Lock()  # one check at a time, or a series of selections would each start their own


class _Stale(BaseException):
    """Stops a check whose data is no longer shown. It is no Exception, so that no check takes it for a failure."""


def report(data: Data) -> Report:
    return cached(data, inspector.check)


def known_report(data: Data) -> Report | None:
    return report(data) if data.result_key(inspector.check) in data.results else None


def report_button(data: Data) -> None:
    download_button(
        "Download report",
        lambda: report_html(with_short_names(data.ds), data.name, data.compute(unreported, inspector.check)),
        f"{PurePath(data.name).stem}-report.html",
        "text/html",
        help="One HTML file that opens offline: summary, distributions, findings, padding and a window.",
    )


def report_or_status(data: Data) -> Report | None:
    """Return the report, or show a line that reruns the page once it is made. It may wait, so call it last."""
    if (found := known_report(data)) is not None:
        return found
    if data.n_bytes > UNASKED_BYTES:
        link("Not checked yet, since that reads all of this large dataset. Run the checks", "checks")
        return None
    if data.is_small or _attempted(data):
        return report(data)  # an attempt that failed fails again here, where the user can be told
    _await(data)
    return None


@st.fragment(run_every=_POLL_SECONDS)
def _await(data: Data) -> None:
    if _attempted(data):
        st.rerun()
    _start(data)
    st.caption(":material/hourglass_top: Checking for defects…")


def _attempted(data: Data) -> bool:
    return any(data.result_key(function) in data.results for function in (inspector.check, _start))


def _start(data: Data) -> None:
    state = session()

    def stop_if_stale(label: str, done: int, total: int) -> None:
        if state.data is None or state.data.key != data.key:
            raise _Stale

    def work() -> None:
        with suppress(_Stale):
            with suppress(Exception):
                data.compute(stop_if_stale, inspector.check)
            data.results.get(data.result_key(_start), lambda: True, unreported)
        _background.release()

    if _background.acquire(blocking=False):
        threading.Thread(target=work, name="checks", daemon=True).start()
