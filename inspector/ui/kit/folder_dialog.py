"""A dialog for finding a file or folder on the server's disk."""

import os
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from inspector.containers.folders import natural_key
from inspector.core.errors import InspectorError, ReadError
from inspector.ui.kit.feedback import guard
from inspector.ui.kit.text import md
from inspector.ui.session.sources import allowed_path
from inspector.ui.settings import SETTINGS

_SHOWN_ENTRIES = 100
_FOLDER = "browse-folder"


@st.dialog("Open a file or folder", width="medium")
def browse(choose: Callable[[str], None]) -> None:
    folder: Path = st.session_state.setdefault(_FOLDER, SETTINGS.root or Path.cwd())
    with st.container(horizontal=True, vertical_alignment="center"):
        at_top = folder in (folder.parent, SETTINGS.root)
        st.button("Up", icon=":material/arrow_upward:", disabled=at_top, on_click=_enter, args=(folder.parent,))
        wanted = st.text_input("Filter", placeholder="Filter by name", label_visibility="collapsed", key=f"in {folder}")
        chosen = folder if st.button("Open this folder", type="primary") else None
    st.code(str(folder), None, wrap_lines=True)
    with st.container(height=320, gap=None), guard():
        entries = [entry for entry in list_folder(folder) if wanted.lower() in entry.name.lower()]
        for entry in entries[:_SHOWN_ENTRIES]:
            path, label, key = folder / entry.name, md(entry.name), f"entry {entry.path}"
            if entry.is_dir():
                st.button(label, key, type="tertiary", icon=":material/folder:", on_click=_enter, args=(path,))
            elif st.button(label, key, type="tertiary", icon=":material/description:"):
                chosen = path
        if len(entries) > _SHOWN_ENTRIES:
            st.caption(f"{len(entries) - _SHOWN_ENTRIES:,} more. Filter by name to find them.")
        elif not entries:
            st.caption("Nothing here has that name." if wanted else "This folder is empty.")
    if chosen is not None:
        choose(str(chosen if SETTINGS.root is None else chosen.relative_to(SETTINGS.root)))
        st.rerun()


def list_folder(folder: Path) -> list[os.DirEntry[str]]:
    """List what a visitor may open there, folders first."""
    try:
        with os.scandir(allowed_path(str(folder))) as found:
            entries = [entry for entry in found if not entry.name.startswith(".") and _may_open(entry)]
    except OSError as error:
        raise ReadError(f"{folder} cannot be listed: {error.strerror}. Go up and choose another.") from error
    return sorted(entries, key=lambda entry: (not entry.is_dir(), natural_key(entry.name)))


def _may_open(entry: os.DirEntry[str]) -> bool:
    try:
        if entry.is_symlink() or entry.is_dir():
            allowed_path(entry.path)
    except (InspectorError, OSError):
        return False
    return True


def _enter(folder: Path) -> None:
    st.session_state[_FOLDER] = folder
