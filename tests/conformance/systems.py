"""For each golden file, the calls to the public interface that give its outputs."""

from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import inspector

FEATURES = {"append-squares": lambda x: np.concatenate([x, x * x])}


def dataset(case):
    def cast(value, dtype):
        if isinstance(value, dict):
            return {key: cast(child, dtype[key]) for key, child in value.items()}
        return np.array(value, dtype)

    dtypes = case["input"]["dtypes"]
    return inspector.Dataset.from_episodes(
        {key: value if key == "end" else cast(value, dtypes[key]) for key, value in episode.items()}
        for episode in case["input"]["episodes"]
    )


def padded(ds, params, folder):
    batch = inspector.pad(ds, **params)
    if "vocab_size" not in params:
        return batch
    return {**batch, "decoded_observations": batch.decode()["observations"]}


def windows(ds, params, folder):
    at = params.pop("at", None)
    rows = inspector.windows(ds, **params)
    return {"n_windows": len(rows), **(rows.at(**at) if at else rows[:])}


def fitted(ds, params):
    """The parameters of each scaler, listed per leaf for tuple observations."""
    rows = inspector.windows(ds, **{key: value for key, value in params.items() if key != "at"})
    scalers = {name: getattr(rows, name) for name in params if name.endswith("_scaler")}
    return {
        name: [leaf.parameters for leaf in scaler.values()] if isinstance(scaler, dict) else scaler.parameters
        for name, scaler in scalers.items()
    }


def n_step(ds, params, folder):
    return inspector.transitions(ds, **params)[:]


def mushroom_stats(ds, params, folder):
    assert params.keys() <= {"gamma", "features", "first_episodes"}
    options = {"preset": "mushroom", "dtype": "float64"}
    if "features" in params:
        options["features"] = FEATURES[params["features"]]
    summary = inspector.summarize(ds, params["gamma"])
    keys = ("min_return", "max_return", "mean_return", "median_return", "n_complete_episodes")
    found = {
        "complete_lengths": ds.lengths[ds.ends != "open"],
        "returns": inspector.returns(ds, params["gamma"]),
        "metrics": {key: summary[key] for key in keys},
        "initial_states": np.stack([episode.observations[0] for episode in ds]),
        "parsed": inspector.transitions(ds, **options)[:],
    }
    if "first_episodes" in params:
        found["first_episodes"] = inspector.transitions(ds.select(slice(params["first_episodes"])), **options)[:]
    return found


def mushroom_dataset(ds, params, folder):
    def filled(episodes, buffer=None):
        if buffer is None:
            buffer = inspector.Buffer(capacity=params["capacity"], backend=params["backend"])
        for step in steps_of(episodes):
            buffer.append(**step)
        return buffer

    op, episodes, split = params["op"], list(ds), params.get("split")
    assert op in ("append", "clear", "view", "add", "mask"), f"unknown op {op}"
    buffer = masked(episodes, params) if op == "mask" else filled(episodes[:split])
    if op == "clear":
        buffer.clear()
        filled(episodes[split:], buffer)
    result = buffer.dataset()
    if op == "add":
        rest = filled(episodes[split:])
        result, buffer = result + rest.dataset(), buffer + rest
    rows = inspector.transitions(result, preset="mushroom")
    if op == "view":
        batch = rows[slice(*params["slice"]) if "slice" in params else params["indices"]]
        return {"n_steps": len(batch["reward"]), **batch}
    return {"n_steps": result.n_steps, "n_episodes": buffer.n_episodes, **rows[:]}


def steps_of(episodes):
    """Every end but a termination is a timeout to MushroomRL, unless it is open and nothing follows it."""
    episodes = list(episodes)
    for episode in episodes:
        timed_out = episode.end != "terminated" and not (episode.end == "open" and episode is episodes[-1])
        following = [*episode.observations[1:], episode.final_observation]
        for t in range(len(episode)):
            last = t == len(episode) - 1
            yield {
                "observation": episode.observations[t],
                "action": episode.actions[t],
                "reward": episode.rewards[t],
                "next_observation": following[t],
                "terminated": last and episode.end == "terminated",
                "truncated": last and timed_out,
                **{name: extra[t] for name, extra in episode.extras.items()},
            }


def masked(episodes, params):
    n_envs, owners = params["n_envs"], params["env_of_episode"]
    queues = [deque(steps_of(e for e in episodes if owners[e.number] == env)) for env in range(n_envs)]
    junk = {key: np.ones_like(value) for key, value in next(steps_of(episodes)).items()}
    buffer = inspector.Buffer(capacity=params["capacity"], backend=params["backend"], n_envs=n_envs)
    for mask in params["mask"]:
        steps = [queue.popleft() if live else junk for queue, live in zip(queues, mask, strict=True)]
        buffer.append(**{key: np.stack([step[key] for step in steps]) for key in junk}, mask=mask)
    return buffer


def reagent(ds, params, folder):
    inspector.export(ds, folder / "out.parquet", **params)
    table = pq.read_table(folder / "out.parquet")
    return {name: Cells(table[name]) for name in table.column_names}


class Cells:
    """A column of a table, with its type and values spelled as the golden files spell them."""

    def __init__(self, column):
        self.dtype = self.spell(column.type)
        self.values = column.to_pylist()
        if pa.types.is_map(column.type):
            self.values = [{str(key): value for key, value in cell} for cell in self.values]

    @classmethod
    def spell(cls, kind):
        if pa.types.is_map(kind):
            return f"map<{cls.spell(kind.key_type)},{cls.spell(kind.item_type)}>"
        if pa.types.is_list(kind):
            return f"list<{cls.spell(kind.value_type)}>"
        return "string" if pa.types.is_string(kind) else np.dtype(kind.to_pandas_dtype()).name


# By the name of the file.
SYSTEMS = {
    "d3rlpy_inference": windows,
    "d3rlpy_nstep": n_step,
    "d3rlpy_scalers": windows,
    "d3rlpy_training": windows,
    "dt_get_batch": windows,
    "mushroom_dataset": mushroom_dataset,
    "mushroom_stats": mushroom_stats,
    "reagent_*": reagent,
    "trax_*": padded,
    "sb3_recurrent": padded,
    "hf_packed": padded,
    **dict.fromkeys(["*_chunks", "*_sequences", "*_slices", "corl_windows", "dt_atari", "frame_stacks"], windows),
}
