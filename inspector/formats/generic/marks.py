"""What marks episodes and steps in a flat log, where no name says it plainly."""

import numpy as np

from inspector.containers.tables.columns import INDEX_ID
from inspector.core.column import ArrayColumn, Column
from inspector.core.indices import Array, Mask
from inspector.formats.assembly.flags import any_end, flag_of
from inspector.formats.assembly.grouping import ranks
from inspector.formats.gathering.leaves import (
    Episodic,
    blank_rows,
    grouped_like,
    has_one_a_cell,
    has_one_a_row,
    in_memory,
    is_scalar,
)
from inspector.formats.roles.assigning import Roles
from inspector.formats.roles.links import head
from inspector.formats.roles.names import FLAG_ROLES, role_of, words
from inspector.formats.roles.picking import Pick, pick
from inspector.loader.options import Options

# Either value may mark the end under these names: `done_mask` is 1 - done as often as it is done.
_EITHER_WAY = {"discount", "discounts", "donemask", "donemasks", "terminalmask", "continue", "continues", "alive"}
_MARKS = {*FLAG_ROLES, "episode", "length", "mask"}
_ID_WORDS = {"id", "ids", "uuid", "seed", "subject", "patient", "participant"}
_RUN_WORDS = {"seed", "run", "trial", "rank", "actor", "agent", "process"}
_MOST_STATUSES = 8
_OUTCOMES = {"success", "failure", "failed", "win", "won", "loss", "lost", "draw", "crash", "crashed", "goal", "dead"}


def settle_marks(roles: Roles, options: Options, notes: list[str]) -> None:
    if "episode" in roles:
        _fill_ids(roles, notes)
    if not isinstance(roles.first_leaf("action"), Episodic):
        if "episode" in roles and "episode" not in roles.stated:
            _drop_idle_id(roles, notes)
        if "episode" in roles and "env" not in {*roles.picks, *options.fields}:
            _find_run(roles, notes)
        find_flag(roles, options, roles.first_leaf("action").shape[:1], notes)
        if not {*roles.picks, *options.fields} & {*_MARKS, "step"}:
            _find_id(roles, notes)
    if "done" in roles:
        _read_status(roles)
    if "mask" not in {*roles.picks, *options.fields}:
        _mask_other_records(roles, notes)


def _fill_ids(roles: Roles, notes: list[str]) -> None:
    """A merged cell holds its id on the first row only."""
    column = roles.first_leaf("episode")
    if column.ndim != 1 or not blank_rows(head(column)).any():
        return
    ids = column[:]
    filled = ~blank_rows(ids)
    if filled[0] and len(set(ids[filled])) == filled.sum() > 1:
        value = grouped_like(column, ArrayColumn(ids[filled][np.cumsum(filled) - 1]))
        roles.picks["episode"] = roles.picks["episode"]._replace(value=value)
        notes.append(
            f"Where {roles.name('episode')} is blank, it is taken from the row above. If it is no episode id, leave "
            "episode unused in `fields`."
        )


def find_flag(roles: Roles, options: Options, cells: tuple[int, ...], notes: list[str]) -> None:
    """A flag for time limits leaves the other ends still to be found. `cells` is the shape of the leading axes."""
    if {*roles.picks, *options.fields} & (_MARKS - {"truncated"}):
        return
    names = _EITHER_WAY - {"alive"} if "truncated" in roles else _EITHER_WAY  # a player may respawn within the limit
    for name, _, column in roles.left_over():
        if not has_one_a_cell(column, cells):
            continue
        if "truncated" not in roles and _statuses(column) is not None:
            roles.picks["done"] = pick("done", [name], roles.entries)
            notes.append(f"An episode is taken to end where {name} says so. If not, leave done unused in `fields`.")
            return
        ones = _ones(column) if "".join(words(name)) in names else None
        if ones is not None and ones.any() and not ones.all():
            role, other = ("not_done", "done") if ones.mean() > 0.5 else ("done", "not_done")
            flag = column[:] != 0 if role == "not_done" and column.is_numeric else ones  # a blank ends nothing
            roles.picks[role] = pick(role, [name], roles.entries)._replace(value=ArrayColumn(flag.reshape(cells)))
            notes.append(
                f"An episode is taken to end where {name} is {int(role == 'done')}, its rarer value. If not, name it "
                f"as {other} in `fields`."
            )
            return


def _ones(column: Column) -> Mask | None:
    """Where it is 1, if it is a flag. A discount is often stored as gamma * (1 - done)."""
    values = column[:].ravel()
    if values.dtype.kind == "f" and 0 < (gamma := values.max(initial=0)) < 1 and np.mean(values == gamma) > 0.5:
        values = values / gamma
    return flag_of("done", ArrayColumn(values))


def _statuses(column: Column) -> Array | None:
    """The end role that each row's word names, or "", where every word but the commonest tells of an end."""
    if column.is_numeric or not is_scalar(column) or len(np.unique(head(column).astype(str))) > _MOST_STATUSES:
        return None
    spellings, which, counts = np.unique(column[:].ravel().astype(str), return_inverse=True, return_counts=True)
    if len(spellings) > _MOST_STATUSES:
        return None
    ends = np.array(["done" if word.lower() in _OUTCOMES else role_of(word) or "" for word in spellings])
    goes_on = ~np.isin(ends, ("terminated", "truncated", "done"))
    return np.where(goes_on, "", ends)[which] if goes_on.sum() == 1 < len(ends) and goes_on[counts.argmax()] else None


