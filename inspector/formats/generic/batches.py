"""A stream that was saved in batches, each of which goes on where the one before stops."""

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.nested import map_leaves
from inspector.formats.assembly.flags import any_end
from inspector.formats.gathering.episodes import gather_episodes
from inspector.formats.gathering.leaves import Episodic, plain
from inspector.formats.layout import Episodes, Layout
from inspector.formats.roles.assigning import Roles, assign, finding_roles
from inspector.formats.roles.links import equal_rows
from inspector.loader.options import Options

_GOES_ON = "Each batch goes on where the one before stops, so they are read as one. Open one with `key`."


def linked_batches(roles: Roles, notes: list[str]) -> list[int]:
    """The items that go on from the one before, where a stream with end flags was saved in batches."""
    if (actions := _batched_actions(roles)) is None:
        return []
    now, following = roles.first_leaf("observation"), roles.first_leaf("next_observation")
    ended, starts = any_end(roles, len(actions)), actions.offsets[1:-1]
    unflagged = starts[~ended[starts - 1]]
    has_inner_flags = ended[:-1].sum() > len(starts) - len(unflagged)
    if not len(unflagged) or not has_inner_flags or not equal_rows(following[unflagged - 1], now[unflagged]).all():
        return []
    notes.append(_GOES_ON)
    return list(range(1, len(starts) + 1))


def linked_rollouts(batches: Episodes, options: Options) -> Layout | None:
    """Arrays of (step, env) as one, if every environment that has no end flag at a seam goes on across it."""
    if options.axes not in (None, "step,env"):
        return None
    try:
        fields = gather_episodes(batches)
        with finding_roles(fields) as roles:
            assign(roles, fields, options.fields, {}, [])
    except InspectorError:  # read alone, each may make sense
        return None
    if (actions := _batched_actions(roles)) is None or "reward" not in roles or actions.ndim < 2:
        return None
    now, following, grid = roles.first_leaf("observation"), roles.first_leaf("next_observation"), actions.shape[:2]
    if grid[1] < 2 or not grid == now.shape[:2] == roles.first_leaf("reward").shape[:2]:
        return None
    starts = actions.offsets[1:-1]
    unflagged = ~any_end(roles, grid[0] * grid[1]).reshape(grid)[starts - 1]
    firsts = now[starts][unflagged]
    # Separate runs in a grid world may all stop on the state that they start from.
    if not np.array_equal(following[starts - 1][unflagged], firsts) or (firsts == now[0][0]).all():
        return None
    return Layout(map_leaves(plain, fields), assumptions=[_GOES_ON])  # type: ignore[arg-type]


def _batched_actions(roles: Roles) -> Episodic | None:
    """The actions, if each batch has some, and an observation and a next one for each."""
    if not roles.picks.keys() >= {"observation", "next_observation", "action"} or "episode" in roles:
        return None
    now, following, actions = (roles.first_leaf(role) for role in ("observation", "next_observation", "action"))
    if not isinstance(actions, Episodic) or 0 in np.diff(actions.offsets):
        return None
    return actions if len(now) == len(actions) and following.shape == now.shape else None
