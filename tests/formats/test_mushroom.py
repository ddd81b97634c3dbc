"""Replay memories, the list backend and parallel environments, in the layouts that MushroomRL saves."""

import io
import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

import inspector

NAMES = ("_states", "_actions", "_rewards", "_next_states", "_absorbing", "_last")


def step(t):
    """Episodes of three steps, of which the odd ones terminate. The reward is the step's number."""
    state, is_last = t + t // 3, t % 3 == 2
    return np.array([state, 0.0]), np.array([t % 2]), float(t), np.array([state + 1, 0.0]), t % 6 == 5, is_last


def dataset(steps, horizon=3, **data):
    arrays = {name: np.array(cells) for name, cells in zip(NAMES, zip(*steps, strict=True), strict=True)}
    return SimpleNamespace(
        _data=SimpleNamespace(**arrays | {"_len": len(steps)} | data),
        _info=SimpleNamespace(data={}, _storage=[]),
        _dataset_info=SimpleNamespace(horizon=horizon),
    )


def memory(kind, n_steps, capacity=8):
    slots = [None] * capacity
    for t in range(n_steps):
        slots[t % capacity] = step(t)
    pointer = {"_idx": n_steps % capacity, "_full": n_steps >= capacity, "_max_size": capacity}
    if kind == "1":
        lists = {name: [slot and slot[position] for slot in slots] for position, name in enumerate(NAMES)}
        return SimpleNamespace(**pointer, **lists)
    if kind == "1-prioritized":
        return SimpleNamespace(_tree={"_tree": np.ones(2 * capacity - 1), "_data": slots, **pointer})
    held = dataset([slot or step(99) for slot in slots], _len=min(n_steps, capacity))
    parts = {"_mdp_info": SimpleNamespace(horizon=3), **pointer}
    if kind == "2":
        return SimpleNamespace(_dataset=held, **parts)
    return SimpleNamespace(_tree=SimpleNamespace(_tree=np.ones(2 * capacity - 1), dataset=held, **parts))


def members(holder, folder=""):
    plain = {}
    for name, value in vars(holder).items():
        if isinstance(value, SimpleNamespace):
            yield from members(value, f"{folder}{name}.mushroom/")
        elif isinstance(value, np.ndarray):
            np.save(saved := io.BytesIO(), value)
            yield f"{folder}{name}.numpy", saved.getvalue()
        elif isinstance(value, list | dict) and name not in ("data", "_storage"):
            yield f"{folder}{name}.pickle", pickle.dumps(value)
        else:
            plain[name] = value
    yield f"{folder}config", pickle.dumps({"primitive_dictionary": plain})


def archive(holder, tmp_path):
    with zipfile.ZipFile(tmp_path / "saved.msh", "w") as file:
        for name, content in members(holder):
            file.writestr(name, content)
    return tmp_path / "saved.msh"


def rewards(ds):
    return [episode.rewards.tolist() for episode in ds]


@pytest.mark.parametrize("kind", ["1", "1-prioritized", "2", "2-prioritized"])
@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(
    ("n_steps", "expected", "ends", "complete"),
    [
        (7, [[0, 1, 2], [3, 4, 5], [6]], ["truncated", "terminated", "open"], [True, True, False]),
        (15, [[7, 8], [9, 10, 11], [12, 13, 14]], ["truncated", "terminated", "truncated"], [False, True, True]),
    ],
)
def test_an_agent_s_replay_memory_is_read_from_its_oldest_step(
    tmp_path, kind, archived, n_steps, expected, ends, complete
):
    agent = SimpleNamespace(_replay_memory=memory(kind, n_steps))
    ds = inspector.load(archive(agent, tmp_path) if archived else agent)
    assert (rewards(ds), list(ds.ends), ds.complete.tolist()) == (expected, ends, complete)
    assert ds.metadata.format == "mushroom"


def test_a_memory_saved_without_its_steps_says_how_to_keep_them(tmp_path):
    methods = dict.fromkeys(("_idx", "_full", "_max_size", *NAMES), "primitive!")
    with zipfile.ZipFile(tmp_path / "saved.msh", "w") as file:
        file.writestr("config", pickle.dumps({"save_attributes": methods, "primitive_dictionary": {"_max_size": 8}}))
    with pytest.raises(inspector.InspectorError, match="full_save=True"):
        inspector.load(tmp_path / "saved.msh")


def test_the_list_backend_is_read(tmp_path):
    held = dataset([step(0)])
    held._data = SimpleNamespace(_dataset=[step(t) for t in range(4)])
    assert rewards(inspector.load(archive(held, tmp_path))) == [[0, 1, 2], [3]]


def test_a_recording_that_stops_before_the_horizon_is_open(tmp_path):
    steps = [step(0), (*step(1)[:5], True), *map(step, range(3, 9)), (*step(9)[:5], True)]
    path = archive(dataset(steps), tmp_path)
    ds = inspector.load(path)
    assert list(ds.ends) == ["open", "terminated", "truncated", "open"]
    assert inspector.returns(ds)[ds.complete].tolist() == [12, 21]
    assert any(note.options == {"fields": {"done": "last"}} for note in ds.assumptions)
    assert inspector.load(path, fields={"done": "last"}).complete.all()


def test_parallel_environments_keep_infos_that_hold_an_array_a_step(tmp_path):
    steps = [tuple(map(np.array, zip(step(t), step(t + 3), strict=True))) for t in range(3)]
    held = dataset(steps, _mask=np.ones((3, 2), bool))
    held._info._storage = [{"cost": 2 * parts[2]} for parts in steps]
    ds = inspector.load(archive(held, tmp_path))
    assert ds.extras["infos"]["cost"][:].tolist() == [0, 2, 4, 6, 8, 10]
