"""The generic field mapper: steps that no producer claims, by their names or else their values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from inspector.containers.folders import natural_key
from inspector.containers.tables.columns import INDEX, INDEX_ID
from inspector.core.column import Column
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.episode import End
from inspector.formats.assembly.assembler import assemble_roles, gathered
from inspector.formats.assembly.axes import find_axes
from inspector.formats.assembly.framing import can_count
from inspector.formats.assembly.rings import ring_axis
from inspector.formats.gathering.cells import record_fields
from inspector.formats.gathering.fields import PACKED, gather
from inspector.formats.gathering.leaves import Episodic, Fields, is_list, is_scalar, kind_of, opened
from inspector.formats.generic.batches import linked_batches
from inspector.formats.generic.clocks import clock_order
from inspector.formats.generic.marks import find_flag, settle_marks
from inspector.formats.generic.numbered import numbered_episodes
from inspector.formats.generic.packed import packed_slices
from inspector.formats.generic.padding import find_mask, settle_padding
from inspector.formats.generic.pairs import paired_names
from inspector.formats.generic.pointers import find_ring, has_pointer, ring_numbers, saved_numbers, unnamed_ring
from inspector.formats.generic.recognising import steps_of
from inspector.formats.generic.rollouts import align_rollout, drop_filler_rows
from inspector.formats.generic.tidying import stack_vectors, tidy_rows
from inspector.formats.generic.unnamed import Unnamed
from inspector.formats.layout import Episodes, Layout
from inspector.formats.roles.assigning import Roles, Stated, assign, finding_roles, require_steps
from inspector.formats.roles.names import END_ROLES, is_about, is_unnamed, reading, role_of, words
from inspector.formats.roles.picking import list_entries, pick
from inspector.formats.roles.qualified import qualified_sets
from inspector.loader.errors import UnmappedError
from inspector.loader.options import Options


def layout_of(node: Any, parent: Any, options: Options) -> Layout:
    """For the steps in one node. `parent` holds it, and perhaps the episode's flags beside it."""
    steps = steps_of(node, options)
    if not {"observation", "action", "reward"} & options.fields.keys() and (episodes := numbered_episodes(steps)):
        note = "Arrays with the same number in their names are taken as one episode. If not, name them in `fields`."
        return Layout(episodes, assumptions=[note])
    if (item := episode_item(node, parent, options)) is not None:
        return Layout(Episodes([item], whole=False))
    maxlen = getattr(node, "maxlen", None)
    return Layout(steps, lacks_start=maxlen is not None and len(node) == maxlen)


def episode_item(node: Any, parent: Any, options: Options) -> Mapping[str, Any] | None:
    """The node's steps with the end flags that are stored once for all of them, or None if there are none."""
    flags = _lone_flags(parent if is_list(node) else node)
    if not flags:
        return None
    steps = steps_of(node, options)
    fields = record_fields(steps) if is_list(steps) else steps
    # Beside flags of the steps' own, a single one is rather the state that a trainer was saved in.
    if any(is_unnamed(name) or (role_of(name) in END_ROLES and name not in flags) for name in fields):
        return None
    return None if is_list(steps) and flags.keys() & fields.keys() else {**fields, **flags}


def is_one_stream(node: Any, parent: Any, options: Options) -> bool:
    """Whether the node is plain steps in order, so that it can be one of many Episodes."""
    if getattr(node, "maxlen", None) or has_pointer(saved_numbers(parent if is_list(node) else node)):
        return False
    if isinstance(node, Column):
        return node.ndim == 2
    if numbered_episodes(steps := steps_of(node, options)):
        return False
    fields = list_entries(gather(steps))
    witnesses = [e.leaf for e in fields if role_of(e.name) in ("reward", *END_ROLES) and isinstance(e.leaf, Column)]
    return options.axes in (None, "step") and all(is_scalar(c) and not isinstance(c, Episodic) for c in witnesses)


def read(layout: Layout, holders: Sequence[Mapping[str, Any]], options: Options, is_part: bool = False) -> Dataset:
    """`holders` may have a write pointer. `is_part` is for one of several sources, whose edge is a boundary."""
    fields, notes = gathered(layout), list(layout.assumptions)
    with finding_roles(fields) as roles:
        _find_roles(roles, fields, options, notes)
        find_mask(roles, options, notes)
        axes = options.axes or _axes_by_env_count(roles, ring_numbers(holders), notes) or find_axes(roles, notes)
        layout = replace(layout, axes=axes)
        align_rollout(roles, axes, notes)
        drop_filler_rows(roles, notes)
        if axes == "step":
            tidy_rows(roles, notes)
            settle_marks(roles, options, notes)
        elif axes == "episode,step":
            settle_padding(roles, options, notes)
        elif "env" in axes:
            find_flag(roles, options, roles.first_leaf("action").shape[:2], notes)
        if not isinstance(roles.first_leaf("action"), Episodic):
            layout = _in_time_order(layout, roles, holders, options, notes)
        elif isinstance(layout.steps, Episodes) and not layout.steps.runs_on:
            layout = replace(layout, steps=layout.steps._replace(runs_on=linked_batches(roles, notes)))
        if is_part and axes == "step" and not any(role in roles for role in END_ROLES):
            layout = replace(layout, unflagged_end=End.UNKNOWN)
        _note_doubts(roles, options, notes)
        return assemble_roles(roles, layout, options, notes)


