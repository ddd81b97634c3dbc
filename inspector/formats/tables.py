"""The files of one table as one set of columns, so that an episode may run on from one file into the next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.containers.files import File
from inspector.containers.folders import Folder
from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.core.joined_fields import disagreement, join_field
from inspector.core.nested import Nested, leaves
from inspector.loader.nodes import is_list
from inspector.loader.records import JsonColumn

Steps = dict[str, Nested[Column]]


def files_ending(folder: Folder, suffixes: tuple[str, ...]) -> Iterator[tuple[str, File]]:
    """List the files with one of these suffixes at any depth, with their relative paths, in natural order."""
    return ((path, file) for path, file in folder.walk() if path.lower().endswith(suffixes))


def columns_of(table: Mapping[str, Any]) -> Steps:
    """Give a table's nested columns. Lists of differing length become JSON text."""
    found = {name: columns_of(node) if isinstance(node, Mapping) else node for name, node in table.items()}
    found |= {name: JsonColumn(node, "its lists differ in length") for name, node in found.items() if is_list(node)}
    return {name: node for name, node in found.items() if isinstance(node, Column) or (isinstance(node, dict) and node)}


def count_rows(steps: Nested[Column]) -> int:
    return next((len(column) for _, column in leaves(steps) if isinstance(column, Column)), 0)


def join_shards(shards: Mapping[str, Steps], needed: Sequence[str]) -> dict[str, Any]:
    """Join the files' columns. Files that disagree on a field are refused if its name begins with one of `needed`.

    Any other such field is given as the error that says so, which lists it among the fields left out.
    """
    filled = {owner: steps for owner, steps in shards.items() if count_rows(steps)}
    if not filled:
        raise MappingError("There are no steps in it. Check that the recording wrote any.")
    owners, joined = list(filled), dict[str, Any]()
    for name in dict.fromkeys(name for steps in filled.values() for name in steps):
        parts = [steps[name] for steps in filled.values() if name in steps]
        if not name.startswith(tuple(needed)) and (len(parts) < len(owners) or disagreement(name, parts, owners)):
            joined[name] = MappingError("The files do not all hold it alike.")
        elif lacking := next((owner for owner, steps in filled.items() if name not in steps), None):
            raise MappingError(f"{lacking} has no {name}, unlike the other files. Open it separately.")
        else:
            joined[name] = join_field(name, parts, owners)
    return joined
