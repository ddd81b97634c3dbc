"""Returns, padding, windows and transitions of loaded files. The peers and the floor have the steps in memory."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import inspector
from benchmarks import files, floor
from benchmarks.data import Arrays, Steps
from benchmarks.race import Entrant, Peer, Race
from inspector.analysis.returns import returns_to_go

GAMMA, BATCH, N_STEPS = 0.99, 256, 3
# (against d3rlpy, against TorchRL). TorchRL does not pad, so at 1,024 its batch is another thing.
_WINDOW_TARGETS = {
    (20, "long"): (12, 2.5),
    (20, "short"): (12, 5),
    (1024, "long"): (3, None),
    (1024, "short"): (4, None),
}
_WINDOW_FIELDS = ("observations", "actions", "rewards", "returns_to_go", "terminals", "timesteps", "masks")
_TRANSITION_FIELDS = (
    "observations",
    "actions",
    "rewards",
    "next_observations",
    "next_actions",
    "terminals",
    "intervals",
)


def from_each(
    steps: Steps, folder: Path, prepare: Callable[[inspector.Dataset], Callable[[], Any]], arrays: Any = dict
) -> dict[str, Entrant]:
    """Make an entrant for each kind of source. `prepare(ds)` gives the task, and is not timed."""
    return {source: Entrant(prepare(ds), arrays) for source, ds in files.opened(steps, folder).items()}


def sampling(rows: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[[inspector.Dataset], Any]:
    return lambda ds: partial(rows(ds, *arguments, **options).sample, BATCH)


def returns(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    yield Race(
        "Discounted returns",
        from_each(steps, folder, lambda ds: partial(inspector.returns, ds, GAMMA), _sums),
        Entrant(partial(floor.returns, steps, GAMMA), _sums),
        [Peer("MushroomRL `compute_J`", "mushroom_rl", partial(_compute_j, steps), 15)],
    )
    yield Race(
        "Returns-to-go",
        from_each(steps, folder, lambda ds: partial(returns_to_go, ds, GAMMA), _sums),
        Entrant(partial(floor.returns_to_go, steps, GAMMA), _sums),
    )


def padding(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    chosen, part = steps.scattered(BATCH)
    yield Race(
        f"Pad {len(chosen)} episodes",
        from_each(steps, folder, lambda ds: partial(inspector.pad, ds.select(chosen)), _without_lengths),
        Entrant(partial(floor.pad, part)),
        [Peer("torch `pad_sequence`", "torch", partial(_pad_sequence, part), 1 if kind == "long" else 2)],
    )


def windows(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    for context in (20, 1024):
        plain, targets = floor.Windows(steps, context), _WINDOW_TARGETS[context, kind]
        peers = [Peer("d3rlpy", "d3rlpy", partial(_d3rlpy_windows, steps, context), targets[0])]
        if targets[1]:
            peers.append(Peer("TorchRL `SliceSampler`", "torchrl", partial(slices, steps, context), targets[1]))
        yield Race(
            f"{BATCH} windows of {context:,}",
            from_each(steps, folder, sampling(inspector.windows, context), _window_arrays),
            Entrant(partial(plain.sample, BATCH, np.random.default_rng(0))),
            peers,
            partial(_expected_windows, steps, plain),
        )


def transitions(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    plain = floor.Transitions(steps, N_STEPS, GAMMA)
    yield Race(
        f"{BATCH} three-step transitions",
        from_each(steps, folder, sampling(inspector.transitions, N_STEPS, GAMMA, preset="d3rlpy")),
        Entrant(partial(plain.sample, BATCH, np.random.default_rng(0))),
        [Peer("d3rlpy", "d3rlpy", partial(_d3rlpy_transitions, steps), 30)],
        lambda batch: plain.starting_at(steps.rows_of(batch["observations"])),
    )


def _without_lengths(batch: Any) -> Arrays:
    return {name: batch[name] for name in batch if name != "lengths"}


def _sums(values: Any) -> Arrays:
    return {"sums": np.asarray(values)}


def _window_arrays(batch: Any) -> Arrays:
    return {"mask" if name == "masks" else name: batch[name] for name in _WINDOW_FIELDS}


def _expected_windows(steps: Steps, plain: floor.Windows, batch: Arrays) -> Arrays:
    if "mask" in batch:
        return plain.ending_at(steps.rows_of(batch["observations"][:, -1]))
    rows = steps.rows_of(batch["observations"])  # slices end to end, with no padding
    return {name: field[rows] for name, field in plain.fields.items()}


def _compute_j(steps: Steps) -> Entrant:
    from mushroom_rl.utils.dataset import compute_J

    lasts = steps.flags(np.ones(len(steps.lengths), bool)).tolist()
    tuples = [
        (None, None, reward, None, False, last) for reward, last in zip(steps.rewards.tolist(), lasts, strict=True)
    ]
    return Entrant(partial(compute_J, tuples, GAMMA), _sums)


def _pad_sequence(steps: Steps) -> Entrant:
    import torch

    fields = {"observations": steps.observations, "actions": steps.actions, "rewards": steps.rewards}
    episodes = {name: [torch.from_numpy(field[rows]) for rows in steps.slices()] for name, field in fields.items()}

    def pad() -> dict[str, Any]:
        batch = {name: torch.nn.utils.rnn.pad_sequence(parts, batch_first=True) for name, parts in episodes.items()}
        lengths = torch.tensor([len(rewards) for rewards in episodes["rewards"]])
        return batch | {"mask": torch.arange(batch["rewards"].shape[1]) < lengths[:, None]}

    return Entrant(pad, lambda batch: {name: tensor.numpy() for name, tensor in batch.items()})


def slices(steps: Steps, context: int) -> Entrant:
    import torch
    from tensordict import TensorDict
    from torchrl.data import ReplayBuffer, SliceSampler, TensorStorage

    warnings.filterwarnings("ignore", "SliceSampler returned a short")  # it does not pad, and says so
    fields = {"observations": steps.observations, "actions": steps.actions, "rewards": steps.rewards[:, None]}
    episodes = np.repeat(np.arange(len(steps.lengths)), steps.lengths)
    tensors = {name: torch.from_numpy(field) for name, field in (fields | {"episode": episodes}).items()}
    sampler = SliceSampler(slice_len=context, traj_key="episode", strict_length=False, cache_values=True)
    buffer = ReplayBuffer(storage=TensorStorage(TensorDict(tensors, [steps.n_steps])), sampler=sampler)
    return Entrant(partial(buffer.sample, BATCH * context), lambda got: {name: got[name].numpy() for name in fields})


def _d3rlpy_windows(steps: Steps, context: int) -> Entrant:
    sample = partial(_d3rlpy_buffer(steps).sample_trajectory_batch, BATCH, context)
    return Entrant(sample, lambda batch: _window_arrays(vars(batch)))


def _d3rlpy_transitions(steps: Steps) -> Entrant:
    sample = partial(_d3rlpy_buffer(steps).sample_transition_batch, BATCH)
    return Entrant(sample, lambda batch: {name: getattr(batch, name) for name in _TRANSITION_FIELDS})


def _d3rlpy_buffer(steps: Steps) -> Any:
    import d3rlpy
    import structlog

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # d3rlpy would log among the results
    episodes = [
        d3rlpy.dataset.Episode(steps.observations[rows], steps.actions[rows], steps.rewards[rows, None], terminated)
        for rows, terminated in zip(steps.slices(), steps.terminated.tolist(), strict=True)
    ]
    picker = d3rlpy.dataset.MultiStepTransitionPicker(N_STEPS, GAMMA)
    return d3rlpy.dataset.ReplayBuffer(d3rlpy.dataset.InfiniteBuffer(), transition_picker=picker, episodes=episodes)
