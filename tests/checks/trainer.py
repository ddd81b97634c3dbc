"""A trainer's advantages and returns, computed by plain loops, rightly or with a mistake that people report."""

import numpy as np

import inspector
from tests.checks.helpers import ACT, NEXT, OBS, REW, TERM, TRUNC

MISTAKES = ("carry", "carry-timeouts", "no-flags", "early", "late", "timeout-from-reset", "termination-from-reset")


def critic(data, rng, level=0.0, spread=1.0):
    """The values of the observations and of the next observations, under a small random network."""
    states = [data[key].reshape(len(data[key]), -1).astype(float) for key in (OBS, NEXT)]
    mean, deviation = states[0].mean(axis=0), states[0].std(axis=0) + 1e-6
    first, second = rng.normal(size=(len(mean), 16)) / np.sqrt(len(mean)), rng.normal(size=16) / 4
    return [(level + spread * np.tanh((x - mean) / deviation @ first) @ second).astype(np.float32) for x in states]


def gae(rewards, values, final_values, terminated, truncated, gamma, lam, mistake=None):
    """Of one rollout, in float32. `final_values` are those of the next observations."""
    ended = terminated | truncated
    following = np.append(values[1:], final_values[-1])
    bootstrap, carries = np.where(terminated, 0, np.where(truncated, final_values, following)), ~ended
    if mistake in ("early", "late"):
        carries = ~(np.append(ended[1:], False) if mistake == "early" else np.append(False, ended[:-1]))
        bootstrap = following * carries
    elif mistake == "no-flags":
        bootstrap, carries = following, np.ones_like(ended)
    elif mistake in ("carry", "carry-timeouts"):
        carries = np.ones_like(ended) if mistake == "carry" else ~terminated
    elif mistake in ("timeout-from-reset", "termination-from-reset"):
        bootstrap = np.where(truncated if mistake == "timeout-from-reset" else terminated, following, bootstrap)
    advantages, running = np.zeros(len(rewards), np.float32), np.float32(0)
    for t in reversed(range(len(rewards))):
        delta = np.float32(rewards[t]) + gamma * bootstrap[t] - values[t]
        advantages[t] = running = delta + gamma * lam * running * carries[t]
    return advantages


def trained_on(data, mistake=None, gamma=0.99, lam=0.95, rollout=None, normalise=False, seed=0, **shape):
    """The extras of a trainer that cuts the steps into rollouts, each with a critic of its own."""
    rng, n_steps, parts = np.random.default_rng(seed), len(data[REW]), []
    for start in range(0, n_steps, rollout or n_steps):
        rows = slice(start, start + (rollout or n_steps))
        values, finals = (part[rows] for part in critic(data, rng, **shape))
        advantages = gae(data[REW][rows], values, finals, data[TERM][rows], data[TRUNC][rows], gamma, lam, mistake)
        returns = advantages + values
        if normalise:
            advantages = (advantages - advantages.mean()) / (advantages.std() + np.float32(1e-8))
        parts.append({"values": values, "advantages": advantages, "returns": returns})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def returns_to_go(data, gamma, stops=None):
    zeros, stops = np.zeros(len(data[REW]), np.float32), data[TERM] | data[TRUNC] if stops is None else stops
    return gae(data[REW], zeros, zeros, stops, zeros > 0, gamma, 1.0)


def with_extras(data, **extras):
    return inspector.Dataset.from_arrays(**{key: data[key] for key in (OBS, ACT, REW, TERM, TRUNC)}, extras=extras)
