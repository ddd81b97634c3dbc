"""What both pages need: shared texts, and the table of outputs with its download."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st

from inspector.batches.batching.batch import flat
from inspector.batches.batching.rows import LazyRows
from inspector.core.dataset import Dataset
from inspector.exports.exporting import export_bytes
from inspector.exports.planning import plan_export
from inspector.ui import kit

PRESET_HELP = "The system whose key names, shapes, dtypes and padding to follow. The other controls override it."
FULLY_MASKED = (
    "Under a causal mask, padding on the left has nothing to attend to. `nn.MultiheadAttention` and a softmax over "
    "`-inf` then give NaN, which can reach the real steps in the next layer. **The cure:** let each position attend "
    "to itself, as in `allowed | torch.eye(n, dtype=torch.bool)`. Real steps are unchanged by that."
)
_DOWNLOAD_BYTES = 256 * 2**20  # the server holds a download in memory several times over


def changed(chosen: Mapping[str, Any], preset: Any) -> dict[str, Any]:
    """The options that differ from the preset's."""
    return {name: value for name, value in chosen.items() if value != getattr(preset, name)}


def output_rows(rows: LazyRows, n_rows: int) -> list[dict[str, str]]:
    """The key, shape and dtype of each array in a batch of so many rows. It reads none."""
    empty = rows[:0]
    return [
        {
            "Key": name,
            "Shape": str(list(array.shape if name in empty.shared else (n_rows, *array.shape[1:]))),
            "Type": str(array.dtype) if array.dtype.kind in "biufc" else "text",
        }
        for name, array in flat(empty)
    ]


def download(data: kit.Data, label: str, ds: Dataset, table: str, size: int, options: Mapping[str, Any]) -> None:
    if size > _DOWNLOAD_BYTES:
        st.caption("This is too large for a download. The Python below gives it.")
        return

    def build() -> bytes:
        return export_bytes(plan_export(ds, "npz", table, **options))

    name = f"{Path(data.name).stem}-{table}.npz"
    kit.download_button(label, build, name, "application/zip", help="An npz of these arrays.")


def doubling(chosen: int | None, up_to: int) -> list[int]:
    """1, 2, 4 and so on until `up_to` is passed, and the chosen size among them."""
    return sorted({2**power for power in range((up_to - 1).bit_length() + 1)} | {chosen or 1})
