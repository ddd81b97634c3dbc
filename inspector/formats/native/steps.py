"""The steps table that `inspector.export` writes, in any kind of file. docs/exports.md specifies it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.containers.described.manifest import FORMAT_VERSION, MANIFEST, parse_manifest, require_known_version
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.dataset import Dataset
from inspector.core.episode import End, StepColumns
from inspector.core.episode_bounds import Cuts
from inspector.core.indices import Array, Indices, expand_runs
from inspector.core.metadata import Metadata, Space, Stored
from inspector.core.nested import leaves
from inspector.core.next_observation import next_observations
from inspector.core.views import rows_view
from inspector.formats.native.columns import PER_EPISODE, STEP_ROLES, STORED_ROLES, columns_by_role
from inspector.loader.errors import UnmappedError
from inspector.loader.layout import Layout
from inspector.loader.options import LAYOUT_OPTIONS, ROLES, Options
from inspector.loader.raw_table import raw_table

NAME = "rl-inspect"


def matches(tree: Tree) -> bool:
    manifest = manifest_of(tree)
    return manifest is not None and ("columns" in manifest or manifest["format_version"] > FORMAT_VERSION)


def layout(tree: Tree, options: Options) -> Dataset | Layout:
    manifest = manifest_of(tree) or {}
    require_known_version(manifest, "This file")
    try:
        roles, metadata = columns_by_role(tree, manifest), _metadata(manifest)
        history, n_rows, n_written = tuple(map(str, manifest["history"])), len(roles["step"]), int(manifest["rows"])
        notes = [f"It was exported with {n_written:,} steps and has {n_rows:,} now."] if n_rows != n_written else []
        found = read(roles, metadata, notes, options)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UnmappedError(
            f"It was exported by rl-inspect, but no longer fits its own description, the manifest ({error}). "
            "Export it again, or set `format` to generic to read it like any other file.",
            [("Read it like any other file", {"format": "generic"})],
        ) from error
    return replace(found, history=history) if isinstance(found, Dataset) else found


def read(roles: dict[str, Any], metadata: Metadata, notes: list[str], options: Options) -> Dataset | Layout:
    """Build the exported dataset. Return a Layout instead if rows were edited or the options override the layout."""
    ds = _dataset(roles)
    if ds is None or options.given().keys() & LAYOUT_OPTIONS:
        return _general_layout(roles, ds, metadata, notes)
    return replace(ds, metadata=metadata, assumptions=tuple(notes))


def manifest_of(tree: Tree) -> Mapping[str, Any] | None:
    """Find the manifest of an export. Return None for other files, and for a steps table that no longer matches it."""
    stored = tree.attrs.get(MANIFEST)
    if tree.kind in ("table", "workbook"):  # `read_described` has parsed the manifest if the columns match it
        found = stored if isinstance(stored, dict) else parse_manifest(stored)
        return found if found is stored or "columns" not in (found or {}) else None
    return parse_manifest(tree[MANIFEST] if MANIFEST in tree and tree.kind != "folder" else stored)


def _dataset(roles: dict[str, Any]) -> Dataset | None:
    """Assemble the dataset. Return None if the rows are no longer whole episodes in order, as after a sort."""
    if (offsets := _offsets(roles)) is None:
        return None
    ends, n_episodes = roles["end"][:], len(offsets) - 1
    codes = np.select([ends == str(end) for end in End], list(range(len(End))), -1)
    if (codes < 0).any() or any(
        not np.array_equal(np.flatnonzero(roles[end][:]), offsets[1:][codes == end.code] - 1)
        for end in (End.TERMINATED, End.TRUNCATED)
    ):
        return None

    def flags(role: str, default: Array) -> Array:
        return roles[role][:].astype(bool) if role in roles else default

    has_start = flags("has_start", roles["complete"][:].astype(bool) | (codes == End.OPEN.code))
    has_final = flags("has_final_observation", np.full(n_episodes, "final_observation" in roles))
    finals = roles.get("final_observation")
    if finals is not None:
        if not _has_rows(finals, has_final.sum()) or not has_final.any():
            return None
        finals = rows_view(finals, np.maximum(has_final.cumsum() - 1, 0))
    stored = {role.removeprefix("stored_"): roles.get(role) for role in STORED_ROLES}
    return Dataset.assemble(
        StepColumns(roles["observation"], roles.get("action"), roles.get("reward"), roles["extra"]),
        Cuts(offsets, codes.astype(np.uint8), has_start),
        final_observations=finals,
        has_final=has_final,
        stored=Stored(roles.get("next_observation"), **stored),
    )


def _offsets(roles: dict[str, Any]) -> Indices | None:
    episodes, steps = roles["episode"][:], roles["step"][:]
    offsets = np.append(np.flatnonzero(steps == 0), len(steps))
    lengths = np.diff(offsets)
    counts = {
        role: len(lengths) if role in PER_EPISODE else len(steps) for role in roles.keys() - {"final_observation"}
    }
    whole = (
        len(lengths) > 0
        and all(_has_rows(roles[role], count) for role, count in counts.items())
        and np.array_equal(steps, expand_runs(np.zeros_like(lengths), lengths))
        and np.array_equal(episodes, np.repeat(episodes[offsets[:-1]], lengths))
    )
    return offsets if whole else None


def _has_rows(columns: Any, count: int) -> bool:
    return all(len(column) == count for _, column in leaves(columns))


def _general_layout(roles: dict[str, Any], ds: Dataset | None, metadata: Metadata, notes: list[str]) -> Layout:
    """Hand the columns to the general loader, which finds the episodes from the flags and the load options."""
    steps: dict[str, Any] = {role: roles[role] for role in STEP_ROLES if role in roles}
    if ds is None:
        notes.append(
            "Its rows were changed after the export, so episodes follow the episode, step, terminated and truncated "
            "columns. Stored ends, completeness and next and final observations are not used."
        )
    else:
        steps |= _done_and_next_observations(ds, notes)
        if "done" in steps and not (ds.ended(End.TERMINATED) | ds.ended(End.TRUNCATED)).any():
            del steps["terminated"], steps["truncated"]  # so that `max_episode_steps` can give the end reasons
    fields = {role: role for role in ROLES if role in steps}
    extras = {f"extras_{name}" if name in steps else name: extra for name, extra in roles["extra"].items()}
    return Layout(
        raw_table(steps | extras),
        fields,
        row_order="step",
        ignored={"episode": None},
        metadata=metadata,
        assumptions=notes,
    )


def _done_and_next_observations(ds: Dataset, notes: list[str]) -> dict[str, Any]:
    """Express unknown ends as a `done` field and final observations as `next_observation`, for the general loader."""
    fields: dict[str, Any] = {}
    if ds.ended(End.UNKNOWN).any():
        fields["done"] = _on_last_rows(ds, ~ds.ended(End.OPEN))
    if ds.has_final.all():
        fields["next_observation"] = next_observations(ds)
    elif ds.has_final.any() or ds.stored.next_observations is not None:
        notes.append("Not every episode has a final observation. With load options, no next observation is kept.")
    if not ds.has_start.all():
        notes.append("The export marks episodes that lack their start. With load options, those marks are not kept.")
    return fields


def _on_last_rows(ds: Dataset, values: Array) -> Column:
    flags = np.zeros(ds.n_steps, bool)
    flags[ds.offsets[1:] - 1] = values
    return ArrayColumn(flags)


def _metadata(manifest: Mapping[str, Any]) -> Metadata:
    declared, fields = manifest["declared"], dict[str, tuple[str, ...]]()
    for column in manifest["columns"]:
        if column["role"] in STEP_ROLES:
            fields[column["role"]] = (*fields.get(column["role"], ()), column["name"])
    space = declared.get("action_space")
    bounds = [np.array(space[side]).astype(float).astype(space["dtype"]) for side in ("low", "high")] if space else []
    return Metadata(
        fields=fields,
        labels={name: tuple(map(str, labels)) for name, labels in declared.get("labels", {}).items()},
        action_space=Space(bounds[0], bounds[1], bool(space["discrete"])) if space else None,
        actions_may_be_scaled=bool(declared.get("actions_may_be_scaled")),
        max_episode_steps=int(declared["max_episode_steps"]) if "max_episode_steps" in declared else None,
        minari=dict(declared.get("minari", {})),
        fps=float(declared["fps"]) if "fps" in declared else None,
    )
