"""Infer which cells are padding."""

from typing import Any

import numpy as np

from inspector.core.display import count
from inspector.core.indices import Array, Mask, evenly_spaced
from inspector.loader.aliases import LIKELY, tier_of
from inspector.loader.build.frame import are_counts
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import flag_numbers, is_flag, words
from inspector.loader.infer.axes import is_padding
from inspector.loader.infer.draft import Draft, without_roles
from inspector.loader.layout import blank_rows, equal_rows, is_scalar
from inspector.loader.verify import features

_SAMPLED_EPISODES = 8


def find_padding(draft: Draft) -> Draft:
    """Find padding from lengths, a mask, end flags or filler values, unless the options state it."""
    if draft.options.padding is not None or draft.has("mask", "length"):
        return draft
    steps = draft.steps
    sizes = np.diff(steps.stored.bounds)
    if not steps.frame.holds_episodes or steps.bounds_role or len(sizes) < 2 - steps.frame.is_grid or np.ptp(sizes):
        return _masked_rows(draft) or _empty_rows(draft) or draft
    grid = _EqualEpisodes(draft, (len(sizes), int(sizes[0])))
    lengths = grid.named_lengths()
    if marked := grid.by_mask(lengths):
        return marked
    if lengths and not grid.is_padded_in_front(lengths[1]):
        return draft.changed({"length": lengths[0]}) if steps.frame.is_grid or np.ptp(lengths[1]) else draft
    return grid.by_values() if draft.can_assign("mask") else draft


class _EqualEpisodes:
    """Episodes that are stored with equal lengths, and so may be padded. `cells` has shape (episodes, steps)."""

    def __init__(self, draft: Draft, shape: tuple[int, int]) -> None:
        self.draft, self.steps, self.shape = draft, draft.steps, shape
        self.cells = self.steps.stored.cells(np.arange(self.steps.stored.n)).reshape(shape)

    def per_episode(self, name: str) -> Array | None:
        """Read a field that has one count for each episode."""
        field, frame = self.draft.unassigned[name], self.steps.frame
        if frame.fit(field) is not None or (column := frame.fit_per_episode(field)) is None or not is_scalar(column):
            return None
        return values if are_counts(values := column[self.cells[:, 0]].ravel()) else None

    def named_lengths(self) -> tuple[str, Array] | None:
        """Find a field that is named as the episodes' lengths and fits them. Return its name and values."""
        for name in self.draft.named_like("length") if self.draft.can_assign("length") else ():
            # In records, a length that never changes is rather a setting, such as the time limit.
            if (lengths := self.per_episode(name)) is not None and lengths.max() <= self.shape[1]:
                return (name, lengths) if self.steps.frame.is_grid or np.ptp(lengths) else None
        return None

    def is_padded_in_front(self, lengths: Array) -> bool:
        real = np.arange(self.shape[1]) < lengths[:, None]
        return self.is_constant(~real[:, ::-1]) and not self.is_constant(~real, skip=1)

    def is_constant(self, marked: Mask, skip: int = 0) -> bool:
        """Tell whether the observation never moves on these cells of an episode, after the first `skip` of them."""
        several = np.flatnonzero(marked.sum(axis=1) > 1 + skip)
        observed = self.steps.columns("observation")
        chosen = several[evenly_spaced(len(several), _SAMPLED_EPISODES)]
        rows = [features(observed, self.cells[at][marked[at]][skip:][:64]) for at in chosen]
        return bool(rows) and all(equal_rows(own, own[:1]).all() for own in rows)

    def by_mask(self, lengths: tuple[str, Array] | None) -> Draft | None:
        """Use a field that is named as a mask, inverted if the rows show that it is true on padding."""
        draft = self.draft
        on_padding = [name for name in draft.unassigned if {"pad", "padded", "padding"} & set(words(name))]
        for name in dict.fromkeys([*draft.named_like("mask"), *on_padding]) if draft.can_assign("mask") else ():
            if (column := draft.per_step(name)) is None or not is_flag(values := column[:].ravel()):
                continue
            marked = flag_numbers(values)[self.cells] == 1
            as_named = ~marked if name in on_padding else marked
            if (real := self._real_cells(as_named, tier_of(name) < LIKELY, lengths and lengths[1])) is None:
                continue
            marks_real = np.array_equal(real, marked)
            masked = draft.changed({"mask": name if marks_real else f"{name}==0"})
            text = f"{name} is taken to be set on {'real steps' if marks_real else 'padding'}."
            undo = (
                without_roles("mask")
                | {"padding": "none"}
                | ({"axes": draft.layout.axes} if self.steps.frame.is_grid else {})
            )
            return masked if marks_real and tier_of(name) == 0 else masked.assuming(text, undo)
        return None

    def _real_cells(self, as_named: Mask, is_plain: bool, lengths: Any) -> Mask | None:
        """Return the mask of real steps, inverting `as_named` if needed, or None if it is not a padding mask."""
        if lengths is not None:
            fitting = (real for real in (as_named, ~as_named) if np.array_equal(real.sum(axis=1), lengths))
            return next(filter(is_padding, fitting), None)
        # PyTorch's masks are true on padding, whatever their names.
        if is_padding(~as_named) and self.is_constant(as_named, skip=1) and not self.is_constant(~as_named):
            return ~as_named
        if is_plain or not is_padding(as_named) or not as_named.any(axis=1).all():
            return as_named if is_plain and as_named.any() else None
        # 1 - done has its zero on the last step, which has the end flag, or is not yet filler.
        if (ended := self.steps.ended_cells()[self.cells]).any():
            return as_named if (ended & as_named).any() else None
        if as_named[:, :-1].all():
            return None
        filler, rewards = self._cells_of("filler"), self.steps.read("reward", self.steps.stored)
        hides_rewards = rewards is not None and np.nan_to_num(rewards.reshape(self.shape)[~as_named & ~filler]).any()
        return None if filler.any() and hides_rewards else as_named

    def by_values(self) -> Draft:
        """Find padding without a mask or lengths: rows after the end flag, filler, or repeats of the last row."""
        filler, after_end = self._cells_of("filler"), self._cells_of("after_end")
        is_flagged = after_end.any() and not (filler & ~after_end).any()
        if is_flagged and (self.steps.frame.is_grid or self.is_constant(after_end, skip=1)):
            return self._assuming("after_end", after_end, "follow an episode's end flag")
        if self._is_filler(filler):
            return self._assuming("filler", filler, "lie at the edge of the episodes and hold only filler")
        # Check the last two cells of a few episodes first, so that most sources need no full read.
        ends = self.cells[evenly_spaced(self.shape[0], 64), -2:]
        last, before = (features(self.steps.columns("observation"), ends[:, at]) for at in (-1, 0))
        may_repeat = not self.steps.flags and self.shape[1] > 2 and equal_rows(last, before).any()
        return self._by_repeats(self._cells_of("repeated")) if may_repeat else self.draft

    def _by_repeats(self, repeated: Mask) -> Draft:
        """Handle episodes that end in copies of one row: use a field of matching lengths, ask, or keep the rows."""
        draft = self.draft
        for name in draft.unassigned if repeated.any() and draft.can_assign("length") else ():
            if (lengths := self.per_episode(name)) is not None and np.array_equal(lengths, (~repeated).sum(axis=1)):
                text = f"{name} is taken as the episodes' lengths, because each repeats its last row from there on."
                return draft.changed({"length": name}).assuming(text, without_roles("length") | {"padding": "none"})
        text = f"{repeated.sum():,} rows at the end of the episodes only repeat the row before"
        if 0.5 <= repeated[:, -1].mean() < 1:  # the longest episode has no padding
            raise UnmappedError(
                f"{text}. They may be padding, or an agent that rests at its goal. Say which with `padding`.",
                [("They are padding", {"padding": "repeated"}), ("They are steps", {"padding": "none"})],
            )
        return draft.assuming(f"{text}, and are taken as steps.", {"padding": "repeated"}) if repeated.any() else draft

    def _is_filler(self, filler: Mask) -> bool:
        """Tell whether constant cells at the episodes' edges are padding, and not real states."""
        if not filler.any() or filler.all() or (filler[:, 0].any() and not np.ptp(filler.sum(axis=1))):
            return False  # episodes that all begin at the origin are not padded
        edge = self.cells[filler][[0]] if filler[:, 0].any() else self.cells[filler][[-1]]
        following = None if filler[:, 0].any() else self.steps.following
        value = features(following or self.steps.columns("observation"), edge)
        if value.dtype.kind == "O" or (value.max() > 0 and (value.size == 1 or value.dtype.kind != "f")):
            return False  # an agent may rest in a cell of a grid world
        # A scalar state may equal the filler by chance, but few episodes end in several such steps.
        return value.size > 1 or bool(np.mean(filler.sum(axis=1) > 1) > 0.25)

    def _cells_of(self, kind: str) -> Mask:
        return self.steps.padding_cells(kind).reshape(self.shape)

    def _assuming(self, kind: str, cells: Mask, why: str) -> Draft:
        text = f"{np.count_nonzero(cells):,} rows {why}, and are taken as padding."
        return self.draft.changed(padding=kind).assuming(text, {"padding": "none"})