def _read_status(roles: Roles) -> None:
    column = roles.first_leaf("done")
    if (ends := _statuses(column)) is not None:
        roles.picks["done"] = roles.picks["done"]._replace(value=grouped_like(column, ArrayColumn(ends != "")))
        if np.isin(ends, ("terminated", "truncated")).any() and "terminated" not in roles:
            roles.picks.setdefault("truncated", Pick(grouped_like(column, ArrayColumn(ends == "truncated")), (), ()))


def _drop_idle_id(roles: Roles, notes: list[str]) -> None:
    """An id that was never counted up says less than end flags that steps follow."""
    ids, n = roles.first_leaf("episode"), len(roles.first_leaf("action"))
    if n < 3 or not has_one_a_row(ids, n) or np.any(ids[0] != ids[-1]) or np.any(ids[:] != ids[0]):
        return
    ended = any_end(roles, n)
    if (ended[:-2] & ~ended[1:-1]).any():
        notes.append(
            f"{roles.name('episode')} never changes, so the end flags delimit the episodes. If all rows are one "
            "episode, name it as episode in `fields`."
        )
        del roles.picks["episode"]


def _find_id(roles: Roles, notes: list[str]) -> None:
    """The finest field that is named like an id and has each value in one run of rows."""
    n, runs = len(roles.first_leaf("action")), {}
    for name, _, column in roles.left_over():
        if _ID_WORDS.intersection(words(name)[-1:]) and has_one_a_row(column, n):
            ids = column[:].ravel()
            count = 1 + np.count_nonzero(ids[1:] != ids[:-1])
            if 1 < count <= n / 2 and count == len(set(ids.tolist())) and not blank_rows(ids).any():
                runs[name] = count
    if runs:
        name = max(runs, key=lambda name: (name != INDEX_ID, runs[name]))  # a name says more than an index
        roles.picks["episode"] = pick("episode", [name], roles.entries)
        notes.append(f"{name} is taken as the episode id. If it is none, leave episode unused in `fields`.")


def _find_run(roles: Roles, notes: list[str]) -> None:
    """Runs that each count their episodes from the start, where the order of the rows does not keep them apart."""
    n = len(roles.first_leaf("action"))
    counted = [roles.first_leaf(role) for role in ("episode", "step") if role in roles]
    if not all(has_one_a_row(one, n) for one in counted):
        return
    for name, _, column in roles.left_over():
        if not _names_a_run(name) or not has_one_a_row(column, n) or column.dtype.kind == "f":
            continue
        run = ranks(column[:].ravel())
        in_order = np.count_nonzero(np.diff(run)) == run.max()
        # Runs that follow each other are told apart by a counter or by flags, and mixed ones need the counter as proof.
        if in_order and any(role in roles for role in ("step", *FLAG_ROLES)):
            continue
        if not in_order and "step" not in roles:
            continue
        episode, *step = (ranks(one[:].ravel()) for one in counted)
        n_episodes = len(np.unique(run * (episode.max() + 1) + episode))
        start_anew = len(np.unique(run[episode == 0])) > (run.max() + 1) / 2
        begin_once = start_anew if in_order else n_episodes == np.count_nonzero(step[0] == 0)
        if episode.max() + 1 < n_episodes < n and begin_once:
            roles.picks["env"] = pick("env", [name], roles.entries)
            roles.stated |= {"env"}
            notes.append(
                f"{roles.name('episode')} is taken to count anew for each {name}. If not, leave env unused in `fields`."
            )
            return


def _names_a_run(name: str) -> bool:
    """As `seed`, `env_seed` and `actor_id` do, and `actor_loss` does not."""
    named = [word for word in words(name) if word not in ("id", "idx", "index", "num", "number", "no", "name")]
    return bool(named) and named[-1] in _RUN_WORDS


def _mask_other_records(roles: Roles, notes: list[str]) -> None:
    """Lines of settings or totals among the steps: they have no part of a step, but a field that no step has."""
    actions = roles.first_leaf("action")
    if actions.dtype.kind != "f" or not in_memory(actions) or not (other := blank_rows(actions[:])).any():
        return
    for column in roles.numbers():
        other = other & blank_rows(column[:]) if len(column) == len(other) else np.zeros_like(other)
    flags = [flag_of(role, roles.first_leaf(role)) for role in FLAG_ROLES if role in roles]
    if not other.any() or any(flag is None or len(flag) != len(other) or flag[other].any() for flag in flags):
        return
    columns = [leaf for _, _, leaf in roles.entries if isinstance(leaf, Column) and len(leaf) == len(other)]
    if not any(in_memory(c) and (blank := blank_rows(c[:]))[~other].all() and not blank.all() for c in columns):
        return
    roles.picks["mask"] = Pick(grouped_like(actions, ArrayColumn(~other)), (), ())
    roles.stated |= {"mask"}
    notes.append(
        f"Left out, as they hold other fields but no observation, action or reward: {other.sum():,} rows. To keep "
        "them, leave mask unused in `fields`."
    )
    if roles.picks["action"].value is actions and actions.ndim == 1 and np.all(actions[:][~other] % 1 == 0):
        whole = ArrayColumn(np.nan_to_num(actions[:]).astype(np.int64))  # only the blanks made them floats
        roles.picks["action"] = roles.picks["action"]._replace(value=grouped_like(actions, whole))
