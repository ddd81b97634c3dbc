"""Choosing a source: a sample, an upload, or a path or URL."""

from collections.abc import Callable, Collection

import streamlit as st

from inspector.core.errors import InspectorError
from inspector.ui.kit.feedback import error_text
from inspector.ui.kit.folder_dialog import browse
from inspector.ui.session.sources import UnapprovedError, confined, is_remote
from inspector.ui.session.state import BROWSER_COOKIE, session
from inspector.ui.settings import MEMORY, SAMPLE, SAMPLES, SETTINGS, UPLOAD


def source_picker(key: str, current: str | None, choose: Callable[[str], None], beside: Collection[str]) -> None:
    """Draw the controls. Before the next run, `choose` gets the text of a source that will be open `beside` others."""
    kinds = ["Sample", "Upload"] if confined() and SETTINGS.root is None else ["Sample", "Upload", "Path"]
    source = current or SAMPLE
    kind = "Sample" if source.startswith((SAMPLE, MEMORY)) else "Upload" if source.startswith(UPLOAD) else kinds[-1]
    if session().shown.get(f"{key}-source") != source or f"{key}-kind" not in st.session_state:
        session().shown[f"{key}-source"], st.session_state[f"{key}-kind"] = source, kind
        st.session_state.pop(f"{key}-path", None)
    shown = st.segmented_control(
        "Kind of source", kinds, key=f"{key}-kind", required=True, label_visibility="collapsed", width="stretch"
    )
    if shown == "Sample":
        _sample(f"{key}-sample", source.removeprefix(SAMPLE) if source.startswith(SAMPLE) else None, choose)
    elif shown == "Upload":
        _upload(f"{key}-upload", choose, beside)
    else:
        _path(f"{key}-path", source if kind == "Path" else "", choose)


def ask_to_fetch(error: UnapprovedError) -> None:
    st.info(error_text(error), icon=":material/cloud_download:")
    st.button("Download and open", type="primary", on_click=session().approved_urls.add, args=(error.url,))


def _sample(key: str, current: str | None, choose: Callable[[str], None]) -> None:
    def chosen() -> None:
        if st.session_state[key]:
            choose(SAMPLE + st.session_state[key])

    st.session_state[key] = current if current in SAMPLES else None
    st.selectbox(
        "Sample",
        list(SAMPLES),
        format_func=SAMPLES.__getitem__,
        key=key,
        on_change=chosen,
        placeholder="Choose a sample",
        label_visibility="collapsed",
    )


def _upload(key: str, choose: Callable[[str], None], beside: Collection[str]) -> None:
    state = session()
    # A new key empties the widget, which frees the copy that Streamlit holds in memory.
    widget = f"{key}-{state.shown.setdefault(key, 0)}"

    def uploaded() -> None:
        state.shown[key] += 1
        in_use = {*state.view.sources, *state.picked.values()}
        try:
            if files := st.session_state[widget]:
                choose(state.uploads.save(files, keep=in_use, beside=beside))
        except InspectorError as error:
            state.notes.append(error_text(error))

    slot = st.container()
    whole_folder = st.toggle("Upload a folder", key=f"{key}-folder", help="A zip of the folder works too.")
    slot.file_uploader(
        "Files",
        accept_multiple_files="directory" if whole_folder else True,
        key=widget,
        on_change=uploaded,
        label_visibility="collapsed",
    )
    if BROWSER_COOKIE not in st.context.cookies:  # so the name is one that we drew, and safe in a script
        cookie = f"{BROWSER_COOKIE}={state.uploads.browser}; path=/; SameSite=Strict"
        st.html(f"<script>document.cookie = {cookie!r}</script>", unsafe_allow_javascript=True)


def _path(key: str, current: str, choose: Callable[[str], None]) -> None:
    def typed() -> None:
        if text := st.session_state[key].strip().strip("\"'"):  # file managers copy a path in quotes
            if is_remote(text):
                session().approved_urls.add(text)
            choose(text)

    if key not in st.session_state:  # a mistyped path stays, to be corrected
        st.session_state[key] = current
    label = "Path in the served folder" if confined() else "Path or URL"
    with st.container(horizontal=True, gap="xsmall", wrap=False):
        st.text_input(label, key=key, on_change=typed, placeholder=label, label_visibility="collapsed")
        if st.button("Browse", key=f"{key}-browse"):
            browse(choose)
