"""Whether neighbouring cells of a row hold consecutive steps of one episode."""

import numpy as np

from inspector.batches.audit.placement import LONGEST_RUN, Placement
from inspector.batches.audit.report import Notes
from inspector.batches.audit.values import between
from inspector.core.indices import Indices, Mask

_LONGEST_UNEVEN = 32  # cells in a row whose steps may lie unevenly, as LeRobot's delta_timestamps give


class Order:
    """The pairs of neighbouring cells that the mask shows. `slots` and `segments` are -1 where a cell has no place."""

    def __init__(self, place: Placement, slots: Indices, segments: Indices, marked: Mask) -> None:
        self.place, self.slots, timeline = place, slots, place.timeline
        cells = np.flatnonzero((slots >= 0) & between(~place.hidden))
        is_pair = cells[1:] // place.width == cells[:-1] // place.width
        before, self.after = cells[:-1][is_pair], cells[1:][is_pair]
        earlier, later, positions = slots.flat[before], slots.flat[self.after], self.after % place.width
        self.is_same, self.found = timeline.episodes[earlier] == timeline.episodes[later], later - earlier
        self.gaps = self._usual_gaps(positions)  # (T - 1,), the step gap between neighbouring positions
        along = np.r_[0, self.gaps.cumsum()]
        wanted, at_start = along[positions] - along[before % place.width], timeline.steps(earlier) == 0
        # A position before the episode's start, or past its end, may hold the nearest step.
        is_clamped = self.is_same & (self.found >= 0) & (self.found < wanted) & (at_start | (timeline.left(later) <= 1))
        self.clamped = place.search.values.scatter(np.where(at_start, before, self.after)[is_clamped], np.True_, False)
        self.holds_several = bool((~self.is_same & marked.flat[self.after]).any())
        is_fine = self.is_same & (self.found == wanted) & (wanted > 0) | is_clamped | marked.flat[self.after]
        is_told = place.solid[before] & place.solid[self.after] & (place.is_sure | (positions % LONGEST_RUN > 0))
        ends = segments.flat[before], segments.flat[self.after]
        self.is_broken = ~is_fine & is_told & ~place.cut_short[ends[0]] & ~place.cut_short[ends[1]]
        self.is_seam = ~self.is_same & (timeline.left(earlier) <= abs(wanted)) & (timeline.steps(later) < abs(wanted))
        self.is_known = (ends[0] == ends[1]) | place.is_sure & place.was_sure[ends[0]] & place.was_sure[ends[1]]

    def judge(self, name: str, after_done: Mask, notes: Notes) -> None:
        if self.place.width == 1:
            return
        has_done, timeline, placed = after_done.flat[self.after], self.place.timeline, self.slots[self.slots >= 0]
        broken = self.is_broken & (self.is_known | has_done)
        # A jump into the middle of another episode, as at a ring buffer's write position, is a crossing if it is rare.
        crosses = broken & ~self.is_same & (self.is_seam | ((broken & ~self.is_seam).sum() < 0.3 * len(broken)))
        disordered, runs_on = broken & ~crosses, f"A row of `{name}` runs into another episode"
        if disordered.any():
            cause = "Time runs backwards" if self.place.stride < 0 else "Neighbouring cells are not consecutive steps"
            is_mixed = self.is_same[disordered].mean() < 0.5
            advice = "Look for a reshape where a transpose is needed" if is_mixed else "Keep the episode's order"
            severity = "warning" if (self.is_same & (self.found > 0))[disordered].all() else "error"
            notes.add("steps-out-of-order", name, f"{cause} in `{name}`. {advice}.", self._cells(disordered), severity)
        elif (crosses & ~has_done).any():
            message = f"{runs_on}, and nothing marks that place. Cut it at the episode's end, or mark it with is_first."
            notes.add("crosses-episodes", name, message, self._cells(crosses & ~has_done))
        elif crosses.any():
            message = f"{runs_on}, and only a done flag marks that. The model must reset its state or attention there."
            notes.add("crosses-episodes", name, message, self._cells(crosses), "warning")
        elif self.is_broken.any() and not self.place.is_sure:
            message = f"No run of steps in this dataset holds a row of `{name}`, although each of its cells occurs."
            notes.add("not-in-dataset", name, message, self._cells(self.is_broken))
        notes.checked |= {"steps-out-of-order"} if len(self.after) else set()
        if ((timeline.steps(placed) == 0) | (timeline.left(placed) <= 1)).any():
            notes.checked.add("crosses-episodes")
        notes.skipped["crosses-episodes"] = "no row reaches an episode's start or end"

    def _usual_gaps(self, positions: Indices) -> Indices:
        gaps = np.full(self.place.width - 1, self.place.stride)
        for position in (
            range(1, self.place.width) if self.place.width <= _LONGEST_UNEVEN and self.place.stride > 0 else ()
        ):
            found = self.found[(positions == position) & self.is_same & (self.found > 0)]
            if len(found) >= 3 and np.mean(found == found.max()) > 0.5:
                gaps[position - 1] = found.max()
        return gaps

    def _cells(self, pairs: Mask) -> Mask:
        return self.place.search.values.scatter(self.after, pairs, False)
