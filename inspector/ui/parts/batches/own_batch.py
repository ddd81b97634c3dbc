"""A batch and mask that the user's own code made, checked against each other."""

from typing import Any

import numpy as np
import streamlit as st

from inspector.batches.masks.audit import Audit, audit_mask
from inspector.batches.masks.own_batch import mask_names, own_batch, read_arrays
from inspector.core.errors import InspectorError, ReadError
from inspector.core.indices import Array, Indices
from inspector.figures.padding import MAX_ROWS, audit_view
from inspector.ui import kit
from inspector.ui.parts.batches.pad_cards import batch_card
from inspector.ui.session.uploads import Uploads

_TITLES = {
    "inverted": "The mask is inverted",
    "holes": "The mask has holes",
    "off-by-one": "The mask is off by one",
    "covers-data": "The mask covers values that are not padding",
    "counts-padding": "The mask counts padding as real",
}
_MEANINGS = {"real step": "real", "padding": "padding"}
_SAVING = """np.savez("batch.npz", observations=observations, actions=actions, mask=mask)
torch.save({"observations": observations, "key_padding_mask": mask}, "batch.pt")"""
_KEPT = "own-batch"


def own_batch_view() -> None:
    answer = st.container()
    file = st.file_uploader("A padded batch with its mask, as npz or pt", key="own-file")
    if file is None:
        st.session_state.pop(_KEPT, None)
        with answer:
            kit.lead("Is the mask that **your code** makes right? Save one batch where your model receives it.")
        st.code(_SAVING, "python")
        st.caption(
            "Arrays are [episodes, steps, …], under any names. You will be told if the mask is inverted, has holes, "
            "is off by one against the data, or covers values that are not padding. None of the file's code is run."
        )
        return
    if st.session_state.get(_KEPT, {}).get("id") != file.file_id:
        arrays = _read(file)
        st.session_state[_KEPT] = {"id": file.file_id, "arrays": arrays, "masks": mask_names(arrays), "audits": {}}
    kept = st.session_state[_KEPT]
    audit = _chosen_audit(kept)
    with answer:
        _verdict(audit)
    rows = _rows_to_draw(audit)
    if len(rows) < len(audit.real):
        st.caption(f"{len(rows)} of the {len(audit.real):,} rows are drawn, those at fault before the others.")
    batch_card(audit_view(audit, rows), "own_")
    used = {audit.batch.mask_name: "the mask"} | dict.fromkeys(audit.batch.fields, "checked against it")
    with kit.card("Arrays in the file"):
        kit.table(
            [
                {"Key": name, "Shape": str(list(a.shape)), "Type": str(a.dtype), "Use": used.get(name, "other shape")}
                for name, a in kept["arrays"].items()
            ]
        )


def _read(file: Any) -> dict[str, Array]:
    uploads = Uploads()  # its folder goes with it
    try:
        with kit.progress("Reading the batch…"):
            return read_arrays(uploads.path(uploads.save([file])))
    except InspectorError as error:
        raise ReadError(uploads.without_folders(str(error))) from error


def _chosen_audit(kept: dict[str, Any]) -> Audit:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Mask", kept["masks"], key=f"own-mask-{kept['id']}", width=240)
        batch = own_batch(kept["arrays"], name)
        meaning = st.segmented_control(
            "To your model, a nonzero entry means",
            list(_MEANINGS),
            default=next(label for label, value in _MEANINGS.items() if value == batch.usual_polarity),
            required=True,
            key=f"own-meaning-{kept['id']}-{name}",
            help="Guessed from the mask: `key_padding_mask` and masks of `-inf` mark padding, most others real steps.",
        )
    if (name, meaning) not in kept["audits"]:
        with kit.progress("Checking the mask…"):
            kept["audits"][name, meaning] = audit_mask(batch, _MEANINGS[meaning])
    return kept["audits"][name, meaning]


def _verdict(audit: Audit) -> None:
    for fault in audit.faults:
        st.error(f"**{_TITLES[fault.id]}.** {kit.md(fault.message)}", icon=":material/error:")
    if not audit.faults:
        share = kit.percent(1 - audit.real.mean())
        st.success(
            f"**The mask agrees with the data.** Padding is {share} of the batch.", icon=":material/check_circle:"
        )
    if audit.batch.time_first:
        st.caption("The mask's first axis is the step, so it is drawn transposed, with an episode in each row.")


def _rows_to_draw(audit: Audit) -> Indices:
    n_faults = np.zeros(len(audit.real), int)
    for fault in audit.faults:
        n_faults += fault.cells.any(axis=1)
    return np.sort(np.argsort(-n_faults, kind="stable")[: MAX_ROWS // 2])