def _find_roles(roles: Roles, fields: Fields, options: Options, notes: list[str]) -> None:
    chosen = {"observation", "next_observation"} & options.fields.keys()
    guessed = _qualified_names(fields, options, notes) or ({} if chosen else paired_names(roles.left_over(), notes))
    assign(roles, fields, options.fields, guessed, notes)
    if not options.fields and (slices := packed_slices(fields)):
        Unnamed(roles, set(), slices).assign(notes)
    elif PACKED in fields and not {"observation", "action"} <= roles.picks.keys():
        raise UnmappedError(
            f"It is one array of shape {getattr(fields[PACKED], 'shape', '?')}, with no names. Give slices of its last "
            "axis in `fields`, such as [0:4] for the observation and [4] for the action, and `axes` if it has more "
            "than two."
        )
    elif fields and all(map(is_unnamed, fields)):
        Unnamed(roles, set(options.fields)).assign(notes)
    elif "observation" not in {*roles.picks, *options.fields} and "action" in roles and "reward" in roles:
        _only_vector(roles, notes)
    require_steps(roles)
    stack_vectors(roles)


def _only_vector(roles: Roles, notes: list[str]) -> None:
    """Where the other numbers are one array or one numbered series, such as x1, x2..., that is the observation."""
    free = [(name, leaf) for name, _, leaf in roles.left_over() if isinstance(leaf, Column) and leaf.is_numeric]
    free = [(name, leaf) for name, leaf in free if name not in (INDEX, INDEX_ID)]
    stems = {tuple(word for word in words(name) if not word.isdecimal()) for name, _ in free}
    if len(stems) == 1 and (len(free) > 1 or not is_scalar(free[0][1])) and not is_about(stem := stems.pop()) and stem:
        names = sorted((name for name, _ in free), key=natural_key)
        roles.picks["observation"] = pick("observation", names, roles.entries)
        notes.append(f"The observation is taken to be {listed(names)}, as nothing else remains. If not, set `fields`.")


def _qualified_names(fields: Fields, options: Options, notes: list[str]) -> Stated:
    """Of several sets, such as `train_` and `test_`, the one that the user has named a field of."""
    sets, given = qualified_sets(fields), {name for names in options.fields.values() for name in names}
    if len(sets) > 1 and all("reward" in one for one in sets):  # without, they may be parts: obs_x, obs_y, action_x
        if not given:
            choices = [one["observation"] for one in sets]
            raise UnmappedError(
                f"It holds several sets of steps: {listed(choices)}. Name one as the observation in `fields`.",
                [{"fields": {"observation": name}} for name in choices[:8]],
            )
        sets = [one for one in sets if given & set(one.values())]
    if len(sets) != 1:
        return {}
    names = {role: name for role, name in sets[0].items() if role not in options.fields}
    if names:
        notes.append(f"The steps are taken to be in {listed(names.values())}. Choose others with `fields`.")
    return names


def _axes_by_env_count(roles: Roles, numbers: Mapping[str, Any], notes: list[str]) -> str | None:
    shape = roles.first_leaf("reward" if "reward" in roles else "action").shape[:2]
    count = numbers["n_envs"].value if "n_envs" in numbers else 0
    if count < 2 or len(shape) < 2 or shape.count(count) != 1:
        return None
    axes = "step,env" if shape[1] == count else "env,step"
    notes.append(f"The arrays are read as {axes}, because {numbers['n_envs'].name} is {count}. Override with `axes`.")
    return axes


def _in_time_order(
    layout: Layout, roles: Roles, holders: Sequence[Mapping[str, Any]], options: Options, notes: list[str]
) -> Layout:
    axis = ring_axis(layout.axes or "step")
    if options.write_position is not None or layout.lacks_start or roles.first_leaf("action").ndim <= axis:
        return layout
    ring = find_ring(ring_numbers(holders), roles, axis, is_list(layout.steps), notes)
    if ring is None and layout.axes == "step":
        has_counter = "step" in options.fields or ("step" in roles and can_count(roles.first_leaf("step")))
        if not has_counter and (order := clock_order(roles, notes)) is not None:
            return replace(layout, order=order)
        ring = unnamed_ring(holders, roles, notes)
    return layout if ring is None else replace(layout, rings=[ring])


def _note_doubts(roles: Roles, options: Options, notes: list[str]) -> None:
    free = [entry.name for entry in roles.left_over()]
    if "reward" not in roles and "reward" not in options.fields:
        likely = [name for name in free if any(word.startswith(("rew", "score", "cost")) for word in words(name))]
        hint = f"If it is one of {listed(likely)}" if likely else "If the source holds them"
        notes.append(f"No field is named as the reward, so there are no rewards. {hint}, name it in `fields`.")
    is_last = "done" in roles and words(roles.name("done")) == ["is", "last"]
    if is_last and options.last_step_is_transition is None and options.stored_late is None:
        notes.append(
            f"The rows marked {roles.name('done')} are taken as steps. If they hold only the final observation, set "
            "`last_step_is_transition` to false, or name what is stored a row late in `stored_late`."
        )


def _lone_flags(holder: Any) -> dict[str, bool]:
    if not isinstance(holder, Mapping) or kind_of(holder) == "table" or has_pointer(saved_numbers(holder)):
        return {}
    flags = {}
    for source in (getattr(holder, "attrs", {}), holder):
        for name in source:
            if (read := reading(name)) and read.role in END_ROLES and read.tier == 0:
                value = opened(source, name)
                if not hasattr(value, "__len__") and value in (0, 1):
                    flags[name] = bool(value)
    return flags
