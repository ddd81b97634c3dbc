"""Repairs, the selection and the report, for a dataset of many shards."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from inspector.analysis.conditions import as_mapping
from inspector.analysis.labels import success_label
from inspector.analysis.summary import summary_as_stored
from inspector.checks.contradictions import Contradiction, contradiction
from inspector.checks.findings import Report
from inspector.checks.registry import CHECKS
from inspector.checks.repairs import REPAIRS, change, repair_from
from inspector.checks.runner import report_of
from inspector.checks.selection import apply_selection
from inspector.core.errors import require_choice
from inspector.core.merge import merge
from inspector.shards.collection import Group, Sharded
from inspector.shards.labels import read_labels
from inspector.shards.merged_checks import Repaired, sharded_outcomes
from inspector.shards.outline import Outline, outline_of, whole_outline

# These only drop episodes, which is decided for the whole. The others edit rows, in each group of shards.
_DROPPING = ("non-finite", "duplicate-episode", "partial-episode")
_UNCHANGED = "nothing to repair"


def check_shards(sharded: Sharded, ignore: Iterable[str] = ()) -> Report:
    for name in ignore:
        require_choice("ignore", name, CHECKS)
    results = sharded_outcomes(sharded)
    return report_of(sharded.whole, results, ignore)


def summarize_shards(sharded: Sharded, gamma: float, include_incomplete: bool, by: str | None) -> dict[str, Any]:
    """Do what `summarize` does. Shards are reopened only for labels, or to test suspicious next observations."""
    if by is not None:
        read_labels(sharded, [by, success_label(sharded.whole) or by], "by")
    tested = partial(_tested_outline, tuple(sharded.whole.known_returns))
    results = [one for _, one in sharded.on_groups(tested, "Testing episodes")] if sharded.is_suspicious else []
    described = None
    if found := [one for one, _ in results if one]:
        outlines = [outline for _, outline in results]
        repairs = tuple(dict.fromkeys(name for one in found for name in one.repairs))
        whole = replace(
            found[0], repairs=repairs, repaired=whole_outline(merge(outlines), outlines) if repairs else None
        )
        described = whole.summary(gamma, include_incomplete)
    return {"contradiction": described, **summary_as_stored(sharded.whole, gamma, include_incomplete, by)}


def _tested_outline(gammas: Collection[float], group: Group) -> tuple[Contradiction | None, Outline]:
    """Test a group's episodes against its next observations. Return any contradiction, and the repaired outline."""
    found = contradiction(ds := group.open())
    repaired = ds if found is None or found.repaired is None else found.repaired
    return found and replace(found, repaired=None), outline_of(repaired, gammas)


def select_in_shards(sharded: Sharded, options: Mapping[str, Any]) -> None:
    read_labels(sharded, as_mapping(options.get("where", ())), "where")
    report = check_shards(sharded) if {"with_finding", "without_finding"} & options.keys() else None
    sharded.whole = cast(Outline, apply_selection(sharded.whole, options, report))


def repair_shards(sharded: Sharded, check: str) -> None:
    if check in REPAIRS and check not in _DROPPING:
        _repair_rows(sharded, check)
    else:
        results = sharded_outcomes(sharded) if check in REPAIRS else iter(())
        sharded.whole = cast(Outline, repair_from(sharded.whole, check, results))


def _repair_rows(sharded: Sharded, check: str) -> None:
    """Apply a repair that edits rows to each group, and rebuild the outline of the whole."""
    gammas = tuple(sharded.whole.known_returns)
    results = sharded.on_groups(partial(_repaired_outline, check, gammas), f"Repairing {check}")
    before, outlines = sharded.whole, [outline for _, outline in results]
    changed = [not outline.history[-1].endswith(_UNCHANGED) for outline in outlines]
    if len(results) > 1:
        sharded.notes.append(
            f"{check} was looked for in each of {len(results):,} groups of shards alone, and repaired in "
            f"{sum(changed):,}. Where it is inferred from statistics, one process may decide otherwise."
        )
    if not any(changed):
        sharded.whole = replace(before, history=(*before.history, f"repair {check}: {_UNCHANGED}"))
        return
    after = whole_outline(merge(outlines), outlines)
    same_counts = (before.n_steps, before.n_episodes) == (after.n_steps, after.n_episodes)
    numbers = {source: number for number, source in enumerate(before.sources)}
    sharded.whole = replace(
        after,
        sources=before.sources,
        source_numbers=np.array([numbers[source] for source in after.sources])[after.source_numbers],
        metadata=before.metadata if same_counts else after.metadata,
        assumptions=before.assumptions,
        history=(*before.history, f"repair {check}: {change(before, after)}"),
    )
    sharded.shards = tuple(
        Repaired(group, check) if differs else group for (group, _), differs in zip(results, changed, strict=True)
    )


def _repaired_outline(check: str, gammas: Collection[float], group: Group) -> Outline:
    return outline_of(Repaired(group, check).open(), gammas)
