"""Merge several datasets into one, without copying their steps."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from inspector.core.action_ranges import action_mismatch
from inspector.core.column import Column, blank_column
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorWarning, MappingError
from inspector.core.indices import offsets_of
from inspector.core.joined_fields import disagreement, join_field
from inspector.core.metadata import Metadata, Space, Stored
from inspector.core.nested import Nested, map_leaves
from inspector.core.views import Joined


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate the datasets' episodes. No episode spans two datasets, and each episode remembers its source."""
    if len(datasets) == 1:
        return datasets[0]
    owners = [" + ".join(ds.sources) for ds in datasets]
    if len(set(owners)) < len(owners):
        owners = [f"dataset {number} ({owner})" for number, owner in enumerate(owners, 1)]
    extras, lost_extras = _join_common_fields([ds.extras for ds in datasets], owners)
    stored, lost_stored = _join_common_fields([ds.stored.present() for ds in datasets], owners)
    sources = {source: None for ds in datasets for source in ds.sources}
    numbers = {source: number for number, source in enumerate(sources)}
    notes = [note for ds in datasets for note in ds.assumptions]
    left_out = {name: reason for ds in datasets for name, reason in ds.left_out.items()}
    left_out |= dict.fromkeys(lost_extras, "The merged sources do not all hold it alike.")
    metadata = _common_metadata([ds.metadata for ds in datasets])
    lost_declared = {name: None for ds in datasets for name in _declared_names(ds.metadata) - _declared_names(metadata)}
    left_out |= dict.fromkeys(sorted(lost_declared), "The merged sources do not all declare it alike.")
    if "next_observations" in lost_stored:
        notes.append(
            "Only some of the merged sources store next observations, so all but the final ones are left out. "
            "To compare next observations with the following rows, check each of those sources separately."
        )
    observations = join_field("observation", [ds.observations for ds in datasets], owners)
    actions = _join_optional("action", [ds.actions for ds in datasets], owners)
    if mismatch := action_mismatch(datasets, owners):
        notes.append(mismatch)
        warnings.warn(mismatch, InspectorWarning, stacklevel=3)
    return Dataset(
        observations=observations,
        actions=actions,
        rewards=_join_optional("reward", [ds.rewards for ds in datasets], owners),
        extras=extras,
        stored=Stored(**stored),
        source_rows=Joined([ds.source_rows for ds in datasets]),
        offsets=offsets_of(np.concatenate([ds.lengths for ds in datasets])),
        end_codes=np.concatenate([ds.end_codes for ds in datasets]),
        has_start=np.concatenate([ds.has_start for ds in datasets]),
        final_observations=_final_observations(datasets, owners),
        has_final=np.concatenate([ds.has_final for ds in datasets]),
        sources=tuple(sources),
        source_numbers=np.concatenate(
            [np.array([numbers[s] for s in ds.sources])[ds.source_numbers] for ds in datasets]
        ),
        source_episodes=np.concatenate([ds.source_episodes for ds in datasets]),
        source_paths=tuple(dict.fromkeys(path for ds in datasets for path in ds.source_paths)),
        metadata=metadata,
        assumptions=tuple(notes),
        left_out=left_out,
        history=(*(note for ds in datasets for note in ds.history), f"merge: {len(datasets):,} datasets"),
    )


def _join_optional(role: str, parts: list[Any], owners: list[str]) -> Any:
    """Concatenate the actions or the rewards. Return None if no dataset has them, and raise if only some do."""
    lacking = [owner for part, owner in zip(parts, owners, strict=True) if part is None]
    if 0 < len(lacking) < len(parts):
        raise MappingError(
            f"{lacking[0]} has no {role}s but the others do. Name them in `fields`, or open that source separately."
        )
    return None if lacking else join_field(role, parts, owners)


def _final_observations(datasets: Sequence[Dataset], owners: list[str]) -> Nested[Column] | None:
    if all(ds.final_observations is None for ds in datasets):
        return None
    parts: list[Nested[Column]] = [
        map_leaves(partial(blank_column, ds.n_episodes), ds.observations)
        if ds.final_observations is None
        else ds.final_observations
        for ds in datasets
    ]
    return join_field("final observation", parts, owners)


def _join_common_fields(groups: list[dict[str, Any]], owners: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Concatenate the fields that every dataset has with the same shape. Also return the names of the other fields."""
    kept, lost = {}, []
    for name in dict.fromkeys(name for group in groups for name in group):
        parts = [group[name] for group in groups if name in group]
        if len(parts) < len(groups) or disagreement(name, parts, owners):
            lost.append(name)
        else:
            kept[name] = join_field(name, parts, owners)
    return kept, lost


def _common_metadata(all_metadata: list[Metadata]) -> Metadata:
    first, *others = all_metadata
    common: dict[str, Any] = {
        f.name: getattr(first, f.name)
        for f in fields(Metadata)
        if not f.name.startswith("total_") and all(_same(getattr(first, f.name), getattr(m, f.name)) for m in others)
    }
    common["actions_may_be_scaled"] = any(m.actions_may_be_scaled for m in all_metadata)
    common["minari"] = {k: v for k, v in first.minari.items() if all(m.minari.get(k) == v for m in others)}
    return Metadata(**common)


def _declared_names(metadata: Metadata) -> set[str]:
    stated = {name: getattr(metadata, name) for name in ("action_space", "max_episode_steps", "fps", "labels")}
    return {name for name, value in (stated | {"env_spec": metadata.minari.get("env_spec")}).items() if value}


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Space) and isinstance(b, Space):
        return a.discrete == b.discrete and np.array_equal(a.low, b.low) and np.array_equal(a.high, b.high)
    return repr(a) == repr(b)  # load options may hold arrays, for which == gives an array, not a bool
