"""Infer the roles of tuple positions, `arr_0`... and the columns of one packed array, from their values alone."""

from itertools import permutations
from typing import Any

import numpy as np

from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.indices import Array, Mask
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import is_flag, select
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import FLAG_ROLES, PACKED, equal_rows, is_scalar
from inspector.loader.verify import LINKED, SAMPLE_ROWS, head, link_share

_MOST_ENVS = 64  # the most interleaved environments that are tried
_MOST_SINGLES = 6  # more unnamed scalars than this include a vector of unknown width
_WIDEST = 4096  # columns; a flattened image is not searched for a repeated block
_FEWEST_EPISODES = 3  # the fewest episodes that can show a time limit


def map_by_values(draft: Draft) -> Draft:
    """Assign the roles that the user has not set, from the values of the unnamed fields."""
    names = [] if draft.options.fields else _packed_slices(draft)
    if not names and len({field.path[0] for field in draft.table.fields.values()}) == 1:
        if PACKED in draft.table.fields and not draft.has("observation"):
            raise UnmappedError(
                f"The source is one array of shape {draft.table.fields[PACKED].column.shape}, with no names. Give "
                "slices of its last axis in `fields`, such as [0:4] for the observation and [4] for the action, and "
                "`axes` if it has more than two."
            )
        return draft
    mapping = _Mapping(draft, names)
    for find in (mapping.mushroom, mapping.observations, mapping.flags, mapping.counters, mapping.reward_and_action):
        find()
    if not mapping.found:
        return draft
    labels = {role: role if role in FLAG_ROLES else "the " + role.replace("_", " ") for role in mapping.found}
    roles = ", ".join(f"{name} is {labels[role]}" for role, name in mapping.found.items())
    text = f"The fields have no names. By their values, {roles}."
    return draft.changed(mapping.found).assuming(text, {"fields": mapping.found}, confirms=True)


