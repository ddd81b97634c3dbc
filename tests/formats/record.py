"""Writes tests/data/recorded with the real libraries: `python -m tests.formats.record`, where they are installed.

Last run with Stable-Baselines3 and sb3-contrib 2.9.2, d3rlpy 2.8.1, Tianshou 2.1.0, TorchRL 0.15.0, imitation 1.0.1,
Minari 0.5.4, PettingZoo 1.28.0 and mpe2 1.2.0.
"""

import copy
import gzip
import itertools
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from d3rlpy import dataset as d3
from imitation.data.types import DictObs, TrajectoryWithRew
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from mpe2 import simple_adversary_v3
from pettingzoo.butterfly import knights_archers_zombies_v11
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from tensordict import TensorDict
from tianshou.data import Batch, CachedReplayBuffer, HERVectorReplayBuffer, ReplayBuffer
from torchrl import data as rl
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, InitTracker, SerialEnv, TransformedEnv

from tests.formats import counting

FOLDER = Path(__file__).parents[1] / "data" / "recorded"


class Counting(gym.Env):
    observation_space = gym.spaces.Box(0, 1000, (2,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, numbers):
        self.numbers = numbers

    def reset(self, seed=None, options=None):
        self.n, self.t = next(self.numbers), 0
        return counting.observation(self.n, 0), {}

    def step(self, action):
        self.t += 1
        reason = counting.end(self.n) if self.t == counting.length(self.n) else None
        seen, earned = counting.observation(self.n, self.t), counting.reward(self.n, self.t - 1)
        return seen, earned, reason == "terminated", reason == "truncated", {}


class Keyed(gym.ObservationWrapper):
    """Observes a dict, whose one part has a leading axis of 1."""

    observation_space = gym.spaces.Dict(state=gym.spaces.Box(-8, 8, (1, 3)))

    def observation(self, observation):
        return {"state": observation[None]}


def environments(count):
    numbers = itertools.count(1)
    return [lambda: Counting(numbers)] * count


def dump(name, value):
    (FOLDER / name).write_bytes(pickle.dumps(value))


def sb3():
    # With hardly any discount, the value that PPO adds at a time limit leaves the reward as it is.
    model = PPO("MlpPolicy", DummyVecEnv(environments(2)), n_steps=16, batch_size=8, gamma=1e-9)
    dump("sb3-rollout.pkl", model.learn(64).rollout_buffer)


def sb3_before_and_after_training():
    """Save one rollout of each kind twice, since training flattens its arrays in place."""
    buffers = {}
    for n_envs in (1, 2):
        kinds = {
            "ppo": (PPO, "MultiInputPolicy", lambda: Keyed(gym.make("Pendulum-v1", max_episode_steps=3))),
            "recurrent": (partial(RecurrentPPO, policy_kwargs={"lstm_hidden_size": 3}), "MlpLstmPolicy", None),
            "maskable": (MaskablePPO, "MlpPolicy", lambda: InvalidActionEnvDiscrete(4, 3, 2)),
        }
        for kind, (algorithm, policy, make) in kinds.items():
            envs = DummyVecEnv([make] * n_envs if make else environments(n_envs))
            model = algorithm(policy, envs, n_steps=8, batch_size=8, seed=0)
            model.collect_rollouts(model.env, model._setup_learn(8)[1], model.rollout_buffer, 8)
            before = copy.deepcopy(model.rollout_buffer)
            model.train()
            buffers[f"{kind}-{n_envs}"] = {"before": before, "after": model.rollout_buffer}
    (FOLDER / "sb3-training.pkl.gz").write_bytes(gzip.compress(pickle.dumps(buffers)))


def tianshou_variants():
    seen, act, rew, following, terminated, truncated = map(np.array, zip(*counting.transitions(17), strict=True))
    filled = ReplayBuffer.from_data(seen, act, rew, terminated, truncated, terminated | truncated, following)
    dump("tianshou-from-data.pkl", filled)
    her = HERVectorReplayBuffer(40, 2, compute_reward_fn=np.subtract, horizon=8, future_k=100)
    stacked = ReplayBuffer(20, stack_num=4)
    for t in range(17):
        step = {"act": act[t], "rew": rew[t], "terminated": terminated[t], "truncated": truncated[t]}
        stacked.add(Batch(step | {"obs": seen[t], "obs_next": following[t]}))
        now, then = ({"observation": x, "achieved_goal": x[1], "desired_goal": -1.0} for x in (seen[t], following[t]))
        her.add(Batch.stack([Batch(step | {"obs": now, "obs_next": then})]), buffer_ids=[int(seen[t, 0]) % 2])
    her.sample(64)
    assert (her.obs.desired_goal[her.sample_indices(0)] != -1).any()
    dump("tianshou-her-vector.pkl", her)
    dump("tianshou-stacked.pkl", stacked)


def torchrl_variants():
    def collected(**settings):
        env = SerialEnv(3, [lambda make=make: GymWrapper(make()) for make in environments(3)])
        return next(iter(Collector(env, None, frames_per_batch=24, total_frames=24, **settings))).clone()

    torch.save(collected(postproc=rl.MultiStep(0.9, 3)).to_dict(), FOLDER / "torchrl-n-step.pt")
    torch.save(collected(compact_obs=True).to_dict(), FOLDER / "torchrl-compact.pt")
    torch.save(collected().consolidate(), FOLDER / "torchrl-consolidated.pt")


def pettingzoo():
    """Record games as the loop in PettingZoo's manual does. In the first kind, agents die at different steps."""

    def game(env, seed):
        observations, _ = env.reset(seed=seed)
        for agent in env.agents:
            env.action_space(agent).seed(seed)
        lists = {"observations": [observations], "actions": [], "rewards": [], "terminations": [], "truncations": []}
        while env.agents:
            lists["actions"].append({agent: env.action_space(agent).sample() for agent in env.agents})
            results = env.step(lists["actions"][-1])
            for name, result in zip(("observations", "rewards", "terminations", "truncations"), results, strict=False):
                lists[name].append(dict(result))
        return lists

    settings = {"max_cycles": 137, "spawn_delay": 2, "max_zombies": 4, "num_knights": 1, "num_archers": 1}
    games = {
        "zombies": [game(knights_archers_zombies_v11.parallel_env(max_arrows=1, **settings), seed) for seed in (1, 5)],
        "adversary": [game(simple_adversary_v3.parallel_env(max_cycles=4), seed) for seed in (0, 1)],
    }
    (FOLDER / "pettingzoo.pkl.gz").write_bytes(gzip.compress(pickle.dumps(games)))


def d3rlpy():
    buffer = d3.ReplayBuffer(d3.FIFOBuffer(100), env=environments(1)[0](), cache_size=10)
    for seen, action, earned, _, terminated, truncated in counting.transitions(15):
        buffer.append(seen, action, earned)
        if terminated or truncated:
            buffer.clip_episode(terminated)
    dump("d3rlpy-buffer.pkl", buffer)


def tianshou():
    plain, cached = ReplayBuffer(20), CachedReplayBuffer(ReplayBuffer(11), 1, 8)
    for seen, act, rew, following, terminated, truncated in counting.transitions(25):
        step = {"act": act, "rew": rew, "terminated": terminated, "truncated": truncated}
        plain.add(Batch(step | {"obs": (seen, 0), "obs_next": (following, 0)}))
        cached.add(Batch.stack([Batch(step | {"obs": seen, "obs_next": following})]), buffer_ids=[0])
    plain.save_hdf5(FOLDER / "tianshou-tuples.hdf5")
    dump("tianshou-cached.pkl", cached)


def batches(count, *transforms):
    env = TransformedEnv(SerialEnv(3, [lambda make=make: GymWrapper(make()) for make in environments(3)]), *transforms)
    return [batch.clone() for batch in Collector(env, None, frames_per_batch=12, total_frames=12 * count)]


def torchrl():
    storages = {"flat": rl.LazyTensorStorage(41), "rows": rl.LazyTensorStorage(7), "list": rl.ListStorage(14)}
    for name, storage in storages.items():
        buffer = rl.ReplayBuffer(storage=storage)
        for batch in batches(6):
            buffer.extend({"flat": batch.reshape(-1), "rows": batch, "list": batch[0]}[name])
        torch.save(buffer.state_dict(), FOLDER / f"torchrl-{name}.pt")
    torch.save(batches(3), FOLDER / "torchrl-batches.pt")
    torch.save(batches(3)[2].reshape(-1), FOLDER / "torchrl-later.pt")
    torch.save(batches(3, InitTracker())[2].reshape(-1), FOLDER / "torchrl-later-tracked.pt")


def torchrl_own_keys():
    names = ("state", "action", "reward", "next_state", "terminated", "truncated")
    unfilled, plain = (
        rl.ReplayBuffer(storage=rl.LazyTensorStorage(40)),
        rl.ReplayBuffer(storage=rl.LazyTensorStorage(20)),
    )
    for values in counting.transitions(25):
        step = dict(zip(names, map(torch.as_tensor, values), strict=True))
        unfilled.add(TensorDict(step | {"task": "count"}))
        plain.add(step)
    torch.save(unfilled, FOLDER / "torchrl-own-keys.pt")
    plain.dumps(FOLDER / "torchrl-plain-dicts")


def imitation_and_minari():
    seen, acts, rews, following, terminated, truncated = map(np.array, zip(*counting.transitions(3), strict=True))
    seen, infos = np.concatenate([seen, following[-1:]]), np.array([{"TimeLimit.truncated": False}] * 3)
    dump("imitation-dict.pkl", TrajectoryWithRew(DictObs({"place": seen}), acts, infos, True, rews))
    episode = EpisodeBuffer(0, None, None, seen, acts, rews, terminated, truncated, {})
    with tempfile.TemporaryDirectory() as folder:
        storage = MinariStorage.new(folder, Counting.observation_space, Counting.action_space, data_format="parquet")
        storage.update_episodes([episode])
        shutil.copy(Path(folder, "0", "part-0.parquet"), FOLDER / "minari-episode.parquet")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for record in (sb3, d3rlpy, tianshou, torchrl, torchrl_own_keys, imitation_and_minari):
        record()
    for record in (sb3_before_and_after_training, tianshou_variants, torchrl_variants, pettingzoo):
        record()
