"""`check_batch`: brings the batch's axes into order, locates one key, and runs every other check from there."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.batches.audit import masks
from inspector.batches.audit.equality import equal_presets
from inspector.batches.audit.fields import FLAGS, FieldCheck
from inspector.batches.audit.hypotheses import Horizon, stored
from inspector.batches.audit.inputs import IGNORE, OTHER, Key, label_keys, read_batches
from inspector.batches.audit.masks import Truth
from inspector.batches.audit.placement import Placement, orientation
from inspector.batches.audit.report import BatchReport, Notes, report_of
from inspector.batches.audit.search import Search, find_scaling, probes_of
from inspector.batches.audit.sources import Catalogue, catalogue_of
from inspector.batches.audit.values import Values, readings
from inspector.batches.audit.verdicts import Verdicts
from inspector.checks.findings import Severity
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import listed
from inspector.core.errors import LimitError, MappingError, OptionError
from inspector.core.indices import Array, Mask

_MOST_CELLS = 4_000_000
_PER_STEP = ("observation", "next_observation", "action", "reward", "returns_to_go", "timestep", "mask", *FLAGS)
# A finding is a symptom, and is dropped, if all of its rows have one of these causes.
_ROOT_CAUSES = ("steps-out-of-order", "crosses-episodes")
_CAUSES = {"wrong-done-flag": ("wrong-n-step-reward",), "wrong-next-observation": ("wrong-n-step-reward", "wrong-done-flag")}


def check_batch(batch: Any, ds: Dataset | None = None, fields: Mapping[str, Any] | None = None) -> BatchReport:
    """Find each cell of your own batch in the dataset, say what the pipeline does, and name what is wrong with it.

    Args:
        batch: A dict or tuple of arrays or tensors, nested or not, as a DataLoader yields it. Or an npz, pt or
            safetensors file of one, or a list of batches.
        ds: The dataset that the batch was drawn from. Without it, only the masks are checked.
        fields: Roles for keys that names and values do not settle: `{"action": "u", "ignore": ["noise"]}`.

    Returns:
        A report with `ok`, `findings`, `description`, `checked` and `skipped`. Its `steps[key]`, of shape (B, T, 2),
        is the (episode, step) behind each cell, and -1 on padding.

    Example:
        report = inspector.check_batch(next(iter(loader)), ds)
        assert report.ok, report
    """
    if isinstance(batch, Dataset):
        raise OptionError("Give the batch first, and then the dataset.")
    if ds is not None:
        require_dataset(ds)
        if not ds.n_steps:
            raise OptionError("The dataset has no episodes to look for the batch in. Widen the selection.")
    parts, found, batches = [], [], read_batches(batch)
    for every in batches:
        arrays = {name: array for name, array in every.items() if array is not None and array.ndim}
        leaves = [] if ds is None else [source.name for source in catalogue_of(ds).of("observation") if source.name]
        keys, notes = label_keys(arrays, fields, leaves), Notes()
        notes.skipped |= {name: "it is no array of numbers" for name in every if name not in arrays}
        notes.skipped |= {key.name: "it was left out" for key in keys if key.role == IGNORE}
        keys = _with_time_axis([key for key in keys if key.role != IGNORE])
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            n_rows = _check_alone(keys, notes) if ds is None else _check_against(ds, arrays, keys, notes)
        for key in keys:
            if key.name not in notes.traces and not any(f"`{key.name}`" in text for text in [*notes.sentences, *(one.message for one in notes.findings)]):
                notes.skipped.setdefault(key.name, "it could not be traced to the dataset" if ds else "there is no dataset to compare with")
        _drop_symptoms(notes)
        parts.append((notes, n_rows))
        found.append(bool(n_rows))
    shapes = {name: () if array is None else array.shape for name, array in batches[0].items()}
    return report_of(parts, None if ds is None else all(found), shapes)


def _check_against(ds: Dataset, arrays: Mapping[str, Array], keys: list[Key], notes: Notes) -> int:
    """Returns the number of rows, or 0 if the batch was not found."""
    catalogue = catalogue_of(ds)
    for anchor, search in _anchors(keys, catalogue):
        attempt = Notes(skipped=dict(notes.skipped))
        if (check := _check_from(anchor, search, keys, catalogue, attempt)) is not None:
            vars(notes).update(vars(attempt))
            if presets := equal_presets(ds, arrays, check):
                notes.sentences.append(f"Equal to the preset {' and to '.join(presets)}.")
                by_design = [one for one in notes.findings if one.id != "non-finite" and one.severity != Severity.INFO and arrays[one.key].ndim > 1]
                notes.findings = [replace(one, severity=Severity.INFO, message=f"{one.message} The preset does so too.") if one in by_design else one for one in notes.findings]
            return len(check.place.hidden)
    _check_finite(keys, {}, notes)
    fitting = [key for key in keys if key.role in ("observation", "action", None) for source in catalogue.matching(key.label, key.role or "observation", 0) if next(readings(key.array, source), None)]
    shapes = ", ".join(f"{source.name or source.role} {list(source.column.row_shape)}" for source in [*catalogue.of("observation"), *catalogue.of("action")][:8])
    message = f"No key has the shape of this dataset's steps, which are: {shapes}. If a key holds them, name it in `fields`."
    if fitting:
        message = (
            f"The values of {listed(dict.fromkeys(f'`{key.name}`' for key in fitting))} could not be found in this dataset, at any scale. "
            "Check that it is the one that the batch was drawn from, and turn off any augmentation."
        )
    if not notes.findings:
        notes.add("not-in-dataset", (fitting or keys)[0].name if keys else "", message)
    return 0


def _anchors(keys: list[Key], catalogue: Catalogue) -> Iterator[tuple[Key, Search]]:
    """Give the keys that are in the dataset: the most telling observation, or else the actions and the rewards."""
    for role in ("observation", "action", "reward"):
        found = []
        named = sorted((key for key in keys if key.role in (role, None)), key=lambda key: (key.role is None, key.says("prev|goal|target"), key.role and key.array.size))
        for any_statistics in (False, True)[: 1 + (role != "reward")]:
            for key, source in ((key, source) for key in named for source in catalogue.matching(key.label, role, key.array.shape[-1] * (key.role is not None))):
                if key.says("prev|next|last_") or (found and key.role is None and found[-1][2].source is source):
                    continue
                searches = (find_scaling(values, source, any_statistics=any_statistics) for values in readings(key.array, source))
                if search := next(filter(None, searches), None):
                    counts = search.counts(probes_of(search.values))
                    found.append((np.where(counts, counts, 1000).mean(), key, search))
                    if found[-1][0] < 2:
                        break
            if found:
                break
        if found:
            yield min(found, key=lambda one: one[0])[1:]


def _check_from(anchor: Key, search: Search, keys: list[Key], catalogue: Catalogue, notes: Notes) -> FieldCheck | None:
    """Check the batch from where one key lies. None if that place may be chance."""
    if len(search.values.x) > _MOST_CELLS:
        raise LimitError(f"The batch has {len(search.values.x):,} cells, and the limit is {_MOST_CELLS:,}. Check a smaller one.")
    shape, is_plain = search.values.shape, anchor.array.shape[:2] == search.values.shape and "stacked" not in search.values.form
    lack_it = any(key.role in ("action", "reward", "returns_to_go") and key.array.shape[1:2] != shape[1:] for key in keys)
    by_mask = masks.time_first_by(keys, shape) if is_plain and min(shape) > 1 and not lack_it else False
    choices = (False, True) if by_mask is None else (by_mask,)
    is_time_first, stride = orientation(search, choices)
    if is_time_first:
        keys = [replace(key, array=key.array.swapaxes(0, 1)) if _is_time_first(key, shape, notes) else key for key in keys]
        anchor = next(key for key in keys if key.name == anchor.name)
        values = next(one for one in readings(anchor.array, search.source) if one.form == search.values.form)
        search = Search(values, search.source, search.scaling)
    keys, (n_rows, width) = _with_rows(keys, anchor, notes), search.values.shape
    has_next = any(key.role == "next_observation" for key in keys)
    has_flag = any(key.role in ("done", "not_done") for key in keys)
    # Beside next observations, `masks` with one entry a row is what JAX libraries call 1 - terminal.
    keys = [replace(key, role="not_done") if has_next and key.says("^masks?$") and key.array.size == n_rows and not (has_flag and (key.array.all() or search.values.blank.any() and key.label == "mask")) else key for key in keys]
    anchor = next(key for key in keys if key.name == anchor.name)
    widest = max(key.array.shape[1] if key.role == "action" and key.array.ndim > 1 else 1 for key in keys)
    place = Placement(search, stride, masks.shown_by(keys, search.values.padlike), _marks(keys, (n_rows, width))[0], widest)
    if not len(place.segments) or (search.source.role != "observation" and not _is_beyond_chance(place)):
        return None
    attempts = []
    for horizon in FieldCheck(anchor, place, keys, catalogue, Horizon()).horizons():
        attempts.append(check := FieldCheck(anchor, place.copy(), keys, catalogue, horizon))
        check.run()
        if not any(one.n_wrong or one.hypothesis.finding for one in check.outcomes.values()):
            break
    check = min(attempts, key=lambda one: sum(outcome.n_wrong + bool(outcome.hypothesis.finding) for outcome in one.outcomes.values()))
    keys = [replace(key, role=check.outcomes[key.name].role) if key.name in check.outcomes and key.role in (None, "mask") else key for key in keys]
    verdicts = Verdicts(check, notes)
    marked, after_done = _marks(keys, (n_rows, width))
    verdicts.of_rows(marked, after_done | np.roll(after_done, -1, axis=1) & check.batch.is_on_policy)
    notes.sentences[1:1] = ["Time is the first axis."] * is_time_first
    for key in keys:
        if key.name in check.outcomes:
            verdicts.of_key(key, check.outcomes[key.name])
        elif key.role in ("segment", "position") and key.array.size == n_rows * width > n_rows:
            notes.sentences.append(f"`{key.name}` marks the segments of a row.")
    if search.source.role != "observation" and _has_other_observations(keys, verdicts, notes):
        return None
    _check_masks(keys, verdicts.truths, notes)
    _check_finite(keys, verdicts.truths, notes)
    return check


def _check_alone(keys: list[Key], notes: Notes) -> int:
    """Compare each mask with the padding of the arrays that it fits. Returns the number of rows."""
    keys = [replace(key, role="mask") if key.is_positional and masks.looks_like_a_mask(key) else key for key in keys]
    data = [key for key in keys if key.role in ("observation", "action", None) and not key.says("prev|next")]
    data = [key for key in data if key.role or key.says("ids$|tokens")] or data or [key for key in keys if key.role == "reward"]
    axes = {marks.shape[:2] for key in keys if key.role == "mask" and (marks := masks.marks_of(key)) is not None}
    is_flat = {shape[1] for shape in axes} == {1} and not any(key.role == "next_observation" for key in keys)
    # Floats on a second axis are a vector, unless a mask shows that axis to be time.
    data = [key for key in data if is_flat or key.array.ndim > 2 or (key.array.ndim == 2 and (key.array.dtype.kind != "f" or {key.array.shape, key.array.shape[::-1]} & axes))]
    if not data:
        raise MappingError(
            "Without a dataset only padding and masks can be checked, and this batch has no data with a time axis. "
            "Give the dataset that it was drawn from."
        )
    if masks.time_first_by(keys, shape := data[0].array.shape[:2]):
        keys = [replace(key, array=key.array.swapaxes(0, 1)) if _is_time_first(key, shape, notes) else key for key in keys]
        notes.sentences.append("Time is the first axis.")
    names, truths = [key.name for key in data], {}
    keys = _with_rows(keys, next(key for key in keys if key.name == names[0]), notes)
    data = [replace(key, array=key.array[:, None]) if is_flat else key for key in keys if key.name in names]
    for key in data:
        # Arrays of one shape share their padding, unless a mask is named after one of them.
        own = [mask for mask in keys if mask.role == "mask" and mask.label.startswith(key.label.removesuffix("_ids"))]
        alike = [other.array for other in ([key] if own else data) if other.array.shape[:2] == key.array.shape[:2]]
        truths[key.name] = masks.truth_from_data(alike, own or keys)
    notes.sentences.insert(0, f"{len(data[0].array):,} rows, of which the padding is told from {listed(f'`{name}`' for name in truths)}.")
    _check_masks(keys, truths, notes)
    _check_finite(keys, truths, notes)
    return len(data[0].array)


def _check_masks(keys: list[Key], truths: dict[str, Truth], notes: Notes) -> None:
    """`truths` has what is real in each key with a time axis of its own. The first is the main one."""
    main, n_masks, outer = next(iter(truths.values())), 0, None
    for key in sorted(keys, key=lambda key: not key.says("attention")):
        is_unnamed = key.role is None and key.is_positional and key.name not in notes.traces and masks.looks_like_a_mask(key)
        if key.role == "lengths" and key.array.size == len(main.real) and main.real.shape[1] > 1:
            n_masks += masks.check_lengths(key, max(truths.values(), key=lambda truth: truth.real.shape[1]), notes)
        if not (key.role == "mask" or is_unnamed) or (marks := masks.marks_of(key)) is None:
            continue
        marks, truth = masks.fitted(key, marks, truths, keys, notes)
        if truth is not None and marks.ndim == 3:
            masks.check_attention(key, marks, truth, notes)
        elif truth is not None:
            if outer is not None and outer.shape == marks.shape:  # a loss mask lies inside the attention mask
                truth = truth._replace(real=truth.real & outer, padding=truth.padding | ~outer)
            n_findings, shown = len(notes.findings), masks.check_mask(key, marks, truth, notes)
            outer = shown if key.says("attention") and len(notes.findings) == n_findings else outer
        n_masks += 1
    padded = next((name for name, truth in truths.items() if truth.padding.any()), None)
    if padded and not n_masks and not any(one.id == "shape-mismatch" for one in notes.findings):
        message = f"`{padded}` is padded and the batch has no mask, so the model takes the padding for real steps."
        notes.add("padding-not-masked", padded, message, truths[padded].padding, "info")


def _check_finite(keys: list[Key], truths: Mapping[str, Truth], notes: Notes) -> None:
    by_shape = {truth.real.shape: truth for truth in reversed(truths.values())}
    for key in keys:
        if key.role not in ("mask", OTHER):
            notes.checked.add("non-finite")
            truth, bad = by_shape.get(key.array.shape[:2]) or by_shape.get((len(key.array), 1)), ~np.isfinite(key.array)
            bad = bad.reshape(*(truth.real.shape if truth else (len(bad), 1)), -1).any(axis=2)
            if (real := bad & ~truth.padding if truth else bad).any():
                notes.add("non-finite", key.name, f"`{key.name}` holds NaN or infinity in a real cell, which can make the loss NaN.", real)
            elif bad.any():
                notes.add("non-finite", key.name, f"`{key.name}` is padded with NaN or infinity, which multiplying by a mask does not remove.", bad, "info")


def _with_time_axis(keys: list[Key]) -> list[Key]:
    """Give a flat batch of B * T cells its rows back, if `seq_lens` tells B or a mask shows where rows start."""
    n_cells, widths = max((len(key.array) for key in keys if key.role in _PER_STEP), default=0), []
    flat = {key.role: key.array.ravel() != 0 for key in keys if key.array.size == n_cells == len(key.array)}
    for key in keys:
        if key.role == "lengths" and not n_cells % key.array.size and key.array.max() <= n_cells // key.array.size:
            widths.append(n_cells // key.array.size)
    if {"mask", "first"} <= flat.keys() and not flat["mask"].all() and not any(key.role == "next_observation" for key in keys):
        widths.append(np.gcd.reduce(np.r_[n_cells, np.flatnonzero(flat["first"] | flat["mask"] & ~np.roll(flat["mask"], 1))]))
    if not widths or widths[0] < 2:
        return keys
    return [replace(key, array=key.array.reshape(-1, widths[0], *key.array.shape[1:])) if len(key.array) == n_cells else key for key in keys]


def _is_time_first(key: Key, shape: tuple[int, ...], notes: Notes) -> bool:
    """Whether a key shares the (T, B) axes of the data. One that has them the other way round then fits no more."""
    if key.array.shape[:2] == shape[::-1] != shape and key.says("key_padding"):
        if not key.says("src|tgt|memory"):
            message = f"`{key.name}` has rows first and the data has time first. That is right only for torch's attention layers."
            notes.add("shape-mismatch", key.name, message, severity="warning")
        return False
    is_square = key.array.ndim > 2 and key.role == "mask" and key.array.shape[-2:] == (shape[0],) * 2
    return key.array.ndim > 1 and not is_square and (key.array.shape[1] == shape[1] or key.array.shape[:2] == shape[::-1])


def _with_rows(keys: list[Key], main: Key, notes: Notes) -> list[Key]:
    """Keep the keys that have the batch's rows, and report the fields that do not."""
    for key in keys:
        if len(key.array) == len(main.array):
            notes.checked |= {"shape-mismatch"} if key.role in _PER_STEP and key.name != main.name else set()
        elif key.role == "mask" and key.array.ndim > 1 and key.array.size == key.array.shape[-1] ** 2:
            masks.check_shared_attention(key, notes)
        elif key.role in _PER_STEP and not key.says("hidden|init|^[hc]_|rnn"):
            is_turned = key.array.shape[1:2] == main.array.shape[:1]
            cause = "its first two axes are the other way round. Transpose it." if is_turned else "it has another number of rows."
            notes.add("shape-mismatch", key.name, f"`{key.name}` does not fit `{main.name}`: {cause}")
    return [key for key in keys if len(key.array) == len(main.array)]


