"""Check that masks show real cells and hide padding. The truth comes from the dataset, or else from the batch."""

from itertools import product
from typing import NamedTuple

import numpy as np

from inspector.batches.audit.inputs import Key
from inspector.batches.audit.report import Notes, Trace
from inspector.batches.audit.values import Values, between
from inspector.core.display import listed
from inspector.core.indices import Array, Indices, Mask

_TRUE_ON_PADDING = r"is_?pad|key_padding|invalid|ignore|^pad(ded|ding|s)?$"
_TRUE_ON_REAL = r"attention|valid|filled|is_real|no[nt]_?pad|loss|completion|response|prompt|label|target|train"
_PARTIAL = r"loss|completion|response|assistant|prompt|label|target|train|burn|action_mask"  # may hide real steps
_SHIFTED = r"target|label|next|shift|loss|td_"  # may be one column short
# An additive mask holds 0 on real steps, and on padding -inf or a stand-in such as BERT's -10,000.
_ADDITIVE_BELOW, _IGNORED_LABEL = -1000, -100


class Truth(NamedTuple):
    """What is known of B rows of T cells. A cell that may be either is neither real nor padding."""

    real: Mask
    padding: Mask
    steps: Indices  # (B, T, 2), and -1 where unknown
    proven: bool = True  # false if the padding is only likely


def marks_of(key: Key) -> Mask | None:
    """Read a mask as (B, T) or (B, T, T), whatever axes it has for broadcasting. None if it holds other numbers."""
    array = key.array
    if key.label == "labels":
        array = array != _IGNORED_LABEL if (array == _IGNORED_LABEL).any() else array + np.nan
    others = array[array != 0].astype(np.float64)
    if not ((others == 1).all() or (others < _ADDITIVE_BELOW).all()):
        return None
    marks = (array != 0).reshape(len(array), *([size for size in array.shape[1:] if size > 1] or [1]))
    marks = marks[:, 0] if marks.ndim == 4 and marks.shape[2] == marks.shape[3] else marks  # one for each head
    if marks.ndim > 2 and (marks.reshape(*marks.shape[:2], -1) == marks.reshape(*marks.shape[:2], -1)[..., :1]).all():
        return marks.reshape(*marks.shape[:2], -1)[..., 0]
    return marks if marks.ndim == 2 or (marks.ndim == 3 and marks.shape[1] == marks.shape[2]) else None


def polarity(key: Key) -> bool | None:
    """Return the value that the mask's name implies on real steps, or None if libraries use the name both ways."""
    if key.label != "labels" and (key.array < 0).any():
        return False
    if key.says(_TRUE_ON_PADDING) and not key.says(r"no[nt]_?pad"):
        return False
    return True if key.says(_TRUE_ON_REAL) else None


def looks_like_a_mask(key: Key) -> bool:
    """Tell whether an unnamed key is a mask, not a flag or a 0/1 action: most rows are one contiguous run."""
    marks = marks_of(key)
    if marks is None or marks.ndim != 2 or marks.shape[1] < 4 or marks.sum(axis=1).max() <= 1:
        return False
    changes = np.count_nonzero(np.diff(marks, axis=1), axis=1)
    return bool(changes.max() <= 2 and changes.mean() <= 1.5 and (key.array.dtype == bool or len(marks) >= 4))


def _follows_padding(key: Key, truths: dict[str, Truth]) -> bool:
    """Tell whether a key is a mask by its values: it shows as many cells as each row has steps, give or take one."""
    if (marks := marks_of(key)) is None:
        return False
    for truth, way in product(truths.values(), (marks, ~marks)):
        shown = np.asarray(way.any(axis=1)) if way.ndim == 3 else way  # the cells that any query sees
        if shown.shape == truth.padding.shape and truth.padding.any() and not shown.all():
            telling = truth.padding.any(axis=1) | ~shown.all(axis=1)
            is_close = np.abs((~shown).sum(axis=1) - truth.padding.sum(axis=1))[telling] <= 1
            if (shown != truth.padding).all() or (is_close.mean() > 0.9 and looks_like_a_mask(key)):
                return True
    return False


def shown_by(keys: list[Key], padlike: Mask) -> Mask | None:
    """Guess the cells that the batch means to be real, from the mask that best fits where padding may lie."""
    choices = []
    for key in keys:
        marks = marks_of(key) if key.role == "mask" or (key.role is None and looks_like_a_mask(key)) else None
        if marks is not None and marks.ndim == 2 and len(marks) == len(padlike) and not key.says("prompt"):
            named = marks == (polarity(key) is not False)
            ways = [named, ~named]
            if marks.shape[1] == padlike.shape[1] - 1 > 2:  # observations may have one more, after each last step
                ways = [np.pad(way, ((0, 0), (0, 1))) | np.pad(way, ((0, 0), (1, 0))) for way in ways]
            if ways[0].shape == padlike.shape:
                as_named, inverse = (int((~shown & ~padlike).sum()) for shown in ways)
                is_inverse = inverse * (1 if polarity(key) is None else 10) < as_named and not (
                    key.says(_PARTIAL) and inverse
                )
                # A burn-in is real, although it is hidden.
                shown = ways[is_inverse] | (
                    ~padlike & between(ways[is_inverse] | (np.arange(padlike.shape[1]) == 0)) & key.says(_PARTIAL)
                )
                choices.append((min(as_named, inverse) + (marks.shape != padlike.shape), shown))
    return min(choices, key=lambda choice: (choice[0], choice[1].sum()))[1] if choices else None


