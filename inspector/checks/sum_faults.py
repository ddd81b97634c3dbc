"""Find the steps at which stored advantages or returns break their own equation, and name the cause."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis.returns import sums_to_go
from inspector.checks.continued_ends import followed
from inspector.checks.discounted_sums import CLEAR_MISS, Recursion
from inspector.checks.dynamics import model
from inspector.checks.facts import Facts, require, share
from inspector.checks.features import rarely_repeats
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.indices import Array, Indices, Mask

PATTERN_SHARE = 0.8  # of the time-outs must show a leak, since any one of them may bootstrap from any value
MIN_LEAKS, MIN_DISCRETE_LEAKS = 2, 5  # a grid world can time out on its start state, whose value then is the right one
MIN_TIMEOUTS, SIGNIFICANT = 8, 6  # to infer a leak from a regression, and the standard errors that it must reach
MAX_STRAY_SHARE = 0.05  # more unexplained steps mean another estimator, such as V-trace
CHUNKED_SHARE = 0.25  # of the ends; fewer smooth ones are resets that happened to land nearby
MIN_ROLLOUT = 3  # steps; one wrong number makes two neighbouring rows disobey

_CARRIED = "the running sum is not reset, so it carries on into the next episode"
_NEXT_VALUE = "the last step bootstraps from the next episode's first value"
_NEXT_REWARD = "the sum includes the next episode's first reward"
_LIKELY = "the sum seems to carry on past a time-out"


@dataclass(frozen=True, eq=False)
class Fault:
    """What is wrong with a column of advantages or returns."""

    message: str
    rows: Indices
    correction: Array  # (N,), which the stored column lacks
    repairable: bool  # false if the correction rests on a value that is not stored
    proven: bool


def find_fault(facts: Facts, recursion: Recursion, next_values: Array | None) -> Fault | None:
    """Compare every step with the equation. `next_values` are those of the next observations, if they are stored."""
    ds, series, lasts = facts.ds, recursion.series, facts.lasts
    blurred = np.median(recursion.expected(lasts, 0, carry=False)[1]) > series.sums.std() / 4
    require(not blurred, "The stored numbers have too few digits left to judge the episode ends.")
    final_values = (series.values if next_values is None else next_values)[lasts]  # the last value stands in
    suspects = ~recursion.matches(lasts, 0, carry=False) & recursion.known_scaling(lasts) & ~_continued(facts)
    causes = _exact_leaks(facts, recursion, suspects, final_values)
    exact = causes[_CARRIED] | causes[_NEXT_VALUE] | causes[_NEXT_REWARD]
    side, misread, strays, rollout_ends = _inner_faults(facts, recursion, exact)
    causes[_LIKELY] = _likely_leaks(facts, recursion, suspects & ~exact & ~rollout_ends[lasts], final_values, exact)
    leaking = exact | causes[_LIKELY]
    terminations = suspects & ~leaking & ds.ended(End.TERMINATED) & recursion.misses(lasts, 0, carry=False)
    if not exact.any():
        _require_same_estimator(facts, recursion, strays, lasts[terminations])
    if not (leaking.any() or len(strays) or terminations.any()):
        return None

    # A lone done flag is taken to stop the sum, as it does in the libraries that store one.
    cut = ds.ended(End.TERMINATED) | ds.ended(End.UNKNOWN) | recursion.matches(lasts, 0, carry=True)
    unknown = exact & ~cut & (series.has_values and next_values is None)
    right, carried = (recursion.expected(lasts, final_values * ~cut, carry)[0] for carry in (False, True))
    errors, inside = np.zeros(ds.n_steps), np.append(misread, strays)
    errors[lasts] = (leaking | terminations) * (right - np.where(causes[_LIKELY], carried, series.sums[lasts]))
    errors[inside] = recursion.expected(inside, series.values[inside + 1], carry=True)[0] - series.sums[inside]

    n_ends = count(ds.n_episodes, "episode end")
    sentences: dict[str, object] = {
        f"At {ends.sum():,} of {n_ends}, {how}.": ends.any() for how, ends in causes.items()
    }
    sentences |= {
        f"It stops one step {side}, so the end flag is read from the wrong row.": side,
        f"The right bootstrap of {count(unknown.sum(), 'time-out')} is not stored.": unknown.any(),
        f"At {count(terminations.sum(), 'termination')}, the sum does not stop.": terminations.any(),
        f"At {count(len(strays), 'step')} inside episodes, it does not follow from the next row.": len(strays),
    }
    return Fault(
        " ".join(sentence for sentence, applies in sentences.items() if applies),
        np.union1d(lasts[leaking | terminations], strays),
        sums_to_go(errors, np.diff(np.flatnonzero(rollout_ends | ~facts.inner), prepend=-1), recursion.decay),
        repairable=bool(leaking.any() and not unknown.any() and not len(strays)),
        proven=bool(exact.any()),
    )


def _continued(facts: Facts) -> Mask:
    """Mark the episodes that are chunks of one stream, so that the sum may go on into the next. Shape (E,)."""
    ds, lasts = facts.ds, facts.lasts[:-1]
    if fitted := model(facts):
        continued = ~fitted.jumps(lasts)
    else:
        continued = ds.has_final[:-1] & (facts.final_hashes[:-1] == facts.obs_hashes[lasts + 1])
    asked = ~ds.ended(End.TERMINATED)[:-1]
    return np.append(continued & asked & (share(continued[asked]) > CHUNKED_SHARE), False)


def _inner_faults(facts: Facts, recursion: Recursion, leaks: Mask) -> tuple[str | None, Indices, Indices, Mask]:
    """Sort the steps inside episodes that disobey.

    Returns:
        "early" or "late" if the sum stops beside most of the ends that leak; the rows at which it does; the other
        rows that clearly miss; and a mask (N,) of the rollouts' last rows, which bootstrap from an unstored value.
    """
    inner, firsts = np.flatnonzero(facts.inner), facts.firsts
    disobeying = facts.mask(inner[~recursion.obeyed(inner)])
    # A flag that is read a row late also stops the sum on the first row of each environment.
    beside = {"early": facts.lasts[leaks] - 1, "late": firsts[np.roll(leaks, 1) | recursion.matches(firsts, 0, False)]}
    side = next((side for side, rows in beside.items() if disobeying[rows].sum() > leaks.sum() / 2 > 0), None)
    misread = beside[side][disobeying[beside[side]]] if side else inner[:0]
    disobeying[misread] = False
    rows = np.flatnonzero(disobeying)
    rows = rows[recursion.known_scaling(rows) & recursion.misses(rows, recursion.series.values[rows + 1], carry=True)]
    rollout_ends = _rollout_ends(facts, disobeying, rows)
    return side, misread, rows[~rollout_ends[rows]], rollout_ends


def _exact_leaks(facts: Facts, recursion: Recursion, suspects: Mask, final_values: Array) -> dict[str, Mask]:
    """Mark, by cause, the ends whose sum is exactly what the next episode's first row would make it."""
    series, lasts, terminated = recursion.series, facts.lasts, facts.ds.ended(End.TERMINATED)
    following = (series.values if series.has_values else series.rewards)[lasts + 1]
    continuous = rarely_repeats(facts)
    healthy, tolerance = recursion.expected(lasts, final_values * ~terminated, carry=False)

    def explained(bootstrap: Array | float, carry: bool) -> Mask:
        # Under a saturated critic, a leak gives the same number as a right bootstrap, and nothing can be told.
        telling = abs(recursion.expected(lasts, bootstrap, carry)[0] - healthy) > CLEAR_MISS * tolerance
        asked = suspects & (telling | terminated) & (lasts < lasts[-1])
        found = asked & recursion.matches(lasts, bootstrap, carry)
        for ends in map(facts.ds.ended, (End.TRUNCATED, End.UNKNOWN, End.OPEN)):
            if share(found[asked & ends]) < (0.5 if continuous else PATTERN_SHARE):
                found &= ~ends
        return found

    carried = np.logical_or.reduce([explained(v, True) for v in (series.values[lasts + 1], 0, final_values)])
    # Equal remainders are an offset, or Cal-QL's reward / (1 - gamma), which the next episode holds too.
    remainders = (series.sums[lasts] - healthy)[suspects]
    carried &= len(remainders) < 2 or np.ptp(remainders) > tolerance.max()
    carried &= abs(series.sums[lasts + 1] - series.sums[lasts]) > series.sum_rounding[lasts]
    bootstrapped = explained(following, False) & ~carried
    found = carried | bootstrapped
    enough = found.sum() >= (MIN_LEAKS if continuous else MIN_DISCRETE_LEAKS)
    enough |= (found & terminated).sum() > (suspects & terminated).sum() / 2 and not recursion.normalised
    stops_late = recursion.matches(facts.firsts, 0, carry=False) & ~recursion.obeyed(facts.firsts)
    enough |= (carried & np.roll(stops_late & (facts.ds.lengths > 1), -1)).any()  # two exact matches are no chance
    # Once the leak is proven, the ends that could not have told it alone count too.
    carried |= suspects & ~bootstrapped & carried.any() & recursion.matches(lasts, series.values[lasts + 1], carry=True)
    return {
        _CARRIED: carried & enough,
        _NEXT_VALUE: bootstrapped & enough & series.has_values,
        _NEXT_REWARD: bootstrapped & enough & (not series.has_values),
    }


