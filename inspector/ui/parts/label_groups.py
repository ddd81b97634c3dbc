"""The Overview's choice of a label, and its table of groups."""

from os.path import commonprefix
from typing import Any

import numpy as np
import streamlit as st

from inspector.analysis.groups import Groups, equal_rewards_text, success_text, value_text
from inspector.analysis.labels import find_label, label_columns, plain_values
from inspector.core.dataset import Dataset
from inspector.ui import kit

LISTED_GROUPS = 1000
_VISIBLE_ROWS = 6
_SHARED_LETTERS = 30  # a longer start that all values share, such as a system prompt, would hide how they differ
_BY_END = "End reason"
_HELP = (
    "A label is an extra's value on the episode's last step. To use all its steps, type `max(NAME)`, `min(NAME)` or "
    "`mean(NAME)`."
)


def pick_label(ds: Dataset) -> str | None:
    """Pick the label to colour by. None stands for the end reason."""
    if not (labels := list(label_columns(ds))):
        return None

    def parse(text: str) -> str:
        if text != _BY_END:
            find_label(ds, text, "by")
        return text

    chosen = kit.sync_widget("by", parse, _BY_END, "Colour by")
    options = list(dict.fromkeys([_BY_END, *labels, chosen]))
    row = st.container(horizontal=True, vertical_alignment="center")
    row.markdown(":small[Colour by]", help=_HELP, width="content")
    row.selectbox("Colour by", options, key="by", accept_new_options=True, width=220, label_visibility="collapsed")
    return None if chosen == _BY_END else chosen


def groups_card(ds: Dataset, groups: Groups, with_incomplete: bool) -> None:
    figures, n_groups, n_equal = groups.figures, len(groups.values), int(groups.equal.sum())
    explanation = "Returns and success are of the complete episodes, unless *Count incomplete* is on."
    with kit.card(f"{kit.count(n_groups, 'group')} by {kit.md(groups.by)}", explanation):
        if n_equal:
            st.markdown(equal_rewards_text(n_equal, int(groups.comparable.sum())))
        rows = np.argsort(~groups.equal, kind="stable")[:LISTED_GROUPS]
        values = groups.values[rows]
        # Numbers stay numbers, so that the table sorts them as such.
        columns: dict[str, Any] = {"Group": values}
        if values.dtype.kind not in "iuf":
            columns["Group"] = _without_shared_start(list(map(value_text, plain_values(values))))
        columns["Episodes"] = figures["n_episodes"][rows]
        if ds.rewards is not None:
            columns["Mean return"] = figures["mean_return"][rows]
        columns["Mean length"] = figures["mean_length"][rows]
        if groups.success_label is not None:
            columns["Success rate"] = 100 * figures["success_rate"][rows]
        if n_equal:
            columns["Rewards"] = np.select([groups.equal, groups.comparable], ["all equal", "differ"], "–")[rows]
        config = {
            "Mean return": st.column_config.NumberColumn(format="%.6g"),
            "Mean length": st.column_config.NumberColumn(format="%.1f"),
            "Success rate": st.column_config.ProgressColumn(format="%.1f%%", min_value=0, max_value=100),
        }
        kit.table(columns, _VISIBLE_ROWS, column_config=config, placeholder="–")
        n_incomplete = 0 if with_incomplete else int((~ds.complete).sum())
        notes = [success_text(groups.success_label, int(figures["n_unknown_successes"].sum()), n_incomplete)]
        if n_groups > LISTED_GROUPS:
            notes.append(f"The first {LISTED_GROUPS:,} groups are listed. The command at the page's end prints all.")
        if any(notes):
            st.caption(kit.md(" ".join(notes).strip()))


def _without_shared_start(texts: list[str]) -> list[str]:
    shared = commonprefix(texts).rpartition(" ")[0] if texts[1:] else ""  # noqa: RUF071 (these are no paths)
    return [kit.values_text(f"…{text[len(shared) :]}" if len(shared) > _SHARED_LETTERS else text) for text in texts]
