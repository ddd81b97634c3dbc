from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import inspector
from inspector import Dataset
from inspector.analysis import dimensions
from inspector.core.errors import InspectorWarning
from inspector.core.metadata import Metadata


def figures(values):
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return [0, *[np.nan] * 6]
    return [len(values), values.min(), values.max(), values.mean(), values.std(), *np.quantile(values, [0.01, 0.99])]


@pytest.mark.parametrize("n", [1, 2, 101, 5000])
def test_every_figure_is_that_of_numpy_however_the_rows_are_chunked(monkeypatch, n):
    monkeypatch.setattr(dimensions, "CHUNK_VALUES", 64)
    rng = np.random.default_rng(n)
    state, actions = rng.standard_cauchy((n, 2)), np.sort(rng.integers(-50, 50, (n, 3)), axis=0)
    state[::3, 1], state[1::7, 1] = np.nan, np.inf
    image, depth = rng.integers(0, [3, 100, 256], (n, 8, 8, 3), np.uint8), rng.random((n, 8, 8, 1), np.float32)
    ds = Dataset.from_arrays(
        observations={"state": state, "image": image, "depth": depth},
        actions=actions,
        rewards=state[:, 0],
        extras={"success": actions[:, 0] > 0, "task": np.full(n, "lift")},
    )
    expected = {f"observation.state[{d}]": state[:, d] for d in range(2)}
    expected |= {f"observation.image channel {d}": image[..., d] for d in range(3)}
    expected |= {"observation.depth channel 0": depth, **{f"action[{d}]": actions[:, d] for d in range(3)}}
    expected |= {"reward": state[:, 0], "success": actions[:, 0] > 0}
    with pytest.warns(InspectorWarning) as caught:
        table = inspector.table(replace(ds, metadata=Metadata(labels={"action": tuple("xyz")})), "statistics")
    assert list(table) == ["dimension", "count", "min", "max", "mean", "std", "q01", "q99"]
    assert table["dimension"].tolist() == list(expected)
    np.testing.assert_allclose(table.iloc[:, 1:].to_numpy(float), list(map(figures, expected.values())), atol=1e-9)
    assert [str(one.message).rpartition(": ")[2] for one in caught] == [
        "observation.state.",
        "observation.image, observation.depth.",
        "task.",
    ]


def test_the_table_is_written_as_a_file(tmp_path):
    ds = Dataset.from_arrays(observations=np.arange(101.0), actions=np.zeros(101))
    inspector.export(ds, tmp_path / "statistics.csv", table="statistics")
    row = pd.read_csv(tmp_path / "statistics.csv", index_col="dimension").loc["observation"]
    assert row.tolist() == pytest.approx([101, 0, 100, 50, np.arange(101).std(), 1, 99])
