"""Roles of fields that have no names, from their values. Position is no guide: every order occurs."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from inspector.core.column import Column
from inspector.core.display import listed
from inspector.core.indices import Array, Mask
from inspector.formats.assembly.flags import is_flag
from inspector.formats.assembly.rings import written_rows
from inspector.formats.gathering.leaves import Episodic, Leaf, filled, first_of, is_scalar, plain
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import LINKED, equal_rows, head, link_share
from inspector.formats.roles.names import FLAG_ROLES
from inspector.formats.roles.picking import column_of, pick
from inspector.loader.errors import UnmappedError

_MOST_ENVS = 16  # interleaved environments are tried up to this many
_MOST_SINGLES = 4  # a state, an action, a reward and a flag; more are the dimensions of a vector
_TELLING = 3  # so many episodes of one length are no chance
_COUNTING = 0.75  # a counter rises by 1 on more of the rows than this
_SPARSE = 0.9  # zeros on more of the rows than this are a sparse reward
_MUSHROOM_ROLES = ("observation", "action", "reward", "next_observation", "terminated", "done")


class Unnamed:
    """Gives the roles that the user has not, one kind of evidence after another."""

    def __init__(self, roles: Roles, closed: set[str], slices: Sequence[str] = ()) -> None:
        """`slices` stand in for the fields, where those are the columns of packed rows."""
        self.roles, self.closed = roles, closed
        self.guessed: dict[str, str] = {}
        self.free: dict[str, Column] = {}  # each position's first array of numbers
        self.groups: set[str] = set()
        for name in slices:
            self.free[name] = first_of(pick("observation", [name], roles.entries).value)
        entries = [] if slices else roles.left_over()
        # A tuple with a flag in it is a part of the step, as in (priority, (s, a, r, s', done)).
        inner = {e.path[0] for e in entries if len(e.path) == 2 and e.path[1].isdecimal() and _is_bool(e.leaf)}
        inner &= {e.path[0] for e in entries if isinstance(e.leaf, Column) and not is_scalar(e.leaf)}
        for entry in entries:
            name = ".".join(entry.path[: 1 + (entry.path[0] in inner)])
            if isinstance(entry.leaf, Column) and entry.leaf.is_numeric and len(entry.leaf):
                self.free.setdefault(name, entry.leaf)
            if name != entry.name:
                self.groups.add(name)
        if any(isinstance(column, Episodic) for column in self.free.values()):  # an episode's total is no step's field
            self.free = {name: c for name, c in self.free.items() if isinstance(c, Episodic) or _is_bool(c)}

    def assign(self, notes: list[str]) -> None:
        if self._are_mushroom_steps():
            for name, role in enumerate(_MUSHROOM_ROLES):
                self._give(role, str(name))
        else:
            self._observations()
            self.free = {name: column for name, column in self.free.items() if name not in self.groups}  # infos
            self._flags()
            self._counters()
            self._reward_and_action()
        if self.guessed:
            reading = ", ".join(f"{name} is the {role.replace('_', ' ')}" for role, name in self.guessed.items())
            reading = reading.replace("the done", "done").replace("the not done", "not_done")
            notes.append(f"The fields have no names. By their values, {reading}. Override this with `fields`.")

    def _give(self, role: str, name: str) -> None:
        self.roles.picks[role] = pick(role, [name], self.roles.entries)
        self.roles.stated |= {role}
        self.guessed[role] = name
        del self.free[name]

    def _open(self, role: str) -> bool:
        return role not in self.roles and role not in self.closed

    def _are_mushroom_steps(self) -> bool:
        """Whether the shapes are those of MushroomRL's tuples, whatever the types of the action and the reward."""
        if list(self.free) != list("012345") or self.roles.picks or self.closed or self.groups:
            return False
        state, action, reward, following, absorbing, last = self.free.values()
        if not (state.shape == following.shape and reward.ndim == 1 < min(state.ndim, action.ndim)):
            return False
        # Its own `parse_dataset` gives the flags as floats.
        if not all(one.is_numeric and one.shape == reward.shape and is_flag(one[:]) for one in (absorbing, last)):
            return False
        if last.dtype != bool and last[:].mean() > 0.5:  # rather a mask of 1 - done
            return False
        now, later = head(filled(state)), head(filled(following))
        return not (absorbing[:] > last[:]).any() and link_share(later, now) <= max(LINKED, link_share(now, later))

    def _observations(self) -> None:
        known = {
            role: self.roles.first_leaf(role) for role in ("observation", "next_observation") if role in self.roles
        }
        if len(known) < 2 and "next_observation" not in self.closed - set(known):
            for role, name in zip(("observation", "next_observation"), self._pair(known), strict=False):
                if role not in known:
                    self._give(role, name)
        if "next_observation" not in self.roles and "observation" not in self.roles.stated:
            for entry in self.roles.left_over():
                if len(entry.path) == 1 and not isinstance(entry.leaf, Column):
                    column_of(entry)  # raises: the field that cannot be read may be the observation
        if "observation" not in self.roles and self.free:
            vectors = [name for name, column in self.free.items() if not is_scalar(column) or name in self.groups]
            if not vectors and len(self.free) > _MOST_SINGLES:
                last = len(self.roles.entries) - 1
                raise UnmappedError(
                    f"The {last + 1} fields have no names, and none repeats another a step later. Give their "
                    f"positions in `fields`, such as [0:{last}] for the observation and {last} for the action."
                )
            self._give("observation", (vectors or list(self.free))[0])

    def _pair(self, known: dict[str, Column]) -> tuple[str, ...]:
        samples = {name: head(filled(column)) for name, column in (self.free | known).items() if column.dtype != bool}
        pairs = [
            (now, following)
            for now, following in permutations(samples, 2)
            if _can_be_pair(samples[now], samples[following])
            and now != "next_observation"
            and following != "observation"
            and set(known) <= {now, following}
        ]
        n_rows = max(map(len, samples.values()), default=0)
        for lag in range(1, min(_MOST_ENVS, max(1, n_rows // _TELLING)) + 1):  # the last few rows agree by chance
            shares = {pair: link_share(samples[pair[0]], samples[pair[1]], lag) for pair in pairs}
            if linked := [pair for pair, share in shares.items() if share > LINKED]:
                # With (s, a, r, s', a') the actions are linked too; observations are the richer pair.
                return max(linked, key=lambda pair: (len(np.unique(samples[pair[0]])), shares[pair]))
        # Rows in no order: two vectors of one shape, where other fields remain for the action and the reward.
        vectors = [pair for pair in pairs if samples[pair[0]][0].size > 1]
        others = [column for column in self.free.values() if column.dtype != bool]
        return vectors[0] if len(vectors) == 2 and len(others) + len(self.roles.picks) >= 4 else ()

    def _flags(self) -> None:
        flags = [name for name, column in self.free.items() if column.dtype == bool and self._is_single(column)]
        if any(role in self.roles or role in self.closed for role in FLAG_ROLES):
            if len(self.free) - len(flags) >= self._open("action") + self._open("reward"):
                self.free = {name: column for name, column in self.free.items() if name not in flags}
        elif len(flags) == 1:
            self._give("done", flags[0])
        elif len(flags) == 2:
            self._two_flags(*flags)
        elif not flags:
            self._numeric_flag()

    def _two_flags(self, first: str, second: str) -> None:
        a, b = (self.free[name][:].ravel() for name in (first, second))
        if (first, second) == ("4", "5") and len(a) == len(b) and not (a & ~b).any():  # MushroomRL's absorbing, last
            self._give("terminated", first)
            self._give("done", second)
            return
        for (terminated, ends), (truncated, cuts) in permutations(((first, a), (second, b))):
            if len(a) == len(b) and _is_time_limit(cuts, ends):
                self._give("terminated", terminated)
                self._give("truncated", truncated)
                return
        raise UnmappedError(
            f"Fields {first} and {second} are both flags, and nothing says which is which. In `fields`, name one as "
            f"terminated and the other as truncated (Gymnasium returns them in this order).",
            [{"fields": {"terminated": x, "truncated": y}} for x, y in ((first, second), (second, first))],
        )

    def _numeric_flag(self) -> None:
        """A field of 0 and 1 is a flag if it marks the rows whose next observation is not the following one."""
        if (broken := self._broken_links()) is None:
            return
        found = []
        for name, column in self.free.items():
            if is_scalar(column) and is_flag(values := head(column).ravel()[: len(broken)]):
                for role, marked in (("done", values == 1), ("not_done", values == 0)):
                    if marked.any() and broken[marked].all():
                        found.append((role, name))
        has_spare = len(self.free) > self._open("action") + self._open("reward")
        if has_spare and not found and (quiet := _quiet_flag(self.free[last := list(self.free)[-1]])):
            self._give(quiet, last)
        elif has_spare and len(found) == 1:
            self._give(*found[0])
        elif found:
            role, name = found[-1]
            raise UnmappedError(
                f"Field {name} could be the reward or mark where episodes end. Name it as reward or as {role} in "
                "`fields`.",
                [{"fields": {role: name}}, {"fields": {"reward": name}}],
            )

    def _broken_links(self) -> Mask | None:
        if "next_observation" not in self.roles:
            return None
        now, following = (head(self.roles.first_leaf(role)) for role in ("observation", "next_observation"))
        if now.shape != following.shape:
            return None
        broken = ~equal_rows(following[:-1], now[1:])
        return broken if len(broken) and broken.mean() < LINKED else None

    def _counters(self) -> None:
        """Fields to spare may be a step counter, which mostly rises by 1, and an id that changes as it starts over."""
        if len(self.free) <= self._open("action") + self._open("reward") or not self._open("step"):
            return
        rises = {
            name: np.diff(head(c)) for name, c in self.free.items() if c.ndim == 1 < len(c) and c.dtype.kind == "i"
        }
        if step := next((name for name in rises if np.mean(rises[name] == 1) > _COUNTING), None):
            self._give("step", step)
            restarts = rises.pop(step) != 1
            ids = [name for name in rises if restarts.any() and np.array_equal(rises[name], restarts)]
            if ids and self._open("episode"):
                self._give("episode", ids[0])

    def _reward_and_action(self) -> None:
        if self._open("reward") and len(self.free) > self._open("action"):
            singles = [name for name, column in self.free.items() if self._is_single(column) and column.dtype != bool]
            if reward := self._reward_among(singles):
                self._give("reward", reward)
        if self._open("action") and len(self.free) == 1:
            self._give("action", next(iter(self.free)))
        if self._open("action") and self.free:
            first, second = list(self.free)[:2]
            raise UnmappedError(
                f"The fields have no names, and their values do not show which of {listed(self.free)} is the action "
                "and which the reward. Name them in `fields`.",
                [{"fields": {"action": a, "reward": r}} for a, r in ((first, second), (second, first))],
            )

    def _reward_among(self, singles: list[str]) -> str | None:
        floats = [name for name in singles if filled(plain(self.free[name])).dtype.kind == "f"] or singles
        lowest = min((self.free[name].ndim for name in floats), default=0)  # an action is often (1,), a reward ()
        by_type = [name for name in floats if self.free[name].ndim == lowest]
        if len(singles) == len(self.free) == 2 and self._open("action") and by_type != singles[1:]:
            # Types do not show the usual order, action before reward, so the values have to agree with a reading.
            written = written_rows(self.roles) if not is_scalar(self.roles.first_leaf("observation")) else None
            first, second = (_is_choice(self.free[name][: written or None]) for name in singles)
            if not second and (first or self.free[singles[1]].dtype.kind != "f" == self.free[singles[0]].dtype.kind):
                return singles[1]
            if first and self.free[singles[0]].ndim == self.free[singles[1]].ndim:
                return None
        return by_type[0] if len(by_type) == 1 else None

    def _is_single(self, column: Column) -> bool:
        """One value a step, also on a grid of steps and environments."""
        if is_scalar(column) or isinstance(column, Episodic):
            return is_scalar(plain(column))
        observations = first_of(self.roles.picks["observation"].value)
        on_grid = column.ndim == 2 < observations.ndim and observations.shape[1] - column.shape[1] in (0, 1)
        return on_grid and sum(other.shape[:2] == column.shape for other in self.free.values()) > 1


def _can_be_pair(now: Array, following: Array) -> bool:
    """Single numbers with few values, such as an action and a sparse reward, agree by chance."""
    if now.shape[1:] != following.shape[1:]:
        return False
    return now[0].size > 1 or (len(np.unique(now)) > 2 and (now.dtype.kind == "f") == (following.dtype.kind == "f"))


def _is_bool(leaf: Leaf) -> bool:
    return isinstance(leaf, Column) and leaf.dtype == bool and is_scalar(leaf)


def _quiet_flag(column: Column) -> str | None:
    """The role of a field of 0 and 1 that marks none of the first rows, because episodes are long."""
    if not is_scalar(column) or np.ptp(head(column)) or not is_flag(column[:]):
        return None
    return "not_done" if head(column).any() else "done"


def _is_choice(rows: Array) -> bool:
    """Whether the values look like discrete actions: most of 0..n-1, and not nearly always 0."""
    values, counts = np.unique(rows, return_counts=True)
    whole = bool(np.all((values >= 0) & (values == np.floor(values))))
    return (
        whole
        and bool(2 * len(values) > values[-1] + 1 > 1)
        and bool(counts[values == 0].sum() < _SPARSE * counts.sum())
    )


def _is_time_limit(cuts: Mask, ends: Mask) -> bool:
    """Whether `cuts` closes only episodes of the longest length, if any, while `ends` closes shorter ones."""
    last = np.flatnonzero(cuts | ends)
    lengths, last = np.diff(last), last[1:]  # the first episode may lack its start
    if len(lengths) < _TELLING:
        return False
    cut, n_lengths = lengths[cuts[last]], len(np.unique(lengths[~cuts[last]]))
    return max(len(cut), n_lengths) >= _TELLING and bool(np.all(cut == lengths.max()) and np.ptp(lengths))
