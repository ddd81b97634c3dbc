"""The check that each action is one that its mask allows."""

import math
import re
from typing import NamedTuple

import numpy as np

from inspector.checks.facts import CannotCheckError, Facts, share
from inspector.checks.findings import Severity
from inspector.checks.named_columns import extras
from inspector.checks.ranges import flat
from inspector.checks.rule import Evidence, rule
from inspector.core.column import Column
from inspector.core.display import count, listed
from inspector.core.indices import Indices, Mask
from inspector.core.nested import leaves

MIN_SHIFTED = 5  # forbidden actions, all of which a neighbouring row's mask allows


class _Lookup(NamedTuple):
    """What is needed of a mask, which may be too wide to hold."""

    actions: Indices  # (N, agents)
    entries: dict[int, Mask]  # (N, agents) by row offset: that row's entry for this row's action
    varies: Mask  # (N, agents), false where the entries are all alike, as in padding or for a dead agent
    ever: dict[bool, Mask]  # (choices,) by value: whether each action's entry ever has it


@rule("illegal-action", Severity.ERROR, spoils_fits=False)
def illegal_action(facts: Facts) -> Evidence | None:
    """An action was taken that its mask forbids.

    Passed: every action is allowed by its mask.

    Why it matters: a masked policy gives that action no probability, so its log-likelihood is minus infinity.

    How it is found: a column named like `action_mask`, `legal_actions` or `avail_actions` has one entry per discrete
    action, and the entry of the taken action is off. A mask may be true for the forbidden actions instead. Masks named
    as the next state's, padding masks, and rows whose entries are all alike do not count.

    What to do: store the mask that the policy saw before it acted, and check that both number the actions alike.
    """
    facts.require_actions()
    name, (actions, entries, varies, ever) = _find_mask(facts)
    in_episode = {-1: np.roll(facts.inner, 1), 0: np.ones_like(facts.inner), 1: facts.inner}

    def forbidden(offset: int, allowing: bool) -> Mask:
        """Mark the rows whose action the mask `offset` rows on forbids, where `allowing` is the entry that allows."""
        off = (entries[offset] != allowing) & np.roll(varies, -offset, axis=0)
        return np.logical_and(off.any(axis=1), in_episode[offset])

    def belongs_to(offset: int, allowing: bool) -> bool:
        n_forbidden = (forbidden(0, allowing) & in_episode[offset]).sum()
        return bool(n_forbidden >= MIN_SHIFTED and not forbidden(offset, allowing).any())

    allowing = not re.search("invalid|illegal|forbid|unavail", name.lower())
    if not re.search("valid|legal|avail|forbid", name.lower()):  # the name leaves open what true means
        allowing = share(forbidden(0, True)[varies.any(axis=1)]) <= 0.5 or belongs_to(-1, True)
    if not len(rows := np.flatnonzero(forbidden(0, allowing))):
        return None
    message = f"In {len(rows):,} of {count(facts.ds.n_steps, 'step')}, {name} forbids the action that was taken."
    if sides := [side for offset, side in {-1: "previous", 1: "next"}.items() if belongs_to(offset, allowing)]:
        message += f" The {sides[0]} row's mask allows every action, so the masks seem to be stored a row off."
    elif never := [str(action) for action in np.unique(actions[rows]) if not ever[allowing][action]]:
        message += f" It never allows action {listed(never)}."
    return Evidence(message, rows, focus=(next(iter(facts.action_columns)), 0))


def _find_mask(facts: Facts) -> tuple[str, _Lookup]:
    for name, mask in (extras(facts.ds) | dict(leaves(facts.ds.observations, "observation"))).items():
        named = re.search("mask|legal|avail|valid", name.lower().rpartition(".")[2])
        if named and not re.search("next|prev|pad|attention|attn", name.lower()):
            for action in facts.action_columns.values():
                if found := _look_up(mask, action, may_pad=not re.search("act|legal|avail", name.lower())):
                    return name, found
    raise CannotCheckError("No column is an action mask, with one entry for each discrete action.")


def _look_up(mask: Column, action: Column, may_pad: bool) -> _Lookup | None:
    """Read the mask at each action, a chunk at a time. Give None if it is no mask of these actions."""
    if (actions := _action_numbers(mask, action)) is None:
        return None
    n_choices = mask.row_shape[-1]
    entries, varies = {offset: np.zeros(actions.shape, bool) for offset in (-1, 0, 1)}, np.zeros(actions.shape, bool)
    ever, one_run = {value: np.zeros(n_choices, bool) for value in (True, False)}, True
    added_to_logits = any(chunk.min() < -1 for _, chunk in mask.chunks()) if mask.dtype.kind == "f" else False
    for start, chunk in mask.chunks():
        values, rows = chunk.reshape(len(chunk), -1, n_choices), np.arange(start, start + len(chunk))
        true = values == (0 if added_to_logits else 1)
        if not (true | (values < -1 if added_to_logits else values == 0)).all():
            return None
        for offset, found in entries.items():
            acting = (rows - offset) % len(mask)
            found[acting] = np.take_along_axis(true, actions[acting, :, None], axis=-1)[..., 0]
        varies[rows] = true.any(axis=-1) & ~true.all(axis=-1)
        ever = {value: seen | (true == value).any(axis=(0, 1)) for value, seen in ever.items()}
        one_run &= bool((np.diff(true).sum(axis=-1) <= 1).all())
    # Under a vague name, a mask may mark padding: one run of true entries at an edge, or of another width.
    return None if may_pad and (one_run or actions.max() != n_choices - 1) else _Lookup(actions, entries, varies, ever)


def _action_numbers(mask: Column, action: Column) -> Indices | None:
    """Give the actions as positions in the mask, in shape (N, agents), or None if they are no such positions."""
    if not (mask.is_numeric and action.is_numeric and mask.row_shape and mask.row_shape[-1] > 1 and mask.row_bytes):
        return None
    if action.row_shape == mask.row_shape:  # one-hot
        chunks = (chunk for _, chunk in action.chunks())
        actions = np.concatenate([np.where(np.count_nonzero(c, axis=-1) == 1, c.argmax(axis=-1), -1) for c in chunks])
    elif math.prod(action.row_shape) == math.prod(mask.row_shape[:-1]):
        actions = action[:]
    else:
        return None
    return flat(actions).astype(np.int64) if np.isin(actions, np.arange(mask.row_shape[-1])).all() else None
