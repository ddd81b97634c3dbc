"""What both pages need: shared texts, and the table of outputs with its download."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from inspector.batches.batch import Batch, named_arrays
from inspector.core.nested import leaves
from inspector.figures.text_values import one_line
from inspector.ui import kit

PRESET_HELP = "The system whose key names, shapes, dtypes and padding to follow. The other controls override it."
FULLY_MASKED = (
    "Under a causal mask, padding on the left has nothing to attend to. `nn.MultiheadAttention` and a softmax over "
    "`-inf` then give NaN, which can reach the real steps in the next layer. **The cure:** let each position attend "
    "to itself, as in `allowed | torch.eye(n, dtype=torch.bool)`. Real steps are unchanged by that."
)
_TEXT_POSITIONS, _TEXT_CHARACTERS = 200, 300
_DOWNLOAD_BYTES = 256 * 2**20  # the server holds a download in memory several times over


def changed(chosen: Mapping[str, Any], preset: Any) -> dict[str, Any]:
    """Return the chosen options that differ from the preset's."""
    return {name: value for name, value in chosen.items() if value != getattr(preset, name)}


def pick_optional(label: str, key: str, default: float | None, if_empty: Any, **settings: Any) -> Any:
    """Ask for a number, where an empty field means `if_empty` and not the default."""
    placeholder = str(if_empty).lower()
    number = kit.pick_number(
        label, key, None if default is None else float(default), placeholder=placeholder, **settings
    )
    return number if st.session_state[key].strip() else if_empty


def output_rows(batch: Batch, n_rows: int) -> list[dict[str, str]]:
    """List the key, shape and dtype of each array, as they would be in a batch of so many rows."""
    rows = []
    for key, value in batch.items():
        length = n_rows * batch.cells[key].shape[1] if key in batch.flat else n_rows
        for name, array in named_arrays({key: value}):
            shape = list(array.shape if key in batch.shared else (length, *array.shape[1:]))
            rows.append(
                {"Key": name, "Shape": str(shape), "Type": str(array.dtype) if array.dtype.kind in "biufc" else "text"}
            )
    return rows


def text_table(batch: Batch, row: int, caption: str) -> None:
    """List the text in the real cells of one row, which no heatmap can show."""
    lines: dict[int, dict[str, Any]] = {}
    arrays, names = batch.by_rows(), []
    for key, cells in batch.cells.items():
        for name, array in leaves(arrays[key], key):
            if array.dtype.kind not in "biufc" and array.size and array[row : row + 1].size % cells.shape[1] == 0:
                values = array[row : row + 1].reshape(cells.shape[1], -1)
                names.append(name)
                for position in np.flatnonzero(cells.real[row])[:_TEXT_POSITIONS].tolist():
                    lines.setdefault(position, {})[name] = one_line(values[position])[:_TEXT_CHARACTERS]
    if lines:
        more = f" These are the first {_TEXT_POSITIONS} real cells." * (len(lines) >= _TEXT_POSITIONS)
        st.caption(f"{caption} Padding is left out.{more}")
        columns = {name: [lines[position].get(name, "") for position in sorted(lines)] for name in names}
        kit.table({"Position": sorted(lines)} | columns, most=6)


def download(data: kit.Data, label: str, kind: str, size: int, arrays: Callable[[], Mapping[str, Any]]) -> None:
    """Offer these very arrays. An export would give each of them an axis of rows."""
    if size > _DOWNLOAD_BYTES:
        st.caption("This is too large for a download. The Python below gives it.")
        return

    def build() -> bytes:
        plain = {name: a.astype(str) if a.dtype.hasobject else a for name, a in named_arrays(arrays())}
        np.savez(file := io.BytesIO(), **plain)
        return file.getvalue()

    kit.download_button(
        label, build, f"{Path(data.name).stem}-{kind}.npz", "application/zip", help="An npz of these arrays."
    )


def doubling(chosen: int | None, up_to: int) -> list[int]:
    """List the powers of two until `up_to` is reached, together with the `chosen` size."""
    return sorted({2**power for power in range((up_to - 1).bit_length() + 1)} | {chosen or 1})
