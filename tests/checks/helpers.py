"""Healthy rollouts as arrays, ways to damage them, and the same rollouts with dict and image observations."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import inspector
from inspector.core.column import ArrayColumn

DATA = Path(__file__).parents[1] / "data"
OBS, ACT, REW, NEXT, TERM, TRUNC = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"


def recorded(name):
    """A file of tests/data/rollouts or tests/data/healthy."""
    renamed = {"terminals": TERM, "timeouts": TRUNC}
    (path,) = [path for folder in ("rollouts", "healthy") if (path := DATA / folder / f"{name}.npz").exists()]
    with np.load(path) as file:
        return {renamed.get(key, key): file[key] for key in file}


def roll_out(reset, step, policy, n_episodes, limit, seed=0):
    """`step(state, action, rng)` gives (state, reward, terminated)."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n_episodes):
        state = reset(rng)
        for t in range(1, limit + 1):
            action = policy(state, rng)
            after, reward, terminated = step(state, action, rng)
            rows.append((state, action, reward, after, terminated, t == limit and not terminated))
            state = after
            if terminated:
                break
    return dict(zip((OBS, ACT, REW, NEXT, TERM, TRUNC), map(np.array, zip(*rows, strict=True)), strict=True))


@cache
def _puck():
    def step(state, action, _):
        velocity = 0.6 * state[2:] + 0.02 * action + 0.008
        after = np.r_[state[:2] + velocity, velocity]
        return after, 1 - action @ action, after[:2].max() > 0.88

    return roll_out(
        lambda rng: np.r_[rng.uniform(0.1, 0.2, 2), 0, 0], step, lambda _, rng: rng.uniform(-1, 1, 2), 40, 36
    )


def puck():
    """A puck drifts from one corner of a table to the other. Some episodes terminate, and some time out."""
    return dict(_puck())


def grid_step(state, action, _):
    after = np.clip(state + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 4)
    return after, float((after == 4).all()), (after == 4).all()


def as_dict(states):
    return {"position": states[:, :2], "motion": {"velocity": states[:, 2:]}, "task": np.full(len(states), "slide")}


def as_image(states):
    x, y = (np.exp(-(((np.linspace(0, 1, 16) - states[:, [i]]) / 0.2) ** 2)) for i in (0, 1))
    return np.nan_to_num(255 * x[:, :, None, None] * y[:, None, :, None] * [1, 0.7, 0.4]).astype(np.uint8)


VIEWS = {"vector": np.asarray, "dict": as_dict, "image": as_image}


def dataset(data, view="vector", without=(), **metadata):
    arrays = {key: VIEWS[view](value) if key in (OBS, NEXT) else value for key, value in data.items()}
    counter = arrays.pop("step", None)
    ds = inspector.Dataset.from_arrays(**{key: value for key, value in arrays.items() if key not in without})
    stored = ds.stored if counter is None else replace(ds.stored, step=ArrayColumn(counter))
    return replace(ds, stored=stored, metadata=replace(ds.metadata, **metadata))


def last_rows(data):
    return np.flatnonzero(data[TERM] | data[TRUNC])


def first_rows(data):
    return np.r_[0, last_rows(data)[:-1] + 1]


def seen_through(data, sensor):
    """`sensor` turns the T + 1 observations of an episode into those that are recorded."""
    spans = zip(first_rows(data), last_rows(data) + 1, strict=True)
    seen = [sensor(np.concatenate([data[OBS][a:b], data[NEXT][b - 1 : b]])) for a, b in spans]
    return data | {OBS: np.concatenate([x[:-1] for x in seen]), NEXT: np.concatenate([x[1:] for x in seen])}


def counted(data):
    return data | {"step": dataset(data).places(np.arange(len(data[ACT])))[:, 1]}


def rows_of(data, rows):
    return {key: value[rows] for key, value in data.items()}


def without_rows(data, rows):
    return {key: np.delete(value, rows, axis=0) for key, value in data.items()}


def changed(data, rows, **values):
    out = {key: value.copy() for key, value in data.items()}
    for key, value in values.items():
        out[key][rows] = value
    return out


def through_text(data):
    """Floats as a CSV file gives them back: the float64 of their shortest decimals."""
    return {key: value.astype(str).astype(float) if value.dtype.kind == "f" else value for key, value in data.items()}


def alarms(ds):
    return [finding.id for finding in inspector.check(ds).findings if finding.severity != "info"]


def finding(ds, name):
    return next((found for found in inspector.check(ds).findings if found.id == name), None)


def flagged_rows(ds, found):
    return (ds.offsets[found.places[:, 0]] + found.places[:, 1]).tolist()


class CountedColumn(ArrayColumn):
    rows_read = 0

    def read(self, start, stop):
        self.rows_read += stop - start
        return super().read(start, stop)

    def take(self, rows):
        self.rows_read += len(rows)
        return super().take(rows)
