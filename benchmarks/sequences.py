"""Action chunks, recurrent sequences, frame stacks and packed rows of loaded files."""

import contextlib
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import inspector
from benchmarks import batches
from benchmarks.batches import BATCH, from_each, sampling
from benchmarks.data import Arrays, Steps
from benchmarks.race import Entrant, Peer, Race
from inspector.core.indices import Indices

_PEER_EPISODES = 1000  # robomimic opens each as an HDF5 group, and the time of a batch does not depend on their number


class Floor:
    """Steps `offsets` from each anchor, with the nearest one repeated outside the episode, or else zeros."""

    def __init__(self, steps: Steps, fields: Arrays, offsets: range, repeat: bool, mask: str | None) -> None:
        self.steps, self.fields, self.offsets, self.repeat, self.mask = steps, fields, np.array(offsets), repeat, mask
        self.lows, self.highs = (np.repeat(ends, steps.lengths) for ends in (steps.offsets[:-1], steps.offsets[1:] - 1))
        self.rng = np.random.default_rng(0)

    def sample(self) -> Arrays:
        return self.at(self.rng.integers(self.steps.n_steps, size=BATCH))

    def at(self, anchors: Indices) -> Arrays:
        wanted = anchors[:, None] + self.offsets
        rows = np.minimum(np.maximum(wanted, self.lows[anchors, None]), self.highs[anchors, None])
        batch = {name: field.take(rows, 0) for name, field in self.fields.items()}
        for array in () if self.repeat else batch.values():
            array[rows != wanted] = 0
        return batch | ({self.mask: rows == wanted} if self.mask else {})

    def expected(self, key: str, batch: Arrays) -> Arrays:
        return self.at(self.steps.rows_of(batch[key][:, -self.offsets[0]]))


def races(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    fields = {"observations": steps.observations, "actions": steps.actions}
    names = {"observations": "observations", "actions": "actions", "mask": "mask"}
    only = dict.fromkeys(("rewards", "next_observations", "terminals", "first", "lengths")) | names
    for context in (16, 100):
        plain = Floor(steps, fields, range(context), True, "mask")
        yield Race(
            f"{BATCH} action chunks of {context}",
            from_each(steps, folder, sampling(inspector.windows, context, "robomimic", names=only), _squeezed),
            Entrant(plain.sample),
            [Peer("robomimic", "robomimic", partial(_robomimic, steps, context, folder), 10)],
            partial(plain.expected, "observations"),
        )
    plain = Floor(steps, fields | {"rewards": steps.rewards}, range(20), False, "mask")
    yield Race(
        f"{BATCH} recurrent sequences of 20",
        from_each(steps, folder, sampling(inspector.windows, 20, "rllib", names=only | {"rewards": "rewards"})),
        Entrant(plain.sample),
        [Peer("TorchRL `SliceSampler`", "torchrl", partial(batches.slices, steps, 20))],
        partial(_expected_sequences, plain),
    )
    plain = Floor(steps, {"observations": steps.observations}, range(-3, 1), False, None)
    yield Race(
        f"{BATCH} stacks of 4 frames",
        from_each(steps, folder, sampling(inspector.windows, preset="d3rlpy-frames"), _unstacked),
        Entrant(plain.sample),
        [Peer("d3rlpy `stack_recent_observations`", "d3rlpy", partial(_d3rlpy_frames, steps))],
        partial(plain.expected, "observations"),
    )
    chosen, _ = steps.scattered(BATCH)
    yield Race(
        f"Pack {len(chosen)} episodes into one row",
        from_each(steps, folder, lambda ds: partial(inspector.pad, ds.select(chosen), preset="packed")),
        Entrant(partial(_packed, steps, chosen)),
    )


def _packed(steps: Steps, chosen: Indices) -> Arrays:
    lengths = steps.lengths[chosen]
    offsets = np.concatenate([[0], lengths.cumsum()])
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    rows = positions + steps.offsets[chosen].repeat(lengths)
    fields = {name: getattr(steps, name).take(rows, 0) for name in ("observations", "actions", "rewards")}
    fields |= {"position_ids": positions, "seq_idx": np.arange(len(chosen), dtype=np.int32).repeat(lengths)}
    sizes = {"cu_seq_lens": offsets.astype(np.int32), "max_length": lengths.max()}
    return {name: field[None] for name, field in fields.items()} | sizes


def _squeezed(batch: Any) -> Arrays:
    return batch | {"mask": batch["mask"][..., 0]}


def _unstacked(batch: Any) -> Arrays:
    return {"observations": batch["observations"].reshape(BATCH, 4, -1)}


def _expected_sequences(plain: Floor, batch: Arrays) -> Arrays:
    if "mask" in batch:
        return plain.expected("observations", batch)
    rows = plain.steps.rows_of(batch["observations"])  # slices end to end, with no padding
    return {name: field[rows].reshape(batch[name].shape) for name, field in plain.fields.items()}


def _robomimic(steps: Steps, context: int, folder: Path) -> Entrant:
    """With the arrays in memory, and collated as its DataLoader does."""
    from robomimic.utils import obs_utils
    from robomimic.utils.dataset import SequenceDataset
    from torch.utils.data import default_collate

    if not (path := folder / "robomimic.hdf5").exists():
        with h5py.File(path, "w") as file:
            for number, rows in enumerate(steps.first(_PEER_EPISODES).slices()):
                demo = file.create_group(f"data/demo_{number}")
                demo["obs/state"], demo["actions"] = steps.observations[rows], steps.actions[rows]
                demo.attrs["num_samples"] = rows.stop - rows.start
    options = {"seq_length": context, "get_pad_mask": True, "hdf5_cache_mode": "low_dim", "load_next_obs": False}
    with contextlib.redirect_stdout(io.StringIO()):
        obs_utils.initialize_obs_utils_with_obs_specs({"obs": {"low_dim": ["state"]}})
        chunks, rng = SequenceDataset(str(path), ["state"], ["actions"], **options), np.random.default_rng(0)

    def arrays(batch: Any) -> Arrays:
        found = {"observations": batch["obs"]["state"], "actions": batch["actions"], "mask": batch["pad_mask"][..., 0]}
        return {name: tensor.numpy() for name, tensor in found.items()}

    return Entrant(lambda: default_collate([chunks[i] for i in rng.integers(len(chunks), size=BATCH)]), arrays)


def _d3rlpy_frames(steps: Steps) -> Entrant:
    from d3rlpy.dataset import stack_recent_observations

    episodes, rng = [steps.observations[rows] for rows in steps.slices()], np.random.default_rng(0)

    def sample() -> Arrays:
        chosen = rng.integers(len(episodes), size=BATCH)
        places = zip(chosen.tolist(), rng.integers(steps.lengths[chosen]).tolist(), strict=True)
        return {"observations": np.stack([stack_recent_observations(episodes[e], t, 4) for e, t in places])}

    return Entrant(sample, _unstacked)
