"""Names the presets that give exactly the user's batch, by building their rows at the same steps."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from inspector.batches.audit.fields import FieldCheck
from inspector.batches.batch import Batch, named_arrays
from inspector.batches.kinds import KINDS
from inspector.batches.padding import padded_rows
from inspector.batches.scalers import SCALERS
from inspector.batches.transitions import transition_rows
from inspector.batches.windows import window_rows
from inspector.core.column import CHUNK_BYTES
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError
from inspector.core.indices import Array, Indices, Mask, offsets_of

Tries = Iterator[tuple[Indices | None, Batch]]  # (rows of the user's batch or None for all, the preset's batch)
_FUNCTIONS = {"padded": " of `pad`", "transitions": " of `transitions`"}  # for names that several kinds have


def equal_presets(ds: Dataset, arrays: Mapping[str, Array], check: FieldCheck) -> list[str]:
    """Name the presets that reproduce the batch, ignoring dtypes and extra keys of one number per row."""
    names = []
    for kind, tries in {"windows": _windows, "padded": _padded, "transitions": _transitions}.items():
        for name, preset in KINDS[kind].presets.items():
            keys = tuple(key for key in preset.names.values() if key)
            if check.anchor.name.startswith(keys) and all(
                key.startswith(keys) or a.ndim < 2 for key, a in arrays.items()
            ):
                with suppress(InspectorError):  # such as a context that the preset cannot have
                    if _has_every_row(arrays, tries(ds, name, check), len(check.place.hidden)):
                        names.append(f"`{name}`" + _FUNCTIONS.get(kind, "") * (name in ("default", "d3rlpy")))
    return names


def _windows(ds: Dataset, name: str, check: FieldCheck) -> Tries:
    widths = [one.values.shape[1] for one in check.outcomes.values() if one.role == "action"]
    context = max(
        [
            check.place.width,
            *(widths or [key.array.shape[1] for key in check.keys if key.role == "mask" and key.array.ndim > 1]),
        ]
    )
    if name not in check.catalogue.scalers:
        fitted = window_rows(ds, context, name)
        check.catalogue.scalers[name] = {option: getattr(fitted, option) for option in SCALERS}
    rows, frame = window_rows(ds, context, name, **check.catalogue.scalers[name]), check.place.frame
    at_anchor = frame.cells % check.place.width == min(-rows.spans["observations"].offsets[0], check.place.width - 1)
    edges = [check.place.edge(last=False), check.place.edge(last=True)]
    starts = [edge._replace(slots=(edge.slots - edge.cells % check.place.width).clip(0)) for edge in edges]
    for own, (episodes, steps) in _places(check, [frame.only(at_anchor), *edges, *starts], rows.row_bytes):
        yield own, rows.at(episodes, np.minimum(steps, rows.anchors.lengths[episodes] - 1))


def _padded(ds: Dataset, name: str, check: FieldCheck) -> Tries:
    preset: Any = KINDS["padded"].presets[name]
    place, width = check.place, check.place.width - preset.final_observation
    frame = place.frame.only(
        place.best()[place.frame.alternatives]
        & (place.wanted[place.frame.cells] | (place.frame.cells % place.width == 0))
    )
    frame = frame.only(np.argsort(frame.cells))
    starts = frame.episodes[check.timeline.steps(frame.slots) == 0]
    choices: list[tuple[Any, dict[str, Any]]] = [(starts, {"length": width})]
    if preset.pack:
        choices += [(np.sort(starts), {"length": width}), (None, {"length": width}), (starts, {})]
    if preset.layout == "flat" and len(frame.slots):
        start = int(frame.slots[0] - frame.episodes[0])
        choices += [(None, {"step_range": (start, start + len(frame.slots))})]
    for chosen, options in choices:
        rows = padded_rows(ds if chosen is None else ds.select(chosen), name, **options)
        if len(rows) * (rows.width + preset.final_observation) == place.hidden.size:
            yield None, rows.whole()


def _transitions(ds: Dataset, name: str, check: FieldCheck) -> Tries:
    n = check.batch.horizon.n
    gammas = [one.hypothesis.discount for one in check.outcomes.values() if one.role == "reward"]
    # Sparse rewards may not show the discount. A discount key holds it to the power of each row's span.
    least = [float(key.array[key.array > 0].min(initial=1)) for key in check.keys if key.label == "discount"]
    gammas += [round(value ** (1 / span), 6) for value in least for span in {1, n}]
    for gamma in dict.fromkeys([*filter(None, gammas), 0.99]) if check.place.width == 1 else ():
        rows = transition_rows(ds, n, gamma, name)
        for own, (episodes, steps) in _places(check, [check.place.frame], rows.row_bytes):
            yield own, rows[(offsets_of(rows.counts)[episodes] + steps).clip(0, len(rows) - 1)]


def _places(check: FieldCheck, frames: list[Any], row_bytes: int) -> Iterator[tuple[Indices, Indices]]:
    """Yield batch rows with their (episodes, steps): the likeliest matches first, then a bounded number of others."""
    place, size = check.place, max(1, CHUNK_BYTES // row_bytes)
    for chosen, most in ((place.best(), None), (~place.best(), 2 * size)):
        for frame in frames:
            frame = frame.only(np.flatnonzero(chosen[frame.alternatives])[:most])
            for part in (frame.only(slice(start, start + size)) for start in range(0, len(frame.cells), size)):
                yield part.cells // place.width, check.timeline.places(part.slots).T


def _has_every_row(arrays: Mapping[str, Array], tries: Tries, n_rows: int) -> bool:
    has_row = np.zeros(n_rows, bool)
    for rows, batch in tries:
        ours = {name: array for name, array in named_arrays(batch) if array.dtype.kind in "biuf" and array.ndim}
        if any(name not in arrays or arrays[name].shape[1:] != array.shape[1:] for name, array in ours.items()) or any(
            name not in ours and array.ndim > 1 for name, array in arrays.items()
        ):
            return False
        if rows is None:
            has_row |= all(
                arrays[name].shape == array.shape and _equal(array, arrays[name], False).all()
                for name, array in ours.items()
            )
        elif all(len(arrays[name]) == n_rows for name in ours):
            equal = [
                _equal(array, arrays[name][rows], batch.roles.get(name) == "returns_to_go")
                for name, array in ours.items()
            ]
            has_row[rows[np.all(equal, axis=0)]] = True
        if has_row.all():
            return True
    return False


def _equal(ours: Array, theirs: Array, is_sum: bool) -> Mask:
    """Compare row by row. Returns-to-go (`is_sum`) get more tolerance, because libraries sum them in float32."""
    same = ours == theirs
    if not same.all() and ours.dtype.kind == "f":
        same = np.isclose(ours, theirs, 1e-4, 1e-6 + is_sum * 2e-5 * np.abs(ours).max(), equal_nan=True)
    return same.reshape(len(ours), -1).all(axis=1)
