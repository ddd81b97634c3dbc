"""Put cells into time order: rings unrolled, environments apart, and the rows of an episode together."""

from collections.abc import Sequence

import numpy as np

from inspector.core.errors import MappingError
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of, run_of
from inspector.loader.build.frame import Frame
from inspector.loader.build.timeline import Timeline, changes, ranks
from inspector.loader.layout import Ring


def stored_order(frame: Frame, rings: Sequence[Ring], joined: Sequence[int]) -> Timeline:
    """Order the written cells by the axes and rings alone. Each item, environment or episode becomes a stretch."""
    begins = np.ones(len(frame.lengths), bool)
    begins[np.asarray(joined, np.int64)] = False
    on_rows = not frame.rings_on_columns
    rows, columns = _unrolled(rings if on_rows else (), frame.n_rows), _unrolled(() if on_rows else rings, frame.width)
    if not frame.time_first:
        return _row_after_row(frame, rows, columns, begins)
    starts = frame.offsets[1:-1][begins[1:]]
    rows = rows.with_stops(starts if rows.rows is None else np.flatnonzero(np.isin(rows.rows, starts)))
    return _column_after_column(frame, rows, columns) if frame.is_grid else rows


def separated(timeline: Timeline, envs: Array) -> Timeline:
    """Regroup each stretch so that the steps of one environment are contiguous."""
    stretches, codes = timeline.stretches(), ranks(envs)
    order = np.lexsort((codes, stretches))
    stops = np.flatnonzero(changes(stretches[order], codes[order]))
    late = stops[np.isin(stretches[order[stops]], stretches[timeline.late_starts[timeline.late_starts < timeline.n]])]
    return timeline.reordered(order, stops, late)


def sorted_by_step(timeline: Timeline, ids: Array | None, step: Array | None) -> Timeline:
    """Sort each stretch by id in natural order, then by step."""
    keys = [timeline.stretches()] if ids is None else [ranks(ids), timeline.stretches()]
    order = np.lexsort(keys if step is None else [step, *keys])
    stops = np.flatnonzero(changes(*(key[order] for key in keys)))
    return timeline.reordered(order, stops, timeline.late_starts if ids is None else None)


def gathered(timeline: Timeline, ids: Array, step: Array | None, ended: Mask | None) -> Timeline:
    """Bring the rows of each id together. Episodes keep their order of first appearance."""
    stretches, id_ranks = timeline.stretches(), ranks(ids)
    order = np.lexsort((id_ranks, stretches))
    starts = changes(stretches[order], id_ranks[order])
    # An id is used again after its episode has ended, as when two runs were appended to one file.
    apart = ~starts[1:] & (np.diff(order) > 1)
    if step is not None:
        starts[1:] |= apart & (step[order[1:]] == step.min())
    if ended is not None:
        ended = ended[order]
        # Among interleaved episodes, a finished episode may keep repeating its end flag.
        is_interleaved = np.count_nonzero(apart & ~ended[:-1]) > np.count_nonzero(~ended) / 2
        starts[1:] |= apart & ended[:-1] & ~(ended[1:] & is_interleaved)
    first_rows = np.repeat(order[starts], np.diff(np.flatnonzero(starts), append=timeline.n))
    by_appearance = np.argsort(first_rows, kind="stable")
    stops, order = np.flatnonzero(starts[by_appearance]), order[by_appearance]
    return timeline.reordered(order, stops, stops[np.isin(order[stops], timeline.late_starts)])


def _column_after_column(frame: Frame, times: Timeline, streams: Timeline) -> Timeline:
    """Order the cells of arrays with two leading axes, of which the first is time."""
    starts, lengths = (np.repeat(values, streams.n) for values in (times.bounds[:-1], np.diff(times.bounds)))
    columns = np.tile(streams.cells(np.arange(streams.n)), len(times.bounds) - 1)
    cells = times.cells(expand_runs(starts, lengths)) * frame.width + np.repeat(columns, lengths)
    stops = offsets_of(lengths)
    return Timeline(len(cells), cells, stops, stops[:-1][np.isin(starts, times.late_starts)])


def _row_after_row(frame: Frame, streams: Timeline, times: Timeline, begins: Mask) -> Timeline:
    """Order the cells of arrays whose second axis is time. Row r of a joined item continues the previous row r."""
    rows, firsts = streams.cells(np.arange(streams.n)), np.arange(streams.n)
    if not begins.all():
        items = run_of(frame.offsets, rows)
        keys = (rows - frame.offsets[items], np.cumsum(begins)[items])
        order = np.lexsort(keys)
        rows, firsts = rows[order], np.flatnonzero(changes(*(key[order] for key in keys)))
    is_as_stored = streams.rows is None and times.rows is None and begins.all()
    cells = None if is_as_stored else (rows[:, None] * frame.width + times.cells(np.arange(times.n))).ravel()
    stops = firsts * times.n
    return Timeline(streams.n * times.n, cells, stops, (stops[:, None] + times.late_starts).ravel())


def _unrolled(rings: Sequence[Ring], capacity: int) -> Timeline:
    """List each ring's rows from the oldest to the newest. Without rings, all rows are written."""
    starts, counts, late, stops = [], [], [], [0]
    for size, position, wrapped, start, spare_row in (map(int, ring) for ring in rings):
        if min(size, position) < 0 or not 0 <= start <= capacity - size:
            raise MappingError(
                f"The buffer says that {size:,} rows from row {start:,} on are written, with the next at {position:,}, "
                f"but its arrays have {capacity:,}. Save the buffer again."
            )
        has_wrapped = bool(wrapped and size)
        position = position % size if has_wrapped else 0
        oldest = position + (has_wrapped and spare_row)
        starts += [start + oldest, start]
        counts += [size - oldest, position]
        late += [stops[-1]] if has_wrapped else []
        stops.append(stops[-1] + sum(counts[-2:]))
    if not rings:
        return Timeline(capacity)
    rows: Indices = expand_runs(np.array(starts, np.int64), np.array(counts, np.int64))
    return Timeline(len(rows), rows, np.array(stops, np.int64), np.array(late, np.int64))
