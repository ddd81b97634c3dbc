"""What loading assumed, asked and left out, each with the button that settles it."""

from collections.abc import Mapping, Sequence

import streamlit as st

from inspector.core.assumption import Assumption
from inspector.core.errors import InspectorError
from inspector.ui import kit
from inspector.ui.parts.source.controls import OPEN_DATA, LoadForm, add_options

_SHOWN = 12


def assumption_list(assumptions: Sequence[Assumption], form: LoadForm = OPEN_DATA, source: str = "") -> None:
    """List the assumptions with their buttons. `source` says whose they are, on a page that has two datasets."""
    if not assumptions:
        return
    with kit.card(f"{kit.count(len(assumptions), 'assumption')} made while loading {source}".strip()):
        for i, assumption in enumerate(assumptions[:_SHOWN]):
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                st.markdown(kit.error_text(" ".join(assumption.statement.splitlines())), width="stretch")
                if assumption.options:
                    st.button(
                        "Edit" if assumption.confirms else "Undo",
                        f"{form.prefix}undo-{i}",
                        "Put this reading into the controls below, to change it there."
                        if assumption.confirms
                        else None,
                        add_options,
                        (assumption.options, form),
                        icon=":material/edit:" if assumption.confirms else ":material/undo:",
                    )
        if len(assumptions) > _SHOWN:
            st.caption(f"`ds.assumptions` lists {len(assumptions) - _SHOWN:,} more.")


def question(error: InspectorError, form: LoadForm = OPEN_DATA, source: str = "") -> None:
    """Show why a source did not open, with a button for each reading that would open it."""
    text = f"{source} cannot be opened. " * bool(source and not error.choices) + kit.error_text(error)
    if error.choices:
        st.warning(text, icon=":material/help:")
    else:
        st.error(text, icon=":material/error:")
    for i, choice in enumerate(error.choices):
        st.button(kit.md(choice.text), f"{form.prefix}choice-{i}", on_click=add_options, args=(choice.options, form))


def left_out_table(left_out: Mapping[str, str]) -> None:
    if left_out:
        with kit.card("Left out", "These parts of the source are not in the dataset, and so in no export."):
            kit.table([{"Name": name, "Why": why.replace("`", "")} for name, why in left_out.items()])
