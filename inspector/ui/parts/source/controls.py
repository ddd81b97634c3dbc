"""A widget for each option of `load`. A change loads the source again at once."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from inspector.formats.registry import format_names
from inspector.loader.options import AXES, OPTIONS, ROLES, OptionSpec
from inspector.ui.parts.source.contents import recognised_roles
from inspector.ui.session.state import change_view, session

UNUSED = "(none)"
_SPECS = {spec.name: spec for spec in OPTIONS}
_USUAL_ROLES = ("observation", "action", "reward", "next_observation", "terminated", "truncated", "done", "episode")
_USUAL_OPTIONS = ("axes", "max_episode_steps")
_LABELS = {"max_episode_steps": "Time limit", "key": "Subtree, sheet or split"}
_OFFERED_NAMES = 2000
_LARGEST = 2**53 - 1
_PER_ROW = 4


def mapping_controls(names: Sequence[str]) -> None:
    given = session().view.options
    usual_roles = [role for role in ROLES if role in _USUAL_ROLES]
    rare_roles = [role for role in ROLES if role not in _USUAL_ROLES]
    rare_options = [name for name in _SPECS if name not in (*_USUAL_OPTIONS, "fields")]
    _grid(usual_roles, lambda role: _role(role, names))
    _grid(_USUAL_OPTIONS, _option)
    n_set = len(_fields(given).keys() & rare_roles) + len(given.keys() & rare_options)
    with st.expander("More roles and options" + (f" ({n_set} set)" if n_set else ""), key="rare-load-options"):
        _grid(rare_roles, lambda role: _role(role, names))
        _grid(rare_options, _option)


def add_options(added: Mapping[str, Any]) -> None:
    """None removes an option. `fields` is merged role by role."""
    options = session().view.options
    merged = {**options, **added, "fields": {**_fields(options), **added.get("fields", {})} or None}
    change_view(options={name: value for name, value in merged.items() if value is not None})


def _grid(names: Sequence[str], draw: Callable[[str], None]) -> None:
    for start in range(0, len(names), _PER_ROW):
        for name, column in zip(names[start:], st.columns(_PER_ROW, gap="xsmall"), strict=False):
            with column:
                draw(name)


def _fields(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = options.get("fields")
    return dict(fields) if isinstance(fields, Mapping) else {}


def _role(role: str, names: Sequence[str]) -> None:
    key, fields = f"role-{role}", _fields(session().view.options)

    def changed() -> None:
        chosen, others = st.session_state[key], _fields(session().view.options)
        others.pop(role, None)
        if chosen:  # what was picked last decides between no field and some
            others[role] = [] if chosen[-1] == UNUSED else [name for name in chosen if name != UNUSED]
        change_view(options=_with_fields(session().view.options, others))

    value = st.session_state[key] = (_texts(fields[role]) or [UNUSED]) if role in fields else []
    found = recognised_roles().get(role)
    st.multiselect(
        role.replace("_", " ").capitalize(),
        list(dict.fromkeys([*names[:_OFFERED_NAMES], *value, UNUSED])),
        key=key,
        on_change=changed,
        placeholder=", ".join(found) if found else "Not found",
        accept_new_options=True,
        select_all=False,
        help=f"{ROLES[role].capitalize()}. Pick one field or several, or type a slice such as `rewards[2]`.",
    )


def _with_fields(options: Mapping[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    others = {name: value for name, value in options.items() if name != "fields"}
    return others | {"fields": fields} if fields else others


def _texts(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value]) if item not in (None, "")]


def _option(name: str) -> None:
    """A link may hold any value. One that its widget cannot show leaves that empty, and `load` says what is wrong."""
    spec, key = _SPECS[name], f"load-{name}"
    value, label = session().view.options.get(name), _LABELS.get(name, name.replace("_", " ").capitalize())

    def changed() -> None:
        add_options({name: _entered(spec, st.session_state[key])})

    common: dict[str, Any] = {"key": key, "on_change": changed, "placeholder": "Automatic"}
    common["help"] = f"`{name}`: {spec.help}"
    if spec.kind == "integer":
        st.session_state[key] = value if type(value) is int and spec.minimum <= value <= _LARGEST else None
        st.number_input(label, spec.minimum, value=None, step=1, **common)
    elif spec.kind == "choices":
        st.session_state[key] = [choice for choice in spec.choices if choice in _texts(value)]
        st.multiselect(label, spec.choices, select_all=False, **common)
    elif choices := _choices(spec):
        st.session_state[key] = value if value in list(choices) else None
        st.selectbox(label, list(choices), None, format_func=choices.__getitem__, **common)
    elif spec.kind == "range":
        st.session_state[key] = value if isinstance(value, str) else "" if value is None else _bounds_text(value)
        common["placeholder"] = "low, high"
        st.text_input(label, **common)
    else:
        st.session_state[key] = "" if value is None else str(value).replace("\t", r"\t")
        st.text_input(label, **common)


def _choices(spec: OptionSpec) -> dict[Any, str]:
    if spec.kind == "flag":
        return {True: "Yes", False: "No"}
    if spec.name == "axes":
        return {axes: f"{axes} ({meaning})" for axes, meaning in AXES.items()}
    return {choice: choice for choice in (format_names() if spec.name == "format" else spec.choices)}


def _bounds_text(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist()).removeprefix("[").removesuffix("]")


def _entered(spec: OptionSpec, value: Any) -> Any:
    if value in ("", []):
        return None
    if spec.kind == "range":
        try:
            return json.loads(f"[{value}]")
        except (ValueError, RecursionError):
            return value
    return value.replace(r"\t", "\t") if spec.name == "delimiter" else value
