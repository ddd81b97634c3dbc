"""Repair one finding, and say what that changed."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from inspector.analysis.returns import returns
from inspector.checks.facts import CannotCheckError
from inspector.checks.registry import CHECKS
from inspector.checks.rule import Check
from inspector.checks.runner import Outcome, outcomes
from inspector.core.dataset import Dataset
from inspector.core.episode import End
from inspector.core.errors import InspectorError, InspectorWarning, require_choice

REPAIRS = tuple(name for name, rule in CHECKS.items() if rule.repair)


class RepairError(InspectorError):
    """The defect cannot be repaired from what the dataset holds."""


def repair(ds: Dataset, check: str) -> Dataset:
    """Remove one defect that `inspector.check` finds. The source is never changed.

    A repair that drops reward from the episodes it keeps, or joins episodes on an inferred finding, first gives an
    InspectorWarning with the finding's `caution`.

    Args:
        ds: The dataset to repair.
        check: The id of the finding, such as "unmarked-reset".

    Returns:
        A view of the dataset. The last entry of its `history` says what changed. If the check finds nothing, the
        episodes stay as they are.

    Example:
        >>> broken = inspector.load("sample_datasets/cartpole_broken")
        >>> fixed = inspector.repair(broken, "unmarked-reset")
        >>> fixed.n_episodes > broken.n_episodes
        True
    """
    return repair_from(ds, check, outcomes(ds))


def repair_from(ds: Dataset, check: str, results: Iterable[tuple[Check, Outcome]]) -> Dataset:
    if isinstance(check, str) and check in CHECKS and check not in REPAIRS:
        raise RepairError(f"{check} has no repair. {CHECKS[check].remedy}")
    require_choice("repair", check, REPAIRS)
    rule, outcome = next(pair for pair in results if pair[0].id == check)
    if isinstance(outcome, CannotCheckError):
        raise RepairError(f"{check} cannot be repaired, because it cannot be checked here. {outcome}")
    if outcome is None:
        return replace(ds, history=(*ds.history, f"repair {check}: nothing to repair"))
    if outcome.repair is None:
        raise RepairError(f"{check} cannot be repaired here. {outcome.message} {rule.remedy}")
    if outcome.caution:
        warnings.warn(f"Repairing {check}: {outcome.caution}", InspectorWarning, stacklevel=3)
    fixed = outcome.repair()
    return replace(fixed, history=(*ds.history, f"repair {check}: {change(ds, fixed)}"))


@dataclass(frozen=True)
class Totals:
    n_episodes: int
    n_steps: int
    mean_return: float | None  # of the complete episodes; None if there is none, or it is not finite
    n_terminated: int
    n_final_observations: int


@dataclass(frozen=True)
class Change:
    before: Totals
    after: Totals

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        a, b = self.before, self.after
        text = f"episodes {a.n_episodes:,} -> {b.n_episodes:,}, steps {a.n_steps:,} -> {b.n_steps:,}"
        if a.n_episodes == b.n_episodes:  # or these would seem to have changed nothing
            ends = {"terminated": "n_terminated", "final observations": "n_final_observations"}
            pairs = {label: (getattr(a, name), getattr(b, name)) for label, name in ends.items()}
            text += "".join(f", {label} {old:,} -> {new:,}" for label, (old, new) in pairs.items() if old != new)
        if a.mean_return is None and b.mean_return is None:
            return text
        means = ("undefined" if mean is None else f"{mean:,.6g}" for mean in (a.mean_return, b.mean_return))
        return f"{text}, mean return {' -> '.join(means)}"


def change(before: Dataset, after: Dataset) -> Change:
    """Count episodes and steps, and average the returns, before and after one repair or several."""
    return Change(_totals(before), _totals(after))


def _totals(ds: Dataset) -> Totals:
    values = [] if ds.rewards is None else returns(ds)[ds.complete].tolist()
    mean = sum(values) / len(values) if values else math.nan
    return Totals(
        ds.n_episodes,
        ds.n_steps,
        mean if math.isfinite(mean) else None,
        int(ds.ended(End.TERMINATED).sum()),
        int(ds.has_final.sum()),
    )
