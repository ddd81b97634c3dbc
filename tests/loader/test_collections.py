"""One record, group or file per episode, and several sources as one."""

import json
import pickle
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest

import inspector
from inspector.core.progress import reporting
from tests.loader.helpers import (
    ENDS,
    answers,
    assert_holds,
    assumes,
    counters,
    flat,
    records,
    refusal,
    rollouts,
    taken,
    tuples,
    with_done,
    without,
)

EPISODES = rollouts()
ARRAYS = flat(EPISODES)
BY_FIELD = {name: [episode[name] for episode in EPISODES] for name in EPISODES[0]}


def lone_flags(episode):
    return episode | {name: bool(episode[name][-1]) for name in ("terminated", "truncated")}


def step_records(episode):
    return records(without(flat([episode]), "terminated", "truncated"))


LAYOUTS = {
    "records": EPISODES,
    "records with one flag each": [lone_flags(episode) for episode in EPISODES],
    "records by number": {f"ep{at + 8}": episode for at, episode in reversed(list(enumerate(EPISODES)))},
    "lists of steps": [records(flat([episode])) for episode in EPISODES],
    "steps beside their flags": [
        {"steps": step_records(e), "terminated": e["terminated"][-1], "truncated": e["truncated"][-1]} for e in EPISODES
    ],
    "a list per field": BY_FIELD,
    "plain lists per field": {name: [array.tolist() for array in arrays] for name, arrays in BY_FIELD.items()},
    "numbered arrays": {f"{name}_{at}": a for name, arrays in BY_FIELD.items() for at, a in enumerate(arrays)},
    "a group per field": {name: {f"ep_{at}": a for at, a in enumerate(arrays)} for name, arrays in BY_FIELD.items()},
    "splits": {"train": flat(EPISODES[:2]), "val": flat(EPISODES[2:])},
    "runs of episodes": {"run_0": EPISODES[:2], "run_1": EPISODES[2:]},
    "data frames": [pd.DataFrame(records(flat([episode]))) for episode in EPISODES],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_of_episodes(name):
    assert_holds(inspector.load(LAYOUTS[name]), EPISODES, ENDS)


@pytest.mark.parametrize(
    "source",
    [
        [tuples([episode]) for episode in EPISODES],
        {at: tuples([episode]) for at, episode in enumerate(EPISODES)},
        [(episode["observations"], episode["actions"], episode["rewards"]) for episode in EPISODES],
    ],
    ids=["lists of tuples", "by number", "tuples of arrays"],
)
def test_unnamed_episodes(source):
    assert_holds(inspector.load(source, format="generic"), EPISODES, "unknown")


def test_a_last_record_with_only_the_observation():
    source = [
        [*records(without(flat([e]), "next_observations")), {"observations": e["observations"][-1]}] for e in EPISODES
    ]
    assert_holds(inspector.load(source), EPISODES, ENDS)


def test_only_some_episodes_have_a_final_observation():
    source = [EPISODES[0] | {"observations": EPISODES[0]["observations"][:-1]}, *EPISODES[1:]]
    assert inspector.load(source).has_final.tolist() == [False, True, True, True]


def test_a_faulty_episode_is_named():
    short = EPISODES[2] | {"actions": EPISODES[2]["actions"][:1]}
    refusal([*EPISODES[:2], short], "in episode 2, actions has 1 rows but rewards has 3")
    refusal([*EPISODES[:2], without(EPISODES[2], "rewards")], "rewards is missing in episode 2")


def test_an_episode_without_steps_is_no_episode():
    empty = {name: array[:1] if name == "observations" else [] for name, array in EPISODES[0].items()}
    assert_holds(inspector.load([*EPISODES[:2], empty, *EPISODES[2:]]), EPISODES, ENDS)


def test_a_success_flag_that_stays_set_does_not_split_its_episode():
    source = [without(e, "terminated", "truncated") | {"done": np.arange(len(e["actions"])) >= 1} for e in EPISODES]
    assert_holds(inspector.load(source), EPISODES, "unknown")


def save(folder, parts, pattern):
    for at, part in enumerate(parts):
        path = folder / pattern.format(at)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **part)
    return folder


