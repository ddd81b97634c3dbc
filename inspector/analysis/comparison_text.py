"""A comparison in words and table rows, the same in the terminal and in the app."""

from collections.abc import Mapping
from typing import Any

from inspector.analysis.summary import number_within
from inspector.core.display import count, number, shape_text, type_text

_FIGURES = {
    "n_episodes": "Episodes",
    "n_complete_episodes": "Complete episodes",
    "n_steps": "Steps",
    "mean_length": "Mean length",
    "median_length": "Median length",
    "mean_return": "Mean return",
    "median_return": "Median return",
    "min_return": "Lowest return",
    "max_return": "Highest return",
}


def figure_rows(comparison: Mapping[str, Any]) -> list[list[str]]:
    """List each figure's name, and its value in A and in B."""
    a, b = comparison["a"], comparison["b"]
    extremes = [side[key] for side in (a, b) for key in ("min_return", "max_return") if side[key] is not None]

    def written(key: str, value: Any) -> str:
        is_return = key.endswith("_return") and extremes
        return number_within(value, min(extremes), max(extremes)) if is_return else number(value)

    shown = {key: label for key, label in _FIGURES.items() if (a[key], b[key]) != (None, None)}
    if a["n_non_finite_returns"] or b["n_non_finite_returns"]:
        shown["n_non_finite_returns"] = "Returns left out as not finite"
    rows = [[label, written(key, a[key]), written(key, b[key])] for key, label in shown.items()]
    ends = [(end, n, b["ends"][end]) for end, n in a["ends"].items()]
    return rows + [[f"Ended {end}", number(x), number(y)] for end, x, y in ends if x or y]


def schema_rows(comparison: Mapping[str, Any]) -> list[list[str]]:
    """List each field that differs, and what it is in A and in B."""

    def described(field: Mapping[str, Any] | None) -> str:
        return "absent" if field is None else f"{type_text(field['dtype'])}, {shape_text(field['shape'])}"

    return [[row["field"], described(row["a"]), described(row["b"])] for row in comparison["schema_differences"]]


def dimension_rows(comparison: Mapping[str, Any]) -> list[list[str]]:
    """List each dimension's name, its distance, and its mean and standard deviation in A and in B."""

    def spread(side: Mapping[str, float]) -> str:
        return f"{number_within(side['mean'], side['min'], side['max'])} ± {number(side['std'])}"

    rows = comparison["dimensions"]
    return [[row["name"], f"{row['distance']:.3f}", spread(row["a"]), spread(row["b"])] for row in rows]


def sharing_sentence(comparison: Mapping[str, Any]) -> str:
    """Say which episodes are shared. The all-clear needs both tests: no equal episode, and no equal observation."""
    n = comparison["n_shared_episodes"]
    if n is None:
        return "The datasets' observations or actions differ in name or shape, so episodes cannot be matched."
    if n == 0:
        in_part = comparison["n_shared_observations"]
        return "No whole episode matches." if in_part else "No episode is in both, whole or in part."
    return f"{n:,} of A's {count(comparison['a']['n_episodes'], 'episode')} {'is' if n == 1 else 'are'} also in B."


def observations_sentence(comparison: Mapping[str, Any]) -> str:
    """Say how many observations are shared outside the shared episodes, and what that may mean. Empty if none are."""
    if not (n := comparison["n_shared_observations"]):
        return ""
    more = "more " if comparison["n_shared_episodes"] else ""
    text = f"B holds the observations of {n:,} {more}of A's {comparison['a']['n_steps']:,} steps."
    if comparison["observations_recur"]:
        return f"{text} Observations repeat within these datasets too, so that may be chance."
    return f"{text} They may be one recording, cut or repaired in two ways." if suggests_a_leak(comparison) else text


def suggests_a_leak(comparison: Mapping[str, Any]) -> bool:
    """Tell whether the shared observations would fill half an episode, in data where observations seldom repeat."""
    length = min(comparison[side]["median_length"] or 0 for side in "ab")
    return not comparison["observations_recur"] and (comparison["n_shared_observations"] or 0) >= max(2, length / 2)
