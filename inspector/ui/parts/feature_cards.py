"""The charts of the Features page. What is cached takes names, and finds its dimensions again in the dataset."""

from collections.abc import Mapping

import numpy as np
import streamlit as st

from inspector.analysis import features
from inspector.analysis.dimensions import numeric_fields
from inspector.core.dataset import Dataset
from inspector.core.indices import Array
from inspector.figures import features as figures
from inspector.ui import kit

Profiles = Mapping[str, features.Profile]

_ACTIONS_HEIGHT = 302  # as high as the coverage map and its pickers


def field_profiles(ds: Dataset, names: list[str], n_steps: int) -> Profiles:
    """Summarise the first `n_steps` steps of these fields."""
    fields = numeric_fields(ds, extras=True)
    return {name: features.profile(fields[name].first_rows(n_steps)) for name in names}


def dimension_cards(data: kit.Data, profiles: Profiles) -> None:
    """Draw one dimension over all steps and over each episode's first."""
    places = _places(profiles)
    label = kit.pick(
        "Dimension",
        "dimension",
        list(places),
        width=400,
        help="The dimension that the two charts below show. Type to search.",
    )
    field, d = places[label]
    edges, dims = profiles[field].edges[d], numeric_fields(data.ds, extras=True)[field]
    left, right = st.columns(2)
    with left, kit.card("All steps", help="NaN and infinite values are left out."):
        kit.chart(
            figures.histogram_figure(edges, profiles[field].counts[d], label, "Values" if dims.pooled else "Steps")
        )
    explanation = "The first step of each episode. Episodes that may lack their start are left out."
    with right, kit.card("Initial states" if field.startswith("observation") else "First steps", help=explanation):
        first = kit.cached(data, _initial_profile, field, d)
        counted = "Values" if dims.pooled else "Episodes"
        kit.chart(figures.histogram_figure(first.edges[0], first.counts[0], label, counted), key="initial")


def action_card(data: kit.Data, profiles: Profiles) -> None:
    fields = [name for name in profiles if name.partition(".")[0] == "action" and name in data.ds.named_columns()]
    explanation = (
        "Discrete actions are counted. For others, this is the share of steps within 0.1% of the range from a bound: "
        "a policy that sits there is clipped, and a tanh policy cannot reach it."
    )
    with kit.card("Actions", help=explanation):
        if not fields:
            kit.empty("The actions are not numbers.", "The Episodes page shows them.")
            return
        field = kit.bound(st.selectbox, "Action field", "action", fields) if fields[1:] else fields[0]
        if (counted := features.action_counts(data.ds, profiles[field])) is not None:
            kit.chart(
                figures.action_counts_figure(*counted, field).update_layout(height=_ACTIONS_HEIGHT), key="actions"
            )
            st.caption(f"{np.count_nonzero(counted[1]):,} of {kit.count(len(counted[1]), 'action')} taken.")
            return
        found = kit.cached(data, _saturation, field, profiles[field].moments)
        kit.chart(figures.saturation_figure(found).update_layout(height=_ACTIONS_HEIGHT), key="actions")
        undeclared = "No bounds are declared. The Source page can set them."
        st.caption("At the bounds of the action space." if found.declared else undeclared)


def coverage_card(data: kit.Data, profiles: Profiles) -> None:
    fields = numeric_fields(data.ds, extras=True)
    places = _places({name: found for name, found in profiles.items() if not fields[name].pooled})
    explanation = "Steps in each cell of a grid over two dimensions. A model sees no data where it is blank."
    with kit.card("Coverage", help=explanation):
        if len(places) < 2:
            kit.empty("A map needs two dimensions that are not images.")
            return
        options, chart = list(places), st.container()
        with st.container(horizontal=True, gap="xsmall"):
            across = kit.bound(st.selectbox, "Across", "across", options, width=175)
            up = kit.bound(st.selectbox, "Up", "up", options, 1, width=175)
        edges = [profiles[field].edges[d] for field, d in (places[across], places[up])]
        counts = kit.cached(data, _coverage, places[across], places[up], edges)
        with chart:
            kit.chart(figures.coverage_figure(counts, edges, (across, up)))


def _places(profiles: Profiles) -> dict[str, tuple[str, int]]:
    return {label: (field, d) for field, found in profiles.items() for d, label in enumerate(found.labels)}


def _initial_profile(ds: Dataset, field: str, dimension: int) -> features.Profile:
    return features.profile(numeric_fields(ds, extras=True)[field].only(dimension).at_starts(ds))


def _saturation(ds: Dataset, field: str, moments: features.Moments) -> features.Saturation:
    return features.saturation(ds, numeric_fields(ds, extras=True)[field], moments)


def _coverage(ds: Dataset, across: tuple[str, int], up: tuple[str, int], edges: list[Array]) -> Array:
    x, y = (numeric_fields(ds, extras=True)[field].only(d) for field, d in (across, up))
    return features.coverage(x, y, edges[0], edges[1])
