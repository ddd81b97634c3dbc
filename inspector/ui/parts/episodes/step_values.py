"""Every value of one step, beside the next observation."""

from typing import Any

import numpy as np
import streamlit as st

from inspector.analysis.dimensions import entry_labels
from inspector.core.nested import leaves
from inspector.core.next_observation import next_observations
from inspector.figures.episode import RETURN_TO_GO, has_numbers, return_to_go
from inspector.figures.frames import inline_picture, is_picture
from inspector.figures.text_values import one_line
from inspector.ui import kit
from inspector.ui.parts.episodes import frames

_MOST_VALUES = 100_000  # of one field
_FINAL_PIXELS = 200
_NEXT = "Next observation"


def step_values(data: kit.Data, episode: int, step: int, gamma: float) -> None:
    ds = data.ds
    row, is_last = int(ds.offsets[episode]) + step, step == ds.lengths[episode] - 1
    has_next = not is_last or ds.has_final[episode]
    following = dict(leaves(next_observations(ds), "observation")) if has_next else {}
    columns = {name: c for name, c in ds.named_columns(extras=True).items() if has_numbers(c) or not c.is_numeric}
    # Short fields come first, so that a wide observation does not push the action and the reward out of sight.
    names = sorted(columns, key=lambda name: np.prod(columns[name].row_shape))
    table: dict[str, list[str]] = {"Field": [], "Value": [], _NEXT: []}
    if ds.rewards is not None:
        to_go = kit.cached(data, return_to_go, episode, gamma)[step]
        table = {"Field": [RETURN_TO_GO], "Value": [f"{to_go:.7g}"], _NEXT: [""]}
    for name in names:
        values = _cells(columns[name][row : row + 1])
        table["Field"] += entry_labels(name, columns[name].row_shape, ds.metadata.labels.get(name, ()), len(values))
        table["Value"] += values
        table[_NEXT] += _cells(following[name][row : row + 1]) if name in following else [""] * len(values)
    st.markdown(f"**Values at step {step:,}**", help="They follow the player whenever it pauses.")
    kit.table(table, column_config=dict.fromkeys(table, st.column_config.Column(width=175)))
    if cut := [name for name in names if np.prod(columns[name].row_shape) > _MOST_VALUES]:
        st.caption(f"Of {kit.md(', '.join(cut))}, these are the first {_MOST_VALUES:,} values.")
    if not has_next:
        st.caption("The source does not hold the observation after this last step.")
    elif is_last:
        with st.container(horizontal=True, gap="xsmall"):
            for name in [name for name, column in following.items() if is_picture(column)][: frames.MOST_FIELDS]:
                shown = inline_picture(following[name][row], f"final {name}")
                st.image(shown["url"], kit.md(shown["caption"]), _FINAL_PIXELS * shown["width"] // shown["height"] + 1)


def _cells(row: Any) -> list[str]:
    """Write each value with the fewest digits that give it back exactly in its own type."""
    return list(map(str if row.dtype.kind in "biufc" else one_line, row.ravel()[:_MOST_VALUES]))
