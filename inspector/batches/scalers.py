"""Scalers of observations, actions and rewards, each with its inverse. All are one formula with other constants."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inspector.batches.options import require_known
from inspector.batches.presets import Frozen
from inspector.core.column import Column
from inspector.core.errors import OptionError, require_choice
from inspector.core.indices import Array
from inspector.core.nested import Nested, leaves, map_leaves, zip_leaves
from inspector.core.progress import track

# Values per chunk while fitting, so that their float64 copy stays in the processor's cache.
_FIT_VALUES = 2**17
# Quantiles need all values at once, so those of a larger column come from evenly spaced steps.
_QUANTILE_BYTES = 256 * 2**20
Statistics = Callable[[str, Column, Mapping[str, Any]], Mapping[str, Any]]
_FITTED = object()  # stands for the default of a statistic that is fitted unless given


class Formula(NamedTuple):
    """gain * (clip(x, low, high) - centre) / span + bias"""

    centre: Any = 0.0
    span: Any = 1.0
    gain: Any = 1.0
    bias: Any = 0.0
    low: Any = None
    high: Any = None


class Kind(NamedTuple):
    defaults: Mapping[str, Any]
    formula: Callable[[Mapping[str, Any]], Formula]


def _standard(p: Mapping[str, Any]) -> Formula:
    return Formula(p["mean"], np.maximum(p["std"], p["min_std"]) + p["eps"], p.get("multiplier", 1.0))


def _shift(p: Mapping[str, Any]) -> Formula:
    if p["multiply_first"]:
        return Formula(gain=p["multiplier"], bias=p["shift"])
    return Formula(centre=-p["shift"], gain=p["multiplier"])


_RANGE = {"minimum": _FITTED, "maximum": _FITTED}
_QUANTILES = _RANGE | {"low_quantile": 0.01, "high_quantile": 0.99}
_MOMENTS = {"mean": _FITTED, "std": _FITTED, "eps": 1e-3, "ddof": 0, "min_std": 0}
_SETTINGS = ("ddof", "low_quantile", "high_quantile")  # the parameters that say how to fit
_TIMES = {"multiplier": 1.0}
_TO_UNIT_BOX = Kind(_RANGE, lambda p: Formula(p["minimum"], p["maximum"] - p["minimum"], 2.0, -1.0))
_QUANTILE = _TO_UNIT_BOX._replace(defaults=_QUANTILES)
_STANDARD = Kind(_MOMENTS, _standard)
SCALERS: Mapping[str, Mapping[str, Kind]] = {
    "observation_scaler": {
        "standard": _STANDARD,
        "min_max": _TO_UNIT_BOX,
        "pixel": Kind({}, lambda _: Formula(span=255.0)),
        "quantile": _QUANTILE,
    },
    "action_scaler": {"min_max": _TO_UNIT_BOX, "standard": _STANDARD, "quantile": _QUANTILE},
    "reward_scaler": {
        "standard": Kind(_MOMENTS | _TIMES, _standard),
        "min_max": Kind(_RANGE | _TIMES, lambda p: Formula(p["minimum"], p["maximum"] - p["minimum"], p["multiplier"])),
        "return": Kind(
            {"return_min": _FITTED, "return_max": _FITTED} | _TIMES,
            lambda p: Formula(span=p["return_max"] - p["return_min"], gain=p["multiplier"]),
        ),
        "multiply": Kind(_TIMES, lambda p: Formula(gain=p["multiplier"])),
        "clip": Kind(
            {"low": None, "high": None} | _TIMES, lambda p: Formula(gain=p["multiplier"], low=p["low"], high=p["high"])
        ),
        "shift": Kind({"shift": 0.0, "multiply_first": False} | _TIMES, _shift),
        "quantile": _QUANTILE,
    },
}


@dataclass(frozen=True, eq=False)
class Scaler:
    """A scaler with all of its statistics. It can be passed wherever a `{"name": ...}` can."""

    name: str
    parameters: Mapping[str, Any]  # plain numbers and lists, which can be written as JSON
    formula: Formula
    shape: tuple[int, ...]  # of one step's value

    @property
    def only_multiplies(self) -> bool:
        f = self.formula
        return not (np.any(f.centre) or np.any(f.bias)) and f.low is None and f.high is None

    def arranged(self, arrange: Callable[[Array], Array], width: int) -> "Scaler":
        """Adapt the scaler to stacks of `width` steps, which `arrange` makes from shape (B, width, *shape)."""
        parts = {
            name: np.broadcast_to(getattr(self.formula, name), (1, width, *self.shape)) for name in ("centre", "span")
        }
        return replace(self, formula=self.formula._replace(**{name: arrange(part)[0] for name, part in parts.items()}))

    def transform(self, values: Any) -> Array:
        """Scale values of shape (..., *shape), and give floats of the same shape."""
        out, f = _floats(values), self.formula
        cast = partial(np.asarray, dtype=out.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            if f.low is not None or f.high is not None:
                np.clip(out, f.low, f.high, out=out)
            out -= cast(f.centre)
            out /= cast(f.span)
            if f.gain != 1 or f.bias != 0:
                out *= cast(f.gain)
                out += cast(f.bias)
        return out

    def inverse(self, values: Any) -> Array:
        """Undo `transform`. Clipped values are not restored."""
        out, f = _floats(values), self.formula
        with np.errstate(invalid="ignore", over="ignore"):
            return ((out - f.bias) / f.gain * f.span + f.centre).astype(out.dtype)


def fit_scalers(option: str, given: Any, columns: Nested[Column], statistics: Statistics) -> Nested[Scaler | None]:
    """Give each leaf a scaler or None. `statistics(scaler name, column, parameters)` fits what was not given.

    `given` is one scaler for all leaves that hold numbers, a list with one each, or a dict with the columns' keys.
    """
    if isinstance(given, list | tuple):
        names = [name for name, _ in leaves(columns)]
        if len(given) != len(names):
            raise OptionError(f"`{option}` lists {len(given)} scalers. Give one, or one each for: {', '.join(names)}.")
        specs = dict(zip(names, given, strict=True))
        return zip_leaves(lambda name, one: _fit(option, specs[name], one[0], statistics), [columns])
    if isinstance(columns, dict) and isinstance(given, Mapping) and not isinstance(given.get("name"), str):
        require_known(f"entry for `{option}` named", given, columns)
        return {key: fit_scalers(option, given.get(key), child, statistics) for key, child in columns.items()}
    return map_leaves(lambda column: _fit(option, given, column, statistics) if column.is_numeric else None, columns)


def column_statistics(name: str, column: Column, parameters: Mapping[str, Any] = Frozen()) -> dict[str, Any]:
    """Compute what the scaler of this name needs, per dimension, over all rows and a chunk at a time."""
    if name == "quantile":
        shares = [parameters["low_quantile"], parameters["high_quantile"]]
        if not 0 <= shares[0] < shares[1] <= 1:
            raise OptionError("The quantile scaler needs 0 <= low_quantile < high_quantile <= 1.")
        values = column[:: column.nbytes // _QUANTILE_BYTES + 1] if len(column) else np.full(1, np.nan)
        low, high = np.quantile(values.astype(np.result_type(values.dtype, np.float32), copy=False), shares, axis=0)
        return {"minimum": low, "maximum": high}
    size = max(1, _FIT_VALUES * column.dtype.itemsize // max(1, column.row_bytes))
    starts = track(range(0, len(column), size), "Fitting a scaler")
    chunks = (column.read(start, min(start + size, len(column))) for start in starts)
    with np.errstate(invalid="ignore", over="ignore"):
        if name == "min_max":
            low, high = np.full(column.row_shape, np.inf), np.full(column.row_shape, -np.inf)
            for chunk in chunks:
                low, high = np.minimum(low, chunk.min(axis=0)), np.maximum(high, chunk.max(axis=0))
            return {"minimum": low, "maximum": high}
        n, mean, squares = 0, np.zeros(column.row_shape), np.zeros(column.row_shape)
        for chunk in chunks:  # Chan's update, which unlike a sum of squares survives a large mean
            deviations = chunk - (own_mean := chunk.mean(axis=0, dtype=np.float64))
            share, gap = len(chunk) / (n + len(chunk)), own_mean - mean
            squares = squares + np.einsum("i...,i...->...", deviations, deviations) + gap**2 * n * share
            n, mean = n + len(chunk), mean + gap * share
        return {"mean": mean, "std": np.sqrt(squares / max(n - parameters.get("ddof", 0), 1))}


def _fit(option: str, spec: Any, column: Column, statistics: Statistics) -> Scaler | None:
    if spec is None:
        return None
    if isinstance(spec, Scaler):
        spec = {"name": spec.name, **spec.parameters}
    given = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    name = given.pop("name", None)
    require_choice(option, name, SCALERS[option])
    if not column.is_numeric:
        raise OptionError(f"`{option}` cannot scale text. Put None in that place of the list.")
    kind = SCALERS[option][name]
    require_known(f"parameter of the {name} scaler called", given, kind.defaults)
    parameters = {**kind.defaults, **{key: value for key, value in given.items() if value is not None}}
    if missing := [key for key, value in parameters.items() if value is _FITTED]:
        settings = {key: _checked(option, key, value, ()) for key, value in parameters.items() if key in _SETTINGS}
        found = statistics(name, column, settings)
        if not all(np.isfinite(found[key]).all() for key in missing):
            raise OptionError(
                f"`{option}` cannot be fitted, because the data is empty or holds NaN or infinity. Leave out those "
                f"episodes, or give the scaler its {' and '.join(missing)}."
            )
        parameters |= {key: found[key] for key in missing}
    parameters = {key: _checked(option, key, value, column.row_shape) for key, value in parameters.items()}
    formula = kind.formula(parameters)
    clips_all = formula.low is not None and formula.high is not None and formula.low > formula.high
    if np.any(formula.span < 0) or formula.gain == 0 or clips_all:
        raise OptionError(f"`{option}` has a range that runs backwards, or a multiplier of 0. Check its parameters.")
    formula = formula._replace(span=np.where(formula.span == 0, 1.0, formula.span))  # a constant dimension
    return Scaler(
        name, {key: np.asarray(value).tolist() for key, value in parameters.items()}, formula, column.row_shape
    )


def _checked(option: str, key: str, value: Any, shape: tuple[int, ...]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    try:
        array = np.asarray(value, np.float64)
        array = array.reshape(()) if array.size == 1 and not shape else array
        fits = np.broadcast_shapes(array.shape, shape) == shape and not np.isnan(array).any()
    except (TypeError, ValueError):
        fits = False
    if not fits:
        raise OptionError(f"The {key} of `{option}` must be a number, or numbers of shape {shape}.")
    return array if array.ndim else float(array)


def _floats(values: Any) -> Array:
    """Copy the values into the narrowest float that holds them."""
    array = np.asarray(values)
    return array.astype(np.result_type(array.dtype, np.float32))
