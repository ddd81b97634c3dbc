"""Run the checks on each group of shards, and merge the outcomes into one report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inspector.analysis.fingerprints import Hashes, first_equal
from inspector.checks.duplicates import beyond_chance, copies_among, surprise
from inspector.checks.ends import flagged_timeouts
from inspector.checks.facts import BlockedError, CannotCheckError, Facts, require
from inspector.checks.features import continuous
from inspector.checks.findings import Severity
from inspector.checks.links import frozen_episodes
from inspector.checks.ranges import Range, is_image, ranges
from inspector.checks.repairs import repair
from inspector.checks.rule import Check, Evidence
from inspector.checks.runner import Outcome, attempt, outcomes
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.episode import End
from inspector.core.indices import Array, Mask
from inspector.shards.collection import Group, Sharded
from inspector.shards.units import Derived

# These read nothing but the table of episodes, so they run on the outline of the whole.
_OUTLINE_CHECKS = frozenset(
    {"no-episode-ends", "metadata-mismatch", "partial-episode", "final-observation-missing"}
    | {"end-reason-unknown", "both-end-flags", "padding-heavy"}
)


@dataclass(frozen=True)
class Repaired(Derived):
    """A shard to which one check's repair is applied when it is opened."""

    check: str

    def open(self) -> Dataset:
        return repair(self.base.open(), self.check)


class _Fingerprints(NamedTuple):
    """What the search for copies needs to know of each episode. All have shape (E,)."""

    hashes: Hashes
    starts: Hashes
    frozen: Mask
    continuous: Mask
    bits: Array


class _Checked(NamedTuple):
    outcomes: Mapping[str, Outcome]
    ranges: Mapping[str, Range]
    prints: _Fingerprints | None


def sharded_outcomes(sharded: Sharded) -> Iterator[tuple[Check, Outcome]]:
    """Yield what `checks.run.outcomes` does, with the rows numbered as in `sharded.whole` when this returns."""
    results = sharded.on_groups(_check_group, "Checking shards")
    if len(results) > 1:
        sharded.notes.append(
            f"Checks that infer from statistics saw each of {len(results):,} groups of shards alone, so near a "
            "threshold they may differ from one process."
        )
    return outcomes(sharded.whole, attempt=partial(_merged, results))


def _check_group(group: Group) -> _Checked:
    """Run all checks on one group, and collect what the checks that need the whole dataset will use."""
    ds = group.open()
    facts, found = Facts(ds), {}
    for rule, outcome in outcomes(ds, facts):
        if (
            isinstance(outcome, Evidence) and outcome.repair
        ):  # the original repair holds the data, which must not be pickled
            outcome = replace(outcome, repair=Repaired(group, rule.id).open)
        found[rule.id] = None if rule.id in _OUTLINE_CHECKS else outcome
    columns = facts.columns
    spans = {name: span for name, span in ranges(facts).items() if not is_image(columns[name])}
    with np.errstate(all="ignore"):
        prints = None if facts.stopped else _fingerprints(facts)
    return _Checked(found, spans, prints)


def _fingerprints(facts: Facts) -> _Fingerprints:
    hashes = facts.episode_hashes
    bits = facts.episode_sums(surprise(facts, first_equal(hashes) == np.arange(len(hashes))))
    is_continuous = np.full(len(hashes), continuous(facts))
    return _Fingerprints(hashes, facts.obs_hashes[facts.firsts], frozen_episodes(facts), is_continuous, bits)


