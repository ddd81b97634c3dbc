"""Infer whether the items of a source (its files, groups or records) continue one another."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from inspector.core.indices import Indices, Mask
from inspector.loader.aliases import LIKELY, family
from inspector.loader.build.timeline import changes, ranks
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import words
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import Ring, equal_rows
from inspector.loader.verify import Witnesses, features

_SHARD = re.compile(r"^(.*?(?:\b|_)(?:part|shard|chunk)[-_.]?|.*-(?=\d+-of-\d))(\d{1,9})", re.IGNORECASE)
_RUN_WORDS = set("run seed worker env actor agent rank trial episode ep traj demo player".split())  # noqa: SIM905
_SEPARATE = {"files": "separate"}


def join_items(draft: Draft) -> Draft:
    """Join items into one stream where episodes cross them, or keep only the newest of several checkpoints."""
    frame = draft.steps.frame
    has_items = (
        draft.field("observation").offsets is not None and len(frame.lengths) > 1 and not draft.steps.bounds_role
    )
    is_regular = frame.axes != "env,step" or not np.ptp(frame.lengths)
    if (
        draft.options.files is not None
        or not has_items
        or frame.has_episode_axis
        or draft.steps.is_padded
        or not is_regular
    ):
        return draft
    seams = _ItemSeams(draft)
    if not len(seams.items):
        return draft
    return _newest_checkpoint(draft, seams) or _by_ids(draft) or _by_rows(draft, seams) or draft


class _ItemSeams:
    """The last cells before and the first cells after each seam between items, with shape (seams, environments)."""

    def __init__(self, draft: Draft) -> None:
        n_envs = _count_alternating(draft)
        self.bare = draft.changed(dict.fromkeys(["episode", "env", "first"]), row_order="stored", n_envs=n_envs)
        self.steps = steps = self.bare.steps
        frame, filled = steps.frame, np.flatnonzero(steps.frame.lengths)
        self.items, rows = filled[1:], frame.offsets[filled[1:]]  # the item after each seam, and its first row
        if frame.time_first:
            self.after = rows[:, None] * frame.width + np.arange(frame.width * n_envs)
            self.before = self.after - frame.width * n_envs
        else:
            self.after = (rows[:, None] + np.arange(frame.lengths[0])) * frame.width
            self.before = self.after - (frame.lengths[0] - 1) * frame.width - 1
        self.is_unflagged = ~steps.ended_cells()[self.before]
        starts = np.isin(np.arange(1, steps.timeline.n + 1), steps.timeline.bounds, kind="table")
        # An item holds several episodes if steps follow a flag: not just more flags, or one closing row.
        self.has_inner_ends = steps.ended is not None and bool(
            ((steps.ended & ~starts)[:-1] & (~steps.ended & ~starts)[1:]).any()
        )
        self.has_inner_ends |= draft.has("first") and len(draft.steps.timeline.bounds) > len(steps.timeline.bounds)

    def pairs(self) -> tuple[Indices, Indices]:
        """Return the cells before and after the seams, for the environments that have no end flag there."""
        return self.before[self.is_unflagged], self.after[self.is_unflagged]

    def continuous(self, goes_on: Mask) -> Mask:
        """Mark the seams at which every environment continues or has ended. `goes_on` has an entry per pair."""
        holds = ~self.is_unflagged
        holds[self.is_unflagged] = goes_on
        return np.all(holds, axis=(1,))


def _count_alternating(draft: Draft) -> int:
    """Count the interleaved environments, or return 1 unless every item holds whole rounds of them."""
    frame, n_envs = draft.steps.frame, draft.layout.n_envs
    if draft.has("env") and not frame.is_grid:
        envs = ranks(draft.steps.single("env")[:])
        n_envs = int(envs.max()) + 1
        n_envs = n_envs if np.array_equal(envs[n_envs:], envs[:-n_envs]) else 1
    return 1 if frame.is_grid or np.any(frame.lengths % n_envs) else n_envs


def _joined(draft: Draft, items: Indices, why: str) -> Draft:
    text = f"The files or records are read as one stream, because {why}."
    return draft.changed(joined=items.tolist()).assuming(text, _SEPARATE)


def _newest_checkpoint(draft: Draft, seams: _ItemSeams) -> Draft | None:
    """Keep only the last item, if each begins with all the rows of the one before."""
    frame = seams.steps.frame
    if frame.is_grid or not seams.has_inner_ends or np.any(np.diff(frame.lengths) <= 0):
        return None
    rows = np.linspace(0, frame.lengths[:-1] - 1, 8).astype(int)  # (8, items - 1)
    own, again = (
        features(seams.steps.columns("observation"), (rows + starts).ravel())
        for starts in (frame.offsets[:-2], frame.offsets[1:-1])
    )
    if not equal_rows(own, again).all():
        return None
    newest = draft.table.item_name(len(frame.lengths) - 1)
    text = f"Each file begins with all the steps of the one before, as checkpoints do, so only {newest} is read."
    return draft.changed(rings=[Ring(int(frame.lengths[-1]), start=int(frame.offsets[-2]))]).assuming(text, _SEPARATE)


def _by_ids(draft: Draft) -> Draft | None:
    """Join all items if they are pieces of one table: (env, episode, step) is unique, and an episode spans items."""
    steps = draft.steps
    if not draft.has("episode") or not draft.has("step") or steps.frame.is_grid:
        return None
    keys = [
        ranks(values) for role in ("step", "episode", "env") if (values := steps.read(role, steps.stored)) is not None
    ]
    order, items = np.lexsort(keys), steps.stored.stretches()
    is_unique = changes(*(key[order] for key in keys)).all()
    crosses = changes(items[order]) & ~changes(*(key[order] for key in keys[1:]))
    if not (is_unique and crosses.any() and keys[1].any()):
        return None
    return _joined(draft, np.arange(1, len(steps.frame.lengths)), "episodes have rows in several of them")


def _by_rows(draft: Draft, seams: _ItemSeams) -> Draft | None:
    """Join the items wherever ids, a counter or the next observations show that one continues the previous item."""
    before, after = seams.pairs()
    has_ids = draft.has("episode") and np.ptp(ranks(draft.steps.single("episode")[:])) > 0
    hold_several = seams.has_inner_ends or _counts_episodes(draft, seams)
    # Otherwise each item is an episode. Without flags a link proves nothing: a robot may restart where it stopped.
    if not len(before) or not (has_ids or hold_several or (draft.has("next_observation") and seams.steps.flags)):
        return None
    witnesses, shown = Witnesses(seams.bare.layout), dict[str, Mask]()
    if has_ids:
        shown[draft.name("episode")] = np.equal(*(draft.steps.single("episode")[cells] for cells in (before, after)))
    counters = draft.layout.fields.get("step") or (() if has_ids else draft.named_like("step", LIKELY, LIKELY))
    step = draft.per_step(counters[0]) if counters and counters[0] in draft.table.fields else None
    if counters and step is not None and step.is_numeric and (has_ids or hold_several):
        shown[counters[0]] = (step[after] - step[before] == 1).ravel()
    if witnesses.has_links:
        linked, firsts = witnesses.linked(before, after), features(witnesses.now, np.append(after[:64], 0))
        # Separate runs in a grid world may stop on the state that the next starts from, all of them or a few.
        if not equal_rows(firsts, firsts[-1:]).all() and (linked.all() or firsts.dtype.kind == "f"):
            shown = {"the next observations": linked}
        elif not linked.all():
            return None
    if shown:
        holds = seams.continuous(np.all(list(shown.values()), axis=0))
        why = f"{' and '.join(shown)} run on from one into the next"
        return _joined(draft, seams.items[holds], why) if holds[seams.is_unflagged.any(axis=1)].any() else None
    may_run_on = seams.has_inner_ends and not are_recordings(draft.table.item_names)
    return _by_jumps(draft, seams, witnesses) if may_run_on else None


def are_recordings(names: Iterable[str]) -> bool:
    """Tell whether items are named as separate recordings, so that only ids, counters or links can join them."""
    kinds = {family(name).rpartition("/")[2] for name in names}
    return len(kinds) > 1 or any(_RUN_WORDS.intersection(words(kind)) for kind in kinds)


def _counts_episodes(draft: Draft, seams: _ItemSeams) -> bool:
    """Tell whether a step counter starts over inside the items, at varying intervals."""
    if not draft.has("step") or seams.steps.flags:
        return False
    step = seams.steps.read("step")
    firsts = np.setdiff1d(np.flatnonzero(step == step.min()), seams.steps.timeline.bounds)
    return len(firsts) > 1 and len(np.unique(step[firsts - 1])) > 1


def _by_jumps(draft: Draft, seams: _ItemSeams, witnesses: Witnesses) -> Draft | None:
    """Join items that stop in mid-episode if the observation does not jump between them. Ask if that is unclear."""
    before, after = (cells[:64] for cells in seams.pairs())
    share, names = witnesses.jumps(before, after).mean(), draft.table.item_names
    if share > 0.6:
        return None
    shards = [_SHARD.search(name.rpartition("/")[2]) for name in names]
    are_shards = all(a and b and a[1] == b[1] and int(a[2]) + 1 == int(b[2]) for a, b in pairwise(shards))
    if names and are_shards and share < 0.3:
        return _joined(draft, seams.items, "they are numbered as the shards of one table")
    if share < 0.1 and (1 - witnesses.jump_chance) ** len(before) < 0.01:
        return _joined(draft, seams.items, "the observations run on smoothly from one into the next")
    first, second = (draft.table.item_name(number) for number in (0, 1))
    raise UnmappedError(
        f"{first}, {second} and the like stop in mid-episode, and nothing shows whether each goes on in the next. Say "
        "with `files` whether they are one stream or separate recordings.",
        [("One stream", {"files": "stream"}), ("Separate recordings", _SEPARATE)],
    )