def check_masks(keys: list[Key], truths: dict[str, Truth], notes: Notes) -> None:
    """Check every mask and length key. `truths` maps each key with its own time axis to its Truth, main key first."""
    widest, n_masks, outer = max(truths.values(), key=lambda truth: truth.real.shape[1]), 0, None
    for key in sorted(keys, key=lambda key: not key.says("attention")):
        if key.role == "lengths" and key.array.size == len(widest.real) and widest.real.shape[1] > 1:
            n_masks += _check_lengths(key, widest, notes)
        is_mask = key.role == "mask" or (
            key.role is None and ((key.is_positional and looks_like_a_mask(key)) or _follows_padding(key, truths))
        )
        if not is_mask or (marks := marks_of(key)) is None:
            continue
        (marks, truth), n_masks, n_findings = _fitted(key, marks, truths, keys, notes), n_masks + 1, len(notes.findings)
        if truth is not None and marks.ndim == 3:
            _check_attention(key, marks, truth, notes)
        elif truth is not None:
            if outer is not None and outer.shape == marks.shape:  # a loss mask lies inside the attention mask
                truth = truth._replace(real=truth.real & outer, padding=truth.padding | ~outer)
            shown = _check_mask(key, marks, truth, notes)
            outer = shown if key.says("attention") and len(notes.findings) == n_findings else outer
    padded = next((name for name, truth in truths.items() if truth.padding.any()), None)
    if padded and not n_masks and all(one.id != "shape-mismatch" for one in notes.findings):
        message = f"`{padded}` is padded and the batch has no mask, so the model takes the padding for real steps."
        if unknown := [f"`{key.name}`" for key in keys if key.role is None and looks_like_a_mask(key)]:
            message = (
                f"`{padded}` is padded, and no mask was found: the padding does not match {listed(unknown)}. If that "
                "is meant as a mask, give its role in `fields`."
            )
        notes.add("padding-not-masked", padded, message, truths[padded].padding, "info")


def _check_mask(key: Key, marks: Mask, truth: Truth, notes: Notes) -> Mask:
    """Check a mask of shape (B, T). Returns the cells that it shows, or would show if it were not inverted."""
    named, is_partial = polarity(key), key.says(_PARTIAL)
    errors = _errors(key, marks, truth)
    on_real = errors[True] <= errors[False] if named is None else named
    if named is None and marks.all() and truth.real.any():
        on_real = True
    is_inverted = named is not None and (marks != named).any() and errors[not named] * 4 < errors[named]
    is_inverted &= not (is_partial and errors[not named])
    on_real ^= is_inverted
    shown, (counted, hidden) = marks == on_real, _faults(key, marks == on_real, truth)
    meaning = {True: "real steps", False: "padding"}
    expected = np.where(truth.real, on_real ^ is_inverted, np.where(truth.padding, on_real == is_inverted, np.nan))
    differs = (truth.real | truth.padding) if is_inverted else counted | hidden
    notes.traces[key.name] = Trace("mask", marks[..., None].astype(float), expected[..., None], differs, truth.steps)
    notes.checked |= {"shape-mismatch", *["padding-not-masked"] * bool((~truth.real).any())}
    if truth.steps.max() < 0 and (~shown & ~truth.real & ~truth.padding).sum() > truth.padding.sum():
        notes.skipped["steps-masked"] = f"the cells that `{key.name}` hides hold no pad value, so they may be steps"
    else:
        notes.checked.add("steps-masked")
    notes.checked |= {"inverted-mask"} if named is not None else set()
    notes.sentences.append(f"`{key.name}` is {'true' if key.array.dtype == bool else 'nonzero'} on {meaning[on_real]}.")
    severity = "error" if truth.proven else "warning"
    if is_inverted:
        message = f"`{key.name}` is true on {meaning[on_real]}, but its name says {meaning[not on_real]}. Negate it."
        notes.add("inverted-mask", key.name, message, differs)
    elif counted.any():
        cause = "Make it from the lengths before padding."
        if hidden.any():
            cause = "It also hides real steps, so it was made for the other side or for other rows."
        elif not shown.all() and counted.sum(axis=1).max() <= 2:
            cause = "It is one step too long. Check the comparison with the lengths."
        notes.add("padding-not-masked", key.name, f"`{key.name}` counts padding as real. {cause}", differs, severity)
    elif hidden.any():
        cause = "It is one step too short." if hidden.sum(axis=1).max() == 1 else "Make it from the lengths."
        message = f"`{key.name}` hides real steps, which the model then never learns from. {cause}"
        notes.add("steps-masked", key.name, message, hidden, "warning" if is_partial else severity)
    elif most := (truth.real & ~shown & _own_episode(shown, truth)).sum(axis=1).max():
        notes.sentences.append(f"It also hides up to {most:,} real steps of a row, as a burn-in or a prompt does.")
    return shown


