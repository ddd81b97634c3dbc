"""Widgets whose value is in the URL. One that does not fit the data falls back, with a note."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from inspector.core.dataset import Dataset
from inspector.ui.kit.text import md
from inspector.ui.session.state import session

T = TypeVar("T")


def bound(widget: Callable[..., Any], label: str, key: str, *args: Any, **settings: Any) -> Any:
    """Draw a widget that Streamlit itself keeps in the URL.

    Streamlit leaves a default out of the URL, and shares a key among pages. So this suits a widget whose default never
    changes and whose key no `pick` function uses. Those are for the rest.
    """
    linked = st.query_params.get(key)
    value = widget(label, *args, key=key, bind="query-params", **settings)
    if linked and key not in st.query_params and linked != _written(value):
        _say_misfit(label, linked, value)
    return value


def pick(
    label: str,
    key: str,
    options: Sequence[str],
    default: str | None = None,
    widget: Callable[..., Any] = st.selectbox,
    **settings: Any,
) -> str:
    def parse(text: str) -> str:
        return options[options.index(text)]

    value = sync_widget(key, parse, options[0] if default is None else default, label)
    if widget.__name__ in ("segmented_control", "pills"):
        settings.setdefault("required", True)
    widget(label, options, key=key, **settings)
    return value


def pick_many(label: str, key: str, options: Sequence[str], default: Sequence[str], **settings: Any) -> list[str]:
    def parse(text: str) -> list[str]:
        names = json.loads(text)
        if not isinstance(names, list) or len(names) > (settings.get("max_selections") or len(options)):
            raise ValueError(text)
        return list(dict.fromkeys(options[options.index(name)] for name in names))

    value = sync_widget(key, parse, list(default), label)
    st.multiselect(label, options, key=key, **settings)
    return value


def pick_int(label: str, key: str, low: int, high: int, default: int, slider: bool = False, **settings: Any) -> int:
    low, high = int(low), int(high)
    value = sync_widget(key, lambda text: _within(int(text), low, high), min(max(int(default), low), high), label)
    if not slider:
        st.number_input(label, low, high, key=key, **settings)
    elif low < high:
        st.slider(label, low, high, key=key, **settings)
    else:  # a slider needs two values
        settings["disabled"] = True
        st.slider(label, low, low + 1, key=key, **settings)
    return value


def pick_flag(label: str, key: str, **settings: Any) -> bool:
    value = sync_widget(key, lambda text: bool(("false", "true").index(text.lower())), False, label)
    st.toggle(label, key=key, **settings)
    return value


def pick_text(label: str, key: str, default: str = "", **settings: Any) -> str:
    text = sync_widget(key, str, default, label)
    st.text_input(label, key=key, **settings)
    return text


def pick_number(label: str, key: str, default: float | None = None, **settings: Any) -> float | None:
    """Pick a number as text, so that it can be left empty, or be nan or -inf."""
    text = pick_text(label, key, "" if default is None else f"{default:g}", **settings).strip()
    try:
        number = float(text.replace("−", "-")) if text else default
    except ValueError:
        st.toast(f"{label}: {md(text[:60])} is not a number, and is not used.", icon=":material/info:")
        return default
    return int(number) if number is not None and float(number).is_integer() and abs(number) < 2**53 else number


def pick_discount() -> float:
    """Pick the discount, in a horizontal container: the label stands beside the field."""
    value = sync_widget("gamma", lambda text: _within(float(text), 0.0, 1.0), 1.0, "Discount")
    explanation = "γ: the reward of step t counts γ^t times in the return. 1 gives the plain sum."
    st.markdown(":small[Discount]", help=explanation, width="content")
    st.number_input("Discount", 0.0, 1.0, key="gamma", step=0.01, format="%g", width=130, label_visibility="collapsed")
    return value


def pick_episode(ds: Dataset, default: int = 0, **settings: Any) -> int:
    before = session().shown.get("episode")
    if st.session_state.get("episode", before) != before:
        forget("step")
    explanation = f"Its position among the selected episodes, from 0 to {ds.n_episodes - 1:,}."
    return pick_int("Episode", "episode", 0, ds.n_episodes - 1, default, **{"help": explanation, **settings})


def pick_step(length: int, default: int, explanation: str) -> int:
    """Pick a step with a slider, or by typing it into the field beside the slider."""

    def take_typed() -> None:
        st.session_state["step"] = st.session_state["typed-step"] or 0

    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        step = st.session_state["typed-step"] = pick_int("Step", "step", 0, length - 1, default, True, help=explanation)
        st.number_input("Go to step", 0, length - 1, key="typed-step", on_change=take_typed, width=130)
    return step


def sync_widget(key: str, parse: Callable[[str], T], default: T, label: str) -> T:
    """Set the widget `key` from the user's change, else the URL, else the last choice on this page.

    `parse` raises ValueError for text that does not fit.
    """
    state = session()
    changed = key in st.session_state and st.session_state[key] != state.shown.get(key)
    linked = st.query_params.get(key)
    text = _written(st.session_state[key]) if changed else linked or state.picked.get((state.page, key))
    value = default
    if text is not None:
        try:
            value = parse(text)
            remember(key, text)
        except (ValueError, RecursionError):
            forget(key)
            if text == linked:
                _say_misfit(label, text, default)
    st.session_state[key] = state.shown[key] = value
    return value


def remember(key: str, value: object) -> None:
    """Choose a picker's value, before it is drawn."""
    text = session().picked[session().page, key] = _written(value)
    if st.query_params.get(key) != text:
        st.query_params[key] = text


def recalled(key: str, page: str | None = None) -> str | None:
    """Give what the URL holds for this key, or else what was remembered for it on this page or the one named."""
    return st.query_params.get(key) or session().picked.get((page or session().page, key))


def forget(key: str) -> None:
    session().picked.pop((session().page, key), None)
    st.query_params.pop(key, None)


def _say_misfit(label: str, linked: str, shown: object) -> None:
    st.toast(f"{label} {md(linked[:60])} does not fit this data. Showing {md(shown)}.", icon=":material/info:")


def _written(value: object) -> str:
    return json.dumps(value) if isinstance(value, list | dict | bool) else str(value)


def _within(value: Any, low: float, high: float) -> Any:
    if not low <= value <= high:
        raise ValueError(value)
    return value