def _masked_rows(draft: Draft) -> Draft | None:
    """Apply a mask to data that is no padded batch, if the mask is plainly named or hides only blank rows."""
    for name in draft.named_like("mask") if draft.can_assign("mask") else ():
        if (column := draft.per_step(name)) is None or not is_flag(values := column[:].ravel()):
            continue
        selector, hidden = (f"{name}==0", values == 1) if tier_of(name) == 1 else (name, values == 0)
        if tier_of(name) < LIKELY:
            return draft.changed({"mask": selector})
        rows = [column[np.flatnonzero(hidden)[:64]] for column in draft.steps.numeric_columns()]
        if hidden.any() and rows and rows[-1][0].size > 1 and not any(np.nan_to_num(own).any() for own in rows):
            text = f"{name} is 0 on {hidden.sum():,} blank rows, which are taken as padding."
            return draft.changed({"mask": name}).assuming(
                text, without_roles("mask") | {"padding": "none", "ring": False}
            )
    return None


def _empty_rows(draft: Draft) -> Draft | None:
    """Drop a table's lines of settings or totals: they have no part of a step, and a field that no step has."""
    per_step = draft.column("action" if draft.has("action") else "observation")
    # Only a list or a table has such lines, and there the blanks have made every field a float or text.
    spare = [
        f.column for f in draft.unassigned.values() if f.column.dtype.kind in "fO" and len(f.column) == len(per_step)
    ]
    if per_step.dtype.kind != "f" or per_step.ndim > 2 or not spare or draft.steps.frame.is_grid or per_step.sequential:
        return None
    if not any(c.row_bytes <= 64 and blank_rows(c[:64]).any() for c in spare[:64]):
        return None
    empty = draft.steps.padding_cells("empty")
    if not empty.any() or empty.all() or len(empty) != len(per_step) or draft.steps.ended_cells()[empty].any():
        return None
    if not any((blank := blank_rows(column[:]))[~empty].all() and not blank.all() for column in spare):
        return None
    text = f"Left out, as they hold other fields but no observation, action or reward: {count(empty.sum(), 'row')}."
    return draft.changed(padding="empty").assuming(text, {"padding": "none"})
