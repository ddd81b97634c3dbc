"""Draw the two sample batches from the LunarLander sample, as a hand-written Decision Transformer pipeline would.

The broken one takes its returns-to-go from the step after. Run this again whenever that sample is recorded anew.
"""

from pathlib import Path

import numpy as np

import inspector

FOLDER = Path(__file__).parent
CONTEXT, BATCH_SIZE, RETURN_SCALE = 20, 32, 100


def window(episode, start, mean, std, broken):
    rewards = episode.rewards.astype(np.float64)
    to_go = np.cumsum(rewards[::-1])[::-1]
    fields = {
        "states": ((episode.observations - mean) / std).astype(np.float32),
        "actions": episode.actions,
        "returns_to_go": ((to_go - rewards if broken else to_go) / RETURN_SCALE).astype(np.float32),
        "timesteps": np.arange(len(episode)),
        "attention_mask": np.ones(len(episode), bool),
    }
    cut = {key: values[start : start + CONTEXT] for key, values in fields.items()}
    return {key: np.pad(v, [(CONTEXT - len(v), 0)] + [(0, 0)] * (v.ndim - 1)) for key, v in cut.items()}


def main():
    ds = inspector.load(FOLDER.parent / "lunarlander_mixed.npz")
    mean, std = ds.observations[:].mean(axis=0), ds.observations[:].std(axis=0) + 1e-6
    rng = np.random.default_rng(0)
    episodes = rng.choice(np.flatnonzero(ds.complete), BATCH_SIZE)
    starts = rng.integers(ds.lengths[episodes])
    starts[0] = ds.lengths[episodes[0]] - 14  # so that the first row shows padding and an episode's end
    for name in ("right", "broken"):
        rows = [window(ds.episode(e), t, mean, std, name == "broken") for e, t in zip(episodes, starts, strict=True)]
        np.savez_compressed(FOLDER / f"{name}.npz", **{key: np.stack([row[key] for row in rows]) for key in rows[0]})


if __name__ == "__main__":
    main()
