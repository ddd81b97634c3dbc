"""Does my own pipeline feed the model what I think it does?"""

import shlex

import numpy as np
import streamlit as st

from inspector.batches.audit.report import CHECKS, BatchReport
from inspector.core.dataset import Dataset
from inspector.figures.own_batch import MOST_KEYS, first_fault, row_figure
from inspector.ui import kit
from inspector.ui.parts.batches.own_batch import OWN, OwnBatch, keys_card, pick_batch, uploader
from inspector.ui.session.state import choose_source
from inspector.ui.settings import BATCH_SAMPLE

LABELS = {"fields": "Keys"}
SAVING = (
    'torch.save(next(iter(loader)), "batch.pt")\n# or, without a file: inspector.show(ds, batch=next(iter(loader)))'
)
LOOKS = {
    "error": (st.error, ":material/error:"),
    "warning": (st.warning, ":material/warning:"),
    "info": (st.info, ":material/info:"),
}


def main() -> None:
    data = kit.current()
    choice, batch = pick_batch(data, kit.title_row("Your batch"))
    if batch is None:
        kit.lead(
            "Does **your own pipeline** feed the model what you think it does? Save one batch as the model gets it."
        )
        st.code(SAVING, "python")
        uploader()
        st.caption("Each cell is looked up in the open dataset, whatever its scaling. None of the file's code is run.")
        return
    if choice != OWN and data.view.sources != (BATCH_SAMPLE,):
        kit.empty("This example was drawn from the LunarLander sample, and other data is open.")
        st.button("Open the LunarLander sample", type="primary", on_click=choose_source, args=(BATCH_SAMPLE, False))
        return
    answer, report = st.container(), None
    left, right = st.columns([3, 2])
    with right, kit.card("Another batch" if choice == OWN else "Your own batch"), kit.guard():
        is_alone = kit.pick_flag("Check without the dataset", "alone", help="Only masks and padding, as for tokens.")
        uploader()
    with answer, kit.guard():
        report = batch.report(None if is_alone else data.ds)
        verdict(report, data.ds)
        if report.traces:
            row_card(report, data.ds)
        coverage_card(report)
    with left:
        keys_card(batch, report)
    snippet(data, batch, is_alone)


def verdict(report: BatchReport, ds: Dataset) -> None:
    alarms, _, rest = report.verdict.partition(". ")
    colour = "red" if not report.ok else "orange" if report.count("warning") else "green" if report.found else "gray"
    kit.lead(f":{colour}[**{alarms.rstrip('.')}.**] {kit.message(rest)}")
    st.markdown(kit.message(report.description))
    for finding in report.findings:
        show, icon = LOOKS[finding.severity]
        show(f"**{finding.title}.** {kit.message(finding.message, LABELS)}", icon=icon)
        if finding.severity != "info" and len(finding.places):
            step_link(report, ds, finding.key, *finding.places[0])


def step_link(report: BatchReport, ds: Dataset, key: str, row: int, position: int) -> None:
    """Link to the step behind a cell or, for padding, behind the nearest cell that has one."""
    steps = report.steps.get(key, next(iter(report.steps.values()), np.full((row + 1, 1, 2), -1)))[row]
    if len(known := np.flatnonzero(steps[:, 0] >= 0)):
        episode, step = steps[known[np.abs(known - position).argmin()]].tolist()
        step = min(step, int(ds.lengths[episode]) - 1)  # a final observation is shown with the last step
        kit.link(f"Open episode {episode:,} at step {step:,}", "episodes", episode=episode, step=step)


def row_card(report: BatchReport, ds: Dataset) -> None:
    about = "Under each key are the dataset's values for the same steps, on the key's scale. Hatched cells are padding."
    usual, first_row, first_position = first_fault(report.traces, report.findings)
    with kit.card("One row beside the dataset", about):
        figure, names = st.container(), list(report.traces)
        n_rows, width = np.max([trace.differs.shape for trace in report.traces.values()], axis=0)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            row = kit.pick_int("Row", "row", 0, n_rows - 1, first_row, width=130)
            position = kit.pick_int("Position", "position", 0, width - 1, first_position, width=130) if width > 1 else 0
            if len(names) > MOST_KEYS:
                names = kit.pick_many("Keys to draw", "draw", names, usual, max_selections=MOST_KEYS)
            step_link(report, ds, next(iter(report.traces)), row, position)
        if names:
            with figure:
                kit.chart(row_figure({name: report.traces[name] for name in names}, row, position), "row-chart")


def coverage_card(report: BatchReport) -> None:
    failed = {finding.id: str(finding.severity) for finding in reversed(report.findings)}
    results = {name: failed.get(name, "passed") for name in report.checked}
    results |= {name: f"not checked: {why}" for name, why in report.skipped.items() if name not in report.shapes}
    with st.expander("What was verified, and what could not be", icon=":material/fact_check:"):
        rows = [
            {"Looked for": CHECKS[name][0] if name in CHECKS else name, "Result": text}
            for name, text in results.items()
        ]
        kit.table(rows, most=len(rows))


def snippet(data: kit.Data, batch: OwnBatch, is_alone: bool) -> None:
    fields = kit.keywords({"fields": batch.fields} if batch.fields else {})
    call = f"report = inspector.check_batch({batch.name!r}{', ds' * (not is_alone)}{fields})"
    sources = [] if is_alone else kit.source_arguments(data)
    with st.expander("Same in Python" + " and on the command line" * (sources is not None), icon=":material/code:"):
        st.code(
            f"import inspector\n\n{kit.python_lines(data)}\n{call}\nassert report.ok, report", "python", wrap_lines=True
        )
        if sources is not None:
            roles = [part for key, role in batch.roles.items() for part in ("--role", f"{role}={key}")]
            st.code(
                shlex.join(["rl-inspect", "check-batch", f"./{batch.name}", *sources, *roles]), "bash", wrap_lines=True
            )


main()
