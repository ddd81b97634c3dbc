"""The sidebar's selection of episodes. Its widgets mirror the view, which a brushed histogram or a link also sets."""

from typing import Any

import numpy as np
import streamlit as st

from inspector.analysis.conditions import equality_text
from inspector.analysis.labels import label_columns, label_values, main_labels, plain_values
from inspector.analysis.selection_options import ANY_FINDING, SELECTION_OPTIONS, SelectionOption
from inspector.analysis.source_names import short_names
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.ui import kit
from inspector.ui.session.state import change_view, session
from inspector.ui.session.view import typed_value
from inspector.ui.shell.sidebar import heading

_OPTIONS = {option.name: option for option in SELECTION_OPTIONS}
_NEED_REWARDS = {"min_return", "max_return", "top_k", "top_fraction", "return_gamma"}
# Rows of the expander. Whatever is named nowhere here is drawn at its end.
_RARE_ROWS = (
    ("top_k", "top_fraction"),
    ("first", "sample"),
    ("split", "validation_fraction"),
    ("seed", "return_gamma"),
)
_COMMON_ROWS = (("where",), ("min_return", "max_return"), ("min_length", "max_length"), ("end",))
LABELS = {option.name: option.label for option in SELECTION_OPTIONS} | {
    "min_return": "Return from",
    "max_return": "Return to",
    "min_length": "Length from",
    "max_length": "Length to",
    "return_gamma": "Return discount",
}
_SELF_EVIDENT = {"min_return", "max_return", "min_length", "max_length"}
_LISTED_SOURCES = 500
_LISTED_TEXTS, _LISTED_NUMBERS = 200, 12  # a label with more values is an id or a measurement, whose condition is typed
_LISTED_LETTERS = 500  # the list goes to the browser in every run, and a prompt may fill pages
_WHERE_HELP = (
    "Choose a label's value, or type a condition such as `max(force)>=10` or `task!=lift`. A label is an extra's value "
    "on the episode's last step. Several values of one label keep any of them."
)


def selection_section(data: kit.Data) -> None:
    selection, total = session().view.selection, data.transformed.ds.n_episodes
    heading("Selection", "Which episodes every page shows and exports. The Overview's histograms can set it too.")
    if selection:
        with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
            st.markdown(f":primary[**{data.ds.n_episodes:,}** of {kit.count(total, 'episode')}]")
            st.button("Clear", type="tertiary", icon=":material/close:", on_click=change_view, kwargs={"selection": {}})
    else:
        st.caption(f"All {total:,} episodes" if total > 1 else kit.count(total, "episode"))
    _rows(_COMMON_ROWS, data.transformed)
    if (gamma := selection.get("return_gamma", 1)) != 1:  # a drag sets it, out of sight
        st.caption(f"Returns are selected at a discount of {gamma:g}. Change it under *More ways to select*.")
    placed = {name for row in _COMMON_ROWS + _RARE_ROWS for name in row}
    rare_rows = (*_RARE_ROWS, *((name,) for name in _OPTIONS if name not in placed))
    n_set = sum(name in selection for row in rare_rows for name in row)
    with st.expander(f"More ways to select ({n_set} set)" if n_set else "More ways to select", key="rare-selection"):
        _rows(rare_rows, data.transformed)


def _rows(rows: tuple[tuple[str, ...], ...], data: kit.Data) -> None:
    for row in rows:
        names = [name for name in row if name in session().view.selection or _applies(name, data)]
        for name, column in zip(names, st.columns(len(names), gap="xsmall") if names else [], strict=True):
            with column:
                _widget(_OPTIONS[name], data)


def _applies(name: str, data: kit.Data) -> bool:
    if name == "where":
        return bool(label_columns(data.ds))
    if name == "from_source":
        return len(data.ds.sources) > 1
    return data.ds.rewards is not None or name not in _NEED_REWARDS


def _widget(option: SelectionOption, data: kit.Data) -> None:
    key, value = f"select-{option.name}", session().view.selection.get(option.name, option.default)
    label = LABELS[option.name]
    common: dict[str, Any] = {
        "key": key,
        "help": None if option.name in _SELF_EVIDENT else _WHERE_HELP if option.name == "where" else option.help,
        "on_change": lambda: kit.set_selection(**{option.name: st.session_state[key]}),
    }
    shown = value or [] if option.many else value
    if not (option.many or option.choices or option.kind is bool):
        shown = "" if value is None else str(value).removesuffix(".0")
    if st.session_state.get(key, ...) != shown:  # setting it in every run would erase what is being typed
        st.session_state[key] = shown
    if option.name == "end":
        ends = [str(end) for end in End if end in (value or ()) or data.ds.ended(end).any()]
        st.pills(label, ends, selection_mode="multi", **common)
    elif option.many:
        choices = list(dict.fromkeys([*(value or ()), *_choices(option, data)]))
        st.multiselect(
            label, choices, placeholder="Any", accept_new_options=True, select_all=False, wrap=True, **common
        )
    elif option.kind is bool:
        words = {True: "Complete only", False: "Incomplete only"}
        st.selectbox(label, list(words), None, format_func=words.__getitem__, placeholder="Any", **common)
    elif option.choices:
        st.selectbox(label, option.choices, None, placeholder="None", **common)
    else:  # text for numbers too: in so narrow a field, a number input's buttons cover the digits
        common["on_change"] = lambda: _set_from_text(option, label, st.session_state[key].strip())
        st.text_input(label, placeholder="0-9,15" if option.kind is str else "Any", **common)


def _set_from_text(option: SelectionOption, label: str, text: str) -> None:
    try:
        kit.set_selection(**{option.name: typed_value(option, text) if text else None})
    except ValueError:
        wanted = "a whole number, such as 1200" if option.kind is int else "a number, such as 0.5"
        session().notes.append(f"{label} takes {wanted}, not {kit.md(text)}.")


def _choices(option: SelectionOption, data: kit.Data) -> list[str]:
    if option.name == "where":
        return kit.cached(data, _label_conditions)
    if option.name == "from_source":
        return short_names(data.ds.sources)[:_LISTED_SOURCES]
    report = kit.known_report(data)
    return [ANY_FINDING, *(finding.id for finding in report.findings)] if report is not None else [ANY_FINDING]


def _label_conditions(ds: Dataset) -> list[str]:
    """Write a condition for each value of the labels that have few."""
    conditions = []
    for label in main_labels(ds):
        values = label_values(ds, label)
        is_text = values.dtype == object
        distinct = np.array(sorted(set(values)), object) if is_text else np.unique(values)
        is_measurement = distinct.dtype.kind == "f" and (distinct != np.round(distinct))[~np.isnan(distinct)].any()
        if len(distinct) <= (_LISTED_TEXTS if is_text else _LISTED_NUMBERS) and not is_measurement:
            conditions += [equality_text(label, "nan" if value is None else value) for value in plain_values(distinct)]
    return [condition for condition in conditions if len(condition) <= _LISTED_LETTERS]