def _check_attention(key: Key, marks: Mask, truth: Truth, notes: Notes) -> None:
    """Check a mask of shape (B, T, T), with a query in each row."""
    real, episodes, name = truth.real, truth.steps[..., 0], key.name
    is_blocking = marks.diagonal(axis1=1, axis2=2)[real].mean() < 0.5 if real.any() else False
    allowed = marks != is_blocking
    notes.sentences.append(f"`{name}` is nonzero where a step may {'not ' * bool(is_blocking)}attend to another.")
    notes.checked |= {"not-causal", "shape-mismatch", *["padding-not-masked"] * bool(truth.padding.any())}
    pairs = real[:, :, None] & real[:, None]
    later = np.triu(allowed & pairs, 1).any(axis=2)
    others = (allowed & pairs & (episodes[:, :, None] != episodes[:, None])).any(axis=2)
    if polarity(key) is not None and polarity(key) == is_blocking:
        notes.add("inverted-mask", name, f"`{name}` is the opposite of what its name says. Negate it.", real)
    elif later.any():
        is_both_ways = (allowed == allowed.swapaxes(1, 2))[pairs].all()
        message = f"`{name}` lets a step attend to later ones. Unless the model is an encoder, make it causal."
        notes.add("not-causal", name, message, later, "warning" if is_both_ways else "error")
    elif (padded := (allowed & real[:, :, None] & truth.padding[:, None]).any(axis=2)).any():
        message = f"`{name}` lets real steps attend to padding. Combine it with the padding mask."
        notes.add("padding-not-masked", name, message, padded, "error" if truth.proven else "warning")
    elif others.any():
        message = f"`{name}` lets a step attend to another episode in its row. Make it block-diagonal."
        notes.add("crosses-episodes", name, message, others)


def check_shared_attention(key: Key, notes: Notes) -> None:
    """Check a mask of shape (T, T), which serves every row and so knows nothing of their padding."""
    size = key.array.shape[-1]
    marks, everywhere = (key.array != 0).reshape(1, size, size), np.ones((1, size), bool)
    _check_attention(key, marks, Truth(everywhere, ~everywhere, np.zeros((1, size, 2), np.int64)), notes)


def _check_lengths(key: Key, truth: Truth, notes: Notes) -> bool:
    """Check a key of row lengths. Return False if its values are too large for that, as episode lengths may be."""
    lengths, width = key.array.reshape(-1, 1), truth.real.shape[1]
    if lengths.max() > width:
        return False
    least, most = truth.real.sum(axis=1, keepdims=True), width - truth.padding.sum(axis=1, keepdims=True)
    notes.checked |= {"steps-masked", *["padding-not-masked"] * bool(truth.padding.any())}
    severity = "error" if truth.proven else "warning"
    if (lengths > most).any():
        message = f"`{key.name}` counts padding as steps. Take it before padding."
        notes.add("padding-not-masked", key.name, message, lengths > most, severity)
    elif (lengths < least - 1).any() or (lengths < least).all():
        notes.add("steps-masked", key.name, f"`{key.name}` is less than its row's steps.", lengths < least, severity)
    else:
        notes.sentences.append(f"`{key.name}` counts each row's steps.")
    return True


def _fitted(
    key: Key, marks: Mask, truths: dict[str, Truth], keys: list[Key], notes: Notes
) -> tuple[Mask, Truth | None]:
    """Find the Truth of the time axis that a mask belongs to. Reduce a per-token mask to one entry per step."""
    (main_name, main), width = next(iter(truths.items())), marks.shape[1]
    by_name = [*(other.name for other in keys if other.name in truths and key.is_named_after(other)), *truths]
    if name := next((name for name in by_name if truths[name].real.shape[1] == width), None):
        truth, is_square = truths[name], marks.shape == (len(marks),) * 2
        if is_square and min(_errors(key, marks.T, truth).values()) == 0 < min(_errors(key, marks, truth).values()):
            notes.add("shape-mismatch", key.name, f"`{key.name}` has its axes swapped against `{name}`. Transpose it.")
            return marks, None
        return marks, truth
    n_tokens, remainder = divmod(width, main.real.shape[1])
    if n_tokens and not remainder and main.real.shape[1] > 1:
        return marks[(slice(None), *[slice(None, None, n_tokens)] * (marks.ndim - 1))], main
    has_data = any(other.role != "mask" and other.array.shape[1:2] == (width,) for other in keys)
    if width == main.real.shape[1] - 1 and (has_data or key.says(_SHIFTED)):
        real, padding = (cells[:, 1:] & cells[:, :-1] for cells in (main.real, main.padding))
        return marks, Truth(real, padding, main.steps[:, :-1], main.proven)
    if not (has_data or width == 1 or key.says("action_mask")):
        message = f"`{key.name}` has {width:,} columns, but `{main_name}` has {main.real.shape[1]:,} steps."
        notes.add("shape-mismatch", key.name, message)
    return marks, None


