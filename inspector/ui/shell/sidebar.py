"""The sidebar's source and repairs."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from inspector.ui import kit
from inspector.ui.kit.source_picker import source_picker
from inspector.ui.session.sources import is_path, short_name
from inspector.ui.session.state import FOLLOW, change_view, choose_source, session

_LISTED_SOURCES = 6
_MERGE = "merge-sources"
_POLL_SECONDS = 1.5


def source_section(data: kit.Data | None) -> None:
    sources = session().view.sources
    heading("Source", "A file, a folder or a zip, in any of the known formats. The Source page shows how it was read.")
    merge = bool(st.session_state.get(_MERGE))
    beside = [*(sources if merge else ()), kit.recalled("other", page="compare") or ""]
    source_picker("source", sources[-1], _choose, beside)
    if st.session_state["source-kind"] != "Sample":
        st.toggle("Add to the open data", key=_MERGE, help="The next source is merged with the one that is open.")
    if len(sources) > 1:
        for i, source in enumerate(sources[:_LISTED_SOURCES]):
            rest = sources[:i] + sources[i + 1 :]
            removable(kit.md(short_name(source)), f"source-{i}", "Close this source", change_view, sources=rest)
        if len(sources) > _LISTED_SOURCES:
            st.caption(f"and {len(sources) - _LISTED_SOURCES:,} more")
    if data is not None:
        ds = data.loaded.ds
        st.caption(f"{kit.md(data.name)}  \n{kit.count(ds.n_episodes, 'episode')}, {kit.count(ds.n_steps, 'step')}")
    if any(map(is_path, sources)):
        explanation = "Load the source again whenever it changes. While it is being written, the last good copy stays."
        st.toggle("Follow", key=FOLLOW, bind="query-params", help=explanation)
    if session().follower is not None:
        _watch()


@st.fragment(run_every=_POLL_SECONDS)
def _watch() -> None:
    if (follower := session().follower) is None:
        return
    if follower.is_due():
        st.rerun()
    if follower.data is not None:
        st.caption(f":material/sync: Showing the copy of {follower.copied_at}.")
    if follower.failure is not None:
        st.caption(f":orange[The latest version could not be copied.] {kit.error_text(follower.failure)}")


def repairs_section(data: kit.Data) -> None:
    heading("Repairs", "They apply to every page, in this order. The source is never changed.")
    for check_id in data.view.repairs:
        removable(kit.md(check_id), f"repair-{check_id}", "Undo this repair", kit.undo_repair, check_id=check_id)
    if data.view.repairs:
        st.caption(f"{data.loaded.ds.n_episodes:,} → {kit.count(data.repaired.ds.n_episodes, 'episode')}")
    else:
        st.caption("None applied. The Checks page offers them.")


def heading(title: str, explanation: str) -> None:
    st.subheader(title, anchor=False, help=explanation)


def removable(label: str, key: str, explanation: str, remove: Callable[..., None], /, **kwargs: Any) -> None:
    look: dict[str, Any] = {"icon": ":material/close:", "icon_position": "right", "width": "stretch"}
    st.button(label, key=f"remove-{key}", help=explanation, on_click=remove, kwargs=kwargs, **look)


def _choose(source: str) -> None:
    choose_source(source, merge=bool(st.session_state.get(_MERGE)))
