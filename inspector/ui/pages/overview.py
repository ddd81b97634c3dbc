"""What is in here, is it healthy, and how are lengths and returns distributed?"""

import numpy as np
import streamlit as st

from inspector.analysis.groups import group_episodes
from inspector.analysis.summary import repair_text, statistics
from inspector.analysis.transform_options import REWARD_OPTIONS
from inspector.checks.contradictions import contradiction
from inspector.core.dataset import Dataset
from inspector.core.display import field_rows
from inspector.core.indices import Array
from inspector.figures import overview
from inspector.ui import kit
from inspector.ui.parts import label_groups
from inspector.ui.parts import overview_charts as charts
from inspector.ui.session.state import change_view

INCOMPLETE = "An episode is incomplete if the recording stopped inside it, or if it may lack its start."
ENDS = (
    "**terminated**: the task itself ended. **truncated**: a time limit cut it. "
    "**open**: the recording stopped. **unknown**: it ended, and the file does not say why."
)
TERMS = {
    "Steps": "A step is one observation, with the action and the reward that followed it where they are stored.",
    "Mean return": "An episode's return is the discounted sum of its rewards.",
}
ENDS_HEIGHT, LISTED_FIELDS = 180, 5


def main() -> None:
    data = kit.current()
    ds = data.ds
    with kit.title_row("Overview"):
        gamma, with_incomplete = options(ds)
        kit.report_button(data)
    contradiction_note(data, gamma, with_incomplete)
    returns = kit.returns(data, gamma)
    # Not `summarize`, which would compute again the returns that the charts need anyway.
    counted = ds.lengths if returns is None else returns[ds.complete | with_incomplete]
    summary = statistics(counted, "length" if returns is None else "return")
    with st.container(gap="xsmall"):
        kit.lead(answer(data, with_incomplete, counted))
        verdict_slot = st.container(horizontal=True, vertical_alignment="center")
    kit.metrics({label: (text, TERMS.get(label)) for label, text in overview.headline_numbers(ds, summary).items()})
    with st.container(gap="xsmall"):
        if ds.assumptions:
            kit.guesses(ds.assumptions)
            kit.link("Correct on the Source page", "source")
    with st.container(gap="xsmall"):
        by = label_groups.pick_label(ds)
        if by is not None:
            label_groups.groups_card(ds, kit.cached(data, group_episodes, by, gamma, with_incomplete), with_incomplete)
    with st.container():
        distributions(data, returns, charts.Colouring(by, with_incomplete), gamma)
    details(data)
    snippet(data, gamma, with_incomplete, by)
    with verdict_slot, kit.guard():
        verdict(data)


def options(ds: Dataset) -> tuple[float, bool]:
    if ds.rewards is None:
        return 1.0, False
    explanation = f"{INCOMPLETE} Its return is too small, so the statistics leave it out."
    with_incomplete = not ds.complete.all() and kit.bound(st.toggle, "Count incomplete", "incomplete", help=explanation)
    return kit.pick_discount(), with_incomplete


def contradiction_note(data: kit.Data, gamma: float, with_incomplete: bool) -> None:
    if (found := kit.cached(data, contradiction)) is None:
        return
    after = repair_text(found.summary(gamma, with_incomplete), f"repairing {' and '.join(found.repairs)}")
    with st.container(gap="xsmall"):
        st.error(f"**The figures below are wrong.** {kit.md(found.message)} {kit.md(after)}", icon=":material/error:")
        if found.repairs:
            repairs = tuple(dict.fromkeys([*data.view.repairs, *found.repairs]))
            st.button("Repair", icon=":material/build:", on_click=change_view, kwargs={"repairs": repairs})


def answer(data: kit.Data, with_incomplete: bool, counted: Array) -> str:
    ds, name = data.ds, kit.md(data.name)
    text = f"Selected from {name}:" if data.view.selection else f"{name} holds"
    text += f" **{kit.count(ds.n_episodes, 'episode')}** of {overview.lengths_text(ds)}."
    if ds.rewards is None:
        text += " It has no rewards, and so no returns."
    elif data.view.transform.keys() & REWARD_OPTIONS:
        text += " Its rewards are transformed."
    if n := int((~ds.complete).sum()):
        left_out = "" if ds.rewards is None or with_incomplete else ", and left out of the return figures"
        text += f" {n:,} {'is' if n == 1 else 'are'} incomplete{left_out}."
    if n := int((~np.isfinite(counted)).sum()):
        text += f" :red[{n:,} {'has a return that is' if n == 1 else 'have returns that are'} not finite]"
        text += f", so the return figures are of the other {len(counted) - n:,}." if n < len(counted) else "."
    return text


def verdict(data: kit.Data) -> None:
    if (report := kit.report_or_status(data)) is None:
        return
    color, icon = "green", "check_circle"
    if report.count("error") or report.count("warning"):
        color, icon = ("red", "error") if report.count("error") else ("orange", "warning")
    found, _, coverage = report.verdict.partition(". ")
    st.markdown(f":{color}-badge[:material/{icon}: {kit.md(found)}] &nbsp;{kit.md(coverage)}", width="content")
    kit.link("See the checks", "checks")


def distributions(data: kit.Data, returns: Array | None, colouring: charts.Colouring, gamma: float) -> None:
    if returns is None:
        charts.histogram(data, "length", data.ds.lengths, colouring)
        return
    left, right = st.columns(2)
    with left:
        charts.histogram(data, "length", data.ds.lengths, colouring)
    with right:
        charts.histogram(data, "return", returns, colouring, gamma)
    for column, against in zip(st.columns(2), ("length", "order"), strict=True):
        with column:
            charts.scatter(data, against, returns, colouring, gamma)


def details(data: kit.Data) -> None:
    left, right = st.columns(2)
    with left, kit.card("How episodes end", ENDS):
        kit.chart(kit.cached(data, overview.ends_figure, ENDS_HEIGHT), "ends")
    with right, kit.card("Fields", "The shape is that of one step."):
        kit.table(
            [
                dict(zip(("Field", "Shape", "Type"), row, strict=True))
                for row in field_rows(data.ds.named_columns(extras=True))
            ],
            LISTED_FIELDS,
        )


def snippet(data: kit.Data, gamma: float, with_incomplete: bool, by: str | None) -> None:
    chosen = {"gamma": None if gamma == 1 else gamma, "include_incomplete": with_incomplete or None, "by": by}
    options = {name: value for name, value in chosen.items() if value is not None}
    kit.snippet(data, f"inspector.summarize(ds{kit.keywords(options)})", ["summary", *(kit.flags(options) or ())])


main()
