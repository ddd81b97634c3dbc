"""Give me this as the table or format that I need."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import streamlit as st

from inspector.containers.limits import size_text
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.display import shape_text
from inspector.core.errors import OptionError
from inspector.exports.catalog import FORMATS, TABLES
from inspector.exports.export import export_bytes
from inspector.exports.in_memory import preview
from inspector.exports.plan import Plan, plan_export
from inspector.exports.tables.table import Table
from inspector.ui import kit
from inspector.ui.parts.export_controls import LABELS, Choice, choose

# The server holds a download in memory about four times over, and shows no progress while it is built.
DOWNLOAD_BYTES = 200 * 2**20
WORKBOOK_BYTES = 16 * 2**20  # about half a minute of writing
PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_BYTES = 8, 60, 64 * 2**20


def main() -> None:
    data = kit.current()
    kit.title_row("Export")
    lead = st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        choice = choose(data)
        button = st.container(width="content")
    info = FORMATS[choice.format]
    st.caption(kit.md(info.about if info.library else TABLES[choice.table].about))
    try:
        plan = kit.cached(data, plan_export, choice.format, choice.table, **choice.options)
    except OptionError as error:
        with lead:
            kit.lead(f"This cannot be written as {info.label} yet.")
        button.button("Download", icon=":material/download:", disabled=True)
        st.warning(kit.error_text(error, LABELS), icon=":material/help:")
        return
    with lead:
        kit.lead(verdict(plan, choice, data.ds))
    with button:
        fits = download_button(plan, choice)
    if not fits:
        too_large(data, choice)
    notes("Not kept", plan.notes.losses, st.warning, ":material/content_cut:")
    notes("Before you train on it", plan.notes.warnings, st.warning, ":material/warning:")
    notes("Good to know", plan.notes.assumptions, st.info, ":material/info:")
    if plan.table:
        show_preview(plan.table)
    else:
        show_arrays(plan.arrays)
    kit.snippet(data, choice.python(), choice.command())


def verdict(plan: Plan, choice: Choice, ds: Dataset) -> str:
    contents = kit.count(plan.n_rows, "row" if plan.table else "step")
    sentence = f"**{contents}** as {FORMATS[choice.format].label}, about **{rough_size(plan.size)}**."
    if plan.notes.losses:
        return f"{sentence} It will not hold everything: see below."
    if plan.notes.warnings:
        return f"{sentence} Read the warning below before you train on it."
    if not plan.verifiable:
        return sentence
    # Reading back proves that the file equals the dataset. A guess or an edit stands between that and the source.
    claim = "It holds all of the data as shown here" if ds.assumptions or ds.history else "Nothing is lost"
    return f"{sentence} {claim}, and the file is read back before you get it."


def rough_size(size: int) -> str:
    number, unit = size_text(size).split()
    return f"{kit.number(float(format(float(number.replace(',', '')), '.2g')))} {unit}"


def download_button(plan: Plan, choice: Choice) -> bool:
    fits = plan.size <= (WORKBOOK_BYTES if choice.format == "xlsx" else DOWNLOAD_BYTES)
    is_folder = not FORMATS[choice.format].suffixes[0]
    kit.download_button(
        "Download",
        lambda: export_bytes(plan, choice.stem),
        choice.file_name + (".zip" if is_folder else ""),
        "application/zip" if is_folder else "application/octet-stream",
        type="primary",
        disabled=not fits,
    )
    return fits


def too_large(data: kit.Data, choice: Choice) -> None:
    command = kit.command_line(data, choice.command())
    kit.empty(
        "This is too large for a browser download.",
        f"Select fewer episodes, or run this {'command' if command else 'Python'}, which writes it piece by piece.",
    )
    python = f"{kit.python_lines(data)}\n{choice.python()}"
    st.code(command or python, "bash" if command else "python", wrap_lines=True)


def notes(title: str, sentences: tuple[str, ...], show: Any, icon: str) -> None:
    if sentences:
        show(
            "\n".join([f"**{title}**", *(f"- {kit.error_text(sentence, LABELS)}" for sentence in sentences)]),
            icon=icon,
        )


def show_preview(table: Table) -> None:
    frame = preview(table, min(PREVIEW_ROWS, max(1, PREVIEW_BYTES // table.row_bytes)))
    with kit.card("The first rows", help="Vectors are shortened here. The file holds every digit."):
        kit.table(frame.iloc[:, :PREVIEW_COLUMNS], placeholder="")
        if table.sparse_counts:
            st.caption("The columns from `end` on are filled on each episode's last row.")
        if frame.shape[1] > PREVIEW_COLUMNS:
            st.caption(f"And {kit.count(frame.shape[1] - PREVIEW_COLUMNS, 'more column')}.")


def show_arrays(arrays: Mapping[str, Column]) -> None:
    rows = [
        {
            "Name": name,
            "Shape of a step": shape_text(c.row_shape),
            "Type": str(c.dtype),
            "First step": kit.values_text(c[0], 6, 4),
        }
        for name, c in islice(arrays.items(), PREVIEW_COLUMNS)
    ]
    with kit.card("What it holds"):
        kit.table(rows)


main()
