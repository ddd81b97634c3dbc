import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inspector
from inspector import Dataset, InspectorError
from inspector.core.column import ArrayColumn
from inspector.core.metadata import Space
from inspector.exports.libraries import hdf5, mushroom, shared
from inspector.exports.plan import plan_export
from tests.exports.helpers import LIBRARIES, assert_same_episodes, path_for, plain, varied

NEED_FINALS = ["minari", "mushroom"]


def reopened(ds, folder, format, **options):
    inspector.export(ds, path_for(folder, format), format, **options)
    return inspector.load(path_for(folder, format))


def losses(ds, format, **options):
    return " ".join(plan_export(ds, format, **options).notes.losses)


@pytest.mark.parametrize("format", LIBRARIES)
class TestEveryLibrary:
    def test_its_reader_finds_the_same_episodes(self, tmp_path, format, monkeypatch):
        monkeypatch.setattr(hdf5, "CHUNK_BYTES", 150)
        monkeypatch.setattr(shared, "CHUNK_BYTES", 150)
        monkeypatch.setattr(mushroom, "CHUNK_BYTES", 3000)
        back = reopened(plain(), tmp_path, format)
        finals = () if format == "d3rlpy" else ("final_observation",)
        assert_same_episodes(back, plain(), ("observations", "actions", *finals))
        assert_array_equal(back.rewards[:], plain().rewards[:])

    def test_unknown_ends_need_an_answer(self, tmp_path, format):
        ds = plain(["unknown", "terminated"])
        with pytest.raises(InspectorError, match=r"1 episode.*`max_episode_steps`.*`unknown_end`"):
            plan_export(ds, format)
        assert list(reopened(ds, tmp_path, format, unknown_end="truncated").ends) == ["truncated", "terminated"]

    def test_rewards_are_not_made_up_unasked(self, tmp_path, format):
        with pytest.raises(InspectorError, match="`missing_rewards`"):
            plan_export(plain(rewards=False), format)
        assert not reopened(plain(rewards=False), tmp_path, format, missing_rewards="zeros").rewards[:].any()

    def test_an_open_episode_never_joins_the_next(self, tmp_path, format):
        ds = plain(["open", "terminated", "open"])
        keeps_tail = format in ("d4rl", "mushroom")
        assert f"written as truncated: {2 - keeps_tail} episode" in losses(ds, format)
        ends = ["truncated", "terminated", "open" if keeps_tail else "truncated"]
        assert list(reopened(ds, tmp_path, format).ends) == ends

    def test_each_loss_is_named_and_no_other(self, format):
        assert ("Final observations" in losses(plain(), format)) == (format == "d3rlpy")
        assert bool(losses(plain(), format)) == (format == "d3rlpy")
        assert ("log_prob" in losses(plain(extras=True), format)) == (format not in ("d4rl", "minari"))
        assert "lack its start" in losses(replace(plain(), has_start=np.array([False, True, True])), format)

    def test_broken_links_are_kept_or_named(self, tmp_path, format):
        following = np.array([1.0, 99, *range(3, 21)])[:, None]
        arrays = {"actions": np.zeros((20, 1)), "rewards": np.ones(20), "terminated": np.arange(20) == 19}
        ds = Dataset.from_arrays(observations=np.arange(20.0)[:, None], next_observations=following, **arrays)
        if format in ("minari", "d3rlpy"):
            assert "next observations that differ" in losses(ds, format)
        else:
            assert_array_equal(reopened(ds, tmp_path, format).stored.next_observations[:], following)


@pytest.mark.parametrize("format", NEED_FINALS)
class TestMissingFinalObservations:
    ds = plain(finals=[False, True, False])

    def test_they_need_an_answer(self, format):
        with pytest.raises(InspectorError, match=r"2 episodes.*`missing_final`"):
            plan_export(self.ds, format)

    @pytest.mark.parametrize(
        ("answer", "lengths", "first_end"), [("repeat", [3, 4, 5], "terminated"), ("drop-step", [2, 4, 4], "truncated")]
    )
    def test_the_last_observation_stands_in(self, tmp_path, format, answer, lengths, first_end):
        back = reopened(self.ds, tmp_path, format, missing_final=answer)
        assert (list(back.lengths), back.ends[0]) == (lengths, first_end)
        assert_array_equal(back.episode(2).final_observation, self.ds.episode(2).observations[-1])
        assert_array_equal(back.episode(1).final_observation, self.ds.episode(1).final_observation)


@pytest.mark.parametrize("format", ["d4rl", "decision-transformer"])
def test_next_observations_are_left_out_rather_than_invented(tmp_path, format):
    ds = plain(finals=[True, False, True])
    assert "final observations of 2 episodes" in losses(ds, format)
    back = reopened(ds, tmp_path, format)
    assert not back.has_final.any()
    assert_same_episodes(back, ds, ("observations",))


@pytest.mark.parametrize("format", ["d4rl", "d3rlpy", "decision-transformer", "mushroom"])
def test_observations_that_a_library_cannot_hold_are_refused(format):
    with pytest.raises(InspectorError, match="`fields`"):
        plan_export(varied(), format, unknown_end="truncated")


def test_d4rl_has_its_own_names(tmp_path):
    inspector.export(plain(extras=True), tmp_path / "out.hdf5", "d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert set(file) == {
            "observations",
            "actions",
            "rewards",
            "terminals",
            "timeouts",
            "next_observations",
            "infos",
        }
        assert np.flatnonzero(file["terminals"]).tolist() == [2, 11]
        assert np.flatnonzero(file["timeouts"]).tolist() == [6]
        assert file["infos/log_prob"].shape == (12,)


