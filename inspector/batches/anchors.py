"""Window geometry: a cell reads step anchor + offset, and an edge policy says what lies outside the episode.

All of it is arithmetic on episode lengths. A slot numbers the steps of all episodes, end to end. With
`final_observation` each episode has one slot more.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from inspector.batches.cell_map import Cells, ContiguousCells, leading_padding
from inspector.batches.presets import WindowOptions
from inspector.core.errors import OptionError
from inspector.core.indices import Indices, offsets_of, run_of


class Span(NamedTuple):
    """One field's step offsets from the window's anchor, and its edge policy."""

    offsets: Sequence[int]  # rising; a range if they are consecutive
    edge: str


class Anchors:
    """Episode e has `counts[e]` anchors, from step `firsts[e]` and `stride` apart."""

    def __init__(self, lengths: Indices, stops: Indices, options: WindowOptions, roles: Sequence[str]) -> None:
        """Place the anchors. Episode e has none at or after step `stops[e]`."""
        self.lengths, self.stops, self.options, self.slots = lengths, stops, options, offsets_of(lengths)
        self.spans, self.main = _spans(options, roles)
        used, edge = [span.offsets for span in self.spans.values()] or [self.main.offsets], self.main.edge
        self.reach = reach = min(offsets[0] for offsets in used), max(offsets[-1] for offsets in used)
        self.stride = int(options.context if options.stride == "context" else options.stride)
        # Padding is measured against the episode, or against the whole dataset if windows cross episodes.
        before, after = (self.slots[:-1], self.slots[-1] - self.slots[:-1]) if edge == "cross" else (0, lengths)
        firsts, ends = np.full(len(lengths), options.skip_first), stops - options.skip_last
        if options.pad_before is not None:
            firsts = np.maximum(firsts, -options.pad_before - reach[0] - before)
        if edge == "cross" and len(usable := np.flatnonzero(firsts < lengths)):
            firsts += (firsts[usable[0]] + self.slots[usable[0]] - firsts - self.slots[:-1]) % self.stride
        limits = ends if options.pad_after is None else np.minimum(ends, after + options.pad_after - reach[-1])
        counts = np.maximum(-((firsts - limits) // self.stride), 0)
        if options.keep_tail:
            following = firsts + counts * self.stride
            is_first = (counts == 0) if edge != "cross" else not counts.any()
            tails = np.flatnonzero((following < ends) & (is_first | (following - self.stride + reach[-1] < after - 1)))
            if edge == "cross":  # the data has one tail, which follows its last anchor
                tails = tails[tails >= np.flatnonzero(counts).max(initial=0)][:1]
            counts[tails] += 1
        self.firsts, self.counts = firsts, counts

    def bounds(self, edge: str, episodes: Indices, steps: Indices) -> tuple[Indices, Indices, Indices]:
        """Return each window's anchor slot, and the start and stop of the slots that are real under `edge`."""
        low, high = self.slots[episodes], self.slots[episodes + 1]
        origins = low + steps
        if edge == "slide":
            return np.minimum(origins, high - 1 - self.reach[-1]), np.zeros_like(low), high
        return (
            (origins, np.zeros_like(low), np.full_like(low, self.slots[-1]))
            if edge == "cross"
            else (origins, low, high)
        )

    def cells(self, offsets: Sequence[int], edge: str, episodes: Indices, steps: Indices) -> Cells:
        """Find the step behind each cell of one field, for the windows at these anchors."""
        width, side, with_final = len(offsets), self.options.side, self.options.final_observation
        stays_inside = edge in ("value", "repeat")
        if stays_inside and isinstance(offsets, range) and 0 in offsets and not with_final:
            firsts = np.maximum(steps + offsets[0], 0)
            counts = np.minimum(steps + offsets[-1] + 1, self.lengths[episodes]) - firsts
            leads = leading_padding(side, counts, width, firsts - steps - offsets[0])
            grid = ContiguousCells(episodes, firsts, self.slots[episodes] + firsts, counts, width, leads)
            grid.repeats = edge == "repeat"
            return grid
        origins, low, high = (part[:, None] for part in self.bounds(edge, episodes, steps))
        wanted = counted = origins + np.asarray(offsets)
        real = (wanted >= low) & (wanted < high)
        if side != "both":
            moves = (wanted < low).sum(axis=1) - leading_padding(side, real.sum(axis=1), width)
            moved = np.arange(width) + moves[:, None]
            kept = moved.clip(0, width - 1)
            wanted, real = np.take_along_axis(wanted, kept, 1), np.take_along_axis(real, kept, 1) & (moved == kept)
            counted = wanted + moved - kept
        slots = np.minimum(np.maximum(wanted, low), high - 1)
        owners = episodes[:, None] if stays_inside else self._owners(slots)
        cells = Cells(episodes=owners, steps=slots - self.slots[owners], rows=slots, real=real, beyond=counted - slots)
        cells.repeats = edge == "repeat"
        if with_final:
            cells.final = cells.steps == self.lengths[owners] - 1
            cells.rows = slots - owners - cells.final
        return cells

    def _owners(self, slots: Indices) -> Indices:
        """Find each slot's episode. Only windows that cross episodes need the slow binary search for every cell."""
        owners = run_of(self.slots, slots[:, :1]).repeat(slots.shape[1], axis=1)
        crossing = slots[:, -1] >= self.slots[owners[:, 0] + 1]
        owners[crossing] = run_of(self.slots, slots[crossing])
        return owners


def _spans(options: WindowOptions, roles: Sequence[str]) -> tuple[dict[str, Span], Span]:
    """Return each role's Span, and the longest field's Span, which the mask follows."""
    context = int(options.context)
    before = {"first": 0, "last": context - 1}.get(options.anchor, options.anchor)
    if before >= context:
        raise OptionError(f"`anchor` is position {before}, which a `context` of {context} does not have. Lower it.")

    def span(role: str) -> Span:
        edge = options.edge.get(role, "value") if isinstance(options.edge, Mapping) else options.edge
        offsets: Sequence[int] = range(-before, context - before)
        if role in options.offsets:
            offsets = tuple(np.ravel(options.offsets[role]).tolist())
            offsets = range(offsets[0], offsets[-1] + 1) if offsets[-1] - offsets[0] < len(offsets) else offsets
        return Span(offsets, "value" if edge == "count" else edge)

    spans = {role: span(role) for role in roles}
    followers = [role for role in ("mask", "lengths") if role in spans and role not in options.offsets]
    timed = [spans[role] for role in roles if role not in followers and np.ndim(options.offsets.get(role, [0]))]
    main = max(timed, key=lambda one: len(one.offsets), default=span("actions"))
    return spans | dict.fromkeys(followers, main), main
