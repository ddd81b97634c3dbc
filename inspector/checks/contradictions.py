"""A quick test of whether stored next observations contradict the episodes, for whatever shows lengths and returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.analysis.summary import episode_figures, summary_as_stored
from inspector.checks.facts import comparable
from inspector.checks.findings import Severity
from inspector.checks.ranges import flat
from inspector.checks.repairs import repair_from
from inspector.checks.rule import Check, Evidence
from inspector.checks.runner import outcomes
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Mask, run_of
from inspector.core.nested import leaves

COMPARED_BYTES = 64 * 2**20  # of observations; a larger dataset is compared in evenly spaced blocks of rows
_N_BLOCKS = 16
_TRIAL_STEPS = 50_000

# The defects that make episode counts, lengths or returns wrong, in the order in which they are checked.
_SENTENCES = {
    "row-order": "The stored next observations show that the rows are not in time order",
    "repeated-step": "The stored next observations show that some steps are stored twice",
    "missing-step": "The stored next observations show that steps are missing inside episodes",
    "repeated-end-flags": "The stored next observations show that some episode ends are flagged more than once",
    "autoreset-step": "The stored next observations show that resets are stored as steps",
    "unmarked-reset": "The stored next observations show resets that no flag marks",
}


@dataclass(frozen=True, eq=False)
class Contradiction:
    """A proven defect that makes the episode count, the lengths or the returns wrong as stored."""

    id: str  # of the finding
    message: str  # one sentence
    repairs: tuple[str, ...]  # ids for `inspector.repair`, in order; empty if the defect cannot be repaired
    repaired: Dataset | None  # after those repairs; None if there are none

    def summary(self, gamma: float = 1.0, include_incomplete: bool = False) -> dict[str, Any]:
        """Describe it for JSON, with the counts, lengths and returns after the repair."""
        after = None if self.repaired is None else episode_figures(self.repaired, gamma, include_incomplete)
        return {"id": self.id, "message": self.message, "repairs": list(self.repairs), "after_repair": after}


def summarize(
    ds: Dataset, gamma: float = 1.0, *, include_incomplete: bool = False, by: str | None = None
) -> dict[str, Any]:
    """Summarise a dataset: its counts, its fields, and statistics of its lengths and returns.

    Args:
        ds: The dataset.
        gamma: The discount of the returns, from 0 to 1.
        include_incomplete: Whether the return statistics also count incomplete episodes, whose returns are too small.
        by: A label to group the episodes by, such as "task" or "max(force)".

    Returns:
        A dict that is ready for JSON. Length statistics are of all episodes. Return statistics leave out returns that
        are NaN or infinite, which `n_non_finite_returns` counts, and are None if no return is left. `contradiction`
        is None unless the stored next observations prove these figures wrong. It then holds those after the repair.
        With `by`, `groups` lists the figures of each `value` of the label, with `success_rate` and `equal_rewards`.

    Example:
        >>> inspector.summarize(ds, gamma=0.99)["mean_return"]
    """
    as_stored, found = summary_as_stored(ds, gamma, include_incomplete, by), contradiction(ds)
    return {"contradiction": found and found.summary(gamma, include_incomplete), **as_stored}


def contradiction(ds: Dataset) -> Contradiction | None:
    """Find where stored next observations contradict the episodes, and repair that if possible.

    None is no all-clear. Nothing is tested without stored next observations, and of a large dataset only a sample is
    compared. `inspector.check` reads every row. A result, however, always rests on all rows.
    """
    if (row := suspicious_row(ds)) is None:
        return None
    # Chunked streams and grid worlds look suspicious and are healthy, so the episodes near that row are tried first.
    first, last = run_of(ds.offsets, np.clip([row - _TRIAL_STEPS, row + _TRIAL_STEPS], 0, ds.n_steps - 1))
    if last - first + 1 < ds.n_episodes and _first_defect(ds.select(slice(first, last + 1))) is None:
        return None
    if (found := _first_defect(ds)) is None:
        return None
    name, repairs, repaired = found[0].id, list[str](), ds
    while found and found[1].repair and found[0].id not in repairs:  # one defect can hide another
        repairs.append(found[0].id)
        repaired = repair_from(repaired, found[0].id, [found])
        found = _first_defect(repaired)
    message = f"{_SENTENCES[name]}, so the episode lengths and returns as stored are not the true ones."
    return Contradiction(name, message, tuple(repairs), repaired if repairs else None)


def _first_defect(ds: Dataset) -> tuple[Check, Evidence] | None:
    unchecked = set(_SENTENCES)
    for rule, outcome in outcomes(ds):
        if rule.id not in unchecked:
            continue
        if isinstance(outcome, Evidence) and (outcome.severity or rule.severity) == Severity.ERROR:
            return rule, outcome
        unchecked.remove(rule.id)
        if not unchecked:
            break
    return None


def suspicious_row(ds: Dataset) -> int | None:
    """Find a row whose next observation is not the following row's, or else an end at which it is."""
    if ds.stored.next_observations is None or ds.n_steps < 2:
        return None
    following = dict(leaves(ds.stored.next_observations))
    pairs = [(column, following[name]) for name, column in leaves(ds.observations)]
    n_rows = COMPARED_BYTES // max(1, sum(column.row_bytes for column, _ in pairs))
    size = max(1, min(n_rows, ds.n_steps + _N_BLOCKS) // _N_BLOCKS)
    continued_end = None
    for start in np.unique(np.linspace(0, max(0, ds.n_steps - 1 - size), _N_BLOCKS).astype(int)).tolist():
        stop = min(start + size, ds.n_steps - 1)
        linked = np.logical_and.reduce([_linked(*pair, start, stop) for pair in pairs])
        episodes = slice(*run_of(ds.offsets, [start, stop]))
        lasts = ds.offsets[1:][episodes] - 1 - start
        continued = lasts[linked[lasts] & ds.has_final[episodes]]
        linked[lasts] = True
        if not linked.all():
            return start + int(linked.argmin())
        if continued_end is None and len(continued):
            continued_end = start + int(continued[0])
    return continued_end


def _linked(observations: Column, following: Column, start: int, stop: int) -> Mask:
    """Compare the next observations of rows start..stop-1 with the observations one row on. NaN equals NaN."""
    a: Array = flat(comparable([following, observations]).read(start, stop))
    b: Array = flat(comparable([observations, following]).read(start + 1, stop + 1))
    linked = np.ones(stop - start, bool)
    rows, dims = np.divmod(np.flatnonzero(a != b), max(1, a.shape[1]))
    a, b = a[rows, dims], b[rows, dims]
    linked[rows[(a == a) | (b == b)]] = False
    return linked