def _likely_leaks(facts: Facts, recursion: Recursion, suspects: Mask, final_values: Array, exact: Mask) -> Mask:
    """Mark the time-outs that bootstrap from a value which is not stored, and seem to carry the sum on as well."""
    series = recursion.series
    timeouts = suspects & ~facts.ds.ended(End.TERMINATED) & np.append(followed(facts), False) & series.has_values
    rows, values = facts.lasts[timeouts], final_values[timeouts]
    without, with_carry = (recursion.expected(rows, values, carry)[0] for carry in (False, True))
    excess, carried = series.sums[rows] - without, with_carry - without
    # A loop that drops the next value at terminations but never resets the sum does not reset it at time-outs either.
    if share(recursion.matches(facts.lasts[exact], 0, carry=True)) > 0.5:
        return timeouts & (share(abs(excess - carried) < abs(excess)) > 0.25)
    if len(rows) < MIN_TIMEOUTS:
        return np.zeros_like(timeouts)
    # The final value is near the last stored one, so a sum that was carried on shows in the excess, one to one.
    slope, error = np.cov(excess, carried)[0, 1] / carried.var(ddof=1), np.std(excess - carried) / carried.std()
    return timeouts & (abs(slope - 1) < 0.3 and error * SIGNIFICANT < np.sqrt(len(rows) - 2))


