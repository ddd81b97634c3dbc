"""One finding on the Checks page: what it says, its evidence, and its repair."""

from dataclasses import replace
from typing import Any

import plotly.graph_objects as go
import streamlit as st

import inspector
from inspector.checks.findings import Finding, Severity
from inspector.checks.registry import CHECKS
from inspector.checks.repairs import Change, change
from inspector.core.dataset import Dataset
from inspector.figures.evidence import evidence_figure
from inspector.ui import kit

BADGES = {
    Severity.ERROR: ":red-badge[:material/error: Error]",
    Severity.WARNING: ":orange-badge[:material/warning: Warning]",
}


def finding_card(data: kit.Data, finding: Finding) -> None:
    with st.container(border=True, gap="xsmall"):
        st.markdown(f"{BADGES[finding.severity]} **{finding.title}** {_tags(finding)}", help=_how(finding))
        _body(data, finding)


def note(data: kit.Data, finding: Finding) -> None:
    label = f"**{finding.title}.** {kit.message(finding.message)}"
    opened = st.expander(label, icon=":material/info:", key=f"note.{finding.id}", on_change="rerun")
    if opened.open:
        with opened:
            st.markdown(_tags(finding), help=_how(finding))
            _body(data, finding)


def applied_repairs(data: kit.Data) -> None:
    """Show each applied repair with what it changed, oldest first."""
    steps, after = [], data.repaired
    while after.parent is not None and after.view.repairs:
        steps.append((after.view.repairs[-1], kit.cached(after.parent, change, after)))
        after = after.parent
    for name, changed in reversed(steps):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            summary = kit.md(changed).replace("\\-\\>", "→")
            st.markdown(f":green[:material/build:] Repaired `{name}`: {summary}", width="stretch")
            st.button("Undo", f"undo.{name}", icon=":material/undo:", on_click=kit.undo_repair, args=(name,))


def _tags(finding: Finding) -> str:
    return f"`{finding.id}` :gray-badge[{'proven' if finding.proven else 'inferred'}]"


def _how(finding: Finding) -> str:
    return f"**How it is found.** {kit.message(CHECKS[finding.id].method)}"


def _body(data: kit.Data, finding: Finding) -> None:
    words, picture = st.columns([2, 3], gap="medium")
    with words, kit.guard():
        if finding.severity != Severity.INFO:
            st.markdown(kit.message(finding.message))
        st.caption(f"**Why it matters.** {kit.message(finding.harm)}\n\n**What to do.** {kit.message(finding.remedy)}")
        if finding.repair:
            _repair(data, finding)
    with picture, kit.guard():
        _evidence(data, finding)


def _evidence(data: kit.Data, finding: Finding) -> None:
    chart, place = st.container(), 0
    if n_places := len(finding.places):
        with st.container(horizontal=True, vertical_alignment="center"):
            if n_places > 1:
                look: dict[str, Any] = {"label_visibility": "collapsed", "width": 130}
                st.markdown(":small[Place]", width="content")
                place = kit.pick_int(f"Place of {finding.id}", f"place.{finding.id}", 1, n_places, 1, **look) - 1
                st.markdown(f":small[of {n_places:,}]", width="content")
            episode, step = finding.places[place].tolist()
            kit.link(f"Open episode {episode:,} at step {step:,}", "episodes", episode=episode, step=step)
    with chart:
        kit.chart(_figure(data, finding, place), f"evidence.{finding.id}")


def _figure(data: kit.Data, finding: Finding, place: int) -> go.Figure:
    # Only the one place is passed on, since all of them would make the cache's key as large as the data.
    return kit.cached(data, evidence_figure, replace(finding, places=finding.places[place : place + 1]))


def _repair(data: kit.Data, finding: Finding) -> None:
    whole = data.repaired
    st.caption(f"**Repair.** {kit.message(CHECKS[finding.id].repair)}")
    if finding.caution:
        st.warning(kit.message(finding.caution), icon=":material/warning:")
    if finding.id in data.view.repairs:
        st.caption("It is applied already. What is left showed only afterwards, or only in this selection.")
        return
    if whole.is_small or kit.pick_flag("Preview", f"preview.{finding.id}", help="This reads the dataset again."):
        _preview(kit.cached(whole, _would_change, finding.id), bool(data.view.selection))
    explanation = "It holds on every page until you undo it. The source is never changed."
    look: dict[str, Any] = {
        "icon": ":material/build:",
        "help": explanation,
        "type": "secondary" if finding.severity == "info" or finding.caution else "primary",
    }
    st.button("Apply repair", f"apply.{finding.id}", on_click=kit.apply_repair, args=(finding.id,), **look)


def _would_change(ds: Dataset, name: str) -> Change:
    return change(ds, inspector.repair(ds, name))


def _preview(changed: Change, selected: bool) -> None:
    if changed.before == changed.after:
        st.caption("Episodes, steps and returns stay as they are.")
        return
    labels = {"n_episodes": "Episodes", "n_steps": "Steps", "mean_return": "Mean return"}
    before, after = changed.to_dict().values()
    if before["n_episodes"] == after["n_episodes"]:
        ends = {"n_terminated": "Terminated", "n_final_observations": "Final observations"}
        labels |= {key: label for key, label in ends.items() if before[key] != after[key]}
    lines = [f"| {'Before the selection' if selected else ''} | Now | Repaired |", "|:--|--:|--:|"]
    for key, label in labels.items():
        old, new = kit.number(before[key]), kit.number(after[key])
        lines.append(f"| {label} | {old} | {new if new == old else f'**{new}**'} |")
    st.markdown("\n".join(lines))
