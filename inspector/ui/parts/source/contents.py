"""What a source holds, before any of it is given a meaning."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from inspector.containers.outline import OutlineRow, outline
from inspector.core.display import shape_text
from inspector.core.errors import InspectorError
from inspector.loader.errors import UnmappedError
from inspector.loader.load import field_names, open_tree
from inspector.loader.options import TABLE_OPTIONS
from inspector.ui import kit
from inspector.ui.session.sources import confinement, resolve
from inspector.ui.session.state import session
from inspector.ui.session.store import Store

_KEPT = Store(max_entries=32)
_INDENT = "\u2003"  # a table cell drops ordinary spaces
# A role names `obs`, where the tree has `episode_0.obs`, `run.npz.obs`, `obs.npy`, or `obs_0` and `obs_1`.
_AROUND_NAME = re.compile(
    r"^.*\.(?:npz|h5|hdf5|pkl|pt|csv|parquet|jsonl?)\.|^[^.]*\d\.(?!npy$)|(\.npy|[_.]?\d+|\[\d+\])$"
)
# The options that decide what there is to name, as opposed to what it means.
_LOAD_OPTIONS = ("format", "key", "checkpoint", *TABLE_OPTIONS)


class Contents(NamedTuple):
    entries: list[OutlineRow]
    names: tuple[str, ...]  # what a role may be given


def read_contents(source: str, options: Mapping[str, Any]) -> Contents:
    """Raises an InspectorError for a source that cannot be read at all."""
    target, load_options = resolve(source), {name: options[name] for name in _LOAD_OPTIONS if name in options}

    def read() -> Contents:
        with confinement([target]):
            names: tuple[str, ...] = ()
            with suppress(InspectorError):  # the tree is most needed when no steps can be found in it
                names = tuple(field_names(target.source, **load_options))
            text_options = {name: value for name, value in load_options.items() if name in TABLE_OPTIONS}
            return Contents(outline(open_tree(target.source, **text_options)), names)

    with kit.progress("Reading the tree…") as reporter:
        return _KEPT.get((target.stamp, repr(load_options)), read, reporter)


def recognised_roles() -> Mapping[str, tuple[str, ...]]:
    state = session()
    if state.data is not None:
        return state.data.loaded.ds.metadata.fields
    return state.failure.recognised if isinstance(state.failure, UnmappedError) else {}


def tree_table(entries: list[OutlineRow]) -> None:
    roles = {name.replace("/", "."): role for role, names in recognised_roles().items() for name in names}

    def role_of(path: str) -> str:
        name = path.replace("/", ".")
        return roles.get(name) or roles.get(_AROUND_NAME.sub("", name)) or roles.get(name.rpartition(".")[0], "")

    rows = [
        {
            "Name": _INDENT * entry["depth"] + entry["name"],
            "Role": role_of(entry["path"]),
            "Shape": shape_text(entry["shape"]) if entry["shape"] else "",
            "Type": entry["dtype"] or entry["kind"],
            "First values": session().uploads.without_folders(entry["peek"]),
        }
        for entry in entries
    ]
    kit.table(rows)
