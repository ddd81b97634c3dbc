"""Record rollouts whose advantages real libraries computed. Everything is seeded.

    pip install stable-baselines3==2.9.2 sb3-contrib==2.9.2 torchrl==0.15.0 gymnasium
    python tests/data/advantages/record.py [FOLDER [SEED]]

Each file is the library's own buffer, as a user would save it. In a name that ends in a mistake, that mistake was
planted in what the library's own function was given.
"""

import copy
import pickle
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tensordict.nn import TensorDictModule
from torchrl.envs import GymEnv, SerialEnv, StepCounter, TransformedEnv
from torchrl.objectives.value import GAE

FOLDER = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
SEED = int(sys.argv[2]) if sys.argv[2:] else 0


def save(name, buffer):
    (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(buffer))


def stable_baselines(name, algorithm, task, n_envs, normalise=False, **settings):
    env = make_vec_env(lambda: gym.make(task, max_episode_steps=25), n_envs, seed=SEED)
    model = algorithm("MlpPolicy", VecNormalize(env) if normalise else env, seed=SEED, **settings)
    model.learn(3 * n_envs * model.n_steps)
    save(name, model.rollout_buffer)

    # One more rollout, whose advantages are computed again with `episode_starts` mistaken for end flags.
    model.collect_rollouts(model.env, model._init_callback(None), model.rollout_buffer, model.n_steps)
    buffer = copy.deepcopy(model.rollout_buffer)
    starts = buffer.episode_starts
    buffer.episode_starts = np.roll(starts, 1, axis=0)
    last_values = model.policy.predict_values(torch.as_tensor(model._last_obs)).detach()
    buffer.compute_returns_and_advantage(last_values, starts[-1])
    buffer.episode_starts = starts
    save(f"{name}-late-flags", buffer)


def maskable():
    env = InvalidActionEnvDiscrete(dim=8, ep_length=20, n_invalid_actions=4)
    save("sb3-maskable", MaskablePPO("MlpPolicy", env, n_steps=64, seed=SEED).learn(64).rollout_buffer)


def torchrl(name, task, size, **settings):
    torch.manual_seed(SEED)
    env = SerialEnv(2, lambda: TransformedEnv(GymEnv(task), StepCounter(25)))
    env.set_seed(SEED)
    critic = TensorDictModule(torch.nn.Linear(size, 1), ["observation"], ["state_value"])
    rollout = env.rollout(96, break_when_any_done=False)
    with torch.no_grad():
        estimate = GAE(value_network=critic, **settings)
        torch.save(estimate(rollout.clone()).to_dict(), FOLDER / f"{name}.pt")
        unflagged = rollout.clone()
        unflagged["next", "done"] = torch.zeros_like(rollout["next", "done"])
        estimate(unflagged)["next", "done"] = rollout["next", "done"]
        torch.save(unflagged.to_dict(), FOLDER / f"{name}-no-flags.pt")


stable_baselines("sb3-ppo", PPO, "CartPole-v1", 2, n_steps=96)
stable_baselines("sb3-ppo-normalised", PPO, "Pendulum-v1", 2, normalise=True, n_steps=96, gamma=0.9, gae_lambda=0.8)
stable_baselines("sb3-a2c", A2C, "CartPole-v1", 16)
maskable()
torchrl("torchrl", "CartPole-v1", 4, gamma=0.98, lmbda=0.9)
torchrl("torchrl-averaged", "Pendulum-v1", 3, gamma=0.99, lmbda=0.95, average_gae=True)
