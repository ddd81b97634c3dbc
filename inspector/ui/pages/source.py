"""How was the file read, and how do I correct that?"""

from typing import Any

import streamlit as st

from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError
from inspector.figures import histograms
from inspector.loader.errors import UnmappedError
from inspector.ui import kit
from inspector.ui.kit.text import LOAD_LABELS
from inspector.ui.parts.source.assumptions import assumption_list, left_out_table, question
from inspector.ui.parts.source.contents import Contents, read_contents, tree_table
from inspector.ui.parts.source.controls import mapping_controls
from inspector.ui.session.data import reload
from inspector.ui.session.sources import short_name
from inspector.ui.session.state import change_view, session

PREVIEW_STEPS, PREVIEW_FIELDS, PREVIEW_VALUES = 6, 12, 4
PREVIEW_BYTES = 2**16  # a step's value that is larger, such as an image, is not read for a glimpse of it
PREVIEW_HEIGHT = 210


def main() -> None:
    state = session()
    with kit.title_row("Source"):
        if state.view.options:
            st.button("Reset options", icon=":material/undo:", on_click=change_view, kwargs={"options": {}})
        st.button("Read again", icon=":material/refresh:", on_click=reload)
    data = state.data.loaded if state.data else None
    with st.container(gap="xsmall"):
        success(data) if data else failure(state.failure)
    found = tree(state.view.sources)
    messages = data.ds.assumptions if data else [state.failure]
    is_mentioned = any(f"`{name}`" in str(message) for message in messages for name in LOAD_LABELS)
    if found is not None or state.view.options or is_mentioned or isinstance(state.failure, UnmappedError):
        with kit.card("What each field means", "Grey text is what was recognised. Change only what is wrong."):
            mapping_controls(getattr(state.failure, "names", ()) or (found.names if found else ()), messages=messages)
    if data:
        left_out_table(data.ds.left_out)
    if data and data.ds.n_episodes:
        preview(data)
    if data:
        kit.snippet(data, "ds.metadata.fields, ds.assumptions", ["summary"])


def success(data: kit.Data) -> None:
    ds = data.ds
    format_name = "" if ds.metadata.format in (None, "generic") else f" in the format **{kit.md(ds.metadata.format)}**"
    size = f"**{kit.count(ds.n_episodes, 'episode')}** and **{kit.count(ds.n_steps, 'step')}**"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"{kit.md(data.name)} was read{format_name} as {size}.", width="content")
        kit.link("See the overview", "overview")
    assumption_list(ds.assumptions)


def failure(error: InspectorError | None) -> None:
    if error is None:
        return
    question(error)
    if error.choices:
        return
    if isinstance(error, UnmappedError) or any(f"`{name}`" in str(error) for name in LOAD_LABELS):
        st.caption("Say below what the fields mean. The source is read again after each change.")
    else:
        st.caption("Choose another source in the sidebar, or correct this one and read it again.")


def tree(sources: tuple[str, ...]) -> Contents | None:
    names = [f"{i + 1}. {short_name(source)}" for i, source in enumerate(sources)]
    with st.container():
        source = sources[names.index(kit.pick("Tree of", "tree", names)) if len(sources) > 1 else 0]
        try:
            found = read_contents(source, session().view.options)
        except InspectorError as error:
            if session().failure is None:  # otherwise this is the failure that is shown above
                st.error(kit.error_text(error), icon=":material/error:")
            return None
        with kit.card("What the source holds", "Of many entries that are alike, only the first few are listed."):
            tree_table(found.entries)
    return found


def preview(data: kit.Data) -> None:
    left, right = st.columns([3, 2])
    with left, kit.card("First steps, as read"):
        kit.table(kit.cached(data, first_steps))
    with right, kit.card("Episodes, as cut", "One very long episode means that the ends were not recognised."):
        kit.chart(kit.cached(data, lengths_figure))


def first_steps(ds: Dataset) -> dict[str, Any]:
    n = min(PREVIEW_STEPS, int(ds.lengths[0]))
    table: dict[str, Any] = {"step": list(range(n))}
    for name, column in list(ds.named_columns().items())[:PREVIEW_FIELDS]:
        small = column.row_bytes <= PREVIEW_BYTES
        table[name] = [kit.values_text(value, PREVIEW_VALUES, digits=4) for value in column[:n]] if small else ["…"] * n
    return table


def lengths_figure(ds: Dataset) -> Any:
    return histograms.by_end(ds.lengths, ds.end_codes, "Length in steps", ds.complete, height=PREVIEW_HEIGHT)


main()