def _rollout_ends(facts: Facts, disobeying: Mask, missing: Indices) -> Mask:
    """Mark the last rows of rollouts, if the rows that clearly miss recur as those would. Shape (N,)."""
    ds, inner = facts.ds, np.flatnonzero(facts.inner)
    if not len(missing) or np.isin(missing + 1, facts.lasts[ds.ended(End.OPEN)]).all():  # no rollout has one step
        return np.zeros_like(disobeying)
    # Steps are counted in the source, where parallel environments may take turns, and then as they are here.
    source_rows = ds.source_rows[:]
    stride = max(1, int(np.median(source_rows[inner + 1] - source_rows[inner])))
    for steps in (source_rows // stride + 1, np.arange(ds.n_steps) + 1):
        period = np.gcd.reduce(steps[missing])
        if period >= MIN_ROLLOUT and share(disobeying[(due := steps % period == 0) & facts.inner]) > 0.5:
            return due
    return np.zeros_like(disobeying)


def _require_same_estimator(facts: Facts, recursion: Recursion, strays: Indices, terminations: Indices) -> None:
    """Give up where the rows that disobey show another estimator or other rewards, which need be no mistake."""
    series, lasts, wrong = recursion.series, facts.lasts, np.append(strays, terminations)
    in_runs = np.isin(strays - 1, strays) & np.isin(strays + 1, strays)
    require(
        len(strays) <= MAX_STRAY_SHARE * facts.inner.sum() and share(in_runs) < 0.5,
        f"{len(strays):,} steps do not follow the equation that the others do, so another estimator may be in use.",
    )
    fitting = facts.inner & ~facts.mask(strays)
    fitting[lasts] = recursion.matches(lasts, 0, carry=False)
    unseen = np.clip(series.rewards[wrong], *np.quantile(series.rewards[:-1][fitting], [0, 1])) != series.rewards[wrong]
    require(share(unseen) < PATTERN_SHARE, "The column seems to be computed from clipped or rescaled rewards.")
    require(
        series.has_values or not len(terminations),
        "The returns do not end on the last reward, so they may be a target return or assume an endless episode.",
    )
