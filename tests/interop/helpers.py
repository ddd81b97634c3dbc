import re
from pathlib import Path

import numpy as np

from inspector import Dataset

SAMPLES = Path(__file__).parents[2] / "sample_datasets"
LIBRARIES = Path(__file__).parents[1] / "data" / "libraries"


def paid_at_time_limits():
    """10 steps, whose whole reward of 3 comes on the last steps of truncated episodes."""
    return Dataset.from_episodes(
        {"observations": np.arange(n + 1.0)[:, None] + 10 * n, "actions": np.full((n, 1), 0.5), "end": "truncated"}
        | {"rewards": np.eye(n)[-1]}
        for n in (4, 1, 5)
    )


def listed_loss(result):
    """The steps and the reward that an export says its trainer will not see."""
    found = re.findall(r"([\d,]+) steps? with a total reward of (\S+?)\.(?: |$)", " ".join(result.losses))
    return sum(int(steps.replace(",", "")) for steps, _ in found), sum(float(r.replace(",", "")) for _, r in found)
