"""Record the sample datasets from Gymnasium environments. Everything is seeded.

    pip install gymnasium box2d minigrid gymnasium-robotics mujoco==3.3.7 h5py pandas pyarrow stable-baselines3
    MUJOCO_GL=osmesa python sample_datasets/record.py [NAME...]

Apart from PPO, the policies are scripted controllers, made worse by noise to give a spread of skill.
"""

import sys
from pathlib import Path

import gymnasium as gym
import gymnasium_robotics
import h5py
import minigrid.wrappers
import numpy as np
import pandas as pd
from gymnasium.envs.box2d.lunar_lander import heuristic
from minigrid.core.world_object import Lava, Wall
from minigrid.envs import CrossingEnv
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

HERE = Path(__file__).parent
gym.register_envs(gymnasium_robotics)


def rollout(env, policy, seed):
    """One episode as a dict of arrays; observations that are dicts stay dicts."""
    observation, _ = env.reset(seed=seed)
    steps, ended = [], False
    while not ended:
        action = policy(observation)
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append(
            {
                "observations": observation,
                "actions": action,
                "rewards": np.float32(reward),
                "next_observations": following,
                "terminated": bool(terminated),
                "truncated": bool(truncated and not terminated),
            }
        )
        observation, ended = following, terminated or truncated
    return combine(steps, np.stack)


def combine(items, join=np.concatenate):
    if isinstance(items[0], dict):
        return {key: combine([item[key] for item in items], join) for key in items[0]}
    joined = join(items)
    return joined.astype(np.float32) if joined.dtype == np.float64 else joined


def lunarlander_mixed(rng):
    """A pilot that improves from episode to episode. The recording stops inside the last one."""
    env = gym.make("LunarLander-v3", max_episode_steps=300)

    def piloting(noise):
        return lambda observation: rng.integers(4) if rng.random() < noise else np.int64(heuristic(env, observation))

    noises = np.clip(np.linspace(1.1, -0.5, 101) + rng.normal(0, 0.1, 101), 0, 1)
    episodes = [rollout(env, piloting(noise), seed) for seed, noise in enumerate(noises)]
    episodes[-1] = {name: values[:73] for name, values in episodes[-1].items()}
    np.savez_compressed(HERE / "lunarlander_mixed.npz", **combine(episodes))


def cartpole_broken(rng):
    """Two mistakes of a collection loop: time-outs were not flagged, and one episode was written twice."""

    def balancing(noise):
        return lambda state: rng.integers(2) if rng.random() < noise else np.int64(state @ [0.1, 0.5, 6.0, 1.5] > 0)

    env = gym.make("CartPole-v1", max_episode_steps=100)
    noises = [*rng.uniform(0.55, 1.0, 59), 1.0]
    episodes = [rollout(env, balancing(noise), 1000 + seed) for seed, noise in enumerate(noises)]
    falls = [i for i, episode in enumerate(episodes) if episode["terminated"][-1]]
    copied = next(i for i in falls[5:] if i - 1 in falls)
    data = combine([*episodes[: copied + 1], *episodes[copied:]])
    data["truncated"][:] = False
    (HERE / "cartpole_broken").mkdir(exist_ok=True)
    for name, values in data.items():
        np.save(HERE / "cartpole_broken" / f"{name}.npy", values)


def pendulum(rng):
    def swinging(noise):
        def policy(observation):
            cos, sin, speed = observation
            energy = speed**2 / 30 + cos - 1
            torque = -10 * np.arctan2(sin, cos) - 2 * speed if cos > 0.85 else -3 * speed * energy
            return np.clip(np.clip(torque, -2, 2) * (1 - noise) + rng.normal(0, 0.1 + noise, 1), -2, 2).astype("f4")

        return policy

    env = gym.make("Pendulum-v1")
    data = combine([rollout(env, swinging(rng.choice([0.05, 0.3, 1.0])), seed) for seed in range(48)])
    d4rl_names = {"terminated": "terminals", "truncated": "timeouts"}
    with h5py.File(HERE / "pendulum.hdf5", "w") as file:
        for name, values in data.items():
            file.create_dataset(d4rl_names.get(name, name), data=values)


