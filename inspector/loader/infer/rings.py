"""Infer home-made ring buffers: which rows were written, and which is the oldest."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from inspector.core.column import ArrayColumn
from inspector.core.indices import Indices
from inspector.core.nested import first_leaf
from inspector.loader.build.steps import Steps
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import levels, words
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import FLAG_ROLES, RawTable, Ring, equal_rows, is_scalar
from inspector.loader.verify import Verdict, Witnesses, features

# For each kind of saved integer: the plain spellings, and the loose ones that often mean something else.
_SPELLINGS = {
    "position": (
        "ptr pointer writeposition writepos writeidx writeindex writeptr nextidx nextindex insertindex insertidx "
        "cursor datapointer memptr memidx memindex memoryindex bufferptr bufferidx bufferindex bufferpos",
        "top pos position idx index head write curridx curidx currentidx currentindex",
    ),
    "count": ("memcntr memcounter memorycounter buffercounter addcount nadded numadded", "counter cntr count"),
    "size": ("currentsize cursize currsize realsize numinbuffer", "nentries numentries numstored filled size len"),
    "full": ("full isfull bufferfull wrapped", ""),
    "capacity": (
        "maxsize capacity memsize memorysize buffersize maxlen maxlength maxbuffersize maxreplaybuffersize "
        "bufferlimit buffercapacity limit",
        "",
    ),
}
_KINDS = {
    word: (kind, not loose)
    for kind, both in _SPELLINGS.items()
    for loose, own in enumerate(both)
    for word in own.split()
}
_TELLING_BLANKS = 8  # where a state is one number, a real step may hold only zeros
_CHEAP_BYTES = 2**25  # the last row of a compressed array costs as much as all of it
_NO_RING = {"ring": False}


class _Number(NamedTuple):
    """An integer saved beside the arrays. `is_plain` means that its name clearly belongs to a ring buffer."""

    name: str
    value: int
    is_plain: bool = False

    def __str__(self) -> str:
        return f"{self.name} = {self.value:,}"


def ring_numbers(numbers: dict[str, int], capacity: int | None = None) -> dict[str, _Number]:
    """Pick a saved integer for each kind, such as position or size. Beside `full` or the capacity, all are plain."""
    kinds = {name: _KINDS[word] for name in numbers if (word := "".join(words(levels(name)[-1]))) in _KINDS}
    vague_first = sorted(kinds.items(), key=lambda item: item[1][1])
    found = {kind: _Number(name, numbers[name], is_plain) for name, (kind, is_plain) in vague_first}
    is_surely_ring = "full" in found or ("capacity" in found and capacity in (None, found["capacity"].value))
    return {kind: number._replace(is_plain=number.is_plain or is_surely_ring) for kind, number in found.items()}


def has_pointer(table: RawTable) -> bool:
    """Tell whether an integer beside the arrays is plainly named as a ring's write pointer or insert count."""
    whole = {name: int(value) for name, value in table.scalars.items() if isinstance(value, int)}
    whole |= {name: 0 for name, field in table.fields.items() if field.column.shape == (1,)}
    return any(number.is_plain for kind, number in ring_numbers(whole).items() if kind in ("position", "count"))


def capacity_of(steps: Steps) -> int:
    """Count the rows of the axis that a ring runs along: the step axis, or that of whole episodes."""
    return steps.frame.width if steps.frame.rings_on_columns else steps.frame.n_rows


