"""The comparison of a dataset with a NAME.expected.json."""

import numpy as np
import pytest

from inspector.core.nested import leaves


def total(value, without_video=False):
    if value is None:
        return None
    arrays = [np.asarray(leaf) for name, leaf in leaves(value) if not (without_video and "image" in name)]
    return sum(float(array.sum(dtype=np.float64)) for array in arrays if array.dtype.kind in "biuf")


def assert_true_episodes(ds, truth):
    wanted, no_video = truth["episodes"], truth.get("without_video", False)
    assert ds.n_episodes == truth.get("n_episodes", len(wanted))
    assert list(zip(ds.lengths, ds.ends, strict=True))[: len(wanted)] == [(w["length"], w["end"]) for w in wanted]
    rtol = truth.get("observation_rtol", 1e-6)
    for episode, want in zip(ds, wanted, strict=False):
        sums = {
            "return": (total(episode.rewards), 1e-6),
            "action_sum": (total(episode.actions), 1e-6),
            "observation_sum": (total(episode.observations, no_video), rtol),
            "final_observation_sum": (total(episode.final_observation, no_video), rtol),
        }
        for key, (got, tolerance) in sums.items():
            if want.get(key) is not None:
                assert got == pytest.approx(want[key], rel=tolerance, abs=1e-4), key
            elif key in ("return", "final_observation_sum"):
                assert got is None, key
    if "first_observation" in truth:
        np.testing.assert_allclose(np.ravel(ds.observations[0]), truth["first_observation"], atol=1e-6)
