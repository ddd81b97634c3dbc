"""What happened in this episode, at this step?"""

import re

import streamlit as st

from inspector.checks.findings import Report
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.ui import kit
from inspector.ui.parts.episodes import frames
from inspector.ui.parts.episodes.curves import Flag, choose_curves
from inspector.ui.parts.episodes.episode_table import choose_episode
from inspector.ui.parts.episodes.player import jump_to, player
from inspector.ui.session.sources import short_name

ENDINGS = {
    End.TERMINATED: "It **terminated**.",
    End.TRUNCATED: "It was **truncated**.",
    End.OPEN: "It is **open**: the recording stopped inside it.",
    End.UNKNOWN: "Why it ended is **unknown**.",
}
MARKS_PER_FINDING, BUTTONS = 100, 4
ABOUT_CAMERAS = re.compile("video|image|camera", re.IGNORECASE)


def main() -> None:
    data = kit.current()
    with kit.title_row("Episodes"):
        gamma = 1.0 if data.ds.rewards is None else kit.pick_discount()
    answer_slot, report = st.container(gap="xsmall"), kit.known_report(data)
    with st.container(gap="xsmall"):
        controls = st.container(horizontal=True)
        episode = choose_episode(data, gamma, report, controls)
        with controls:
            choice = choose_curves(data.ds, gamma)
    flags = () if report is None else flags_in(report, episode)
    with answer_slot:
        kit.lead(answer(data, episode, gamma))
    with st.container(border=True, gap="xsmall"):
        with st.container(gap="xsmall"):
            flag_buttons(flags)
            missing_cameras(data.ds)
        player(data, episode, choice, flags)
    status_slot = st.container()
    parts = ["observations", *(name for name in ("actions", "rewards") if getattr(data.ds, name) is not None), "end"]
    python = f"ep = ds.episode({episode})\n" + ", ".join(f"ep.{part}" for part in parts)
    discount = [] if gamma == 1 else ["--gamma", str(gamma)]
    python += f"\ninspector.table(ds, 'episodes'{f', gamma={gamma}' if discount else ''})"
    kit.snippet(data, python, ["episodes", *discount])
    with status_slot, kit.guard():
        if report is None and kit.report_or_status(data) is not None:
            st.rerun()  # to mark what the checks found


def answer(data: kit.Data, episode: int, gamma: float) -> str:
    ep, returns = data.ds.episode(episode), kit.returns(data, gamma)
    text = f"**Episode {episode:,}** has **{kit.count(len(ep), 'step')}**"
    if returns is not None:
        text += f" and a {'' if gamma == 1 else 'discounted '}return of **{kit.number(returns[episode])}**"
    text += f". {ENDINGS[ep.end]}"
    if not data.ds.has_start[episode]:
        text += " It may lack its start."
    if ep.origin.episode != episode or len(data.ds.sources) > 1:
        source = kit.md(short_name(ep.origin.source))
        text += f" It comes from episode {ep.origin.episode:,} of {source}, row {ep.origin.row:,}."
    return text


def flags_in(report: Report, episode: int) -> tuple[Flag, ...]:
    flags = []
    for finding in report.findings:
        if finding.severity != "info":
            steps = finding.places[finding.places[:, 0] == episode, 1][:MARKS_PER_FINDING]
            flags += [Flag(step, finding.id, finding.severity == "error") for step in steps.tolist()]
    return tuple(flags)


def flag_buttons(flags: tuple[Flag, ...]) -> None:
    if not flags:
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        for i, flag in enumerate(flags[:BUTTONS]):
            icon = ":red[:material/error:]" if flag.is_error else ":orange[:material/warning:]"
            label, explanation = f"{icon} {flag.finding} at step {flag.step:,}", "Go to this step, the dotted line."
            st.button(label, key=f"flag-{i}", help=explanation, on_click=jump_to, args=(flag.step,))
        kit.link("More in the checks" if len(flags) > BUTTONS else "See the checks", "checks")


def missing_cameras(ds: Dataset) -> None:
    """Say why a camera of the source is not shown, such as a package that its videos need."""
    notes = [f"{name} was left out: {reason}" for name, reason in ds.left_out.items()]
    notes += [note for note in ds.assumptions if "left out" in note and not any(name in note for name in ds.left_out)]
    for note in list(filter(ABOUT_CAMERAS.search, notes))[: frames.MOST_FIELDS]:
        st.info(kit.error_text(note), icon=":material/videocam_off:")
    if hidden := list(frames.cameras(ds))[frames.MOST_FIELDS :]:
        st.caption(f"The first {frames.MOST_FIELDS} cameras are played, and not {kit.md(', '.join(hidden))}.")


main()
