"""The windows of steps that a transformer is trained on, or is given when it acts."""

from inspector.batches.windows.presets import WINDOW_PRESETS, WindowOptions
from inspector.batches.windows.rows import Windows, windows

__all__ = ["WINDOW_PRESETS", "WindowOptions", "Windows", "windows"]
