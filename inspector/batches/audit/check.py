"""`check_batch`: locates one key of the batch in the dataset, and runs every other check from there."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from inspector.batches.audit import axes, masks
from inspector.batches.audit.anchor import anchors, layouts, locate
from inspector.batches.audit.equality import equal_presets
from inspector.batches.audit.fields import explain_fields
from inspector.batches.audit.inputs import IGNORE, OTHER, Key, label_keys, read_batches
from inspector.batches.audit.masks import Truth
from inspector.batches.audit.report import BatchReport, Notes, report_of
from inspector.batches.audit.search import Search
from inspector.batches.audit.sources import Catalogue, catalogue_of
from inspector.batches.audit.values import as_cells
from inspector.batches.audit.verdicts import Verdicts
from inspector.checks.findings import Severity
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import listed
from inspector.core.errors import MappingError, OptionError

_FEW_CELLS = 12  # too few to estimate a scaling from
# A finding is dropped as a symptom if each of its rows also has one of these errors.
_BROKEN_ROWS = ("steps-out-of-order", "crosses-episodes")
_CAUSES = {
    "steps-out-of-order": (),
    "non-finite": (),
    "crosses-episodes": _BROKEN_ROWS[:1],
    "wrong-done-flag": (*_BROKEN_ROWS, "wrong-n-step-reward"),
    "wrong-next-observation": (*_BROKEN_ROWS, "wrong-n-step-reward", "wrong-done-flag"),
}


def check_batch(batch: Any, ds: Dataset | None = None, fields: Mapping[str, Any] | None = None) -> BatchReport:
    """Find each cell of your own batch in the dataset, say what the pipeline does, and name what is wrong with it.

    Args:
        batch: A dict or tuple of arrays or tensors, nested or not, as a DataLoader yields it. Or an npz, pt or
            safetensors file of one, or a list of batches.
        ds: The dataset that the batch was drawn from. Without it, only the masks are checked.
        fields: Roles for keys that names and values leave unclear: `{"action": "u", "ignore": ["noise"]}`.

    Returns:
        A report with `ok`, `findings`, `description`, `checked` and `skipped`. Its `steps[key]`, of shape (B, T, 2),
        is the (episode, step) behind each cell, and -1 on padding.

    Example:
        >>> batch = {"obs": ds.observations[:40].reshape(4, 10, 8), "actions": ds.actions[1:41].reshape(4, 10)}
        >>> report = inspector.check_batch(batch, ds)
        >>> report.ok, report.findings[0].id
        (False, 'misaligned-field')
    """
    if isinstance(batch, Dataset):
        raise OptionError("Give the batch first, and then the dataset.")
    if ds is not None:
        require_dataset(ds)
        if not ds.n_steps:
            raise OptionError("The dataset has no episodes to look for the batch in. Widen the selection.")
    leaves = [] if ds is None else [source.name for source in catalogue_of(ds).of("observation") if source.name]
    parts, batches = [], read_batches(batch)
    for every in batches:
        arrays = {name: array for name, array in every.items() if array is not None and array.ndim}
        keys = axes.unflattened([key for key in label_keys(arrays, fields, leaves) if key.role != IGNORE])
        if not keys:
            raise OptionError("`fields` leaves out every key. Keep at least the observations.")
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            notes = (
                _check_alone(keys) if ds is None else _by_camera(ds, arrays, keys) or _check_against(ds, arrays, keys)
            )
        said = " ".join([*notes.sentences, *(f"`{finding.key}`" for finding in notes.findings)])
        untraced = "there is no dataset to compare with" if ds is None else "it could not be traced to the dataset"
        reasons = dict.fromkeys(every, "it is not an array of numbers") | dict.fromkeys(arrays, "it was left out")
        reasons |= {key.name: untraced for key in keys}
        notes.skipped = {name: why for name, why in reasons.items() if f"`{name}`" not in said} | notes.skipped
        _drop_symptoms(notes)
        parts.append(notes)
    shapes = {name: () if array is None else array.shape for name, array in batches[0].items()}
    return report_of(parts, None if ds is None else all(notes.n_rows for notes in parts), shapes)


def _by_camera(ds: Dataset, arrays: Mapping[str, Any], keys: list[Key]) -> Notes | None:
    """Check keys that join several cameras, camera by camera. Return None unless each part is a different camera."""
    for splits in zip_longest(*(axes.camera_splits(key, catalogue_of(ds).of("observation")) for key in keys)):
        parts = {key.name: split for key, split in zip(keys, splits, strict=True) if split}
        notes = _check_against(ds, arrays, [part for key in keys for part in parts.get(key.name, [key])])
        if all(
            len({notes.sources.get(part.name) for part in split} - {None}) == len(split) for split in parts.values()
        ):
            for name, split in parts.items():
                notes.sentences.append(f"`{name}` joins {len(split)} cameras.")
                notes.merge([part.name for part in split], name)
            return notes
    return None


def _check_against(ds: Dataset, arrays: Mapping[str, Any], given: list[Key]) -> Notes:
    catalogue, search = catalogue_of(ds), None
    for name, search in anchors(given, catalogue):
        tries = (_check_from(ds, arrays, given, name, search, layout) for layout in layouts(name, search, given))
        if (notes := next(tries)) is None:
            continue
        # In a few short rows, a stride or swapped axes can fit by chance. Prefer the plain layout if it has no error.
        if notes.count(Severity.ERROR) and (plain := next(tries, None)) and not plain.count(Severity.ERROR):
            return plain
        return notes
    return _not_found(given, catalogue, search is not None)


def _check_from(
    ds: Dataset, arrays: Mapping[str, Any], given: list[Key], name: str, search: Search, layout: tuple[bool, int]
) -> Notes | None:
    """Locate the batch by the key `name`, and run every check. Return None if that key does not locate the batch."""
    keys, place = locate(name, search, given, layout, notes := Notes())
    if place is None:
        return None
    fields = explain_fields(name, place, keys, catalogue_of(ds))
    verdicts = Verdicts(fields, notes)
    if search.source.role != "observation" and verdicts.has_other_observations():
        return None
    masks.check_masks(verdicts.keys, verdicts.truths, notes)
    _check_finite(verdicts.keys, verdicts.truths, notes)
    if presets := equal_presets(ds, arrays, fields):
        notes.sentences.append(f"Equal to the preset {' and to '.join(presets)}.")
        for i, one in enumerate(notes.findings):  # a key of one number a row may be the user's own
            if one.id != "non-finite" and one.severity != Severity.INFO and arrays[one.key].ndim > 1:
                notes.findings[i] = replace(one, severity=Severity.INFO, message=f"{one.message} So does the preset.")
    notes.n_rows = len(place.hidden)
    return notes


def _not_found(keys: list[Key], catalogue: Catalogue, has_actions: bool) -> Notes:
    """Explain why the batch was not found. `has_actions` means that actions or rewards match, but not uniquely."""
    _check_finite(keys, {}, notes := Notes())
    if not catalogue.of("observation"):
        message = (
            "This dataset's observations are text, and its other fields do not locate the rows. Only numbers are "
            "looked up. To check the masks and the padding, check the batch without the dataset."
        )
        notes.add("not-in-dataset", keys[0].name, message, severity="info")
        return notes
    pairs = ((key, source) for key in keys for source in catalogue.matching(key, key.role or "observation"))
    fitting = [(key.name, source, one) for key, source in pairs if (one := next(as_cells(key.array, source), None))]
    names = listed(dict.fromkeys(f"`{name}`" for name, source, _ in fitting if source.role != "reward"))
    message = f"The values of {names} are not in this dataset, at any scale. Check that the batch was drawn from it."
    if not fitting:
        sources = [*catalogue.of("observation"), *catalogue.of("action")]
        shapes = listed(f"{source.name or source.role} {list(source.column.row_shape)}" for source in sources)
        message = f"No key has the shape of this dataset's steps: {shapes}. If one holds them, name it in `fields`."
    observations = [(source, values) for _, source, values in fitting if source.role == "observation"]
    if has_actions and observations and all(s.is_image or len(v.x) < _FEW_CELLS for s, v in observations):
        message = (
            "The observations are not stored as they are, and the other keys are too alike to locate the rows. Check "
            "a larger batch, or one from before any augmentation."
        )
        notes.add("not-in-dataset", keys[0].name, message, severity="info")
    elif not notes.count(Severity.ERROR):
        notes.add("not-in-dataset", keys[0].name, message)
    return notes


def _check_alone(keys: list[Key]) -> Notes:
    """Compare each mask with the padding of the arrays that it fits."""
    keys = [replace(key, role="mask") if key.is_positional and masks.looks_like_a_mask(key) else key for key in keys]
    shapes = {marks.shape[:2] for key in keys if key.role == "mask" and (marks := masks.marks_of(key)) is not None}
    is_flat = {shape[1] for shape in shapes} == {1} and all(key.role != "next_observation" for key in keys)

    def has_time(array: Any) -> bool:  # floats on a second axis are a vector, unless a mask shows that it is time
        is_steps = array.ndim == 2 and (array.dtype.kind != "f" or {array.shape, array.shape[::-1]} & shapes)
        return bool(is_flat or array.ndim > 2 or is_steps)

    timed = [key for key in keys if has_time(key.array) and not key.says("prev|next")]
    named = [key for key in timed if key.role in ("observation", "action") or (not key.role and key.says("ids$|token"))]
    unnamed = [key for key in timed if key.role in (None, "reward")]
    if not (data := named or [key for key in unnamed if not masks.looks_like_a_mask(key)] or unnamed):
        raise MappingError(
            "Without a dataset only padding and masks can be checked, and this batch has no data with a time axis. "
            "Give the dataset that it was drawn from."
        )
    names, notes, truths = [key.name for key in data], Notes(), {}
    if axes.is_time_first(keys, data[0].array.shape[:2]):
        keys = axes.transposed(keys, data[0].array.shape[:2], notes)
    keys = axes.with_rows_of(names[0], keys, notes)
    data = [replace(key, array=key.array[:, None]) if is_flat else key for key in keys if key.name in names]
    for key in data:
        # Arrays of one shape share their padding, unless a mask is named after one of them.
        own = [mask for mask in keys if mask.role == "mask" and mask.is_named_after(key)]
        alike = [other.array for other in ([key] if own else data) if other.array.shape[:2] == key.array.shape[:2]]
        truths[key.name] = masks.truth_from_data(alike, own or keys)
    notes.n_rows = len(data[0].array)
    notes.sentences.insert(0, f"{notes.n_rows:,} rows, whose padding is told from {listed(f'`{n}`' for n in truths)}.")
    masks.check_masks(keys, truths, notes)
    _check_finite(keys, truths, notes)
    return notes


def _check_finite(keys: list[Key], truths: Mapping[str, Truth], notes: Notes) -> None:
    paddings = {truth.padding.shape: truth.padding for truth in reversed(list(truths.values()))}
    for key in (key for key in keys if key.role not in ("mask", OTHER)):
        notes.checked.add("non-finite")
        by_row = paddings.get((len(key.array), 1), np.zeros((len(key.array), 1), bool))
        padding = paddings.get(key.array.shape[:2], by_row)
        bad: Any = ~np.isfinite(key.array).reshape(*padding.shape, -1).all(axis=2)
        if (bad & ~padding).any():
            message = f"`{key.name}` holds NaN or infinity in a real cell, which can make the loss NaN."
            notes.add("non-finite", key.name, message, bad & ~padding)
        elif bad.any():
            message = f"`{key.name}` is padded with NaN or infinity, which multiplying by a mask does not remove."
            notes.add("non-finite", key.name, message, bad, "info")


def _drop_symptoms(notes: Notes) -> None:
    """Remove findings that another error in the same rows explains."""
    errors = [finding for finding in notes.findings if finding.severity == Severity.ERROR]
    for finding in list(notes.findings):
        rows = [one.places[:, 0] for one in errors if one.id in _CAUSES.get(finding.id, _BROKEN_ROWS)]
        is_late_mark = finding.key in notes.traces and notes.traces[finding.key].role == "first"
        if rows and len(finding.places) and (is_late_mark or np.isin(finding.places[:, 0], np.concatenate(rows)).all()):
            notes.findings.remove(finding)