def is_unwritten(steps: Steps, start: int, stop: int) -> bool:
    """Tell whether rows start..stop-1 are still zeros or NaN, judging by the first few, the middle and the last."""
    cells = _cells(steps, np.unique([*range(start, stop)[:_TELLING_BLANKS], (start + stop) // 2, stop - 1])).ravel()
    return not any(np.nan_to_num(column[cells]).any() for column in steps.numeric_columns())


def find_ring(draft: Draft) -> Draft:
    """Find the written rows and the oldest row of a ring buffer, unless the options state them."""
    options, frame = draft.options, draft.steps.frame
    is_stated = options.ring is False or options.write_position is not None or options.written_rows is not None
    is_one_item = frame.has_items and not draft.steps.bounds_role and len(frame.lengths) == 1
    if is_stated or (frame.has_items and not is_one_item) or draft.layout.lacks_start or capacity_of(draft.steps) < 2:
        return draft
    numbers = ring_numbers(draft.saved_integers, capacity_of(draft.steps))
    found = _without_totals(draft) or _partly_written(draft, numbers) or _wrapped(draft, numbers)
    return found or _by_ids_or_counter(draft) or draft


def _cells(steps: Steps, rows: Indices) -> Indices:
    """Return the cells of these rows of the ring, with shape (rows, environments)."""
    frame = steps.frame
    if frame.rings_on_columns:
        return rows[:, None] + np.arange(frame.n_rows) * frame.width
    return rows[:, None] * frame.width + np.arange(frame.width)


def _without_totals(draft: Draft) -> Draft | None:
    """Leave out a last row that is the sum of the others, as `df.loc["Total"] = df.sum()` adds."""
    n = draft.steps.frame.n
    columns = [
        f.column for f in draft.table.fields.values() if type(f.column) is ArrayColumn and f.column.shape == (n,)
    ]
    summed = [column[:] for column in columns if column.is_numeric][:16]
    if n < 4 or len(summed) < 3 or not all(np.isclose(own[:-1].sum(dtype=float), own[-1], rtol=1e-4) for own in summed):
        return None
    if sum(np.count_nonzero(own[:-1]) > 1 and own[-1] != 0 for own in summed) < 2:
        return None
    text = "The last row is the sum of the others, so it is taken as a line of totals."
    return draft.changed(rings=[Ring(n - 1)]).assuming(text, {"written_rows": n})


def _partly_written(draft: Draft, numbers: dict[str, _Number]) -> Draft | None:
    """Leave out the rows that were allocated and never written."""
    steps, n = draft.steps, capacity_of(draft.steps)
    written = n
    if _may_read_last_row(draft) or draft.has("reward"):  # a non-zero last reward avoids the other reads
        is_flagged = any(np.any(draft.column(role)[-1:] == 1) for role in FLAG_ROLES[:3] if draft.has(role))
        if not (is_flagged and steps.frame.time_first) and is_unwritten(steps, n - 1, n):
            written = bisect_left(range(n), True, key=lambda row: is_unwritten(steps, row, n))
    # A state of one number may well be 0, so the last few real steps may be blank too.
    is_number = is_scalar(first_leaf(steps.columns("observation")))
    position, count, size, full = (numbers.get(kind) for kind in ("position", "count", "size", "full"))
    own = [one for one in (position, count, size) if one and written <= one.value < n and (one.is_plain or is_number)]
    others = [_Number(name, value) for name, value in draft.saved_integers.items() if value == written < n]
    if basis := next((one for one in (*own, *others) if one.value), None):
        return _filled_to(draft, basis.value, f"By {basis}")
    if 0 < written <= n - (_TELLING_BLANKS if is_number else 2):
        return _filled_to(draft, written, "As the later rows are blank")
    # np.empty leaves garbage in unwritten rows, so a saved size must say where they begin, or the links must stop.
    for claim in (one for one in (count, size, position) if one and 0 < one.value < n):
        says_so = (claim.is_plain if claim is not position else bool(full and not full.value)) or (
            claim is not position and position is not None and position.value == claim.value
        )
        if says_so or (claim.is_plain and not full and _are_linked(draft, 0, claim.value)):
            after = _are_linked(draft, claim.value, n)
            if after is False or (says_so and after is None):
                return _filled_to(draft, claim.value, f"By {claim}")
    return None


def _are_linked(draft: Draft, start: int, stop: int) -> bool | None:
    """Tell whether each next observation in these rows is the following row's observation. None if unknown."""
    if stop - start < _TELLING_BLANKS or not draft.has("next_observation") or draft.steps.frame.has_episode_axis:
        return None
    unmarked = dict.fromkeys([*FLAG_ROLES, "episode", "env", "step"])
    return Witnesses(draft.changed(unmarked, rings=[Ring(stop - start, start=start)]).layout).has_links


def _may_read_last_row(draft: Draft) -> bool:
    """Tell whether reading the last row is cheap, or worth its cost because an integer may be a write pointer."""
    column = draft.column("observation")
    return bool(draft.saved_integers) or not column.sequential or column.nbytes <= _CHEAP_BYTES


def _wrapped(draft: Draft, numbers: dict[str, _Number]) -> Draft | None:
    """Find the oldest row of a full ring, from a saved write pointer or from a break in the rows."""
    n, pointer = capacity_of(draft.steps), _pointer(numbers, capacity_of(draft.steps))
    if draft.steps.frame.has_episode_axis:
        return _begins_at(draft, pointer.value, f"By {pointer}") if pointer and pointer.is_plain else None
    if not (draft.saved_integers or (draft.has("next_observation") and _may_read_last_row(draft))):
        return None
    seams = _RingSeams(draft)
    wrap = seams.judge(0)  # CONTRADICTED where the last row leads on to the first
    if wrap is Verdict.CONFIRMED and (seams.witnesses.has_links or not (pointer and pointer.is_plain)):
        return None
    if pointer and pointer.is_plain:
        # The pointer may name the row written last. It never overrules the stored next observations.
        at, after = seams.judge(pointer.value), seams.judge(pointer.value + 1)
        if at is not Verdict.CONFIRMED and after is Verdict.CONFIRMED:
            return _begins_at(draft, pointer.value + 1, f"By {pointer}, the row written last")
        if not (seams.witnesses.has_links and at is Verdict.CONTRADICTED and wrap is Verdict.UNKNOWN):
            return _begins_at(draft, pointer.value, f"By {pointer}")
    saved = {value % n: _Number(name, value) for name, value in draft.saved_integers.items() if value % n}
    at_gaps = [row for row in saved if seams.judge(row) is Verdict.CONFIRMED]
    if seams.witnesses.has_links:
        return _by_links(draft, seams, saved, at_gaps) if at_gaps or wrap is Verdict.CONTRADICTED else None
    if seams.ended[-1].all() and not (pointer and pointer.value % n in at_gaps):
        if pointer is None or not pointer.value % n:
            return None
        text = f"{pointer} is not taken as a ring buffer's write position, because the last row ends an episode."
        return draft.assuming(text, {"write_position": pointer.value % n})
    if pointer and pointer.value % n in at_gaps and wrap is Verdict.CONTRADICTED:
        return _begins_at(draft, pointer.value, f"By {pointer} and a jump there")
    doubted = [saved[row] for row in at_gaps if wrap is Verdict.CONTRADICTED]
    may_be_pointer = pointer and pointer.value % n and seams.judge(pointer.value) is not Verdict.CONTRADICTED
    doubted += [pointer] if pointer and may_be_pointer else []
    if doubted and seams.ended.any():
        raise _which_pointer(list(dict.fromkeys(doubted)), n)
    return None


def _by_ids_or_counter(draft: Draft) -> Draft | None:
    """Find the oldest row from the ids or the counter: they continue from the last row to the first, and break once."""
    steps = draft.steps
    if steps.frame.is_grid or steps.frame.has_items or draft.has("env") or draft.layout.n_envs > 1:
        return None
    ids, step = (steps.read(role, steps.stored) for role in ("episode", "step"))
    if (ids is None and step is None) or (ended := steps.ended_cells())[-1]:
        return None
    if (ids is not None and ids[0] != ids[-1]) or (step is not None and step[0] != step[-1] + 1):
        return None
    if ids is not None and ids.dtype.kind in "iu":
        seams, role = np.flatnonzero(ids[1:] < ids[:-1]), "episode"
        is_telling = step is not None or bool(ended.any())  # otherwise two runs may have been appended
    elif step is not None:
        begins = (step[1:] == step.min()) & (ended[:-1] | (not ended.any()))
        seams, role = np.flatnonzero((np.diff(step) != 1) & ~begins), "step"
        is_telling = bool(begins.any())
    else:
        return None
    basis = f"As {draft.name(role)} goes on from the last row to the first"
    return _begins_at(draft, int(seams[0]) + 1, basis) if is_telling and len(seams) == 1 else None


def _which_pointer(doubted: list[_Number], n: int) -> UnmappedError:
    return UnmappedError(
        f"{doubted[0]} may be the write position of a ring buffer that has wrapped, but the rows do not confirm it. "
        "Give it as `write_position`, or turn `ring` off.",
        [(f"A ring buffer with {one}", {"write_position": one.value % n}) for one in doubted[:3]]
        + [("No ring buffer", _NO_RING)],
    )


def _pointer(numbers: dict[str, _Number], n: int) -> _Number | None:
    """Choose the saved integer that gives the next write position, if the ring is full."""
    position, count, full = (numbers.get(kind) for kind in ("position", "count", "full"))
    has_room = ("capacity" in numbers and numbers["capacity"].value > n) or (full and not full.value)
    if position is not None and not has_room:
        return position if position.value != n or full else None
    return count if count is not None and count.value > n else None


def _by_links(draft: Draft, seams: "_RingSeams", saved: dict[int, _Number], at_gaps: list[int]) -> Draft | None:
    """Find the oldest row as the only one whose observation is not the previous row's next observation."""
    breaks, leads_on = seams.breaks(), seams.judge(0) is Verdict.CONTRADICTED
    is_proof = leads_on and seams.wrap_link_is_proof()
    if len(at_gaps) == 1 and (len(breaks) == 1 or is_proof):
        return _begins_at(draft, at_gaps[0], f"By {saved[at_gaps[0]]} and the next observations")
    if leads_on and len(breaks) == 1 and (is_proof or seams.ended.any()):
        return _begins_at(draft, int(breaks[0]), "As the last row leads on to the first")
    after_ends = np.flatnonzero(seams.ended[:-1].all(axis=1)) + 1
    if not is_proof or len(breaks) or not len(after_ends):
        return None
    # The newest step ended an episode, so the seam hides behind an end flag.
    if len(named := [row for row in saved if row in after_ends]) > 1:
        raise _which_pointer([saved[row] for row in named], len(seams.ended))
    if named:
        return _begins_at(draft, named[0], f"By {saved[named[0]]} and the next observations")
    starts = features(seams.witnesses.now, _cells(draft.steps, after_ends)[:, 0]).astype(np.float64)
    oddest = after_ends[np.abs(starts - np.median(starts, axis=0)).sum(axis=1).argmax()]
    return _begins_at(draft, int(oddest), "As the last row leads on to the first, and by the least usual start")


class _RingSeams:
    """Tests of whether a row of the ring continues the previous row. Row 0 comes after the last row."""

    def __init__(self, draft: Draft) -> None:
        self.witnesses = Witnesses(draft.changed(dict.fromkeys(["episode", "env", "first"])).layout)
        self.steps = steps = self.witnesses.steps
        ended = steps.ended_cells()
        self.ended = ended[_cells(steps, np.arange(capacity_of(steps)))] if steps.frame.is_grid else ended[:, None]

    def judge(self, row: int) -> Verdict:
        """Test the claim that this row does not continue the previous row. After an end flag the verdict is unknown."""
        before, after = _cells(self.steps, np.array([row - 1, row]) % len(self.ended))
        goes_on = ~self.ended[(row - 1) % len(self.ended)]
        return self.witnesses.judge_gaps(before[goes_on], after[goes_on])

    def breaks(self) -> Indices:
        """List the rows that are not linked to the previous row, though that row has no end flag. Reads every row."""
        found = []
        n_blocks = 1 + self.ended.size // len(self.witnesses.cells) // 16
        for rows in np.array_split(np.arange(1, len(self.ended)), n_blocks):
            before, after = (_cells(self.steps, own).ravel() for own in (rows - 1, rows))
            linked = self.witnesses.linked(before, after).reshape(len(rows), self.ended.shape[1])
            found.append(rows[(~linked & ~self.ended[rows - 1]).any(axis=1)])
        return np.concatenate(found)

    def wrap_link_is_proof(self) -> bool:
        """Tell whether a link from the last row to the first is proof: not if episodes start in that state."""
        starts = _cells(self.steps, np.arange(1, len(self.ended)))[self.ended[:-1]][:64]
        sample = self.witnesses.sample
        if len(starts):
            return not equal_rows(features(self.witnesses.now, starts), sample[:1]).any()
        return sample.dtype.kind == "f" and len(np.unique(sample, axis=0)) > 0.9 * len(sample)


def _filled_to(draft: Draft, written: int, basis: str) -> Draft:
    """Keep only the first `written` rows, and record the assumption. `basis` opens its sentence."""
    text = f"{basis}, only the first {written:,} of the {capacity_of(draft.steps):,} rows are taken to be written."
    text += " Override this with `ring` or `written_rows`."
    return draft.changed(rings=[Ring(written)]).assuming(text, _NO_RING)


def _begins_at(draft: Draft, row: int, basis: str) -> Draft:
    """Unroll the ring from this row, and record the assumption. `basis` opens its sentence."""
    n = capacity_of(draft.steps)
    text = f"{basis}, this is taken as a ring buffer of {n:,} rows that has wrapped and begins at row {row % n:,}."
    ring = Ring(n, row % n, wrapped=True)
    return draft.changed(rings=[ring]).assuming(f"{text} Override this with `ring` or `write_position`.", _NO_RING)
