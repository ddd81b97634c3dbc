"""A widget for each option of `load`. A change loads the source again at once."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from inspector.formats.registry import format_names
from inspector.loader.options import OPTIONS, ROLES, OptionSpec, merged_options
from inspector.ui.kit.text import LOAD_LABELS
from inspector.ui.parts.source.contents import recognised_roles
from inspector.ui.session.state import change_view, session

UNUSED = "(none)"
_SPECS = {spec.name: spec for spec in OPTIONS}
_USUAL_ROLES = ("observation", "action", "reward", "next_observation", "terminated", "truncated", "done", "episode")
_USUAL_OPTIONS = ("axes", "max_episode_steps")
_OFFERED_NAMES = 2000
_LARGEST = 2**53 - 1
_PER_ROW = 4


@dataclass(frozen=True)
class LoadForm:
    """Whose options the controls set. By default, those of the data in the sidebar."""

    options: Callable[[], Mapping[str, Any]] = lambda: session().view.options
    change: Callable[[dict[str, Any]], None] = lambda options: change_view(options=options)
    recognised: Callable[[], Mapping[str, tuple[str, ...]]] = recognised_roles
    prefix: str = ""  # of the widgets' keys


OPEN_DATA = LoadForm()


def mapping_controls(names: Sequence[str], form: LoadForm = OPEN_DATA, messages: Sequence[object] = ()) -> None:
    """Draw a control for each role, which offers these field names, and one for each other option.

    An option that is set, or that one of the `messages` mentions, stays in view.
    """
    given, role, option = form.options(), partial(_role, form, names), partial(_option, form)
    rare_roles = [name for name in ROLES if name not in _USUAL_ROLES]
    text = " ".join(map(str, messages))
    in_view = [name for name in _SPECS if name in _USUAL_OPTIONS or name in given or f"`{name}`" in text]
    rare_options = [name for name in _SPECS if name not in (*in_view, "fields")]
    _grid([name for name in ROLES if name in _USUAL_ROLES], role)
    _grid([name for name in in_view if name != "fields"], option)
    n_set = len(_fields(given).keys() & rare_roles)
    title = "More roles and options" + (f" ({n_set} set)" if n_set else "")
    with st.expander(title, key=f"{form.prefix}rare-load-options"):
        _grid(rare_roles, role)
        _grid(rare_options, option)


def add_options(added: Mapping[str, Any], form: LoadForm = OPEN_DATA) -> None:
    form.change(merged_options(form.options(), added))


def _grid(names: Sequence[str], draw: Callable[[str], None]) -> None:
    for start in range(0, len(names), _PER_ROW):
        for name, column in zip(names[start:], st.columns(_PER_ROW, gap="xsmall"), strict=False):
            with column:
                draw(name)


def _fields(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = options.get("fields")
    return dict(fields) if isinstance(fields, Mapping) else {}


def _role(form: LoadForm, names: Sequence[str], role: str) -> None:
    key, fields = f"{form.prefix}role-{role}", _fields(form.options())

    def changed() -> None:
        chosen, others = st.session_state[key], _fields(form.options())
        others.pop(role, None)
        if chosen:  # what was picked last decides between no field and some
            others[role] = [] if chosen[-1] == UNUSED else [name for name in chosen if name != UNUSED]
        form.change(_with_fields(form.options(), others))

    value = st.session_state[key] = (_texts(fields[role]) or [UNUSED]) if role in fields else []
    found = form.recognised().get(role)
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


def _option(form: LoadForm, name: str) -> None:
    """Draw one option's control. A link's value that it cannot show leaves it empty, and `load` says what is wrong."""
    spec, key = _SPECS[name], f"{form.prefix}load-{name}"
    value, label = form.options().get(name), LOAD_LABELS[name]

    def changed() -> None:
        add_options({name: _entered(spec, st.session_state[key])}, form)

    common: dict[str, Any] = {"key": key, "on_change": changed, "placeholder": "Automatic"}
    common["help"] = f"{spec.help} In Python: `{name}`."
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
    if isinstance(spec.choices, Mapping):
        return {choice: f"{choice} ({meaning})" for choice, meaning in spec.choices.items()}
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
