"""The user's options, applied to a layout."""

from dataclasses import replace
from typing import Any

from inspector.core.errors import OptionError
from inspector.loader.fields import role_selection, select
from inspector.loader.infer.draft import Draft
from inspector.loader.infer.rings import capacity_of, is_unwritten
from inspector.loader.layout import Ring

_INVERSES = {"done": "not_done", "not_done": "done"}


def apply_fields(draft: Draft) -> Draft:
    """Assign the roles in the `fields` option. Those fields lose any other role, and `done` replaces `not_done`."""
    given, layout = draft.options.fields, draft.layout
    if not given:
        return draft
    taken = {name for role, names in given.items() if names for name in select(layout.table, names, role).used}
    displaced = {_INVERSES.get(role) for role in given}
    lost = [
        role for role in layout.fields if role in displaced or taken.intersection(role_selection(layout, role).used)
    ]
    labels = {role: names for role, names in layout.metadata.labels.items() if role not in given}
    return draft.changed({**dict.fromkeys(lost), **given}, metadata=replace(layout.metadata, labels=labels))


def apply_row_options(draft: Draft) -> Draft:
    """Apply the options that say which rows are steps, in what order, and where episodes end."""
    options = draft.options
    changes: dict[str, Any] = {name: getattr(options, name) for name in ("padding", "n_envs", "row_order", "flags_cut")}
    changes |= {"time_limit": options.max_episode_steps, "stored_late": options.stored_late}
    late = draft.layout.stored_late if options.stored_late is None else options.stored_late
    if late and options.last_step_is_transition:
        raise OptionError(
            f"With the {late[0]} stored a row late, an episode's last row has none of its own. "
            "Leave `last_step_is_transition` out, or change `stored_late`."
        )
    if late or options.last_step_is_transition is not None:
        changes["closing_rows"] = "none" if options.last_step_is_transition else "last"
    if options.files is not None and draft.field("observation").offsets is not None:
        offsets = draft.steps.frame.offsets.tolist()
        changes["joined"] = range(1, len(offsets) - 1) if options.files == "stream" else ()
        if options.files == "newest" and len(offsets) > 2:
            changes["rings"] = [Ring(offsets[-1] - offsets[-2], start=offsets[-2])]
    if options.ring is False:
        changes["rings"] = ()
    if options.write_position is not None or options.written_rows is not None:
        changes["rings"] = [_ring(draft)]
    changes = {name: value for name, value in changes.items() if value is not None}
    return draft.changed(**changes) if changes else draft


def _ring(draft: Draft) -> Ring:
    """Build the ring that the `write_position` and `written_rows` options describe."""
    position, written, rings = draft.options.write_position, draft.options.written_rows, draft.layout.rings
    option = "`written_rows`" if position is None else "`write_position`"
    if len(rings) > 1 or draft.field("observation").offsets is not None:
        raise OptionError(f"{option} needs one ring of steps, but this source has several parts. Leave it out.")
    capacity = capacity_of(draft.steps)
    ring = Ring(written) if written is not None else rings[0] if rings else Ring(capacity)
    if max(position or 0, ring.size) > (room := ring.size if written is None else capacity):
        raise OptionError(f"{option} cannot be {max(position or 0, written or 0):,}: there are {room:,} rows.")
    if position is None:
        return ring
    is_filling = 0 < position < ring.size and is_unwritten(draft.steps, position, ring.size)
    return Ring(position) if is_filling else ring._replace(position=position, wrapped=True)
