"""`action_range` and `unscale_actions`, which apply to a dataset however it was assembled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inspector.core.action_ranges import SAMPLE_ROWS
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.errors import OptionError
from inspector.core.indices import Array
from inspector.core.metadata import Space
from inspector.core.views import Mapped
from inspector.loader.options import Options

_MOST_SCALED = 1.001  # scaled actions lie in [-1, 1], up to a rounding error


def with_action_options(datasets: Sequence[Dataset], options: Options) -> list[Dataset]:
    """Apply both options to each dataset. If only some formats scale actions, unscale only those datasets."""
    if not options.unscale_actions or not some_are_scaled(datasets):
        return [_with_options(ds, options) for ds in datasets]
    results = []
    for ds in datasets:
        if ds.metadata.actions_may_be_scaled:
            results.append(_with_options(ds, options))
        else:
            note = "`unscale_actions` is applied only to the sources whose format scales actions."
            kept = _with_options(ds, replace(options, unscale_actions=None))
            results.append(replace(kept, assumptions=(*kept.assumptions, note)))
    return results


def some_are_scaled(datasets: Sequence[Dataset]) -> bool:
    """Tell whether some of the datasets, but not all, are of a format that scales actions."""
    return len({ds.metadata.actions_may_be_scaled for ds in datasets}) > 1


def _with_options(ds: Dataset, options: Options) -> Dataset:
    if options.action_range is None and not options.unscale_actions:
        return ds
    actions = ds.actions
    if not isinstance(actions, Column) or not actions.is_numeric:
        raise OptionError("`action_range` and `unscale_actions` need actions that are one array of numbers.")
    space = ds.metadata.action_space if options.action_range is None else _space(*options.action_range, actions)
    metadata = replace(ds.metadata, action_space=space)
    if not options.unscale_actions:
        return replace(ds, metadata=metadata)
    if actions.dtype.kind != "f":
        raise OptionError(
            "`unscale_actions` needs continuous actions, and these are whole numbers. Leave the option out."
        )
    if space is None or not np.isfinite(space.high - space.low).all():
        raise OptionError("`unscale_actions` needs finite bounds, and the source declares none. Give `action_range`.")
    if len(beyond := (sample := actions[:SAMPLE_ROWS])[abs(sample) > _MOST_SCALED]):
        raise OptionError(
            f"`unscale_actions` needs actions in [-1, 1], but {ds.sources[0]} holds {beyond[0]:.4g}, so they are not "
            "scaled. Leave the option out."
        )
    unscaled = Mapped(partial(_unscale, space.low, space.high), [actions], actions.row_shape, actions.dtype)
    return replace(ds, actions=unscaled, metadata=replace(metadata, actions_may_be_scaled=False))


def _space(low: object, high: object, actions: Column) -> Space:
    try:
        bounds = [np.broadcast_to(np.asarray(bound), actions.row_shape or (1,)) for bound in (low, high)]
    except ValueError as error:
        raise OptionError(
            f"`action_range` does not fit actions of shape {actions.row_shape}. Give each bound as one number, "
            "or as one per dimension."
        ) from error
    shaped_low, shaped_high = (bound.reshape(actions.row_shape) for bound in bounds)
    return Space(shaped_low, shaped_high, discrete=actions.dtype.kind != "f")


def _unscale(low: Array, high: Array, scaled: Array) -> Array:
    return (low + (scaled.astype(np.float64) + 1) / 2 * (high - low)).astype(scaled.dtype).reshape(scaled.shape)
