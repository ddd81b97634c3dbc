"""How do two datasets differ?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from inspector.analysis import comparison_text as text
from inspector.analysis.comparison import compare, overlaid
from inspector.figures import comparison as figures
from inspector.ui import kit
from inspector.ui.parts import second_dataset

ANOTHER, BEFORE = "Another dataset", "Before and after"
LISTED_PAIRS, ROW_PIXELS = 1000, 38


def main() -> None:
    data = kit.current()
    changed = bool(data.view.repairs or data.view.transform or data.view.selection)
    default = BEFORE if changed and kit.recalled(second_dataset.SOURCE) is None else ANOTHER
    with kit.title_row("Compare"):
        look: dict[str, Any] = {"widget": st.segmented_control, "label_visibility": "collapsed"}
        mode = kit.pick("Compare with", "with", [ANOTHER, BEFORE], default, **look)
    if mode == ANOTHER:
        with_another(data)
    elif changed:
        found = kit.cached(data.loaded, compare, data)
        kit.lead(f"Before: {headline(found['a'])}. After: {headline(found['b'])}.")
        show(data.loaded, data, found, ("Before", "After"))
        python = f"{kit.python_lines(data.loaded, name='before')}\ncomparison = inspector.compare(before, ds)"
        kit.snippet(data, python, command=["compare"] if is_one_path(data) else None)
    else:
        kit.empty("Nothing has changed yet.", "Select episodes in the sidebar, or apply a repair on the Checks page.")


def with_another(data: kit.Data) -> None:
    answer, (left, right) = st.container(), st.columns(2)
    with left, kit.card("A: the data in the sidebar"):
        describe(data)
    with right, kit.card("B: a second dataset", help="It gets A's options and repairs, but not A's selection."):
        source, about_b = second_dataset.choose_second(data), st.container(gap="xsmall")
    if source is None:
        answer.markdown("Choose a second dataset to see how the two differ, and which episodes are in both.")
        return
    with st.container():
        other = second_dataset.open_second(data, source)
    if other is None:
        return
    with about_b:
        describe(other)
    found = kit.cached(data, compare, other)
    with answer:
        sharing = f"{text.sharing_sentence(found)} {text.observations_sentence(found)}"
        kit.lead(f"A has {headline(found['a'])}. B has {headline(found['b'])}. {sharing}")
        if found["shared_episodes"] or text.suggests_a_leak(found):
            overlap = "These datasets overlap. If one validates a model trained on the other, its score is too good."
            st.warning(overlap, icon=":material/content_copy:")
    if found["shared_episodes"]:
        shared(found)
    show(data, other, found, ("A", "B"))
    # The command applies one set of flags to both.
    alike = data.view == replace(other.view, sources=data.view.sources)
    command = ["compare"] if alike and is_one_path(data) and is_one_path(other) else None
    kit.snippet(data, "comparison = inspector.compare(ds, other)", command, other)


def is_one_path(data: kit.Data) -> bool:
    return len(data.view.sources) == 1 and len(data.ds.source_paths) <= 1


def describe(data: kit.Data) -> None:
    st.text(data.name)
    size = f"{kit.count(data.ds.n_episodes, 'episode')}, {kit.count(data.ds.n_steps, 'step')}"
    st.caption(f"{size}  \n{second_dataset.load_options_text(data.view.options, data.view.repairs)}")


def show(a: kit.Data, b: kit.Data, found: Mapping[str, Any], names: Sequence[str]) -> None:
    distributions(a, b, found, names)
    left, right = st.columns(2)
    with left, kit.card("In numbers", help="Returns are of complete episodes, without NaN and infinity."):
        table(["Figure", *names], text.figure_rows(found))
    with right, kit.card("End reasons"):
        kit.chart(figures.ends_figure([found["a"]["ends"], found["b"]["ends"]], names), key="ends")
    dimensions(a, b, found, names)
    if rows := text.schema_rows(found):
        with kit.card("Fields that differ", help="The type, and the shape of one step."):
            table(["Field", *names], rows)
    else:
        st.caption("Both have the same fields, shapes and types.")


def headline(summary: Mapping[str, Any]) -> str:
    mean = "" if summary["mean_return"] is None else f" with a mean return of **{kit.number(summary['mean_return'])}**"
    return f"**{kit.count(summary['n_episodes'], 'episode')}**{mean}"


def shared(found: Mapping[str, Any]) -> None:
    with st.expander(f"Episodes in both ({found['n_shared_episodes']:,})"):
        in_a, in_b = zip(*found["shared_episodes"][:LISTED_PAIRS], strict=True)
        kit.table({"Episode in A": in_a, "Episode in B": in_b})
        more = f" These are the first {LISTED_PAIRS:,}." if found["n_shared_episodes"] > LISTED_PAIRS else ""
        st.caption(
            f"Equal at every step in {kit.md(', '.join(found['shared_fields']))}. "
            f"In a small discrete task, short episodes also repeat by chance.{more}"
        )


def distributions(a: kit.Data, b: kit.Data, found: Mapping[str, Any], names: Sequence[str]) -> None:
    left, right = st.columns(2)
    with left, kit.card("Returns", help="Of complete episodes, without NaN and infinity."):
        values = [returns[side.ds.complete] for side in (a, b) if (returns := kit.returns(side)) is not None]
        if len(values) == 2:
            kit.chart(figures.episodes_figure(values, names, "Return"), key="returns")
        else:
            kit.empty("Returns need rewards in both datasets.")
    with right, kit.card("Lengths"):
        kit.chart(figures.episodes_figure([a.ds.lengths, b.ds.lengths], names, "Length in steps"), key="lengths")


def dimensions(a: kit.Data, b: kit.Data, found: Mapping[str, Any], names: Sequence[str]) -> None:
    explanation = (
        "The distance is the largest gap between the two cumulative distributions: "
        "0 if they are alike, 1 if they do not overlap. Beside it are the mean and the standard deviation."
    )
    with kit.card("Dimensions that differ most", help=explanation):
        if not found["dimensions"]:
            kit.empty("No field holds numbers of the same shape in both.")
            return
        places = {row["name"]: (row["field"], row["dimension"]) for row in found["dimensions"]}
        table(["Dimension", "Distance", *names], text.dimension_rows(found), most=5)
        label = kit.pick("Dimension", "dimension", list(places), label_visibility="collapsed")
        edges, *counts = kit.cached(a, overlaid, b, *places[label])
        kit.chart(figures.overlay_figure(edges, counts, names, label, "values"), key="overlay")


def table(header: Sequence[str], rows: Sequence[Sequence[str]], most: int = 13) -> None:
    """Draw a table whose cells wrap. A grid would cut them off in a narrow window, and show 124 as 1."""
    cells = [dict(zip(header, map(kit.md, row), strict=True)) for row in rows]
    st.table(cells, border="horizontal", hide_index=True, height="content" if len(rows) <= most else most * ROW_PIXELS)


main()