def _merged(results: Sequence[tuple[Group, _Checked]], rule: Check, facts: Facts) -> Outcome:
    """Merge the groups' outcomes of one check. `facts` describe the outline, which holds no values of steps."""
    whole, checked = facts.ds, [one for _, one in results]
    own = [one.outcomes[rule.id] for one in checked]
    if rule.id in _OUTLINE_CHECKS:
        return attempt(rule, facts)
    if rule.id == "duplicate-episode" and (prints := [one.prints for one in checked if one.prints]):
        return attempt(replace(rule, test=lambda _: _copies(whole, prints)), facts)
    if rule.id == "constant-dimension":
        facts.cache[ranges.__wrapped__] = _widest([one.ranges for one in checked])  # type: ignore[attr-defined]
        return attempt(rule, facts)
    if rule.id in ("no-reward-signal", "action-kind-ambiguous") and None in own:  # one healthy group clears these
        return None
    if rule.id == "no-reward-signal" and whole.rewards is not None:
        facts.rewards = np.zeros(1)
        return attempt(rule, facts)
    if rule.id == "timeout-as-terminal" and flagged_timeouts(facts).any():
        return attempt(rule, facts)
    if rule.id == "timeout-as-terminal" and whole.ended(End.TRUNCATED).any():
        return None
    return _merged_by_rows(results, rule, facts)


def _copies(whole: Dataset, parts: Sequence[_Fingerprints]) -> Evidence | None:
    """Find duplicate episodes across all groups, from their fingerprints."""
    prints = _Fingerprints(*map(np.concatenate, zip(*parts, strict=True)))

    def unlikely(distinct: Mask) -> Mask:
        reason = "Equal episodes occur, but the dataset has no actions, and the observations are discrete or text."
        require(whole.actions is not None or prints.continuous.all(), reason)
        return beyond_chance(distinct, prints.starts, prints.continuous, lambda: prints.bits)

    return copies_among(whole, prints.hashes, prints.frozen, unlikely)


def _widest(parts: Sequence[Mapping[str, Range]]) -> dict[str, Range]:
    """Merge the groups' value ranges of each field."""
    return {
        name: first._replace(
            low=np.min([part[name].low for part in parts], axis=0),
            high=np.max([part[name].high for part in parts], axis=0),
        )
        for name, first in parts[0].items()
    }


def _merged_by_rows(results: Sequence[tuple[Group, _Checked]], rule: Check, facts: Facts) -> Outcome:
    """Merge the outcomes of a check that each group can decide from its own rows."""
    own = [(group, checked.outcomes[rule.id]) for group, checked in results]
    skips = [(group, outcome) for group, outcome in own if isinstance(outcome, CannotCheckError)]
    if facts.spoiled_by and any(isinstance(reason, BlockedError) for _, reason in skips):
        return attempt(replace(rule, test=lambda facts: facts.require_unspoiled()), facts)
    if found := [(group, outcome) for group, outcome in own if isinstance(outcome, Evidence)]:
        return _evidence(found, len(own), rule, facts)
    if not skips:
        return None
    group, reason = skips[0]
    if len(skips) == len(own):
        return reason
    # Not checked is not the same as clean.
    return CannotCheckError(f"Passed in only {len(own) - len(skips):,} of {len(own):,} groups. {group.label}: {reason}")


def _evidence(found: list[tuple[Group, Evidence]], n_groups: int, rule: Check, facts: Facts) -> Evidence:
    """Merge the groups' evidence: all their rows, renumbered for the whole, with the most severe message."""
    whole = facts.ds
    rows = np.concatenate([evidence.rows + whole.offsets[group.episodes.start] for group, evidence in found])
    group, worst = min(found, key=lambda pair: list(Severity).index(pair[1].severity or rule.severity))
    message, whole_repair = worst.message, worst.repair
    if n_groups > 1:
        others = [other.label for other, _ in found if other is not group]
        message = f"In {group.label}, whose episode 0 is episode {group.episodes.start:,} of the whole: {message}"
        message += f" Also in {listed(others)}." if others else ""
    # The repair may drop all of a shard's episodes, as long as the whole keeps some.
    if rule.id == "non-finite" and worst.severity is None:
        spoiled = facts.episodes_with(rows)
        whole_repair = None if spoiled.all() else partial(whole.select, ~spoiled)
    return replace(worst, message=message, rows=rows, repair=whole_repair, proven=all(one.proven for _, one in found))
