"""Find the Layout of home-made data. Each rule proposes one change, and tests it against the rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from inspector.core.errors import MappingError
from inspector.loader.aliases import DESCRIPTIVE
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import nameable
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
    last_rows.drop_spare_marks,
    axes.find_axes,
    roles.tidy_rows,
    boundaries.find_lengths,
    roles.choose_step_reward,
    roles.vet_marks,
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
        UnmappedError: If nothing tells two readings apart. Its `choices` are those readings.
    """
    described = {
        name: "It describes the source." for name, f in table.fields.items() if f.path[0].lower() in DESCRIPTIVE
    }
    described = {name: why for name, why in described.items() if table.fields[name].column.shape != (1,)}
    if table.item_names or any(field.offsets is not None for field in table.fields.values()):
        described = {}  # there they are each episode's own
    draft = Draft(Layout(table, {}, home_made=True, ignored=described, lacks_start=lacks_start), options)
    for rule in _RULES:
        with naming_fields(draft.layout):
            draft = rule(draft)
    return draft.layout


def with_options(layout: Layout, options: Options) -> Layout:
    """Let the user's options override what a producer states."""
    with naming_fields(layout):
        usual = tuple(layout.fields.get(role, ()) for role in ("observation", "next_observation"))
        draft = roles.follow_observation(
            overrides.apply_fields(roles.read_spelled_numbers(Draft(layout, options))), usual
        )
        roles.require_observation(draft)
        draft = axes.apply_axes(draft)
        return overrides.apply_row_options(draft if draft.has("action") else roles.note_missing_roles(draft)).layout


@contextmanager
def naming_fields(layout: Layout) -> Iterator[None]:
    """Make a failure say which fields there are, and which roles had been recognised by then."""
    try:
        yield
    except MappingError as error:
        unmapped = error if isinstance(error, UnmappedError) else UnmappedError(str(error))
        unmapped.names, unmapped.recognised = nameable(layout.table), unmapped.recognised or layout.fields
        raise unmapped from None
