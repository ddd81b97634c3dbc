"""The steps in each kind of file, written without our own exports. Each writer takes a path with no suffix."""

import json
import pickle
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import inspector
from benchmarks.data import Arrays, Steps
from inspector.core.indices import Array
from tests.formats import tfrecords

FRAME_SHAPE = (84, 84, 3)
_CARTPOLE_SIZE = 4
_ROW_GROUP = 2**16
_FRAMES_AT_ONCE = 1000


def opened(steps: Steps, folder: Path) -> dict[str, inspector.Dataset]:
    """Give the same steps in memory, and loaded from each common kind of file."""
    datasets = {"memory": steps.dataset()}
    for name, write in (("HDF5", d4rl), ("npz", npz), ("Parquet", parquet)):
        path = folder / f"steps-{name}"
        datasets[name] = inspector.load(path if path.exists() else write(steps, path))
    return datasets


def d4rl(steps: Steps, path: Path) -> Path:
    return _hdf5(steps.columns(), path)


def d3rlpy_1(steps: Steps, path: Path) -> Path:
    columns = steps.columns()
    ends = columns.pop("timeouts") | columns["terminals"]
    flags = {"terminals": columns["terminals"].astype(np.float32), "episode_terminals": ends.astype(np.float32)}
    return _hdf5(columns | flags, path)


def d3rlpy_2(steps: Steps, path: Path) -> Path:
    with h5py.File(path, "w") as file:
        file["columns"] = ["observations", "actions", "rewards", "terminated"]
        file["num_episodes"], file["version"] = len(steps.lengths), "2.1"
        for number, rows in enumerate(steps.slices()):
            file[f"observations_{number}"], file[f"actions_{number}"] = steps.observations[rows], steps.actions[rows]
            file[f"rewards_{number}"] = steps.rewards[rows, None]
            file[f"terminated_{number}"] = steps.terminated[number]
    return path


def minari(steps: Steps, path: Path) -> Path:
    (path / "data").mkdir(parents=True)
    columns = steps.columns()
    columns["terminations"], columns["truncations"] = columns.pop("terminals"), columns.pop("timeouts")
    with h5py.File(path / "data/main_data.hdf5", "w", track_order=True) as file:
        for number, rows in enumerate(steps.slices()):
            group = file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=rows.stop - rows.start)
            group.create_group("infos")
            episode = {name: column[rows] for name, column in columns.items()}
            episode["observations"] = np.concatenate([episode["observations"], -episode["observations"][-1:]])
            for name, values in episode.items():  # Minari's arrays can grow, so they are chunked
                group.create_dataset(name, data=values, chunks=True, maxshape=(None, *values.shape[1:]))
    metadata = {
        "dataset_id": "random-v0",
        "total_episodes": len(steps.lengths),
        "total_steps": steps.n_steps,
        "data_format": "hdf5",
        "observation_space": _box(steps.observations),
        "action_space": _box(steps.actions),
        "minari_version": "0.5.4",
    }
    (path / "data/metadata.json").write_text(json.dumps(metadata))
    return path


def npy(steps: Steps, path: Path) -> Path:
    path.mkdir()
    for name, column in steps.columns().items():
        np.save(path / name, column)
    return path


def npz(steps: Steps, path: Path) -> Path:
    with path.open("wb") as stream:
        np.savez(stream, **steps.columns())
    return path


def npz_episodes(steps: Steps, path: Path) -> Path:
    path.mkdir()
    columns = steps.columns()
    for number, rows in enumerate(steps.slices()):
        np.savez(path / f"episode_{number}", **{name: column[rows] for name, column in columns.items()})
    return path


def parquet(steps: Steps, path: Path) -> Path:
    return _parquet(steps.columns(), path)


