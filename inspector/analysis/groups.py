"""Episodes grouped by a label. All groups are summarised at once, since there may be a million prompts."""

from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.labels import label_values, plain_values, success_label
from inspector.analysis.returns import require_discount, returns
from inspector.core.dataset import Dataset
from inspector.core.display import MISSING, count
from inspector.core.episode import End
from inspector.core.indices import Array, Indices, Mask, offsets_of

_SUM_ROUNDING = 1e-12  # the same rewards in another order sum to within this share

_FEW_GROUPS = 3  # up to this many groups are outcomes or tasks, and not GRPO prompts


class Groups(NamedTuple):
    """The statistics of G groups of episodes, each of which shares one value of the label `by`."""

    by: str
    values: Array  # (G,), the label's distinct values in ascending order, NaN last
    numbers: Indices  # (E,), each episode's position in `values`
    figures: dict[str, Array]  # each (G,), under the names that `summarize` uses. NaN where there is nothing to average
    success_label: str | None  # the flag that `success_rate` counts
    comparable: Mask  # (G,), the group has several counted episodes, and all their returns are finite
    equal: Mask  # (G,), and those episodes all have the same total reward


def group_episodes(ds: Dataset, by: str, gamma: float = 1.0, include_incomplete: bool = False) -> Groups:
    """Group episodes by a label. Returns and success are of the complete episodes, unless `include_incomplete`."""
    require_discount(gamma)
    values, numbers = distinct_values(label_values(ds, by))
    counted, size = ds.complete | include_incomplete, len(values)

    def tally(mask: Mask) -> Indices:
        return np.bincount(numbers[mask], minlength=size)

    def counted_returns(discount: float) -> Array:
        return np.where(counted, np.nan if ds.rewards is None else returns(ds, discount), np.nan)

    discounted, success_name = counted_returns(gamma), success_label(ds)
    successes = np.full(ds.n_episodes, np.nan) if success_name is None else label_values(ds, success_name)
    is_known = ~np.isnan(successes)
    if not np.isin(successes[is_known], (0, 1)).all():  # a count or a score has no rate
        success_name, is_known = None, np.zeros_like(is_known)
    n_known = tally(counted & is_known)
    figures = {
        "n_steps": np.bincount(numbers, ds.lengths, size).astype(np.int64),
        "n_episodes": np.bincount(numbers, minlength=size),
        "n_complete_episodes": tally(ds.complete),
        **{str(end): tally(ds.ended(end)) for end in End},
        **_statistics(ds.lengths, numbers, size, "length"),
        **_statistics(discounted, numbers, size, "return"),
        "n_non_finite_returns": tally(counted & ~np.isfinite(discounted) & (ds.rewards is not None)),
        "success_rate": tally(counted & is_known & (successes == 1)) / np.where(n_known, n_known, np.nan),
        "n_unknown_successes": tally(counted & ~is_known & (success_name is not None)),
    }
    # Compare undiscounted totals, because discounting makes equal scores differ with the episodes' lengths.
    totals = figures if gamma == 1 else _statistics(counted_returns(1.0), numbers, size, "return")
    low, high = totals["min_return"], totals["max_return"]
    comparable = (tally(counted) > 1) & (figures["n_non_finite_returns"] == 0) & ~np.isnan(low)
    equal = comparable & np.isclose(low, high, rtol=_SUM_ROUNDING, atol=0)
    return Groups(by, values, numbers, figures, success_name, comparable, equal)


def distinct_values(values: Array) -> tuple[Array, Indices]:
    """Return a label's distinct values in ascending order, and the index of each episode's value among them."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    texts = values.tolist()  # sorting only the distinct ones is far faster
    positions = {text: position for position, text in enumerate(sorted(set(texts)))}
    return np.array(list(positions), object), np.fromiter(map(positions.__getitem__, texts), np.int64, len(texts))


def group_summaries(groups: Groups, gamma: float) -> dict[str, Any]:
    """Describe the groups for JSON, as `summarize(by=)` adds them to a summary."""
    columns = {name: plain_values(values) for name, values in groups.figures.items()}
    columns |= {name: groups.figures[name].astype(np.int64).tolist() for name in ("min_length", "max_length")}
    ends = [columns.pop(str(end)) for end in End]
    columns["ends"] = [dict(zip(map(str, End), counts, strict=True)) for counts in zip(*ends, strict=True)]
    columns["equal_rewards"] = np.where(groups.comparable, groups.equal, np.array(None)).tolist()
    columns = {"value": plain_values(groups.values), **columns}
    rows = [dict(zip(columns, row, strict=True), gamma=float(gamma)) for row in zip(*columns.values(), strict=True)]
    return {"by": groups.by, "success_label": groups.success_label, "groups": rows}


def value_text(value: Any) -> str:
    """Format a value from `plain_values` for display."""
    return MISSING if value is None else "(empty)" if value == "" else str(value)


def equal_rewards_text(n_equal: int, n_comparable: int) -> str:
    """Say in how many groups all episodes have the same total reward, out of those with several episodes."""
    if not n_equal:
        return ""
    text = f"In {n_equal:,} of {count(n_comparable, 'group')} with several episodes, all have the same total reward."
    advice = " Advantages within such a group, as in GRPO, are all zero."
    return text + advice if n_comparable > _FEW_GROUPS else text


def success_text(label: str | None, n_unknown: int, n_incomplete: int) -> str:
    """Say what the success rate counts, and how many episodes it leaves out."""
    if label is None:
        return ""
    left_out = {
        count(n_incomplete, "incomplete episode"): n_incomplete,
        f"{count(n_unknown, 'episode')} with no flag": n_unknown,
    }
    text = f"An episode counts as a success if {label!r} is true on its last step."
    missing = " and ".join(phrase for phrase, n in left_out.items() if n)
    return f"{text} The rate leaves out {missing}." if missing else text


def _statistics(values: Array, numbers: Indices, size: int, name: str) -> dict[str, Array]:
    """Compute what `summary.statistics` does, for each of `size` groups."""
    finite = np.isfinite(values)
    values, numbers = values[finite].astype(np.float64), numbers[finite]
    counts = np.bincount(numbers, minlength=size)
    ordered = np.append(values[np.lexsort((values, numbers))], np.nan)
    starts = offsets_of(counts)[:-1]

    def ranked(rank: Any) -> Array:
        return ordered[np.where(counts, starts + rank, -1)]

    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.bincount(numbers, values, size) / counts
    return {
        f"min_{name}": ranked(0),
        f"max_{name}": ranked(counts - 1),
        f"mean_{name}": np.where(np.isfinite(mean), mean, np.nan),
        f"median_{name}": ranked((counts - 1) // 2) / 2 + ranked(counts // 2) / 2,
    }