def test_the_pickles_are_plain_lists_that_numpy_1_reads(tmp_path):
    ds = plain(discrete=True)
    inspector.export(ds, tmp_path / "paths.pkl", "decision-transformer")
    data = (tmp_path / "paths.pkl").read_bytes()
    assert b"numpy._core" not in data
    paths = pickle.loads(data)
    assert list(paths[0]) == ["observations", "next_observations", "actions", "rewards", "terminals"]
    assert [path["terminals"][-1] for path in paths] == [True, False, True]
    paths[0]["rewards"][:-1] = 0  # as the experiment does for delayed rewards


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("lengths", [(1, 1, 1), (3, 1, 2), (3, 3, 3)])
def test_decision_transformer_paths_of_any_size_keep_their_ends(tmp_path, lengths, shape):
    ends = ("truncated", "terminated", "truncated")
    ds = inspector.Dataset.from_episodes(
        {"observations": np.ones((n + 1, *shape)), "actions": np.arange(n), "rewards": np.ones(n), "end": end}
        for n, end in zip(lengths, ends, strict=True)
    )
    inspector.export(ds, path := tmp_path / "paths.pkl", "decision-transformer")
    assert_same_episodes(inspector.load(path), ds, fields=())
    if shape and max(lengths) > 1:  # as the experiment's own script saves them
        paths = [{key: one[key] for key in one.keys() - {"timeouts"}} for one in pickle.loads(path.read_bytes())]
        assert_same_episodes(inspector.load(paths), ds, fields=())


def test_the_way_back_to_a_list_of_mushroom_steps(tmp_path):
    flags = [(False, False), (True, True), (False, True), (False, False)]
    steps = [(np.array([t, 0.5]), np.array([t % 2]), t / 2, np.array([t + 1, 0.5]), *flags[t]) for t in range(4)]
    inspector.export(inspector.load(steps), tmp_path / "steps.pkl", "mushroom")
    back = pickle.loads((tmp_path / "steps.pkl").read_bytes())
    assert len(back) == 4
    for found, expected in zip(back, steps, strict=True):
        assert type(found) is tuple
        for a, b in zip(found, expected, strict=True):
            assert_array_equal(a, b, strict=True)
    with pytest.raises(InspectorError, match="Give a path"):
        inspector.export(plain(), None, format="csv")


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "bool"])
def test_the_decision_transformer_can_sum_its_rewards_in_their_dtype(tmp_path, dtype):
    ds = Dataset.from_arrays(observations=np.zeros((2100, 2)), actions=np.zeros(2100), rewards=np.ones(2100, dtype))
    inspector.export(ds, tmp_path / "paths.pkl", "decision-transformer")
    rewards = pickle.loads((tmp_path / "paths.pkl").read_bytes())[0]["rewards"]
    assert (rewards.dtype.kind, np.cumsum(rewards, dtype=rewards.dtype)[-1]) == ("f", 2100)


@pytest.mark.parametrize(
    ("dtype", "space", "written"),
    [
        ("i8", Space(np.array(0), np.array(2), discrete=True), ("i8", (12,))),
        ("f4", Space(np.array(0), np.array(2), discrete=True), ("i8", (12,))),
        ("i8", None, ("i8", (12,))),
        ("f4", None, ("f4", (12, 1))),
        ("i8", Space(np.array([0]), np.array([2])), ("i8", (12, 1))),
    ],
)
def test_d4rl_stores_a_discrete_action_as_one_integer(tmp_path, dtype, space, written):
    ds = plain(discrete=True)
    actions = ArrayColumn(ds.actions[:][:, None].astype(dtype))
    ds = replace(ds, actions=actions, metadata=replace(ds.metadata, action_space=space))
    inspector.export(ds, tmp_path / "out.hdf5", "d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert (file["actions"].dtype, file["actions"].shape) == written
        assert_array_equal(file["actions"][()].ravel(), actions[:].ravel())


@pytest.mark.parametrize("last", ["terminated", "truncated", "open"])
def test_d4rl_says_which_steps_its_qlearning_dataset_skips(last):
    ds = replace(plain(["terminated", "truncated", last]), rewards=ArrayColumn(np.arange(12.0)))
    assert plan_export(ds, "d4rl").notes.warnings[0].endswith(f"2 steps with a total reward of {6 + 11}.")


@pytest.mark.parametrize("format", ["d4rl", "decision-transformer", "mushroom"])
def test_a_dict_of_one_array_becomes_that_array(tmp_path, format):
    ds = plain()
    ds = replace(ds, observations={"state": ds.observations}, final_observations={"state": ds.final_observations})
    assert_same_episodes(reopened(ds, tmp_path, format), plain(), ("observations", "final_observation"))


@pytest.mark.parametrize("chunk_bytes", [100, 2**20])
@pytest.mark.parametrize("finals", [[True, True, True], [False, True, True], [True, True, False]])
def test_closing_rows_reopen_as_final_observations(tmp_path, monkeypatch, finals, chunk_bytes):
    monkeypatch.setattr(shared, "CHUNK_BYTES", chunk_bytes)
    ds = plain(["truncated", "terminated", "truncated"], finals)
    back = reopened(ds, tmp_path, "d3rlpy", closing_row=True)
    assert_same_episodes(back, ds, ("observations", "actions", "rewards"))
    assert list(back.has_final) == [finals[0], False, finals[2]]
    assert (back.assumptions, back.left_out) == ((), {})
    for number in np.flatnonzero(back.has_final):
        assert_array_equal(back.episode(number).final_observation, ds.episode(number).final_observation)