def mountaincar(rng):
    def pumping(strength):
        return lambda observation: np.clip(strength * np.sign(observation[1]) + rng.normal(0, 0.3, 1), -1, 1)

    env = gym.make("MountainCarContinuous-v0", max_episode_steps=250)
    tables = []
    for seed in range(24):
        episode = rollout(env, pumping(rng.uniform(0.05, 0.9)), seed)
        columns = {"episode": seed, "step": np.arange(len(episode["rewards"]))}
        columns |= {"obs_0": episode["observations"][:, 0], "obs_1": episode["observations"][:, 1]}
        columns |= {"action": episode["actions"][:, 0], "reward": episode["rewards"]}
        tables.append(pd.DataFrame(columns | {name: episode[name] for name in ("terminated", "truncated")}))
    pd.concat(tables).to_csv(HERE / "mountaincar.csv", index=False, lineterminator="\n")


def walking(world, noise, rng):
    """A MiniGrid policy that takes the shortest way to the goal, or with chance `noise` any move."""
    headings = [(1, 0), (0, 1), (-1, 0), (0, -1)]

    def distances_to_goal():
        queue = [(world.width - 2, world.height - 2)]
        distances = {queue[0]: 0}
        for x, y in queue:
            for cell in [(x + dx, y + dy) for dx, dy in headings]:
                if cell not in distances and world.grid.get(*cell) is None:
                    distances[cell] = distances[x, y] + 1
                    queue.append(cell)
        return distances

    def policy(_):
        if rng.random() < noise:
            return rng.integers(3)
        distances, (x, y) = distances_to_goal(), world.agent_pos
        best = np.argmin([distances.get((x + dx, y + dy), np.inf) for dx, dy in headings])
        return np.int64([2, 1, 1, 0][(best - world.agent_dir) % 4])  # forward, right or left

    return policy


def minigrid_pixels(rng):
    env = gym.make("MiniGrid-LavaCrossingS9N1-v0", max_steps=60, highlight=False)
    env = minigrid.wrappers.ImgObsWrapper(minigrid.wrappers.RGBImgObsWrapper(env, tile_size=8))
    data = combine([rollout(env, walking(env.unwrapped, rng.uniform(0, 0.9), rng), seed) for seed in range(30)])
    np.savez_compressed(HERE / "minigrid_pixels.npz", **data)


class Watched(gym.ObservationWrapper):
    """MiniGrid as its map's cells and the agent's pose, with a camera above."""

    def observation(self, _):
        world = self.unwrapped
        cells = world.grid.encode()[1:-1, 1:-1, 0].ravel()
        state = np.r_[world.agent_pos, world.agent_dir, cells].astype("f4")
        return {"state": state, "camera": world.get_frame(highlight=False, tile_size=8)}


def minigrid_tasks(rng):
    """Three tasks in turn. The policy sees the state, and the camera is recorded beside it."""
    tasks = {"lava": (Lava, 1), "two-lavas": (Lava, 2), "walls": (Wall, 2)}
    episodes = []
    for seed in range(72):
        task = list(tasks)[seed % len(tasks)]
        env = Watched(CrossingEnv(size=7, obstacle_type=tasks[task][0], num_crossings=tasks[task][1], max_steps=50))
        episode = rollout(env, walking(env.unwrapped, rng.uniform(0.1, 0.9), rng), seed)
        observations, following = episode["observations"], episode["next_observations"]
        episode |= {"observations": observations["state"], "next_observations": following["state"]}
        labels = {"task": np.full(len(episode["actions"]), task), "success": episode["rewards"] > 0}
        episodes.append(episode | {"camera": observations["camera"]} | labels)
    np.savez_compressed(HERE / "minigrid_tasks.npz", **combine(episodes))


def pointmaze_dict(rng):
    def steering(noise):
        def policy(observation):
            position, goal = observation["achieved_goal"], observation["desired_goal"]
            if position[1] * goal[1] < 0 and abs(goal[1]) > 0.5:  # the wall of the U lies between them
                goal = np.array([1.0, np.sign(goal[1] if position[0] > 0.7 else position[1])])
            force = 4 * (goal - position) - observation["observation"][2:]
            return np.clip(np.clip(force, -1, 1) * (1 - noise) + rng.normal(0, 0.1 + noise, 2), -1, 1).astype("f4")

        return policy

    env = gym.make("PointMaze_UMazeDense-v3", continuing_task=False, max_episode_steps=150)
    data = combine([rollout(env, steering(rng.uniform(0, 0.8)), seed) for seed in range(40)])
    columns = {f"observation.{key}": list(values) for key, values in data["observations"].items()}
    columns |= {f"next_observation.{key}": list(values) for key, values in data["next_observations"].items()}
    columns |= {"action": list(data["actions"]), "reward": data["rewards"]}
    columns |= {name: data[name] for name in ("terminated", "truncated")}
    pd.DataFrame(columns).to_parquet(HERE / "pointmaze_dict.parquet", index=False, compression="zstd")


