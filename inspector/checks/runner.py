"""Run the catalogue on a dataset."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from inspector.checks.facts import BlockedError, CannotCheckError, Facts
from inspector.checks.findings import Finding, Report, Severity
from inspector.checks.registry import CHECKS
from inspector.checks.row_cache import decoded_once
from inspector.checks.rule import Check, Evidence
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.errors import require_choice
from inspector.core.progress import track

Outcome: TypeAlias = Evidence | CannotCheckError | None


def check(ds: Dataset, ignore: str | Iterable[str] = ()) -> Report:
    """Look for defects that load without an error.

    Args:
        ds: The dataset to check. Every value is read.
        ignore: The id of a check to leave out, or several ids.

    Returns:
        A report. Its `findings` come errors first, each with `places` of shape (K, 2) as (episode, step). A check
        that was ignored, or lacks what it needs, is in `skipped` with the reason, and never in `passed`.

    Example:
        >>> report = inspector.check(inspector.load("sample_datasets/cartpole_broken"))
        >>> report.ok, report.findings[0].id
        (False, 'unmarked-reset')
    """
    require_dataset(ds)
    return report_of(ds, outcomes(decoded_once(ds)), ignore)


def report_of(ds: Dataset, results: Iterable[tuple[Check, Outcome]], ignore: str | Iterable[str] = ()) -> Report:
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    for name in ignored:
        require_choice("ignore", name, CHECKS)
    findings, checked, skipped = [], [], {}
    # Ignored checks run too, because what they find keeps later ones from reporting the same cause.
    for rule, outcome in track(results, "Checking", len(CHECKS)):
        if rule.id in ignored:
            skipped[rule.id] = "Ignored on request."
        elif isinstance(outcome, CannotCheckError):
            skipped[rule.id] = str(outcome)
        else:
            checked.append(rule.id)
            findings += [_finding(ds, rule, outcome)] if outcome else []
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    return Report(tuple(findings), tuple(checked), skipped)


def attempt(rule: Check, facts: Facts) -> Outcome:
    try:
        with np.errstate(all="ignore"):  # NaN and overflow are among the things looked for
            return rule.test(facts)
    except CannotCheckError as reason:
        return reason.with_traceback(None)


def outcomes(
    ds: Dataset, facts: Facts | None = None, attempt: Callable[[Check, Facts], Outcome] = attempt
) -> Iterator[tuple[Check, Outcome]]:
    """Run each check in turn, and yield it with what it found or lacked."""
    require_dataset(ds)
    facts = facts or Facts(ds)
    for rule in CHECKS.values():
        outcome = BlockedError(facts.stopped) if facts.stopped else attempt(rule, facts)
        if isinstance(outcome, Evidence):
            if (outcome.severity or rule.severity) != Severity.INFO:
                facts.repairable[rule.id] = outcome.repair is not None
                facts.spoiled_by += [rule.id] if rule.spoils_fits and outcome.spoils_fits else []
            if outcome.stops_checks:
                facts.stopped = facts.advice([rule.id])
        yield rule, outcome


def _finding(ds: Dataset, rule: Check, evidence: Evidence) -> Finding:
    return Finding(
        id=rule.id,
        severity=evidence.severity or rule.severity,
        title=rule.title,
        message=evidence.message,
        places=ds.places(evidence.rows),
        harm=rule.harm,
        remedy=rule.remedy,
        proven=evidence.proven,
        repair=" ".join(filter(None, [rule.repair, evidence.caution])) if evidence.repair else None,
        caution=evidence.caution if evidence.repair else None,
        focus=evidence.focus,
        dataset=ds,
    )
