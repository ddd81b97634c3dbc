"""One run of the app: read the URL, open the data, draw the sidebar, run the page."""

import time
from pathlib import Path
from typing import Any

import streamlit as st

from inspector.core.errors import InspectorError
from inspector.ui import kit
from inspector.ui.kit.navigation import PAGES, as_page
from inspector.ui.kit.source_picker import ask_to_fetch
from inspector.ui.session.sources import UnapprovedError
from inspector.ui.session.state import change_view, enter_page, forget_stale_place, read_url, session, write_url
from inspector.ui.shell import pipeline, sidebar
from inspector.ui.shell.selection import selection_section
from inspector.ui.shell.transform import transform_section

_NOTE_SECONDS = 15
_LOGO, _ICON = (str(Path(__file__).with_name(name)) for name in ("logo.svg", "icon.svg"))


def main() -> None:
    page = st.navigation([as_page(name) for name in PAGES], position="top")
    st.set_page_config(f"{page.title} · rl-inspect", _ICON, layout="wide", initial_sidebar_state=300)
    st.logo(_LOGO, icon_image=_ICON, size="large")
    state = session()
    enter_page(page.title.lower())
    if ignored := read_url():
        state.notes.append(f"Part of the link makes no sense and is ignored: {kit.md(', '.join(ignored))}.")
    write_url()
    # One container for whatever comes before the page, so that a note does not shift the page's own elements.
    above = st.container()
    with state.downloads.run(state.page), kit.guard():
        with above:
            _open_and_draw_sidebar()
        if state.failure is not None and state.page != "source" and not isinstance(state.failure, UnapprovedError):
            kit.go("source")
        for note in _current_notes():
            above.warning(note, icon=":material/info:")
        _run(page)


def _open_and_draw_sidebar() -> None:
    state = session()
    try:
        repaired = pipeline.repaired(pipeline.loaded())
        state.data, state.failure = pipeline.selected(pipeline.transformed(repaired)), None
    except InspectorError as error:
        state.data, state.failure = None, error
    finally:  # whatever went wrong, another source can still be chosen
        write_url()
        forget_stale_place()
        with st.sidebar, st.container(gap="xsmall"):
            sidebar.source_section(state.data)
    if state.data is not None:
        with st.sidebar:
            with st.container(gap="xsmall"):
                sidebar.repairs_section(state.data)
            transform_section(state.data)
            with st.container(gap="xsmall"):
                selection_section(state.data)


def _current_notes() -> list[str]:
    """Give the notes to show. Each stays a while, or a rerun that nobody asked for would take it away unread."""
    state, now = session(), time.monotonic()
    notes = state.standing | dict.fromkeys(state.notes, (state.view, now))
    state.notes.clear()
    state.standing = {
        note: (view, since)
        for note, (view, since) in notes.items()
        if view == state.view and now - since < _NOTE_SECONDS
    }
    return list(state.standing)


def _run(page: Any) -> None:
    state = session()
    if isinstance(state.failure, UnapprovedError):
        kit.title_row("Open this address?")
        ask_to_fetch(state.failure)
    elif state.page != "source" and state.data.ds.n_episodes == 0:
        kit.title_row(page.title)
        if state.data.view.selection:
            kit.empty("No episode is selected.", "Widen the selection in the sidebar, or clear it.")
            st.button("Clear the selection", type="primary", on_click=change_view, kwargs={"selection": {}})
        elif state.data.view.repairs:
            kit.empty("The repairs left no episode.", "Undo one in the sidebar.")
        else:
            kit.empty("This source holds no steps.", "Open another, or see on the Source page how it was read.")
    else:
        page.run()
