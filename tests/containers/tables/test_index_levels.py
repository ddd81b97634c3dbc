"""The unnamed levels of a DataFrame's index, wherever it is saved."""

import numpy as np
import pandas as pd
import pytest

import inspector

LENGTHS = [9, 14, 6, 11]
WRITERS = {"csv": "to_csv", "parquet": "to_parquet", "feather": "to_feather", "pkl": "to_pickle"}


@pytest.fixture(params=["memory", *WRITERS])
def load(request, tmp_path):
    def saved_and_loaded(frame, **options):
        if request.param == "memory":
            return inspector.load(frame, **options)
        getattr(frame, WRITERS[request.param])(path := tmp_path / f"steps.{request.param}")
        return inspector.load(path, **options)

    return saved_and_loaded


def episodes():
    rewards = np.split(np.arange(sum(LENGTHS)) / 2, np.cumsum(LENGTHS)[:-1])
    return [pd.DataFrame({"obs_0": r - r[0], "obs_1": r[0] - r, "action": 1, "reward": r}) for r in rewards]


@pytest.mark.parametrize("keys", [range(4), [7, 2, 9, 0], list("dacb"), [(0, 0), (0, 1), (1, 0), (1, 1)]])
def test_the_keys_of_concat_are_episodes_by_a_guess(load, keys):
    ds = load(pd.concat(episodes(), keys=keys))
    assert ds.lengths.tolist() == LENGTHS
    assert any("index_id is taken as the episode id" in note for note in ds.assumptions)
    assert list(ds.extras) == ["index_id"]


def test_keys_beside_a_named_level(load):
    assert load(pd.concat(episodes(), keys=range(4), names=[None, "row"])).lengths.tolist() == LENGTHS
    ds = load(pd.concat(episodes(), keys=range(4), names=["episode", None]))
    assert ds.lengths.tolist() == LENGTHS
    assert ds.metadata.fields["episode"] == ("episode",)


def test_flags_go_before_the_keys(load):
    frames = [frame.assign(done=frame.index == len(frame) - 1) for frame in episodes()]
    ds = load(pd.concat([pd.concat(frames[:2]), pd.concat(frames[2:])], keys=["a", "b"]))
    assert ds.lengths.tolist() == LENGTHS


def test_shuffled_rows_keep_both_levels(load):
    ds = load(pd.concat(episodes(), keys=range(4)).sample(frac=1, random_state=0), fields={"episode": "index_id"})
    assert sorted(episode.rewards.tolist() for episode in ds) == [frame.reward.tolist() for frame in episodes()]


def test_an_index_that_only_counts_rows_is_dropped(load):
    assert not load(pd.concat(episodes(), ignore_index=True)).extras
    assert not load(pd.concat(episodes())).extras


def test_the_index_that_explode_leaves(load):
    frame = pd.DataFrame([frame.to_dict("list") for frame in episodes()])
    assert load(frame.explode(list(frame)).infer_objects()).lengths.tolist() == LENGTHS
