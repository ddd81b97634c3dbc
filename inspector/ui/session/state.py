"""The state of one browser session, kept in step with its URL."""

import math
import secrets
from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from inspector.analysis.selection_options import given_options
from inspector.core.errors import InspectorError
from inspector.ui.session.downloads import Downloads
from inspector.ui.session.uploads import Uploads
from inspector.ui.session.view import Params, View, is_view_param, read_view
from inspector.ui.settings import SAMPLES, SETTINGS

BROWSER_COOKIE = "rl-inspect-browser"  # lets the session after a reload find the uploads of the one before
FOLLOW = "follow"
_PLACE = ("episode", "step", "within", "episodes")  # the pickers that count episodes or steps


@dataclass
class Session:
    view: View
    uploads: Uploads
    shown_view: View | None = None  # that of the last run, to which the pickers' episodes and steps refer
    fallback: View | None = None  # what to go back to if the source that was just chosen cannot be opened
    written: Params = field(default_factory=dict)  # the view's part of the URL, as last written
    downloads: Downloads = field(default_factory=Downloads)
    approved_urls: set[str] = field(default_factory=set)
    held: dict[str, Any] = field(default_factory=dict)  # what is open here, so that no cache drops it
    shown: dict[str, Any] = field(default_factory=dict)  # each picker's value in the last run
    picked: dict[tuple[str, str], str] = field(default_factory=dict)  # (page, picker) -> the user's choice
    notes: list[str] = field(default_factory=list)  # Markdown, to be shown above the page
    standing: dict[str, tuple[View, float]] = field(default_factory=dict)  # shown notes: about which view, since when
    reloaded_at: float = -math.inf
    page: str = ""
    follower: Any = None  # the Follower, while Follow is on
    data: Any = None  # the Data of this run
    failure: InspectorError | None = None  # or why there is none


def session() -> Session:
    if "session" not in st.session_state:
        browser = st.context.cookies.get(BROWSER_COOKIE) or secrets.token_hex()
        st.session_state["session"] = Session(default_view(), Uploads(browser))
    return st.session_state["session"]


def default_view() -> View:
    return View(SETTINGS.sources or (f"sample:{next(iter(SAMPLES))}",), SETTINGS.options)


def enter_page(name: str) -> None:
    """Restore a page as it was left, unless a link sets some of its controls: that link describes all of it."""
    state = session()
    if name != state.page and not all(is_view_param(param) or param == FOLLOW for param in st.query_params):
        state.picked = {place: text for place, text in state.picked.items() if place[0] != name}
    state.page = name


def read_url() -> list[str]:
    """Follow a URL that we did not write: a link, or the Back button. Returns the parameters that were ignored."""
    state, params = session(), _view_params()
    if not params or params == state.written:  # Streamlit drops them all at a change of page
        return []
    state.view, ignored = read_view(params, default_view())
    _forget_stale_picks()
    state.shown_view = None  # the link's own episode and step stay
    return ignored


def write_url() -> None:
    state, present = session(), _view_params()
    state.written = state.view.params()
    for name in present.keys() - state.written.keys():
        del st.query_params[name]
    if changed := {name: values for name, values in state.written.items() if present.get(name) != values}:
        st.query_params.update(changed)


def choose_source(source: str, merge: bool) -> None:
    """Add a source, or open it alone. Then the options, repairs and selection go, since they were about other data."""
    state = session()
    state.fallback = state.view if state.data is not None else None
    if merge:
        change_view(sources=tuple(dict.fromkeys([*state.view.sources, source])))
    else:
        state.view = View((source,))


def forget_stale_place() -> None:
    """Forget the chosen episode and step once the user changes the data, where they would name another place."""
    if _forget_stale_picks():
        for key in _PLACE:
            st.query_params.pop(key, None)


def _forget_stale_picks() -> bool:
    state = session()
    before, state.shown_view = state.shown_view, state.view
    if before is None or before == state.view:
        return False
    is_related = not set(before.sources).isdisjoint(state.view.sources)
    state.picked = {place: text for place, text in state.picked.items() if is_related and place[1] not in _PLACE}
    return True


def change_view(**changes: Any) -> None:
    session().view = replace(session().view, **changes)


def apply_repair(check_id: str) -> None:
    change_view(repairs=tuple(dict.fromkeys([*session().view.repairs, check_id])))


def undo_repair(check_id: str) -> None:
    change_view(repairs=tuple(applied for applied in session().view.repairs if applied != check_id))


def set_selection(**options: Any) -> None:
    """Change these options of the selection. None removes one."""
    change_view(selection=given_options({**session().view.selection, **options}))


def _view_params() -> Params:
    return {name: st.query_params.get_all(name) for name in st.query_params if is_view_param(name)}
