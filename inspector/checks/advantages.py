"""Checks of the advantages and returns that a trainer stored beside its steps."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from inspector.checks import edits
from inspector.checks.discounted_sums import Recursion, Series, fit_recursion, rounding
from inspector.checks.facts import CannotCheckError, Facts, require, shared
from inspector.checks.findings import Severity
from inspector.checks.named_columns import find
from inspector.checks.rule import Evidence, rule
from inspector.checks.sum_faults import Fault, find_fault
from inspector.core.dataset import Dataset
from inspector.core.indices import Array

MIN_STEPS = 12  # inside episodes; the equation has up to four unknowns

# While one of these is unrepaired, the episodes here are not the ones that the trainer summed over.
_BOUNDARY_DEFECTS = (
    *("repeated-step", "missing-step", "repeated-end-flags"),
    *("autoreset-step", "boundary-without-reset", "unmarked-reset"),
)


@rule("wrong-advantages", Severity.ERROR, spoils_fits=False)
def wrong_advantages(facts: Facts) -> Evidence | None:
    """Stored advantages do not follow from the rewards and values.

    Passed: advantages follow GAE, with no sign of a leak at episode ends.

    Why it matters: the policy is pushed toward the wrong actions around each end, and nothing fails.

    How it is found: gamma and lambda are recovered from steps inside episodes, where GAE must hold to rounding, also
    after each batch was normalised. It is an error if the advantage at an end is exactly what the next episode's first
    row would make it, and a warning if other steps disobey. A time-out, and the last step of a rollout, may bootstrap
    from any other value or from none. Other estimators, such as V-trace, are not checked.

    What to do: in the GAE loop, reset the running sum at every end, and drop the next value at a termination. Check
    whether your flag marks the last step of an episode or the first step of the next.

    Repair: computes them again with the recovered gamma and lambda, and the returns too if those are advantages plus
    values. An end of unknown reason does not bootstrap.
    """
    require(find(facts.ds, "advantages"), "No extra holds advantages.")
    facts.require_unspoiled(_BOUNDARY_DEFECTS)
    if (fault := _advantage_fault(facts)) is None:
        return None
    return _evidence(facts, fault, ["advantages", "returns"] if _returns_add_up(facts) else ["advantages"])


@rule("wrong-returns", Severity.ERROR, spoils_fits=False)
def wrong_returns(facts: Facts) -> Evidence | None:
    """Stored returns do not follow from the rewards.

    Passed: stored returns follow from the rewards.

    Why it matters: a critic, or a return-conditioned policy, learns targets that the steps never earned.

    How it is found: returns must be advantages plus values, or a discounted sum of the rewards with any gamma and any
    scale. It is an error if they copy the values, or if an end's return is exactly what the next episode's first row
    would make it. A time-out may bootstrap. A column of episode totals or running totals is not checked.

    What to do: start the sum afresh at every end, time-outs included. Add the values to the advantages before
    normalising those.

    Repair: computes them again with the recovered gamma, or as advantages plus values.
    """
    require(find(facts.ds, "returns"), "No extra holds returns-to-go or value targets.")
    facts.require_unspoiled(_BOUNDARY_DEFECTS)
    fault = _return_fault(facts)
    return _evidence(facts, fault, ["returns"]) if fault else None


def recomputed(ds: Dataset, what: str) -> tuple[Array, Array]:
    """Give the stored "advantages" or "returns" of a dataset that has a finding on them, and what they should be."""
    facts = Facts(ds)
    with np.errstate(all="ignore"):
        fault = (_advantage_fault if what == "advantages" else _return_fault)(facts)
    stored = _required(facts, what)
    return stored, stored + (fault.correction if fault else 0)


def _evidence(facts: Facts, fault: Fault, columns: list[str]) -> Evidence:
    names = [found[0] for what in columns if (found := find(facts.ds, what))]
    repair = partial(edits.add_to_extras, facts.ds, names, fault.correction) if fault.repairable else None
    return Evidence(fault.message, fault.rows, repair, None if fault.proven else Severity.WARNING, fault.proven)


@shared
def _advantage_recursion(facts: Facts) -> Recursion:
    recursion = _fit(facts, _required(facts, "advantages"), _required(facts, "values"), ("plain", "normalised"))
    if recursion is None:
        raise CannotCheckError("No gamma and lambda give these advantages from these rewards and values by GAE.")
    return recursion


@shared
def _advantage_fault(facts: Facts) -> Fault | None:
    return _described(facts, _advantage_recursion(facts), "advantages")


def _return_fault(facts: Facts) -> Fault | None:
    returns, values = _required(facts, "returns"), _read(facts, "values")
    if values is not None and _equal(returns, values) and np.ptp(values) > 0:
        return _mismatch(facts, "The returns are a copy of the values, so the critic has nothing to learn.", True)
    facts.require_unspoiled(["wrong-advantages"])
    if (right := _advantages_plus_values(facts)) is not None and _returns_add_up(facts):
        return None
    rises, rewards = np.diff(returns)[facts.inner[:-1]], _rewards(facts)
    totals = (0, rewards[:-1][facts.inner[:-1]], rewards[1:][facts.inner[:-1]])
    is_total = any((abs(rises - total) <= rounding(returns)[1:][facts.inner[:-1]]).all() for total in totals)
    require(not is_total, "The returns here are each episode's total or running total, which no equation can test.")
    if _returns_add_up(facts) and _advantage_recursion(facts).normalised and abs((returns - values).std() - 1) < 0.02:
        return _mismatch(facts, "The returns are the values plus advantages that were already normalised.", False)
    if values is not None and (recursion := _fit(facts, returns - values, values, ("plain",))):
        return _described(facts, recursion, "returns")
    if recursion := _fit(facts, returns, None, ("plain", "scaled", "normalised")):
        return _described(facts, recursion, "returns")
    if right is not None and np.corrcoef(right, returns)[0, 1] < 0.999:
        return _mismatch(facts, "The returns are neither advantages plus values nor a discounted sum.", False)
    raise CannotCheckError("No gamma gives these returns from these rewards.")


def _described(facts: Facts, recursion: Recursion, what: str) -> Fault | None:
    """Find the fault, and begin its message with the recovered parameters."""
    fault = find_fault(facts, recursion, _read(facts, "next values") if recursion.series.has_values else None)
    if fault is None:
        return None
    equation = f"a discounted sum with gamma {recursion.gamma:.4g}"
    if recursion.series.has_values:
        equation = f"GAE with gamma {recursion.gamma:.4g} and lambda {recursion.lam:.4g}"
    n_wrong = (abs(fault.correction) > recursion.series.sum_rounding).sum()
    start = f"The {what} follow {equation}{', normalised' if recursion.normalised else ''}."
    message = f"{start} {fault.message} That changes {n_wrong:,} of {facts.ds.n_steps:,} {what}."
    return replace(fault, message=message)


def _mismatch(facts: Facts, message: str, proven: bool) -> Fault:
    """Describe returns that are wrong throughout."""
    right, returns = _advantages_plus_values(facts), _required(facts, "returns")
    correction = np.zeros(len(returns)) if right is None else right - returns
    return Fault(message, np.zeros(0, np.int64), correction, right is not None, proven)


def _advantages_plus_values(facts: Facts) -> Array | None:
    """Compute the right returns, if the advantages are right and not normalised."""
    with suppress(CannotCheckError):
        if not _advantage_fault(facts) and not _advantage_recursion(facts).normalised:
            return _required(facts, "advantages").astype(np.float64) + _required(facts, "values")
    return None


def _returns_add_up(facts: Facts) -> bool:
    with suppress(CannotCheckError):
        return _equal(_required(facts, "returns"), _required(facts, "advantages"), _required(facts, "values"))
    return False


def _equal(total: Array, *parts: Array) -> bool:
    return bool((abs(total - sum(parts)) <= sum(map(rounding, (total, *parts)))).all())


def _fit(facts: Facts, sums: Array, values: Array | None, forms: tuple[str, ...]) -> Recursion | None:
    require(np.isfinite(_rewards(facts)).all(), "Some rewards are NaN or infinite.")
    # A misread end flag spoils the steps beside each end, so those are left out of the fit if enough others remain.
    middle = facts.inner & np.roll(facts.inner, 1) & np.roll(facts.inner, -1)
    rows = np.flatnonzero(middle if middle.sum() >= 2 * MIN_STEPS else facts.inner)
    require(len(rows) >= MIN_STEPS, f"Only {len(rows)} steps have another after them. This needs {MIN_STEPS}.")
    return fit_recursion(Series(sums, _rewards(facts), values), rows, forms)


@shared
def _rewards(facts: Facts) -> Array:
    """Read the rewards that the trainer summed, which a rollout buffer may hold in place of the environment's."""
    found = find(facts.ds, "training rewards")
    return found[1][:].ravel() if found else facts.rewards


def _required(facts: Facts, what: str) -> Array:
    if (found := _read(facts, what)) is None:
        raise CannotCheckError(
            f"Some {what} are NaN or infinite." if find(facts.ds, what) else f"No extra holds {what}."
        )
    return found


def _read(facts: Facts, what: str) -> Array | None:
    """Read the column with this meaning, if there is one and it is finite. Shape (N,)."""
    found = find(facts.ds, what)
    return values if found and np.isfinite(values := found[1][:].ravel()).all() else None
