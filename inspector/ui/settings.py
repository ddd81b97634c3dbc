"""What the server was started with, and where its own files are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
# Holds app.py, .streamlit and sample_datasets: inside the package when installed, beside it in a checkout.
HOME = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent
SAMPLE_FOLDER = HOME / "sample_datasets"

SAMPLE, UPLOAD, MEMORY = "sample:", "upload:", "memory:"  # how the name of a source that is no path or URL starts
SAMPLES = {
    "lunarlander_mixed.npz": "LunarLander, mixed skill",
    "pendulum.hdf5": "Pendulum, continuous actions",
    "mountaincar.csv": "MountainCar, sparse reward",
    "minigrid_pixels.npz": "MiniGrid, pixels",
    "minigrid_tasks.npz": "MiniGrid, tasks and success",
    "pointmaze_dict.parquet": "PointMaze, dict observations",
    "fetch_demos.hdf5": "Fetch robot, no rewards",
    "ppo_rollout.npz": "PPO rollout, one mistake",
    "cartpole_broken": "CartPole, broken on purpose",
}
BATCH_SAMPLE = f"{SAMPLE}lunarlander_mixed.npz"  # what the sample batches were drawn from


@dataclass
class Settings:
    sources: tuple[str, ...] = ()  # named by whoever started the server, so they need no further permission
    options: dict[str, Any] = field(default_factory=dict)
    root: Path | None = None
    objects: dict[str, Any] = field(default_factory=dict)  # those given to `inspector.show`, by their source text
    batches: dict[str, Any] = field(default_factory=dict)  # the last one given to it, by its name in the URL


SETTINGS = Settings()
