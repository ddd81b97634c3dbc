"""Choose the anchor, the key of the batch that is looked up in the dataset, and locate its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inspector.batches.audit import axes
from inspector.batches.audit.inputs import Key
from inspector.batches.audit.masks import shown_by
from inspector.batches.audit.placement import Placement, orientation
from inspector.batches.audit.report import Notes
from inspector.batches.audit.search import Search, find_scaling, probes_of
from inspector.batches.audit.sources import Catalogue
from inspector.batches.audit.values import Values, as_cells
from inspector.core.errors import LimitError

_MOST_CELLS = 4_000_000
_NOWHERE = 1000  # a cell that is not found counts as one with this many matches


def anchors(keys: list[Key], catalogue: Catalogue) -> Iterator[tuple[str, Search]]:
    """Yield the keys that occur in the dataset: the most distinctive observation, then an action, then a reward."""
    for role in ("observation", "action", "reward"):
        fitting = [key for key in keys if key.role in (role, None) and not key.says("prev|next|last_")]
        fitting.sort(key=lambda key: (key.role is None, key.says("goal|target"), key.role and key.array.size))
        search = _rarest_key(fitting, role, catalogue, False)
        if search is None and role != "reward":
            search = _rarest_key(fitting, role, catalogue, True)
        if search:
            yield search


def layouts(name: str, search: Search, keys: list[Key]) -> list[tuple[bool, int]]:
    """List (is time first, stride) for the anchor key: the likeliest layout, then the simplest that shapes allow."""
    shape, array = search.values.shape, next(key.array for key in keys if key.name == name)
    if len(search.values.x) > _MOST_CELLS:
        raise LimitError(f"The batch has {len(search.values.x):,} cells, over {_MOST_CELLS:,}. Check a smaller one.")
    others = [key.array for key in keys if key.role in ("action", "reward", "returns_to_go")]
    is_plain = array.shape[:2] == shape and min(shape) > 1 and "stacked" not in search.values.form
    by_shapes = is_plain and all(other.shape[1:2] == shape[1:] for other in others) and axes.is_time_first(keys, shape)
    likeliest = orientation(search, (False, True) if by_shapes is None else (by_shapes,))
    return list(dict.fromkeys([likeliest, (bool(by_shapes), 1)]))


def locate(
    name: str, search: Search, keys: list[Key], layout: tuple[bool, int], notes: Notes
) -> tuple[list[Key], Placement | None]:
    """Locate the anchor key's rows. Return the keys, batch axis first, and the placement (None if it may be chance)."""
    is_time_first, stride = layout
    shape, array = search.values.shape, next(key.array for key in keys if key.name == name)
    if is_time_first:
        keys = axes.transposed(keys, shape, notes)
        values = next(one for one in as_cells(array.swapaxes(0, 1), search.source) if one.form == search.values.form)
        search = Search(values, search.source, search.scaling)
    keys = _with_bootstrap_mask(axes.with_rows_of(name, keys, notes), search)
    widest = max(key.array.shape[1] if key.role == "action" and key.array.ndim > 1 else 1 for key in keys)
    breaks, _ = axes.episode_marks(keys, search.values.shape)
    place = Placement(search, stride, shown_by(keys, search.padlike), breaks, widest)
    is_found = len(place.segments) and (search.source.role == "observation" or _is_beyond_chance(place))
    return keys, place if is_found else None


def _rarest_key(keys: list[Key], role: str, catalogue: Catalogue, any_statistics: bool) -> tuple[str, Search] | None:
    """Find the key whose cells have the fewest matches in the dataset."""
    found: list[tuple[float, str, Search]] = []
    for key in keys:
        for source in catalogue.matching(key, role):
            if key.role is None and any(search.source is source for _, _, search in found):
                continue  # in a tuple, the second observation is the next one
            searches = (find_scaling(one, source, any_statistics=any_statistics) for one in as_cells(key.array, source))
            if search := next(filter(None, searches), None):
                counts = search.counts(probes_of(search.values))
                found.append((np.where(counts, counts, _NOWHERE).mean(), key.name, search))
                if found[-1][0] < 2:
                    return key.name, search
    return min(found, key=lambda one: one[0])[1:] if found else None


def _with_bootstrap_mask(keys: list[Key], search: Search) -> list[Key]:
    """Treat `masks` as `not_done` if it has one entry per row beside next observations, as in JAX libraries."""
    roles, is_padded = {key.role for key in keys}, search.values.shape[1] == 1 and search.padlike.any()

    def is_one(key: Key) -> bool:
        is_validity = roles & {"done", "not_done"} and key.label == "mask" and (key.array.all() or is_padded)
        return key.says("^masks?$") and key.array.size == len(key.array) and not is_validity

    return [replace(key, role="not_done") if "next_observation" in roles and is_one(key) else key for key in keys]


def _is_beyond_chance(place: Placement) -> bool:
    """Tell whether actions or rewards locate the rows: clearly more rows match uniquely than shuffled rows do."""
    search, values = place.search, place.search.values
    cells = values.x.reshape(*values.shape, -1)
    if place.width > 3:
        made_up = np.where(np.arange(place.width)[:, None] % 4 < 2, cells, np.roll(cells, 1, axis=0))
    else:
        made_up = cells + 0.01 * values.spread * np.random.default_rng(0).normal(size=cells.shape) * (cells % 1).any()
    control = Search(Values(made_up, values.rounding), search.source, search.scaling)
    by_chance = Placement(control, place.stride, ~place.hidden, np.zeros_like(place.hidden), 1).whole_rows()
    return bool((place.whole_rows() & place.was_sure).sum() > 0.3 * len(cells) + by_chance.sum())
