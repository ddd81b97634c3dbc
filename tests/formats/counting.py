"""An environment whose every value tells where it belongs, so that a dataset can be checked without a truth file.

Episode n observes (n, t), earns n + t / 64 at step t, and is truncated if 3 divides n and terminated otherwise.
"""

import numpy as np


def length(episode):
    return (5, 3, 7, 2, 4, 1, 6)[episode % 7]


def observation(episode, step):
    return np.array([episode, step], np.float32)


def reward(episode, step):
    return episode + step / 64


def end(episode):
    return "terminated" if episode % 3 else "truncated"


def transitions(count):
    """(observation, action, reward, next observation, terminated, truncated) from episode 1 on."""
    places = [(episode, step) for episode in range(1, count + 1) for step in range(length(episode))][:count]
    for n, t in places:
        reason = end(n) if t + 1 == length(n) else None
        yield observation(n, t), 1, reward(n, t), observation(n, t + 1), reason == "terminated", reason == "truncated"
