"""Dataset B of the Compare page. It is read with A's options and repairs until the user gives it its own."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import streamlit as st

import inspector
from inspector.checks.repairs import REPAIRS
from inspector.core.errors import InspectorError, SourceChangedError
from inspector.ui import kit
from inspector.ui.kit.source_picker import ask_to_fetch, source_picker
from inspector.ui.kit.text import LOAD_LABELS
from inspector.ui.parts.source.assumptions import assumption_list, question
from inspector.ui.parts.source.contents import read_contents
from inspector.ui.parts.source.controls import LoadForm, mapping_controls
from inspector.ui.session.data import open_data
from inspector.ui.session.sources import UnapprovedError, short_name

SOURCE, OPTIONS, OWN_REPAIRS = "other", "other.options", "other.repairs"  # their names in the URL
_NOT_INHERITED = ("write_position",)  # a row of A's file, which would turn B's ring at the wrong place


def choose_second(a: kit.Data) -> str | None:
    """Draw the picker of B's source, and return the source."""

    def choose(source: str) -> None:
        _read_like_a()
        kit.remember(SOURCE, source)

    for key in (SOURCE, OPTIONS, OWN_REPAIRS):
        if text := kit.recalled(key):
            kit.remember(key, text)
    source_picker(SOURCE, kit.recalled(SOURCE), choose, a.view.sources)
    return kit.recalled(SOURCE)


def open_second(a: kit.Data, source: str) -> kit.Data | None:
    """Open and repair B, and draw how it was read, with the controls that change that. None if it does not open."""
    inherited = {name: value for name, value in a.view.options.items() if name not in _NOT_INHERITED}
    repairs = list(dict.fromkeys(name for name in _own(OWN_REPAIRS, list(a.view.repairs)) if name in REPAIRS))
    b, failure = None, None
    form = LoadForm(
        lambda: _own(OPTIONS, inherited),
        lambda options: kit.remember(OPTIONS, options),
        lambda: b.ds.metadata.fields if b else getattr(failure, "recognised", {}),
        prefix="other-",
    )
    with st.container():
        try:
            with kit.progress(f"Opening {kit.md(short_name(source))}…") as reporter:
                b = open_data([source], form.options(), SOURCE, reporter)
            b = _repaired(b, repairs)
            assumption_list(b.ds.assumptions, form, "B")
        except UnapprovedError as error:
            ask_to_fetch(error)
            return None
        except SourceChangedError:
            raise
        except InspectorError as error:
            failure = error
            question(error, form, "B")
    _controls(source, form, repairs, is_open=failure is not None)
    return b


def load_options_text(options: Mapping[str, Any], repairs: Any) -> str:
    """Say in Markdown with which options and repairs a dataset is read."""
    parts = [f"*{kit.md(LOAD_LABELS.get(name, name))}*" for name in options] + [kit.md(name) for name in repairs]
    return f"Read with {', '.join(parts)}" if parts else "Read with no options or repairs"


def _repaired(b: kit.Data, repairs: list[str]) -> kit.Data:
    for name in repairs:
        try:
            b = b.derive(kit.cached(b, inspector.repair, name), repairs=(*b.view.repairs, name))
        except SourceChangedError:
            raise
        except InspectorError as error:
            st.warning(f"B was not repaired. {kit.error_text(error)}", icon=":material/build:")
    return b


def _controls(source: str, form: LoadForm, repairs: list[str], is_open: bool) -> None:
    is_own = bool(kit.recalled(OPTIONS) or kit.recalled(OWN_REPAIRS))
    with st.expander("How B is read", is_open or is_own, key="other-load-options", icon=":material/tune:"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{LOAD_LABELS['fields']}** in B")
            st.button("Read it like A", on_click=_read_like_a, disabled=not is_own)
            st.button("Use no options", on_click=form.change, args=({},), disabled=not form.options())
        names: tuple[str, ...] = ()
        with suppress(InspectorError):  # it is the failure that is shown above
            names = read_contents(source, form.options()).names
        mapping_controls(names, form)
        st.session_state["other-repairs"] = repairs
        st.multiselect(
            "Repairs",
            REPAIRS,
            key="other-repairs",
            placeholder="None",
            on_change=lambda: kit.remember(OWN_REPAIRS, st.session_state["other-repairs"]),
        )


def _own(key: str, inherited: Any) -> Any:
    """Read B's own options or repairs, or give A's if it has none."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(kit.recalled(key) or ""), type(inherited)):
            return value
    return inherited


def _read_like_a() -> None:
    """Forget B's own options and repairs, so that B is read as A is."""
    kit.forget(OPTIONS)
    kit.forget(OWN_REPAIRS)
