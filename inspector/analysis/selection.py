"""Choosing episodes. The result is a view, which keeps the dataset's order and records how it was made."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from numbers import Integral, Real
from typing import Any

import numpy as np

from inspector.analysis.conditions import as_mapping
from inspector.analysis.episode_numbers import episode_mask, format_numbers
from inspector.analysis.labels import meets_where
from inspector.analysis.returns import returns
from inspector.analysis.selection_options import DEFAULT_VALIDATION_FRACTION, given_options
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.episode import End
from inspector.core.errors import OptionError, require_choice
from inspector.core.indices import Array, Indices, Mask

# The sample and the split use separate random streams of one seed, so that they are independent.
_SAMPLE_STREAM, _SPLIT_STREAM = 0, 1
_SHOWN_SOURCES = 8


def filter_episodes(ds: Dataset, **options: Any) -> Dataset:
    """Keep the episodes that these options select. Whatever order they are given in, they apply in this one:

    1. The conditions, all of which must hold: `where`, `episodes` and `without_episodes` (numbers, or text such as
       "0-9,15"), `from_source`, `end`, `complete`, `min_length`, `max_length`, `min_return` and `max_return`. Bounds
       are included.
    2. `top_k`, or `top_fraction` rounded up: the highest returns. Only complete episodes with a finite return compete.
    3. `first`: the first n of what is left.
    4. `sample`: n of what is left, drawn with `seed`.
    5. `split`: "train" or "validation", which has `validation_fraction` of what is left, drawn with `seed`.

    Args:
        ds: The dataset.
        **options: The options above, and `return_gamma`, the returns' discount. `where` maps a label to a value, a
            list of values, or a dict with any of "min", "max", "above", "below", "in" and "not". A label is a scalar
            extra, read on the episode's last step, or `max(NAME)`, `min(NAME)` or `mean(NAME)` over its steps.

    Returns:
        A view in the dataset's order, whose `history` records the options.

    Example:
        >>> ds = inspector.load("sample_datasets/minigrid_tasks.npz")
        >>> inspector.filter_episodes(ds, where={"success": True, "task": ["lava", "walls"]}, top_k=5).n_episodes
        5
    """
    require_dataset(ds)
    return selected(ds, choose_episodes(ds, options), options)


def choose_episodes(ds: Dataset, options: Mapping[str, Any], among: Mask | None = None) -> Indices:
    """Find the numbers of the episodes that `filter_episodes` keeps. `among` is one more condition."""
    criteria = _Criteria.of(options)
    values = _returns(ds, criteria)
    kept = _meets_conditions(ds, criteria, values)
    chosen = np.flatnonzero(kept if among is None else kept & among)
    if values is not None and (criteria.top_k, criteria.top_fraction) != (None, None):
        chosen = _best(chosen[(ds.complete & np.isfinite(values))[chosen]], values, criteria)
    chosen = chosen[: criteria.first]
    if criteria.sample is not None:
        chosen = np.sort(_shuffled(chosen, criteria.seed, _SAMPLE_STREAM)[: criteria.sample])
    return chosen if criteria.split is None else _split_side(chosen, criteria)


def selected(ds: Dataset, chosen: Indices, options: Mapping[str, Any]) -> Dataset:
    """Make the view of these episodes, with the options that chose them in its history."""
    shown = given_options(options)
    if "where" in shown:
        shown["where"] = as_mapping(shown["where"])
    for name in {"episodes", "without_episodes"} & shown.keys():
        if not isinstance(shown[name], str):
            shown[name] = format_numbers(np.flatnonzero(episode_mask(shown[name], ds.n_episodes, name)))
    listing = ", ".join(f"{name}={np.asarray(value).tolist()!r}" for name, value in shown.items())
    note = f"select: {len(chosen):,} of {ds.n_episodes:,} episodes" + (f" ({listing})" if listing else "")
    return replace(ds.select(chosen), history=(*ds.history, note))


@dataclass(frozen=True)
class _Criteria:
    """The options of `filter_episodes`, checked."""

    where: Any = None
    episodes: Any = None
    without_episodes: Any = None
    from_source: Any = None
    end: Any = None
    complete: bool | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_return: float | None = None
    max_return: float | None = None
    top_k: int | None = None
    top_fraction: float | None = None
    return_gamma: float = 1.0
    first: int | None = None
    sample: int | None = None
    split: str | None = None
    validation_fraction: float = DEFAULT_VALIDATION_FRACTION
    seed: int = 0

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "_Criteria":
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - known:
            raise OptionError(f"{min(unknown)!r} does not select episodes. The options are: {', '.join(known)}.")
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        for name in ("min_length", "max_length", "top_k", "first", "sample", "seed"):
            self._require(name, Integral, 0, math.inf, "a whole number, 0 or more")
        for name in ("min_return", "max_return"):
            self._require(name, Real, -math.inf, math.inf, "a number")
        for name in ("top_fraction", "validation_fraction"):
            self._require(name, Real, 0, 1, "a share from 0 to 1, such as 0.1 for 10%")
        self._require("return_gamma", Real, 0, 1, "a number from 0 to 1")
        for what in ("length", "return"):
            low, high = getattr(self, f"min_{what}"), getattr(self, f"max_{what}")
            if None not in (low, high) and low > high:
                raise OptionError(f"`min_{what}` ({low}) is above `max_{what}` ({high}). Swap them.")
        if np.asarray(self.complete).ndim or self.complete not in (None, True, False):
            raise OptionError(f"`complete` must be True or False, not {self.complete!r}.")
        if None not in (self.top_k, self.top_fraction):
            raise OptionError("`top_k` and `top_fraction` both say how many of the best to keep. Give one.")
        if self.split is not None:
            require_choice("split", self.split, ("train", "validation"))
        elif self.validation_fraction != DEFAULT_VALIDATION_FRACTION:
            raise OptionError("`validation_fraction` needs `split`, to say which side to keep: train or validation.")

    def _require(self, name: str, kind: type, low: float, high: float, expected: str) -> None:
        value: Any = getattr(self, name)
        fits = isinstance(value, kind) and not isinstance(value, bool)
        if value is not None and not (fits and low <= value <= high):
            raise OptionError(f"`{name}` must be {expected}, not {value!r}.")


def _returns(ds: Dataset, criteria: _Criteria) -> Array | None:
    """Compute the returns if any option needs them, and otherwise return None."""
    if all(
        value is None for value in (criteria.min_return, criteria.max_return, criteria.top_k, criteria.top_fraction)
    ):
        return None
    ds.require_rewards("Selecting by return")
    return returns(ds, criteria.return_gamma)


def _meets_conditions(ds: Dataset, criteria: _Criteria, values: Array | None) -> Mask:
    kept = _within(ds.lengths, criteria.min_length, criteria.max_length)
    if values is not None:
        kept &= _within(values, criteria.min_return, criteria.max_return)
    if criteria.where is not None:
        kept &= meets_where(ds, criteria.where)
    if criteria.episodes is not None:
        kept &= episode_mask(criteria.episodes, ds.n_episodes, "episodes")
    if criteria.without_episodes is not None:
        kept &= ~episode_mask(criteria.without_episodes, ds.n_episodes, "without_episodes")
    if criteria.from_source is not None:
        numbers = [number for name in _names(criteria.from_source) for number in _matching_sources(ds.sources, name)]
        kept &= np.isin(ds.source_numbers, numbers)
    if criteria.end is not None:
        for end in (ends := _names(criteria.end)):
            require_choice("end", end, list(End))
        kept &= np.isin(ds.end_codes, [End(end).code for end in ends])
    if criteria.complete is not None:
        kept &= ds.complete == criteria.complete
    return kept


def _within(values: Array, low: float | None, high: float | None) -> Mask:
    kept = np.ones(len(values), bool)
    if low is not None:
        kept &= values >= low
    if high is not None:
        kept &= values <= high
    return kept


def _names(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, Iterable) and not isinstance(value, str) else [value])]


def _matching_sources(sources: tuple[str, ...], name: str) -> list[int]:
    """Find the source of exactly this name, or else all whose path ends in this name or pattern."""
    if name in sources:
        return [sources.index(name)]
    name = name.replace("\\", "/").removeprefix("./").rstrip("/")
    paths = ["/" + source.replace("\\", "/").strip("/") for source in sources]
    numbers = [i for i, path in enumerate(paths) if path.endswith(f"/{name}") or fnmatchcase(path, f"*/{name}")]
    if not numbers:
        listing = ", ".join(sources[:_SHOWN_SOURCES]) + (", ..." if sources[_SHOWN_SOURCES:] else "")
        raise OptionError(f"`from_source` {name!r} matches no source. The sources are: {listing}.")
    return numbers


def _best(competing: Indices, values: Array, criteria: _Criteria) -> Indices:
    """Keep the `top_k` or `top_fraction` of these episodes with the highest values, in their original order."""
    count = criteria.top_k
    if criteria.top_fraction is not None:
        # Allow for rounding errors, also of float32: 0.07 * 100 is slightly above 7, and must not round up to 8.
        count = math.ceil(float(criteria.top_fraction) * len(competing) * (1 - 1e-7))
    return np.sort(competing[np.argsort(-values[competing], kind="stable")[:count]])  # the earlier wins a tie


def _split_side(chosen: Indices, criteria: _Criteria) -> Indices:
    """Split the episodes at random, and return the side asked for. Rounding never leaves a side empty."""
    n_validation = math.floor(criteria.validation_fraction * len(chosen) + 0.5)
    if 0 < criteria.validation_fraction < 1 and len(chosen):
        if len(chosen) == 1:
            raise OptionError("`split` divides whole episodes, and only one is selected. Select at least two.")
        n_validation = min(max(n_validation, 1), len(chosen) - 1)
    order = _shuffled(chosen, criteria.seed, _SPLIT_STREAM)
    return np.sort(order[:n_validation] if criteria.split == "validation" else order[n_validation:])


def _shuffled(chosen: Indices, seed: int, stream: int) -> Indices:
    # NumPy keeps a bit generator's raw stream the same across releases, but not `Generator.permutation`.
    # The same seed must give the same split after an upgrade, or validation episodes would leak into training.
    return chosen[np.argsort(np.random.PCG64([int(seed), stream]).random_raw(len(chosen)), kind="stable")]
