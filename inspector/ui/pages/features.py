"""What range does each dimension of the observations, actions, rewards and extras cover?"""

import math

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from inspector.analysis.dimensions import numeric_fields
from inspector.analysis.features import Moments
from inspector.analysis.summary import significant_digits
from inspector.containers.limits import size_text
from inspector.core.indices import Array
from inspector.ui import kit
from inspector.ui.parts import feature_cards

# Decoding more pixels than this takes over a second or so, and waits to be asked for.
EAGER_IMAGE_BYTES = 256 * 2**20
PREVIEW_VALUES = 2**21  # summarised in a tenth of a second or so
SPARKLINE_BARS = 20
STATISTICS_COMMAND = ("convert", "--table", "statistics", "-o", "statistics.csv")
NAMED, UNFOLDED = 3, 24  # so many odd dimensions are named in the lead, and in an open list under it


def main() -> None:
    data = kit.current()
    kit.title_row("Features")
    lead = st.container()
    with st.container():
        fields = chosen_fields(data)
    if not fields:
        kit.empty("There are no numbers to summarise.", "The Episodes page shows text and images step by step.")
        return
    slot, note = st.empty(), st.empty()
    preview(data, fields, slot, note)
    profiles = kit.cached(data, feature_cards.field_profiles, fields, data.ds.n_steps)
    with lead:
        verdict(*joined(profiles))
    with slot:
        table(profiles)
    note.empty()
    if text := [name for name, column in data.ds.named_columns(extras=True).items() if not column.is_numeric]:
        note.caption(f"Left out, since text has no range: {kit.md(', '.join(text))}.")
    feature_cards.dimension_cards(data, profiles)
    has_actions = bool(data.ds.actions)
    cards = [feature_cards.action_card] * has_actions + [feature_cards.coverage_card]
    for column, card in zip(st.columns(len(cards)), cards, strict=True):
        with column:
            card(data, profiles)
    kit.snippet(data, "statistics = inspector.table(ds, 'statistics')", STATISTICS_COMMAND)


def preview(data: kit.Data, fields: list[str], slot: DeltaGenerator, note: DeltaGenerator) -> None:
    """Show the table of the first steps while a large dataset is read. They are quick to reach in any format."""
    ds, columns = data.ds, data.ds.named_columns(extras=True)
    n = max(1, PREVIEW_VALUES // sum(math.prod(columns[name].row_shape) for name in fields))
    if ds.n_steps > 4 * n and data.result_key(feature_cards.field_profiles, fields, ds.n_steps) not in data.results:
        with slot:
            table(kit.cached(data, feature_cards.field_profiles, fields, n))
        note.caption(f":orange[So far only the first {n:,} of {ds.n_steps:,} steps.] The rest is being read.")


def joined(profiles: feature_cards.Profiles) -> tuple[list[str], Moments]:
    """List the labels and the statistics of all fields' dimensions, end to end."""
    moments = Moments(*map(np.concatenate, zip(*(found.moments for found in profiles.values()), strict=True)))
    return [label for found in profiles.values() for label in found.labels], moments


def chosen_fields(data: kit.Data) -> list[str]:
    fields = numeric_fields(data.ds, extras=True)
    image_bytes = sum(dims.column.nbytes for dims in fields.values() if dims.pooled)
    label = f"Include the images (reads {size_text(image_bytes)})"
    wanted = image_bytes <= EAGER_IMAGE_BYTES or kit.bound(st.toggle, label, "images")
    return [name for name, dims in fields.items() if wanted or not dims.pooled]


def verdict(labels: list[str], moments: Moments) -> None:
    answer = st.container()

    def some(mask: Array, singular: str, plural: str) -> str:
        names = [labels[d] for d in np.flatnonzero(mask)]
        if len(names) > NAMED:
            st.expander(f"The {len(names):,} that {plural}", expanded=len(names) <= UNFOLDED).text(", ".join(names))
        named = f" ({kit.md(', '.join(names))})" if len(names) <= NAMED else ""
        return f"**{len(names):,}** {plural if names[1:] else singular}{named}" if names else f"none {singular}"

    constant = some(moments.minimum == moments.maximum, "is constant", "are constant")
    non_finite = some(moments.n_non_finite, "holds NaN or infinity", "hold NaN or infinity")
    sentence = f"Of **{kit.count(len(moments.std), 'dimension')}**, {constant} and {non_finite}."
    if len(spreads := moments.std[moments.std > 0]) > 1:
        sentence += f" Standard deviations run from {kit.number(spreads.min())} to {kit.number(spreads.max())}."
    with answer:
        kit.lead(sentence)


def table(profiles: feature_cards.Profiles) -> None:
    labels, moments = joined(profiles)
    lows, highs = moments.minimum.tolist(), moments.maximum.tolist()
    digits = list(map(significant_digits, lows, highs))  # a table has one format for a column, so rows are rounded here

    def rounded(values: Array) -> list[float]:
        return [float(f"{value:.{n}g}") for value, n in zip(values.tolist(), digits, strict=True)]

    columns = {
        "Dimension": labels,
        "Min": rounded(moments.minimum),
        "Max": rounded(moments.maximum),
        "Range": [high - low for low, high in zip(lows, highs, strict=True)],
        "Mean": rounded(moments.mean),
        "Std": moments.std,
        **({"Not finite": moments.n_non_finite} if moments.n_non_finite.any() else {}),
        "Histogram": [sparkline(counts) for found in profiles.values() for counts in found.counts],
    }
    config = {
        **dict.fromkeys(("Min", "Max", "Mean"), st.column_config.NumberColumn(format="%.15g")),
        "Range": st.column_config.NumberColumn(format="%.4g", help="Max minus Min. Sort by it to find constants."),
        "Std": st.column_config.NumberColumn(format="%.4g", help="The standard deviation of the finite values."),
        "Not finite": st.column_config.NumberColumn(format="localized", help="How many values are NaN or infinite."),
        "Histogram": st.column_config.BarChartColumn(y_min=0, width=110, help="From the minimum to the maximum."),
    }
    kit.table(columns, column_config=config, placeholder="–")


def sparkline(counts: Array) -> list[int]:
    return np.add.reduceat(counts, np.arange(0, len(counts), math.ceil(len(counts) / SPARKLINE_BARS))).tolist()


main()