def test_files_that_hold_several_episodes_each(tmp_path):
    (tmp_path / "README.md").write_text("Rollouts.")
    (tmp_path / "config.json").write_text(json.dumps({"observation": "box", "action": "box"}))
    assert_holds(inspector.load(save(tmp_path, [flat(EPISODES[:2]), flat(EPISODES[2:])], "run_{}.npz")), EPISODES, ENDS)


def test_a_folder_per_episode_with_a_file_per_field_in_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for at, episode in enumerate(EPISODES):
            for name, array in episode.items():
                with archive.open(f"data/traj{at + 9}/{name}.npy", "w") as member:
                    np.save(member, array)
    assert_holds(inspector.load(tmp_path / "data.zip"), EPISODES, ENDS)


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        ("part-{}.npz", {}),
        ("train-0000{}-of-00002.npz", {}),
        ("log{}.npz", counters(EPISODES)),
        ("log{}.npz", {"episode": counters(EPISODES)["episode"]}),
    ],
)
def test_an_episode_runs_on_across_shards(tmp_path, pattern, keys):
    save(tmp_path, [taken(ARRAYS | keys, rows) for rows in (slice(9), slice(9, None))], pattern)
    assert_holds(inspector.load(tmp_path), EPISODES, ENDS)


def test_the_same_id_in_every_file_joins_nothing(tmp_path):
    parts = [without(flat([e]), "terminated", "truncated") | counters([e]) for e in EPISODES]
    assert_holds(inspector.load(save(tmp_path, parts, "seed{}.npz")), EPISODES, "unknown")


def test_a_damaged_file_among_good_ones_stops_the_load(tmp_path):
    save(tmp_path, EPISODES, "ep{}.npz")
    (tmp_path / "ep2.npz").write_bytes(b"PK\3\4 cut off")
    with pytest.raises(inspector.InspectorError, match=r"ep2\.npz"):
        inspector.load(tmp_path)


def test_the_same_data_in_two_formats_is_not_loaded_twice(tmp_path):
    np.savez(tmp_path / "data.npz", **ARRAYS)
    (tmp_path / "data.pkl").write_bytes(pickle.dumps(ARRAYS))
    assert_holds(inspector.load(tmp_path, **answers(refusal(tmp_path, "`key`"))[1]), EPISODES)


def test_a_list_of_sources_keeps_each_origin(tmp_path):
    save(tmp_path, [without(episode, "terminated", "truncated") for episode in EPISODES], "{}.npz")
    ds = inspector.load(sorted(tmp_path.iterdir()))
    assert_holds(ds, EPISODES, "unknown")
    assert ds.origins[2] == (str(tmp_path / "2.npz"), 0, 0)
    assert ds.history == ()


def test_rings_in_a_folder_are_each_unrolled(tmp_path):
    parts = [
        taken(with_done(flat(part)), np.roll(np.arange(len(flat(part)["rewards"])), 2)) | {"ptr": 2}
        for part in (EPISODES[:2], EPISODES[2:])
    ]
    ds = inspector.load(save(tmp_path, parts, "buffer{}.npz"))
    assert_holds(ds, EPISODES)
    assert assumes(ds, "ptr = 2")


MANY = rollouts([2, 3, 4] * 70)


@pytest.fixture
def many(tmp_path):
    with h5py.File(tmp_path / "many.h5", "w") as file:
        for at, episode in enumerate(MANY):
            for name, array in episode.items():
                file[f"traj_{at}/{name}"] = array
    return tmp_path / "many.h5"


def test_many_groups_load_with_progress_and_survive_pickling(many):
    reports = []
    with reporting(lambda *report: reports.append(report)):
        ds = inspector.load(many)
    assert ("Indexing episodes", 210, 210) in reports
    assert_holds(pickle.loads(pickle.dumps(ds)), MANY, "terminated")


def test_among_many_groups_an_array_is_opened_and_checked_when_it_is_read(many):
    with h5py.File(many, "a") as file:
        del file["traj_101/actions"]
        file["traj_101/actions"] = np.zeros((9, 2), np.float32)
    ds = inspector.load(many)
    np.testing.assert_array_equal(ds.episode(100).actions, MANY[100]["actions"])
    with pytest.raises(inspector.InspectorError, match="actions of traj_101"):
        ds.actions[:]


def test_a_csv_per_field(tmp_path):
    for name, array in ARRAYS.items():
        np.savetxt(tmp_path / f"{name}.csv", array, delimiter=",")
    assert_holds(inspector.load(tmp_path), EPISODES, ENDS)