def truth_from_data(arrays: list[Array], keys: list[Key]) -> Truth:
    """Infer real cells and padding without a dataset, from where all the (B, T, ...) arrays look padded."""
    values = [Values(array) for array in arrays]
    shown = shown_by(keys, np.logical_and.reduce([one.padlike for one in values]))
    shown = np.ones(values[0].shape, bool) if shown is None else shown
    padlike = np.logical_and.reduce([one.padlike | one.commonest(~shown, least=2, share=0.9) for one in values])
    is_discrete = all((one.x[one.finite] % 1 == 0).all() for one in values)
    leading = np.logical_and.accumulate(padlike, axis=1)
    trailing = np.logical_and.accumulate(padlike[:, ::-1], axis=1)[:, ::-1] & ~leading
    inner = ~leading & ~trailing
    # Real steps can look like padding. The longest such run inside a row is the threshold for runs at its ends.
    alike = np.logical_and.reduce([one.blank | np.pad(one.repeated, ((0, 0), (1, 0))) for one in values]) & inner
    edges = np.flatnonzero(np.diff(alike, axis=1, prepend=False, append=False))
    chance = int((edges[1::2] - edges[::2]).max(initial=0))
    padding = ~inner & ~shown
    for end in (leading, trailing):
        lengths = (end & shown).sum(axis=1) - (end.all(axis=1) & (padlike.shape[1] > 1))  # a row has a step
        if is_discrete:  # a start or end token may equal the pad value
            chance_here = max(
                chance + 1 if chance else 0, len(values) == 1, min(lengths.min(), 1), padlike.shape[1] == 1
            )
            is_beyond = (lengths > chance_here) & (np.mean(lengths > chance_here) >= (0.2 if chance else 0))
        else:
            is_beyond = lengths > (chance + 1 if chance else 0)
        padding |= end & is_beyond[:, None]
    is_repeat = (padding & shown & ~np.logical_and.reduce([one.blank for one in values])).any()
    # Masked cells at the end of an unpadded row may be stale data or the next episode, so they count as unknown.
    real = inner if padding.sum() > (~shown).sum() / 10 else inner & between(shown)
    return Truth(real, padding, np.full((*padlike.shape, 2), -1), not (is_discrete or is_repeat))


def _errors(key: Key, marks: Mask, truth: Truth) -> dict[bool, int]:
    """Count the wrong cells under each polarity: true on real steps, and false on real steps."""
    return {on_real: int(np.sum(_faults(key, marks == on_real, truth))) for on_real in (True, False)}


def _faults(key: Key, shown: Mask, truth: Truth) -> tuple[Mask, Mask]:
    """Find the padding that a mask counts, and the real steps that it has no reason to hide."""
    real = truth.real & _own_episode(shown, truth)
    hidden, so_far, to_come = real & ~shown, real.cumsum(axis=1), real[:, ::-1].cumsum(axis=1)[:, ::-1]
    if key.says("prompt"):
        hidden &= so_far == 1
    elif key.says(_PARTIAL) and shown.any():
        shows_some = (shown & real).any(axis=1, keepdims=True)  # a short row may be all burn-in
        newest = to_come == 1 + key.says("target|label|next|shift")
        hidden &= newest & (shows_some | (so_far > 1) & ~(shown & real).any())
    elif polarity(key) is None and (n_hidden := int(shown.any(axis=0).argmax())) > 1:
        hidden[:, :n_hidden] &= not (shown[:, n_hidden] >= real[:, n_hidden]).all()  # the same burn-in in every row
    return truth.padding & shown, hidden


def _own_episode(shown: Mask, truth: Truth) -> Mask:
    """Mark the cells of the episodes that each row shows. Hiding the steps after an episode's end is correct."""
    episodes = truth.steps[..., 0]
    pairs = np.arange(len(shown))[:, None] * (episodes.max() + 2) + episodes + 1
    return np.isin(pairs, pairs[shown & truth.real]) | ~(shown & truth.real).any(axis=1, keepdims=True)