class _Mapping:
    """The assignment in progress. Each method moves fields from `free` to `found`, which maps roles to names."""

    def __init__(self, draft: Draft, slices: list[str]) -> None:
        self.draft, self.found, self.lag = draft, dict[str, str](), 1
        # A tuple with a flag in it holds parts of the step, as in (s, a, (s', r, done, info)).
        inner = [f for f in draft.unassigned.values() if len(f.path) == 2 and f.path[1].isdecimal()]
        with_flag = {f.path[0] for f in inner if f.column.dtype == bool}
        unpacked = with_flag & {f.path[0] for f in inner if not is_scalar(f.column)}
        names = slices or dict.fromkeys(
            ".".join(f.path[: 1 + (f.path[0] in unpacked)]) for f in draft.unassigned.values()
        )
        selections = {name: select(draft.table, [name], stack_groups=True) for name in names}
        self.groups = {name for name, one in selections.items() if isinstance(one.value, dict)}
        fields = {name: one.first for name, one in selections.items() if len(one.first.column)}
        if any(field.offsets is not None for field in fields.values()):  # an episode's total is no field of a step
            fields = {name: f for name, f in fields.items() if f.offsets is not None or f.column.dtype == bool}
        self.free = {name: getattr(field.column, "filled", field.column) for name, field in fields.items()}
        self.columns = {role: draft.column(role) for role in draft.layout.fields}

    def give(self, role: str, name: str) -> None:
        self.found[role], self.columns[role] = name, self.free.pop(name)

    def can_assign(self, *roles: str) -> bool:
        return self.draft.can_assign(*roles) and self.found.keys().isdisjoint(roles)

    @property
    def n_spare(self) -> int:
        """The number of free fields beyond those that the action and the reward still need."""
        return len(self.free) - self.can_assign("action") - self.can_assign("reward")

    def mushroom(self) -> None:
        """Take MushroomRL's (s, a, r, s', absorbing, last) by position, whatever the types of its values."""
        if list(self.free) != list("012345") or self.columns:
            return
        state, _, reward, following, absorbing, last = self.free.values()
        are_flags = absorbing.dtype == last.dtype == bool and self._is_within("4", "5")
        is_alike = (state.shape, state.dtype) == (following.shape, following.dtype) and is_scalar(reward)
        if are_flags and is_alike and link_share(head(state), head(reward)) <= link_share(head(state), head(following)):
            for name, role in enumerate(("observation", "action", "reward", "next_observation", "terminated", "done")):
                self.give(role, str(name))

    def observations(self) -> None:
        """Assign the observation and next observation, and drop text and dicts that cannot be the action."""
        known: dict[str, Column] = {
            role: self.columns[role] for role in ("observation", "next_observation") if role in self.columns
        }
        if self.can_assign("next_observation") or (known and self.can_assign("observation")):
            for role, name in zip(("observation", "next_observation"), self._pair(known), strict=False):
                if role not in known:
                    self.give(role, name)
        if self.can_assign("observation") and self.free:
            vectors = [n for n, c in self.free.items() if not is_scalar(c) or not c.is_numeric or n in self.groups]
            if not vectors and len(self.free) > _MOST_SINGLES:
                last = len(self.free) - 1
                raise UnmappedError(
                    f"The {last + 1} fields have no names, and none repeats another a step later. Give their "
                    f"positions in `fields`, such as [0:{last}] for the observation and {last} for the action."
                )
            self.give("observation", (vectors or list(self.free))[0])
        infos = {name for name, column in self.free.items() if name in self.groups or not column.is_numeric}
        # Text and dicts are infos, unless nothing else can be the action.
        n_numeric = sum(name not in infos and column.dtype != bool for name, column in self.free.items())
        needs_action = n_numeric <= 1 and self.can_assign("action")
        if needs_action and infos and len(self.free) > 2:
            self.give("action", min(infos))
        if not needs_action or "action" in self.found:
            self.free = {name: column for name, column in self.free.items() if name not in infos}

    def _pair(self, known: dict[str, Column]) -> tuple[str, ...]:
        """Find the two fields of which the second is the first a step later, and set `lag` to the rows per step."""
        samples = {name: head(column) for name, column in (self.free | known).items() if column.dtype != bool}
        pairs = [
            (now, following)
            for now, following in permutations(samples, 2)
            if _can_be_pair(samples[now], samples[following])
            and now != "next_observation"
            and following != "observation"
            and set(known) <= {now, following}
        ]
        n_rows = max(map(len, samples.values()), default=0)
        for self.lag in range(1, min(_MOST_ENVS, max(1, n_rows // 3)) + 1):  # the last rows agree by chance
            shares = {pair: link_share(samples[pair[0]], samples[pair[1]], self.lag) for pair in pairs}
            if linked := [pair for pair, share in shares.items() if share > LINKED]:
                # With (s, a, r, s', a') the actions are linked too; observations are the richer pair.
                return max(linked, key=lambda pair: (len(set(samples[pair[0]].ravel().tolist())), shares[pair]))
        # Rows in no order: the first two vectors of one shape, where other fields remain for action and reward.
        self.lag, vectors = 1, [pair for pair in pairs if samples[pair[0]][:1].size > 1]
        n_others = sum(column.dtype != bool for column in self.free.values()) + len(self.columns)
        return vectors[0] if len(vectors) == 2 and n_others >= 4 else ()

    def flags(self) -> None:
        """Assign the end flags: one boolean is `done`, and two are `terminated` and `truncated`."""
        singles = [name for name, column in self.free.items() if self._is_single(column) and is_flag(head(column))]
        bools = [name for name in singles if self.free[name].dtype == bool]
        if not self.can_assign(*FLAG_ROLES):
            if self.n_spare >= len(bools):
                self.free = {name: column for name, column in self.free.items() if name not in bools}
            return
        if self.n_spare < len(bools) or len(singles) > len(bools):  # a boolean may be the action, as in Flappy Bird
            bools = [name for name in bools if self._may_mark_ends(head(self.free[name]).ravel())]
        if singles[-2:] == ["4", "5"] and self.n_spare >= 2 and self._is_within("4", "5"):
            self.give("terminated", "4")  # MushroomRL's absorbing and last
            self.give("done", "5")
        elif len(bools) == 1:
            self.give("done", bools[0])
        elif len(bools) == 2:
            self._two_flags(*bools)
        elif not bools:
            self._numeric_flag([name for name in singles if self.free[name].dtype != bool])

    def _is_within(self, first: str, second: str) -> bool:
        """Tell whether the first flag is set only where the second is, as `terminated` is within `done`."""
        a, b = (self.free[name][:].ravel() == 1 for name in (first, second))
        return len(a) == len(b) and not (a & ~b).any() and (b.mean() < LINKED or self.free[second].dtype == bool)

    def _may_mark_ends(self, marked: Mask) -> bool:
        """Tell whether a flag is rare, or stands on the rows whose next observation is not the following one."""
        broken = self._broken_links()
        is_rare = marked.mean() < 0.25
        return bool(is_rare or (broken is not None and broken[marked[: len(broken)]].mean() > 0.75))

    def _two_flags(self, *names: str) -> None:
        """Assign `truncated` to the flag that behaves like a time limit, or ask which flag is which."""
        for terminated, truncated in permutations(names):
            if _is_time_limit(self.free[truncated][:].ravel(), self.free[terminated][:].ravel()):
                self.give("terminated", terminated)
                self.give("truncated", truncated)
                return
        raise UnmappedError(
            f"Fields {names[0]} and {names[1]} are both flags, and nothing says which is which. In `fields`, name one "
            "as terminated and the other as truncated (Gymnasium returns them in this order).",
            [
                (f"{a} is terminated, {b} truncated", {"fields": {"terminated": a, "truncated": b}})
                for a, b in permutations(names)
            ],
        )

    def _numeric_flag(self, names: list[str]) -> None:
        """Take a field of 0 and 1 as a flag if it marks the rows where the links break."""
        if (broken := self._broken_links()) is None or broken.mean() > LINKED:
            return
        candidates = {
            (role, name): head(self.free[name]).ravel()[: len(broken)] == value
            for name in names
            for role, value in (("done", 1), ("not_done", 0))
        }
        found = [
            key
            for key, marked in candidates.items()
            if marked.any() and len(marked) == len(broken) and broken[marked].all()
        ]
        last = list(self.free)[-1:]
        if self.n_spare > 0 and not found and last[0] in names and not np.ptp(head(self.free[last[0]])):
            self.give(
                "not_done" if self.free[last[0]][0].any() else "done", last[0]
            )  # constant, as no episode ends so early
        elif self.n_spare > 0 and len(found) == 1:
            self.give(*found[0])
        elif found:
            role, name = found[-1]
            raise UnmappedError(
                f"Field {name} could be the reward or mark where episodes end. Name it as reward or as {role} in "
                "`fields`.",
                [
                    (f"{name} marks the ends", {"fields": {role: name}}),
                    (f"{name} is the reward", {"fields": {"reward": name}}),
                ],
            )

    def _broken_links(self) -> Mask | None:
        """Mark the first rows whose next observation is not the following step's observation. None if unknown."""
        if "next_observation" not in self.columns:
            return None
        now, following = (head(self.columns[role]) for role in ("observation", "next_observation"))
        is_comparable = now.shape == following.shape and len(now) > self.lag
        return ~equal_rows(following[: -self.lag], now[self.lag :]) if is_comparable else None

    def counters(self) -> None:
        """Assign `step` to a field that mostly rises by 1, and `episode` to one that rises when the step restarts."""
        if self.n_spare < 1 or not self.can_assign("step"):
            return
        rises = {n: np.diff(head(c)) for n, c in self.free.items() if c.ndim == 1 < len(c) and c.dtype.kind == "i"}
        if step := next((name for name in rises if np.mean(rises[name] == 1) > 0.75), None):
            self.give("step", step)
            restarts = rises.pop(step) != 1
            ids = [name for name in rises if restarts.any() and np.array_equal(rises[name], restarts)]
            if ids and self.can_assign("episode"):
                self.give("episode", ids[0])

    def reward_and_action(self) -> None:
        """Assign the remaining fields to the reward and the action, or ask which is which."""
        singles = [n for n, c in self.free.items() if self._is_single(c) and c.is_numeric and c.dtype != bool]
        if (
            self.can_assign("reward")
            and len(self.free) > self.can_assign("action")
            and (reward := self._reward(singles))
        ):
            self.give("reward", reward)
        if not self.can_assign("action") or not self.free:
            return
        first, *others = self.free
        column = self.free[first]
        has_flag = not self.can_assign(*FLAG_ROLES) and "next_observation" in self.columns
        if not others and not (
            self.can_assign("reward") and has_flag and column.ndim == 1 and not _looks_discrete(column[:])
        ):
            self.give("action", first)
            return
        orders: list[dict[str, Any]] = [{"action": first, "reward": next(iter(others), None)}]
        orders.append({"action": orders[0]["reward"], "reward": first})
        raise UnmappedError(
            f"The fields have no names, and their values do not show which of {listed(self.free)} is the action and "
            "which the reward. Name them in `fields`.",
            [
                (", ".join(f"{name} is the {role}" for role, name in one.items() if name), {"fields": one})
                for one in orders
            ],
        )

    def _reward(self, singles: list[str]) -> str | None:
        """Choose the reward among these scalar fields by dtype, shape and values. Return None if that is unclear."""
        floats = [name for name in singles if self.free[name].dtype.kind == "f"] or singles
        lowest = min((self.free[name].ndim for name in floats), default=0)  # an action is often (1,), a reward ()
        by_type = [name for name in floats if self.free[name].ndim == lowest]
        if len(singles) == len(self.free) == 2 and self.can_assign("action") and by_type != singles[1:]:
            # Types do not show the usual order, action before reward, so the values have to confirm an order.
            states = head(self.columns["observation"])
            is_vector = states[:1].size > 1
            written: Any = states.reshape(len(states), -1).any(axis=1) if is_vector else np.ones(len(states), bool)
            rows = [self.free[name][: len(states)] for name in singles]
            first, second = (_looks_discrete(own[written[: len(own)]]) for own in rows)
            if not second and (first or rows[1].dtype.kind != "f" == rows[0].dtype.kind):
                return singles[1]
            if first and rows[0].ndim == rows[1].ndim:
                return None
        return by_type[0] if len(by_type) == 1 else None

    def _is_single(self, column: Column) -> bool:
        """Tell whether a column has one value per step, allowing for leading axes of (step, env)."""
        observed = self.columns.get("observation", column)
        on_grid = column.ndim == 2 < observed.ndim and observed.shape[1] - column.shape[1] in (0, 1)
        return is_scalar(column) or (on_grid and sum(c.shape[:2] == column.shape for c in self.free.values()) > 1)


def _packed_slices(draft: Draft) -> list[str]:
    """Split a packed array into slices: the observation, its repeat as the next observation, and each other column."""
    columns, names = [field.column for field in draft.table.fields.values()], list(draft.table.fields)
    in_one = len(columns) == 1
    if any(
        not c.is_numeric or c.ndim != 1 + in_one or len(c) != len(columns[0]) or c.shape[-1] * in_one > _WIDEST
        for c in columns
    ):
        return []
    if not (in_one or all(map(str.isdecimal, names))):
        return []
    rows = np.column_stack([column[:SAMPLE_ROWS] for column in columns])
    rows, width = rows[rows.any(axis=1)], rows.shape[1]  # a ring's unwritten rows repeat anything
    for start in range(2, width - 1) if len(rows) > 2 else ():
        # For each size of block, the rows on which it repeats one row later, and by chance further on.
        repeats, chance = (
            np.logical_and.accumulate(rows[:, start:] == np.roll(rows, -lag, 0)[:, : width - start], axis=1).sum(axis=0)
            for lag in (1, len(rows) // 2)
        )
        size = min(start, int(np.sum(repeats > max(2, len(rows) / 10))))
        # A flag often equals the action by chance. So may one coordinate of a grid world, where an episode ends.
        while size > 1 and repeats[size - 1] < (0.9 if size > 2 else 0.7) * repeats[size - 2]:
            size -= 1
        are_bools = [c.dtype == bool for c in columns]
        if not in_one and are_bools[:size] != are_bools[start:][:size]:
            continue
        beats_chance = size > 1 and repeats[size - 1] > 4 * chance[size - 1]
        if beats_chance and link_share(rows[:, :size], rows[:, start : start + size]) > 0.1:
            singles = [*range(size, start), *range(start + size, width)]
            return [f"{names[0] if in_one else ''}[{at}]" for at in (f"0:{size}", f"{start}:{start + size}", *singles)]
    return []


def _can_be_pair(now: Array, following: Array) -> bool:
    """Tell whether two fields could be an observation and the next. Scalars with few values would match by chance."""
    if now.shape[1:] != following.shape[1:] or (now.dtype.kind == "O") != (following.dtype.kind == "O"):
        return False
    return now[:1].size > 1 or (
        len(set(now.ravel().tolist())) > 2 and (now.dtype.kind == "f") == (following.dtype.kind == "f")
    )


def _looks_discrete(rows: Array) -> bool:
    """Tell whether the values look like discrete actions: most of 0..n-1, and not nearly always 0."""
    if rows.dtype.kind not in "iuf" or not rows.size:
        return True
    values, counts = np.unique(rows, return_counts=True)
    is_whole = np.all((values >= 0) & (values == np.floor(values)))
    return bool(is_whole and 2 * len(values) > values[-1] + 1 > 1 and counts[values == 0].sum() < 0.9 * counts.sum())


def _is_time_limit(cuts: Mask, ends: Mask) -> bool:
    """Tell whether the flag `cuts` ends only the longest episodes, while the flag `ends` also ends shorter ones."""
    last = np.flatnonzero(cuts | ends) if len(cuts) == len(ends) else np.empty(0, int)
    lengths, last = np.diff(last), last[1:]  # the first episode may lack its start
    if len(lengths) < _FEWEST_EPISODES:
        return False
    cut, n_lengths = lengths[cuts[last]], len(np.unique(lengths[~cuts[last]]))
    return max(len(cut), n_lengths) >= _FEWEST_EPISODES and bool(np.all(cut == lengths.max()) and np.ptp(lengths))
