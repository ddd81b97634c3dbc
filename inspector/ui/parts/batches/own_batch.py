"""Where the Your batch page gets its batch, and what the user says about its keys. Both outlast a change of page."""

from dataclasses import dataclass, field
from typing import Any

import streamlit as st

import inspector
from inspector.batches.audit.inputs import FIELD_NAMES, read_batches
from inspector.batches.audit.report import BatchReport
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, ReadError
from inspector.ui import kit
from inspector.ui.session.uploads import Uploads
from inspector.ui.settings import BATCH_SAMPLE, SAMPLE_FOLDER, SETTINGS

OWN, EXAMPLES = "Your own", {"Broken example": "broken.npz", "Right example": "right.npz"}
_KEPT, _AUTOMATIC = "own-batches", "by its name and values"


@dataclass
class OwnBatch:
    name: str
    batches: list[dict[str, Any]]
    roles: dict[str, str] = field(default_factory=dict)  # key -> what the user says that it is
    _last: tuple[Any, Any, BatchReport] | None = None

    @property
    def fields(self) -> dict[str, list[str]]:
        return {role: [key for key in self.roles if self.roles[key] == role] for role in self.roles.values()}

    def report(self, ds: Dataset | None) -> BatchReport:
        if self._last is None or self._last[0] is not ds or self._last[1] != self.fields:
            with kit.progress("Looking for the batch in the dataset…"):
                self._last = ds, self.fields, inspector.check_batch(self.batches, ds, self.fields)
        return self._last[2]


def pick_batch(data: kit.Data, place: Any) -> tuple[str, OwnBatch | None]:
    """Draw the choice among the examples and the user's own in `place`. Gives the choice, and its batch."""
    kept: dict[str, OwnBatch] = st.session_state.setdefault(_KEPT, {})
    if (shown := st.query_params.pop("batch", None)) in SETTINGS.batches:  # from inspector.show
        kept[OWN] = OwnBatch("batch.pt", SETTINGS.batches[shown])
    usual = next(iter(EXAMPLES)) if OWN not in kept and data.view.sources == (BATCH_SAMPLE,) else OWN
    with place:
        choice = kit.pick("Batch", "of", [OWN, *EXAMPLES], usual, st.segmented_control, label_visibility="collapsed")
    if choice in EXAMPLES and choice not in kept:
        kept[choice] = OwnBatch(
            f"sample_datasets/batches/{EXAMPLES[choice]}", read_batches(SAMPLE_FOLDER / "batches" / EXAMPLES[choice])
        )
    return choice, kept.get(choice)


def uploader() -> None:
    """Read a new upload at once, and keep its arrays: Streamlit forgets the file when the page is left."""
    number = st.session_state.get("own-uploads", 0)
    if file := st.file_uploader("One batch, as npz, pt or safetensors", key=f"own-file-{number}"):
        uploads = Uploads()  # its folder goes with it
        try:
            st.session_state[_KEPT][OWN] = OwnBatch(file.name, read_batches(uploads.path(uploads.save([file]))))
        except InspectorError as error:
            raise ReadError(uploads.without_folders(str(error))) from error
        st.session_state["own-uploads"] = number + 1
        kit.remember("of", OWN)
        for key in ("row", "position", "draw"):
            kit.forget(key)
        st.rerun()


def keys_card(batch: OwnBatch, report: BatchReport | None) -> None:
    """Show each key's role, and let the user change it. `report` is None if the batch could not be checked."""
    arrays = batch.batches[0]
    with kit.card("Keys", "A key's role comes from its name, or else from its values. Here you can overrule that."):
        rows = []
        for name, array in arrays.items():
            trace, reason = (report.traces.get(name), report.skipped.get(name)) if report else (None, None)
            read_as = f"not verified: {reason}" if reason else trace.role.replace("_", " ") if trace else ""
            rows.append({"Key": name, "Shape": "" if array is None else str(list(array.shape)), "Read as": read_as})
        kit.table(rows)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            key = st.selectbox("Key", [name for name in arrays if arrays[name] is not None], key="own-key", width=220)

            def assign() -> None:
                batch.roles = {
                    k: v for k, v in (batch.roles | {key: st.session_state["own-role"]}).items() if v != _AUTOMATIC
                }

            st.session_state["own-role"] = batch.roles.get(key, _AUTOMATIC)
            st.selectbox("Read it as", [_AUTOMATIC, *FIELD_NAMES], key="own-role", on_change=assign, width=220)
