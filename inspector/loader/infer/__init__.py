"""Find the Layout of home-made data. Each rule proposes one change, and tests it against the rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from inspector.core.errors import MappingError
from inspector.loader.aliases import DESCRIPTIVE
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import selectable_names
from inspector.loader.infer import (
    agents,
    axes,
    boundaries,
    last_rows,
    overrides,
    padding,
    rings,
    roles,
    row_order,
    seams,
)
from inspector.loader.infer.draft import Draft
from inspector.loader.layout import Layout, RawTable
from inspector.loader.options import Options

# In this order, because each rule relies on the rows that the earlier ones have arranged.
_RULES = (
    roles.read_spelled_numbers,
    overrides.apply_fields,
    roles.name_value_roles,
    roles.require_observation,
    agents.separate_agents,
    roles.name_marks,
    last_rows.drop_extra_row,
    axes.find_axes,
    roles.fix_row_shapes,
    boundaries.find_lengths,
    roles.choose_step_reward,
    roles.drop_unfit_marks,
    overrides.apply_row_options,
    rings.find_ring,
    boundaries.require_lengths,
    padding.find_padding,
    row_order.separate_environments_in_items,
    seams.join_items,
    row_order.refuse_n_step_rows,
    row_order.separate_environments,
    row_order.sort_rows,
    boundaries.find_first_flags,
    boundaries.reconcile_plain_marks,
    boundaries.try_loose_marks,
    last_rows.find_closing_rows,
    last_rows.find_final_observations,
    roles.note_missing_roles,
)


def infer(table: RawTable, options: Options, lacks_start: bool = False) -> Layout:
    """Find the layout of a table. What the options state is kept, and the rest is inferred.

    Raises:
        UnmappedError: If several layouts fit the rows equally well. Its `choices` select each of them.
    """
    settings = [name for name, f in table.fields.items() if f.path[0].lower() in DESCRIPTIVE and f.column.shape != (1,)]
    described = dict.fromkeys(settings, "It describes the source.")
    if table.item_names or any(field.offsets is not None for field in table.fields.values()):
        described = {}  # with several items, a `metadata` group holds per-episode values, which become extras
    draft = Draft(Layout(table, {}, home_made=True, ignored=described, lacks_start=lacks_start), options)
    for rule in _RULES:
        with fields_in_errors(draft.layout):
            draft = rule(draft)
    return draft.layout


def with_options(layout: Layout, options: Options) -> Layout:
    """Override a producer's layout with the user's options."""
    with fields_in_errors(layout):
        usual = tuple(layout.fields.get(role, ()) for role in ("observation", "next_observation"))
        draft = overrides.apply_fields(roles.read_spelled_numbers(Draft(layout, options)))
        draft = roles.follow_observation(draft, usual)
        roles.require_observation(draft)
        draft = axes.apply_axes(draft)
        return overrides.apply_row_options(draft if draft.has("action") else roles.note_missing_roles(draft)).layout


@contextmanager
def fields_in_errors(layout: Layout) -> Iterator[None]:
    """Attach the source's field names, and the roles recognised so far, to any MappingError raised inside."""
    try:
        yield
    except MappingError as error:
        unmapped = error if isinstance(error, UnmappedError) else UnmappedError(str(error))
        unmapped.names, unmapped.recognised = selectable_names(layout.table), unmapped.recognised or layout.fields
        raise unmapped from None
