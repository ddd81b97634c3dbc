"""The button for a file that is built on the click."""

from typing import Any

import streamlit as st

from inspector.ui.session.downloads import Builder
from inspector.ui.session.state import session


def download_button(label: str, build: Builder, name: str, mime: str, disabled: bool = False, **look: Any) -> None:
    data = build if disabled else session().downloads.offer((label, name), build)
    st.download_button(
        label, data, name, mime, on_click="ignore", icon=":material/download:", disabled=disabled, **look
    )
