"""Order, episodes and roles that no name states, but the values show."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.io

import inspector
from tests.loader.helpers import (
    ENDS,
    LENGTHS,
    answers,
    assert_holds,
    assumes,
    counters,
    flat,
    refusal,
    rollouts,
    taken,
    tuples,
    with_done,
    without,
)

EPISODES = rollouts(discrete=True)
ARRAYS = with_done(flat(EPISODES))
UNMARKED = without(ARRAYS, "done")
IDS, STEPS = counters(EPISODES).values()
N = len(IDS)
SHUFFLED = np.random.default_rng(0).permutation(N)
# A grid world, in which every episode begins at state 0.
WALKS = [episode | {"observations": np.arange(len(episode["observations"]))} for episode in EPISODES]
WALKED = with_done(flat(WALKS))


def frame(arrays):
    columns = {name: array for name, array in arrays.items() if array.ndim == 1}
    columns |= {f"{name}_{i}": a[:, i] for name, a in arrays.items() if a.ndim == 2 for i in range(a.shape[1])}
    return pd.DataFrame(columns)


def rolled(arrays, rows):
    return {name: np.roll(array, rows, axis=0) for name, array in arrays.items()}


@pytest.mark.parametrize("episodes", [WALKS, EPISODES])
@pytest.mark.parametrize("pointer", [8, 6])
def test_a_pointer_of_any_name_is_found_at_the_only_break(episodes, pointer):
    """The newest episode is unfinished. With its 6 rows rolled to the front, the last row is an end."""
    arrays = taken(with_done(flat(episodes)), slice(0, -2))
    ds = inspector.load(rolled(arrays, pointer) | {"p": pointer, "batch_size": 2})
    assert ds.lengths.tolist() == [5, 8, 3, 6]
    np.testing.assert_array_equal(ds.rewards[:], arrays["rewards"])
    assert assumes(ds, f"By p = {pointer}", "`write_position`")


def test_a_ring_of_discrete_states_that_was_saved_at_an_episode_end():
    assert_holds(inspector.load(rolled(WALKED, 3) | {"p": 3}), WALKS)


def test_a_ring_of_discrete_states_that_chance_explains_is_read_as_stored():
    source = WALKED | {"done": WALKED["done"] & (np.arange(N) < N - 1), "batch_size": 5}
    source["next_observations"] = np.r_[WALKED["next_observations"][:-1], 0]
    ds = inspector.load(source)
    assert ds.lengths.tolist() == list(LENGTHS)
    assert not assumes(ds, "ring")


def test_a_number_that_falls_on_an_episode_end_is_no_pointer():
    ds = inspector.load(WALKED | {"batch_size": 5})
    assert_holds(ds, WALKS)
    assert not assumes(ds, "`write_position`")


def test_unwritten_rows_of_discrete_states():
    allocated = {name: np.r_[array, np.zeros_like(array)] for name, array in WALKED.items()}
    assert_holds(inspector.load(allocated | {"n": N}), WALKS)
    assert_holds(inspector.load(allocated), WALKS)


def test_unwritten_rows_do_not_make_a_constant_reward_look_like_an_action():
    episodes = [e | {"rewards": np.ones(len(e["rewards"]))} for e in rollouts((30, 20, 25), discrete=True)]
    arrays = with_done(flat(episodes))
    rows = np.column_stack([arrays[k] for k in ("observations", "actions", "rewards", "next_observations", "done")])
    assert_holds(inspector.load({"memory": np.r_[rows, 0 * rows], "memory_counter": len(rows)}), episodes)


@pytest.mark.parametrize("index", [True, False])
def test_a_second_header_line_of_zeros_is_no_step(index, tmp_path):
    table = pd.concat({name: pd.DataFrame(array) for name, array in WALKED.items()}, axis=1)
    table.to_csv(tmp_path / "log.csv", index=index)
    ds = inspector.load(tmp_path / "log.csv")
    assert_holds(ds, WALKS)
    assert assumes(ds, "second level", "`header_row`")


def test_a_first_step_of_zeros_is_kept(tmp_path):
    (tmp_path / "log.csv").write_text("state,action,reward,done\n0,0,0,0\n1,1,0.5,0\n2,0,1,1\n")
    assert inspector.load(tmp_path / "log.csv").n_steps == 3


JITTER = np.random.default_rng(1).uniform(0, 0.002, N)


@pytest.mark.parametrize(
    "columns",
    [
        {"episode": IDS, "time": STEPS * 0.02},
        {"episode": IDS, "t": STEPS * 0.02},
        {"timestamp": 1.7e9 + np.arange(N) * 0.02 + JITTER},
    ],
)
def test_shuffled_rows_are_sorted_by_a_steady_clock(columns):
    source = taken(ARRAYS | columns, SHUFFLED)
    ds = inspector.load(source)
    assert_holds(ds, EPISODES)
    assert assumes(ds, "sorted by", "`row_order`")
    assert not assumes(inspector.load(source, fields={"step": None}), "sorted by")


def test_durations_are_no_clock():
    assert_holds(inspector.load(ARRAYS | {"time": JITTER}), EPISODES)


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_pickle", None])
def test_shuffled_rows_are_sorted_by_the_index_of_pandas(save, tmp_path):
    source = frame(ARRAYS).iloc[SHUFFLED]
    if save:
        getattr(source, save)(source := tmp_path / "log")
    ds = inspector.load(source)
    assert_holds(ds, EPISODES)
    assert assumes(ds, "sorted by index")


def test_a_time_that_is_in_order_overrules_a_shuffled_index():
    assert_holds(inspector.load(frame(ARRAYS | {"time": np.arange(N) / 10}).set_index(SHUFFLED)), EPISODES)


def test_an_id_that_never_changes_gives_way_to_end_flags():
    source = ARRAYS | {"episode": 0 * IDS}
    ds = inspector.load(source)
    assert_holds(ds, EPISODES)
    assert assumes(ds, "never changes", "`fields`")
    assert inspector.load(source, fields={"episode": "episode"}).lengths.tolist() == [N]


def test_the_finest_id_in_unbroken_runs_marks_episodes():
    others = {"site_id": IDS // 2, "row_id": np.arange(N), "room_id": np.arange(N) // 2 % 2, "epsilon": IDS / 9}
    source = UNMARKED | others | {"patient_id": 100 - IDS}
    ds = inspector.load(source)
    assert_holds(ds, EPISODES, "unknown")
    assert assumes(ds, "patient_id", "`fields`")
    assert inspector.load(source, fields={"episode": None}).lengths.tolist() == [N]


@pytest.mark.parametrize(
    ("words", "ends"),
    [(("terminated", "truncated"), ENDS), (("Success", "Timeout"), ENDS), (("win", "loss"), "unknown")],
)
def test_a_status_word_ends_episodes(words, ends):
    flags = flat(EPISODES)
    source = UNMARKED | {"status": np.select([flags["terminated"], flags["truncated"]], words, "running")}
    ds = inspector.load(source)
    assert_holds(ds, EPISODES, ends)
    assert assumes(ds, "end where status", "`fields`")
    assert_holds(inspector.load(source, fields=ds.metadata.fields), EPISODES, ends)


def test_other_words_end_nothing():
    assert inspector.load(UNMARKED | {"phase": np.where(ARRAYS["done"], "exploit", "explore")}).n_episodes == 1


@pytest.mark.parametrize("blank", ["\n", ",,,,,,,\n"])
def test_blank_lines_mean_nothing_even_where_no_end_is_marked(blank, tmp_path):
    header, *lines = frame(UNMARKED).to_csv(index=False).splitlines(keepends=True)
    path = tmp_path / "log.csv"
    path.write_text(header + "".join(line + blank * int(end) for line, end in zip(lines, ARRAYS["done"], strict=True)))
    assert inspector.load(path).lengths.tolist() == [N]


@pytest.mark.parametrize("count", [10, 20])
def test_paths_of_one_step_are_episodes(count):
    paths = [([e["observations"][0]], [e["actions"][0]]) for e in rollouts([1] * count)]
    assert inspector.load(paths).lengths.tolist() == [1] * count


def test_a_few_episodes_of_discrete_states_as_tuples():
    walks, keys = WALKS * 2, ("observations", "actions", "rewards")
    assert_holds(inspector.load([tuple(walk[key] for key in keys) for walk in walks]), walks)
    assert_holds(inspector.load(tuple([walk[key] for walk in walks] for key in keys)), walks)


@pytest.mark.parametrize(
    "arrays",
    [
        list(ARRAYS.values()),
        [episode[key] for episode in EPISODES for key in ("observations", "actions", "rewards")],
        [part for step in tuples(EPISODES) for part in step],
        EPISODES,
    ],
    ids=["fields", "episodes", "steps", "dicts"],
)
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_arrays_saved_in_a_row_to_one_npy_file(arrays, packed, tmp_path):
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array)
    (tmp_path / "run.npy").write_bytes(packed(stream.getvalue()))
    ds = inspector.load(tmp_path / "run.npy")
    assert_holds(ds, EPISODES)
    assert_holds(pickle.loads(pickle.dumps(ds)), EPISODES)


@pytest.mark.parametrize("middle", [(), (1,)])
def test_matlab_arrays_with_time_as_their_last_axis(middle, tmp_path):
    n = len(ARRAYS["rewards"])
    lying = {name: np.reshape(array, (n, -1)).T.reshape(-1, *middle, n) for name, array in ARRAYS.items()}
    pytest.importorskip("scipy.io").savemat(tmp_path / "run.mat", lying)
    ds = inspector.load(tmp_path / "run.mat")
    assert_holds(ds, EPISODES)
    assert assumes(ds, "the columns are taken as the steps")


@pytest.mark.parametrize("lengths", [LENGTHS, (20, 20)])
@pytest.mark.parametrize("edge", [(1, 0), (0, 1)])
def test_a_filler_reward_for_the_spare_observation(lengths, edge):
    episodes = rollouts(lengths)
    ds = inspector.load([e | {key: np.pad(e[key], edge) for key in ("rewards", "terminated")} for e in episodes])
    assert_holds(ds, episodes, ["truncated" if n == 8 else "terminated" for n in lengths])
    assert assumes(ds, "rewards has a row for each observation")


def test_a_surplus_reward_that_is_no_filler_is_refused():
    refusal([e | {"rewards": np.r_[1, e["rewards"]]} for e in EPISODES], "differ in length")


def test_the_only_vector_that_remains_is_the_observation():
    rest = {"u": ARRAYS["actions"], "r": ARRAYS["rewards"], "done": ARRAYS["done"]}
    ds = inspector.load(frame(rest | {"x": ARRAYS["observations"]}))
    assert_holds(ds, EPISODES, finals=False)
    assert assumes(ds, "x_0", "`fields`")
    refusal(rest | {"q_values": ARRAYS["observations"]}, "observation")
    refusal(rest | {"epsilon": JITTER}, "observation")


def test_an_id_and_a_counter_in_tuples():
    ds = inspector.load([(e, t, *step) for e, t, step in zip(IDS, STEPS, tuples(EPISODES), strict=True)])
    assert_holds(ds, EPISODES)
    assert (ds.metadata.fields["episode"], ds.metadata.fields["step"]) == (("0",), ("1",))


def test_a_last_tuple_with_only_the_final_observation():
    assert_holds(
        inspector.load([[*tuples([e], "sar"), (e["observations"][-1], None, None)] for e in EPISODES]), EPISODES
    )


@pytest.mark.parametrize("flags", [("terminated", "truncated"), ("truncated", "terminated")])
def test_ends_at_many_lengths_show_which_flag_is_the_time_limit(flags):
    episodes = rollouts((4, 5, 8, 3, 6), discrete=True)
    arrays = flat(episodes)
    steps = list(zip(*(arrays[k] for k in (*UNMARKED, *flags)), strict=True))
    assert_holds(inspector.load(steps), episodes, ["terminated"] * 2 + ["truncated"] + ["terminated"] * 2)


def test_one_drifting_dimension_shows_the_step_axis():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(10, 100, 3))
    states[..., 0] = states[..., 0].cumsum(axis=1) / 100
    assert inspector.load({"states": states, "actions": rng.normal(size=(10, 100, 1))}).lengths.tolist() == [100] * 10


def test_copies_of_the_last_row_are_a_question():
    def padded(key):
        return np.stack([np.pad(flat([e])[key], [(0, 8 - len(e["rewards"])), (0, 0)], "edge") for e in rollouts()])

    arrays = {key: padded(key) for key in ("observations", "actions")}
    choices = answers(refusal(arrays, "8 rows .* only repeat", axes="episode,step"))
    assert [inspector.load(arrays, **options).lengths.tolist() for options in choices] == [list(LENGTHS), [8] * 4]


def test_a_matlab_cell_array_that_was_allocated_whole(tmp_path):
    memory = np.empty((N + 9, 5), object)
    memory.fill(np.zeros((0, 0)))
    for row, step in enumerate(tuples(EPISODES)):
        memory[row] = np.fromiter(step, object)
    scipy.io.savemat(tmp_path / "memory.mat", {"memory": memory})
    assert_holds(inspector.load(tmp_path / "memory.mat"), EPISODES)


@pytest.mark.parametrize("marks", [["episode"], ["t"], ["episode", "t"]])
def test_a_ring_without_a_pointer_is_found_by_its_ids_or_its_counter(marks):
    episodes = rollouts((9, 7, 12, 6, 10))
    arrays = without(flat(episodes), "next_observations") | {name: counters(episodes)[name] for name in marks}
    ds = inspector.load(taken(arrays, np.roll(np.arange(3, 41), 17)))
    assert (ds.lengths.tolist(), ds.complete.tolist()) == ([6, 7, 12, 6, 7], [False, True, True, True, False])
