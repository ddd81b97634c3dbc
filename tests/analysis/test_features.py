from dataclasses import replace

import numpy as np
import pytest

from inspector import Dataset
from inspector.analysis import dimensions
from inspector.analysis.dimensions import numeric_fields
from inspector.analysis.features import action_counts, coverage, moments, profile, saturation
from inspector.core.metadata import Metadata, Space

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(dimensions, "CHUNK_VALUES", 700)


def field(observations):
    ds = Dataset.from_arrays(observations=observations, actions=np.zeros(len(observations)))
    return numeric_fields(ds)["observation"]


def assert_like_numpy(found, per_dimension):
    assert len(found.labels) == len(per_dimension)
    for d, values in enumerate(per_dimension):
        finite = values[np.isfinite(values)].astype(np.float64)
        m = found.moments
        assert (m.minimum[d], m.maximum[d]) == (finite.min(), finite.max())
        assert m.n_non_finite[d] == values.size - finite.size
        np.testing.assert_allclose([m.mean[d], m.std[d]], [finite.mean(), finite.std()], rtol=1e-6, atol=1e-12)
        np.testing.assert_array_equal(found.counts[d], np.histogram(finite, found.edges[d])[0])
        assert found.counts[d].sum() == finite.size


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int64", "bool"])
def test_statistics_and_histograms_are_numpys(dtype):
    values = (RNG.random((900, 3)) * [2, 20, 120]).astype(dtype)
    assert_like_numpy(profile(field(values)), values.T)


def test_non_finite_values_are_counted_and_left_out():
    values = RNG.normal(size=(900, 2))
    values[:400, 0], values[5, 1], values[700, 1] = np.nan, np.inf, -np.inf
    assert_like_numpy(profile(field(values)), values.T)


def test_a_dimension_with_no_finite_value_has_no_statistics():
    found = profile(field(np.full(5, np.nan)))
    assert np.isnan([found.moments.minimum, found.moments.mean, found.moments.std]).all()
    assert (found.moments.n_non_finite[0], found.counts[0].sum()) == (5, 0)


def test_a_small_spread_around_a_large_mean_survives():
    values = 1e9 + RNG.normal(size=(5000, 1)) * 1e-2
    assert moments(field(values)).std[0] == pytest.approx(values.std(), rel=1e-5)


def test_the_largest_floats_do_not_overflow():
    found = profile(field(np.tile([-1.5e308, 1.5e308], 500)))
    assert (found.moments.std[0], found.counts[0].sum()) == (pytest.approx(1.5e308), 1000)


@pytest.mark.parametrize("value", [0.1, 1e30])
def test_a_constant_has_no_spread_at_all(value):
    found = profile(field(np.full(2000, value)))
    assert (found.moments.mean[0], found.moments.std[0], found.counts[0].tolist()) == (value, 0, [2000])


def test_whole_numbers_get_a_bin_each():
    assert profile(field(np.array([2.0, 2, 5, 3]))).counts[0].tolist() == [2, 1, 0, 1]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("shape", "axis"), [((9, 10, 3), 3), ((4, 9, 9), 1), ((2, 9, 9, 3), 4)])
def test_images_are_summarised_per_channel(shape, axis, dtype):
    images = RNG.integers(3, 250, (12, *shape)).astype(dtype)
    assert_like_numpy(profile(field(images)), np.moveaxis(images, axis, 0))


def test_four_hundred_dimensions_are_kept_apart():
    values = RNG.normal(size=(30, 400)) + np.arange(400)
    assert_like_numpy(profile(field(values)), values.T)


def test_text_is_no_numeric_field_and_labels_are_used():
    ds = Dataset.from_arrays(observations={"say": np.array(["a", "b"]), "at": np.eye(2)}, actions=[0, 1])
    fields = numeric_fields(replace(ds, metadata=Metadata(labels={"observation.at": ("x", "y")})))
    labels = {name: dims.labels for name, dims in fields.items()}
    assert labels == {"observation.at": ("observation.at[0] x", "observation.at[1] y"), "action": ("action",)}


def test_initial_states_skip_episodes_that_lack_their_start():
    ds = Dataset.from_arrays(observations=np.arange(6.0), actions=np.zeros(6), terminated=[0, 1] * 3)
    ds = replace(ds, has_start=np.array([False, True, True]))
    assert numeric_fields(ds)["observation"].at_starts(ds).column[:].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("metadata", "declared", "shares"),
    [
        (Metadata(), False, (0.25, 0.5)),
        (Metadata(action_space=Space(np.array(-1.0), np.array(2.0))), True, (0.25, 0)),
        (Metadata(action_space=Space(np.array(-2.0), np.array(2.0)), actions_may_be_scaled=True), True, (0.25, 0.5)),
    ],
)
def test_saturation_is_measured_at_the_bounds_that_hold(metadata, declared, shares):
    ds = Dataset.from_arrays(observations=np.zeros(5), actions=[-1, 0.3, 0.9999, 1, np.inf])
    dims = numeric_fields(ds)["action"]
    found = saturation(replace(ds, metadata=metadata), dims, moments(dims))
    assert (found.declared, (found.at_low[0], found.at_high[0])) == (declared, shares)


def test_coverage_is_numpys_two_dimensional_histogram():
    values = RNG.normal(size=(2000, 3))
    expected, x_edges, y_edges = np.histogram2d(values[1:, 2], values[1:, 0], 12)
    values[0, 2] = np.nan
    np.testing.assert_array_equal(coverage(field(values).only(2), field(values[:, 0]), x_edges, y_edges), expected)


@pytest.mark.parametrize("high", [0.7, 1e-300, 1.7e308])
def test_coverage_puts_values_on_an_edge_where_numpy_does(high):
    edges = np.linspace(-high / 2, high / 2, 31) * 2
    values = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    expected = np.histogram2d(values, values[::-1], [edges, edges])[0]
    np.testing.assert_array_equal(coverage(field(values), field(values[::-1]), edges, edges), expected)


def test_discrete_actions_are_counted_with_those_never_taken():
    ds = Dataset.from_arrays(observations=np.zeros(3), actions=[1, 3, 1])
    ds = replace(ds, metadata=Metadata(action_space=Space(np.array(0), np.array(4), discrete=True)))
    actions, counts = action_counts(ds, profile(numeric_fields(ds)["action"]))
    assert (actions.tolist(), counts.tolist()) == ([0, 1, 2, 3, 4], [0, 2, 0, 1, 0])
    assert action_counts(ds, profile(field(np.array([0.5, 1])))) is None
