"""Split rows that are in time order into episodes, and give each episode its end reason."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.core.episode import End
from inspector.core.indices import Indices, Mask, expand_runs


class Cuts(NamedTuple):
    """The episode boundaries of N steps, split into E episodes."""

    offsets: Indices  # (E + 1,): episode i is rows offsets[i] to offsets[i + 1] - 1
    end_codes: NDArray[np.uint8]  # (E,): the `End.code` of each end reason
    has_start: Mask  # (E,): False if the episode's first steps may be missing


def cut_episodes(
    n_steps: int,
    *,
    terminated: Mask | None = None,
    truncated: Mask | None = None,
    done: Mask | None = None,
    stops: Indices | None = None,
    late_starts: Indices | None = None,
    flags_cut: bool = True,
    max_episode_steps: int | None = None,
    spare_rows: int = 0,
) -> Cuts:
    """End an episode after every set flag, before every row in `stops`, at the time limit, and after the last row.

    Args:
        n_steps: The number of rows, N.
        terminated, truncated, done: The flags that the source stored, each of shape (N,).
        stops: The rows at which the episode id, the file or the environment changes.
        late_starts: The first rows of episodes that may lack their start. The time limit does not apply to them.
        flags_cut: If False, a flag makes no boundary, and only gives the end reason where there is a boundary.
        max_episode_steps: The time limit.
        spare_rows: How many rows an episode may have beyond the time limit, such as one for its final observation.
    """
    flags = [flag for flag in (terminated, truncated, done) if flag is not None]
    bounds = [np.array([0, n_steps]), *([] if stops is None else [stops])]
    if flags_cut:
        bounds += [np.flatnonzero(flag) + 1 for flag in flags]
    offsets = _sorted_distinct(np.concatenate(bounds).astype(np.int64))
    late = np.empty(0, np.int64) if late_starts is None else late_starts
    if max_episode_steps is not None:
        offsets = _cut_at_limit(offsets, ~np.isin(offsets[:-1], late), max_episode_steps + spare_rows)
    has_start, last = ~np.isin(offsets[:-1], late), offsets[1:] - 1

    codes = np.full(len(last), End.OPEN.code if flags else End.UNKNOWN.code, np.uint8)
    if done is not None:
        codes[done[last]] = _end_reason_of_done(terminated is not None, truncated is not None).code
    if max_episode_steps is not None:
        at_limit = has_start & (np.diff(offsets) >= max_episode_steps)
        if done is not None and len(flags) == 1:
            codes[done[last] & has_start] = End.TERMINATED.code
            codes[at_limit] = End.TRUNCATED.code
        codes[at_limit & (codes != End.TERMINATED.code)] = End.TRUNCATED.code
    if truncated is not None:
        codes[truncated[last]] = End.TRUNCATED.code
    if terminated is not None:  # last, because Gymnasium sets both flags on a termination at the time limit
        codes[terminated[last]] = End.TERMINATED.code
    return Cuts(offsets, codes, has_start)


def _end_reason_of_done(has_terminated: bool, has_truncated: bool) -> End:
    """Infer the end reason where only `done` is set: beside `terminated` it means truncated, and vice versa."""
    if has_terminated == has_truncated:
        return End.UNKNOWN
    return End.TRUNCATED if has_terminated else End.TERMINATED


def _cut_at_limit(offsets: Indices, has_start: Mask, limit: int) -> Indices:
    n_cuts = np.where(has_start, (np.diff(offsets) - 1) // limit, 0)
    cuts = np.repeat(offsets[:-1], n_cuts) + limit * expand_runs(np.ones_like(n_cuts), n_cuts)
    return _sorted_distinct(np.concatenate([offsets, cuts]))


def _sorted_distinct(values: Indices) -> Indices:
    # Several times faster than np.unique here, because the input is a few sorted runs.
    values = np.sort(values, kind="stable")
    return values[np.concatenate([[True], values[1:] != values[:-1]])]