def lerobot(steps: Steps, path: Path) -> Path:
    episodes = np.repeat(np.arange(len(steps.lengths)), steps.lengths)
    frames, fps = np.arange(steps.n_steps) - steps.offsets[episodes], 10
    columns = {"observation.state": steps.observations, "action": steps.actions, "next.reward": steps.rewards}
    columns |= {"episode_index": episodes, "frame_index": frames, "timestamp": (frames / fps).astype(np.float32)}
    for folder in ("meta", "data/chunk-000"):
        (path / folder).mkdir(parents=True)
    _parquet(columns, path / "data/chunk-000/file-000.parquet")
    template = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    (path / "meta/info.json").write_text(json.dumps({"codebase_version": "v3.0", "fps": fps, "data_path": template}))
    return path


def rlds(steps: Steps, path: Path) -> Path:
    def episodes() -> Iterator[Arrays]:
        for rows in steps.slices():
            yield {
                "observation": np.concatenate([steps.observations[rows], -steps.observations[rows][-1:]]),
                "action": np.pad(steps.actions[rows], [(0, 1), (0, 0)]),
                "reward": np.pad(steps.rewards[rows], (0, 1)),
            }

    path.mkdir()
    shapes = {"observation": steps.observations.shape[1:], "action": steps.actions.shape[1:], "reward": ()}
    tfrecords.write_rlds(path, list(episodes()), {k: tfrecords.tensor("float32", *v) for k, v in shapes.items()})
    return path


def csv(steps: Steps, path: Path) -> Path:
    pyarrow.csv.write_csv(pa.table(scalar_columns(steps)), path)
    return path


def pickled_arrays(steps: Steps, path: Path) -> Path:
    path.write_bytes(pickle.dumps(steps.columns()))
    return path


def pickled_steps(steps: Steps, path: Path) -> Path:
    """Pickle a list of (observation, action, reward, next observation, done), as a home-made CartPole buffer does."""
    observations, columns = steps.observations[:, :_CARTPOLE_SIZE].copy(), steps.columns()
    dones = columns["terminals"] | columns["timeouts"]
    following = np.where(dones[:, None], -observations, np.roll(observations, -1, axis=0))
    actions = (steps.actions[:, 0] > 0).astype(int).tolist()
    rows = zip(observations, actions, steps.rewards.tolist(), following, dones.tolist(), strict=True)
    path.write_bytes(pickle.dumps(list(rows)))
    return path


def images(steps: Steps, path: Path) -> Path:
    """D4RL's layout with a frame of noise for each observation."""
    columns, rng = steps.columns(), np.random.default_rng(0)
    del columns["observations"]
    with h5py.File(_hdf5(columns, path), "a") as file:
        frames = file.create_dataset("observations", (steps.n_steps, *FRAME_SHAPE), np.uint8)
        for start in range(0, steps.n_steps, _FRAMES_AT_ONCE):
            count = min(_FRAMES_AT_ONCE, steps.n_steps - start)
            frames[start : start + count] = rng.integers(256, size=(count, *FRAME_SHAPE), dtype=np.uint8)
    return path


def scalar_columns(steps: Steps) -> Arrays:
    """A column for each number of a step."""
    vectors = {"observation": steps.observations, "action": steps.actions}
    columns = {f"{name}_{i}": values for name, array in vectors.items() for i, values in enumerate(array.T)}
    flags = {"terminated": steps.flags(steps.terminated), "truncated": steps.flags(~steps.terminated)}
    return columns | {"reward": steps.rewards} | flags


def _hdf5(columns: Arrays, path: Path) -> Path:
    with h5py.File(path, "w") as file:
        file.update(columns)
    return path


def _parquet(columns: Arrays, path: Path) -> Path:
    arrays = {
        name: pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1]) if column.ndim > 1 else column
        for name, column in columns.items()
    }
    pyarrow.parquet.write_table(pa.table(arrays), path, row_group_size=_ROW_GROUP, use_dictionary=False)
    return path


def _box(rows: Array) -> str:
    size = rows.shape[1]
    return json.dumps({"type": "Box", "dtype": "float32", "shape": [size], "low": [-9] * size, "high": [9] * size})
