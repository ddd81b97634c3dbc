"""What holds for any home-made file: invariance, conservation and undo. Each seed draws real episodes."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import inspector
from inspector.cli import main
from tests.loader.helpers import answers, records, refusal, taken

ROLLOUTS = sorted((Path(__file__).parents[1] / "data" / "rollouts").glob("*.npz"))
SEEDS = range(12)


def drawn(seed, n_episodes=12):
    """Real episodes, cut to random lengths. Gives flat arrays and the lengths."""
    rng, file = np.random.default_rng(seed), np.load(ROLLOUTS[seed % len(ROLLOUTS)])
    stops = np.flatnonzero(file["terminals"] | file["timeouts"]) + 1
    chosen = rng.integers(len(stops), size=n_episodes)
    starts = np.append(0, stops)[chosen]
    lengths = np.minimum(stops[chosen] - starts, rng.integers(5, 30, n_episodes))
    rows = np.concatenate([np.arange(start, start + n) for start, n in zip(starts, lengths, strict=True)])
    names = {"obs": "observations", "action": "actions", "reward": "rewards", "next_obs": "next_observations"}
    arrays = {name: file[key][rows] for name, key in names.items()}
    return arrays | {"done": np.isin(np.arange(1, len(rows) + 1), np.cumsum(lengths))}, lengths


def innocent(rng, n):
    """Columns whose names suggest a role that they do not have."""
    steps = np.arange(n)
    columns = {
        "eps": 0.99**steps,
        "d": rng.random(n),
        "run": np.full(n, 3),
        "rollout": steps // 32,
        "valid": rng.random(n) < 0.8,
        "seed": rng.integers(1000, size=n),
        "time": rng.random(n),
        "index": rng.permutation(n),
        "global_step": 1000 + steps,
    }
    return {name: columns[name] for name in rng.choice(list(columns), 3, replace=False)}


def episodes_of(arrays, lengths):
    return [taken(arrays, slice(stop - n, stop)) for stop, n in zip(np.cumsum(lengths), lengths, strict=True)]


def as_npz(arrays, lengths, folder):
    np.savez(folder / "steps.npz", **arrays, count=7, size=8, idx=3)
    return folder / "steps.npz"


def as_groups(arrays, lengths, folder):
    with h5py.File(folder / "episodes.h5", "w") as file:
        for number, episode in enumerate(episodes_of(arrays, lengths)):
            file.create_group(f"episode_{number}").update(episode)
    return folder / "episodes.h5"


def as_pickle(arrays, lengths, folder):
    (folder / "episodes.pkl").write_bytes(pickle.dumps(episodes_of(arrays, lengths)))
    return folder / "episodes.pkl"


def as_json_lines(arrays, lengths, folder):
    lines = (json.dumps(record) for record in records({name: array.tolist() for name, array in arrays.items()}))
    (folder / "log.jsonl").write_text("\n".join(lines))
    return folder / "log.jsonl"


def as_csv(arrays, lengths, folder):
    pd.DataFrame({name: array.tolist() for name, array in arrays.items()}).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def as_shards(arrays, lengths, folder):
    for number, rows in enumerate(np.array_split(np.arange(lengths.sum()), 4)):
        np.savez(folder / f"part-{number}.npz", **taken(arrays, rows))
    return folder


def as_list_of_shards(arrays, lengths, folder):
    return sorted(as_shards(arrays, lengths, folder).iterdir())


CONTAINERS = [as_npz, as_groups, as_pickle, as_json_lines, as_csv, as_shards, as_list_of_shards]


def written(seed, container, folder, n_episodes=12):
    arrays, lengths = drawn(seed, n_episodes)
    rng = np.random.default_rng([seed, CONTAINERS.index(container)])
    arrays |= innocent(rng, lengths.sum())
    return (
        container({str(name): arrays[name] for name in rng.permutation(list(arrays))}, lengths, folder),
        arrays,
        lengths,
    )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_steps_load_alike_in_any_container_order_and_company(seed, container, tmp_path):
    source, arrays, lengths = written(seed, container, tmp_path, 400 if seed % 5 == 4 else 12)
    ds = inspector.load(source)
    assert ds.lengths.tolist() == lengths.tolist()
    for column, name in ((ds.observations, "obs"), (ds.actions, "action"), (ds.rewards, "reward")):
        np.testing.assert_array_equal(column[:].ravel(), arrays[name].ravel())


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_jobs_change_no_figure(seed, tmp_path, capsys):
    source, summaries = written(seed, as_shards, tmp_path)[0], []
    for flags in ([], ["--jobs", "1"]):
        assert main(["summary", str(source), "--json", *flags]) == 0
        summaries.append(json.loads(capsys.readouterr().out))
    assert summaries[0] == summaries[1]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("seed", SEEDS[:4])
def test_every_field_is_a_role_an_extra_or_left_out(seed, container, tmp_path):
    source, arrays, _ = written(seed, container, tmp_path)
    ds = inspector.load(source)
    roles = {name for names in ds.metadata.fields.values() for name in names}
    assert {*arrays, *(("count", "size", "idx") if container is as_npz else ())} <= {*roles, *ds.extras, *ds.left_out}
    for name in arrays.keys() - roles:
        np.testing.assert_array_equal(ds.extras[name][:], arrays[name])


def test_a_key_that_few_episodes_have_and_an_episodes_attributes_are_kept(tmp_path):
    arrays, lengths = drawn(1, 40)
    with h5py.File(as_groups(arrays, lengths, tmp_path), "a") as file:
        file["episode_37/cost"] = np.full(lengths[37], 2.0)
        for number in range(40):
            file[f"episode_{number}"].attrs["task"] = f"task {number % 3}"
    ds = inspector.load(tmp_path / "episodes.h5")
    assert np.nansum(ds.extras["cost"][:]) == list(ds)[37].extras["cost"].sum() == 2 * lengths[37]
    assert ds.extras["task"][ds.offsets[:-1]].tolist() == [f"task {number % 3}" for number in range(40)]


def rearranged(seed):
    """The drawn steps as a wrapped ring, a ring with room, alternating environments and padded episodes."""
    arrays, lengths = drawn(seed)
    n, real = lengths.sum() // 2 * 2, np.arange(lengths.max()) < lengths[:, None]
    yield {name: np.roll(array, 7, axis=0) for name, array in arrays.items()} | {"ptr": 7}
    yield {name: np.concatenate([array, np.zeros_like(array)]) for name, array in arrays.items()}
    yield taken(arrays, np.arange(n).reshape(2, -1).T.ravel())
    padded = {name: np.zeros((*real.shape, *array.shape[1:]), array.dtype) for name, array in arrays.items()}
    for name, array in arrays.items():
        padded[name][real] = array
    yield padded | {"mask": real}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_assumptions_options_load_and_take_it_back(seed, tmp_path):
    for source in (*rearranged(seed), written(seed, as_shards, tmp_path)[0]):
        undoable = [note for note in inspector.load(source).assumptions if note.options]
        assert undoable
        for note in undoable:
            assert note.statement not in [one.statement for one in inspector.load(source, **note.options).assumptions]


def test_n_step_rows_are_a_question_and_no_environments():
    arrays, lengths = drawn(1)
    ahead = np.minimum(np.arange(lengths.sum()) + 2, np.repeat(np.cumsum(lengths) - 1, lengths))
    source = arrays | {name: arrays[name][ahead] for name in ("next_obs", "done")}
    summed, own = answers(refusal(source, "3-step transitions"))
    assert inspector.load(source, **summed).rewards is None
    np.testing.assert_array_equal(inspector.load(source, **own).rewards[:], arrays["reward"])