class Filmed(gym.Wrapper):
    """Fetch as a robot's log holds it: two cameras and the arm's state, until the block is at the goal."""

    def reset(self, seed):
        self.state, info = self.env.reset(seed=seed)
        return self.observe(), info

    def step(self, action):
        self.state, reward, _, truncated, _ = self.env.step(action)
        arrived = np.linalg.norm(self.state["achieved_goal"] - self.state["desired_goal"]) < 0.02
        return self.observe(), reward, arrived, truncated, {}

    def observe(self):
        state = self.state["observation"]
        cameras = {"front_camera": self.film(150, -20, 1.0), "top_camera": self.film(180, -75, 0.85)}
        return cameras | {"state": np.r_[state[:3], state[9:11]]}

    def film(self, azimuth, elevation, distance):
        self.env.render()  # makes the viewer, and moves the goal's marker
        camera = self.unwrapped.mujoco_renderer.viewer.cam
        camera.azimuth, camera.elevation, camera.distance = azimuth, elevation, distance
        camera.lookat[:] = (1.3, 0.75, 0.55)
        return self.env.render() & 0xF8  # five bits a channel compress far better


def fetch_demos(rng):
    env = Filmed(gym.make("FetchPickAndPlace-v4", render_mode="rgb_array", width=96, height=96))

    def policy(_):
        state = env.state["observation"]
        to_block, opening = state[6:9], state[9:11].sum()
        if np.linalg.norm(to_block[:2]) > 0.015:
            move, grip = to_block + np.array([0, 0, 0.06]), 1
        elif np.linalg.norm(to_block) > 0.015:
            move, grip = to_block, 1
        else:
            move, grip = (to_block if opening > 0.055 else env.state["desired_goal"] - state[3:6]), -1
        return np.clip(np.r_[8 * move + rng.normal(0, 0.03, 3), grip], -1, 1).astype("f4")

    episodes = []
    for seed in range(5):
        episode = rollout(env, policy, seed)
        lifted = env.state["desired_goal"][2] > 0.45
        text = "Pick up the block and hold it at the red dot" if lifted else "Move the block to the red dot"
        episodes.append(episode | {"language_instruction": np.full(len(episode["actions"]), text, object)})
    env.close()
    data = combine(episodes)
    with h5py.File(HERE / "fetch_demos.hdf5", "w") as file:
        for key, values in data["observations"].items():
            chunks = (16, *values.shape[1:])
            file.create_dataset(f"observations/{key}", data=values, chunks=chunks, compression="gzip")
        for name in ("actions", "terminated", "truncated"):
            file.create_dataset(name, data=data[name])
        file.create_dataset("language_instruction", data=data["language_instruction"], dtype=h5py.string_dtype())


def ppo_rollout(_):
    """One rollout of Stable-Baselines3's PPO, early in training, with advantages from a loop that has one mistake."""
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 4, seed=0), n_steps=256, seed=0).learn(4096)
    model.collect_rollouts(model.env, model._init_callback(None), buffer := model.rollout_buffer, model.n_steps)
    last_values = model.policy.predict_values(model.policy.obs_to_tensor(model._last_obs)[0]).detach().numpy().ravel()
    next_values = np.vstack([buffer.values[1:], last_values])
    terminated = np.vstack([buffer.episode_starts[1:], model._last_episode_starts]) > 0  # none reaches the time limit
    advantages, running = np.zeros_like(buffer.values), 0
    for t in reversed(range(model.n_steps)):
        delta = buffer.rewards[t] + 0.99 * next_values[t] * ~terminated[t] - buffer.values[t]
        advantages[t] = running = delta + 0.99 * 0.95 * running  # the mistake: `* ~terminated[t]` is missing
    np.savez_compressed(
        HERE / "ppo_rollout.npz",
        observations=buffer.observations,
        actions=buffer.actions[..., 0].astype(np.int64),
        rewards=buffer.rewards,
        terminated=terminated,
        log_probs=buffer.log_probs,
        values=buffer.values,
        advantages=advantages,
        returns=advantages + buffer.values,
    )


RECORDERS = [
    lunarlander_mixed, cartpole_broken, pendulum, mountaincar, minigrid_pixels, minigrid_tasks, pointmaze_dict,
    fetch_demos, ppo_rollout,
]  # fmt: skip

if __name__ == "__main__":
    for recorder in RECORDERS:
        if recorder.__name__ in sys.argv[1:] or not sys.argv[1:]:
            recorder(np.random.default_rng(0))
