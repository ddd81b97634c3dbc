"""The sidebar's transform. Its widgets mirror the view, which a link also sets."""

from typing import Any

import streamlit as st

from inspector.analysis.transform_options import DEFAULTS, given_transform, option_texts, parse_option
from inspector.core.errors import OptionError
from inspector.ui import kit
from inspector.ui.session.state import change_view, session

LABELS = {
    "reward_scale": "Reward scale",
    "reward_shift": "Reward shift",
    "reward_weights": "Reward weights",
    "drop": "Drop fields",
    "rename": "Rename fields",
}
_HELP = {
    "reward_weights": "The reward becomes a weighted sum of fields, before it is scaled and shifted. Type each as "
    "NAME=X, such as `reward=1` and `cost=-0.5`.",
    "drop": "No page shows these fields, and no export holds them.",
    "rename": "Type each as OLD=NEW, such as `infos.is_success=success`.",
}
_PLACEHOLDERS = {"reward_weights": "NAME=X", "drop": "None", "rename": "OLD=NEW"}


def transform_section(data: kit.Data) -> None:
    transform, ds = session().view.transform, data.repaired.ds
    title = f"Transform ({len(transform)} set)" if transform else "Transform"
    # The title changes with the count, so the key keeps the section open.
    with st.expander(title, key="transform", icon=":material/tune:"):
        if ds.rewards is not None or transform.keys() & {"reward_weights", "reward_scale", "reward_shift"}:
            for name, column in zip(("reward_scale", "reward_shift"), st.columns(2, gap="xsmall"), strict=True):
                with column:
                    st.text_input(LABELS[name], placeholder=str(DEFAULTS[name]), **_bound(name))
        for name, placeholder in _PLACEHOLDERS.items():
            offered = list(ds.named_columns(extras=True)) if name == "drop" else []
            choices = list(dict.fromkeys([*_texts(name), *offered]))
            settings = {"placeholder": placeholder, "help": _HELP[name], **_bound(name)}
            st.multiselect(LABELS[name], choices, accept_new_options=True, select_all=False, wrap=True, **settings)
        st.caption("The selection below sees the result.")
        if transform:
            look: dict[str, Any] = {"type": "tertiary", "icon": ":material/undo:"}
            st.button("Undo the transform", on_click=change_view, kwargs={"transform": {}}, **look)


def _texts(name: str) -> list[str]:
    transform = session().view.transform
    return option_texts(name, transform[name]) if name in transform else []


def _bound(name: str) -> dict[str, Any]:
    """Show the view's value in a widget, and give the settings with which the widget changes the view."""
    key, is_list = f"transform-{name}", name in _PLACEHOLDERS
    shown = _texts(name) if is_list else "".join(_texts(name))
    if st.session_state.get(key, ...) != shown:  # setting it in every run would erase what is being typed
        st.session_state[key] = shown

    def change() -> None:
        typed = st.session_state[key]
        try:
            value = parse_option(name, typed if is_list else [typed] if typed.strip() else [])
            change_view(transform=given_transform({**session().view.transform, name: value}))
        except OptionError as error:
            session().notes.append(kit.error_text(error, LABELS))

    return {"key": key, "on_change": change}