def _marks(keys: list[Key], shape: tuple[int, ...]) -> tuple[Mask, Mask]:
    """Find the cells where the batch marks a new episode, and those that follow a done flag."""
    marked, after_done = np.zeros((2, *shape), bool)
    for key in keys:
        marks = masks.marks_of(key) if key.role == "mask" else None
        if marks is not None and marks.shape == (*shape, shape[1]):
            marked[:, 1:] |= marks.diagonal(-1, 1, 2) != marks.diagonal(0, 1, 2)[:, 1:]
        elif key.array.size == marked.size and key.array.shape[:2] == shape:
            array = key.array.reshape(shape).astype(np.float64)
            changes = {"first": array[:, 1:] != 0, "segment": np.diff(array) != 0, "position": np.diff(array) <= 0}
            marked[:, 1:] |= changes.get(str(key.role), False)
            after_done[:, 1:] |= ((array[:, :-1] != 0) != (key.role == "not_done")) & (key.role in FLAGS[:-1])
    return marked, after_done


def _is_beyond_chance(place: Placement) -> bool:
    """Whether actions or rewards pin the rows down: most have one place, and made-up rows of such values have none."""
    search, values = place.search, place.search.values
    cells = values.x.reshape(*values.shape, -1)
    if place.width > 3:
        made_up = np.where(np.arange(place.width)[:, None] % 4 < 2, cells, np.roll(cells, 1, axis=0))
    else:
        made_up = cells + 0.01 * values.spread * np.random.default_rng(0).normal(size=cells.shape) * (cells % 1).any()
    other = Placement(Search(Values(made_up, values.rounding), search.source, search.scaling), place.stride, ~place.hidden, np.zeros_like(place.hidden), 1)

    def share_in_one_piece(one: Placement, only: Any = True) -> float:
        first = one.edge(last=False)
        held = np.bincount(one.frame.alternatives, one.wanted[one.frame.cells])[first.alternatives]
        is_whole = (held == one.wanted.reshape(values.shape).sum(axis=1)[first.cells // one.width]) & (only is True or only[one.segments[first.alternatives]])
        return len(np.unique(first.cells[is_whole] // one.width)) / values.shape[0]

    return share_in_one_piece(place, place.was_sure) > 0.3 + (share_in_one_piece(other) if len(other.segments) else 0)


def _has_other_observations(keys: list[Key], verdicts: Verdicts, notes: Notes) -> bool:
    """Whether a vector observation is unrelated to the steps that the actions gave. Noise would leave it alike."""
    for key in keys:
        outcome = verdicts.check.outcomes.get(key.name)
        if outcome and outcome.source and outcome.role == "observation" and not outcome.source.is_image and key.name in notes.skipped:
            frame = outcome.right.frame.only(verdicts.best[outcome.right.frame.alternatives] & outcome.values.finite[outcome.right.frame.cells])
            x, y = outcome.values.x[frame.cells], np.nan_to_num(stored(outcome.source, frame))
            if len(x) and np.median(np.nan_to_num(((x - x.mean(axis=0)) * (y - y.mean(axis=0))).mean(axis=0) / x.std(axis=0) / y.std(axis=0), nan=1)) < 0.5:
                return True
    return False


def _drop_symptoms(notes: Notes) -> None:
    """Leave one finding for one cause."""
    kept = []
    for finding in notes.findings:
        causes = (*_ROOT_CAUSES, *_CAUSES.get(finding.id, ()))
        causes = causes[: _ROOT_CAUSES.index(finding.id)] if finding.id in _ROOT_CAUSES else causes
        rows = [one.places[:, 0] for one in notes.findings if one.id in causes and one.severity == Severity.ERROR]
        is_symptom = rows and len(finding.places) and np.isin(finding.places[:, 0], np.concatenate(rows)).all()
        is_late_mark = finding.key in notes.traces and notes.traces[finding.key].role == "first" and rows
        kept += [finding] * (finding.id == "non-finite" or not (is_symptom or is_late_mark))
    notes.findings = kept
