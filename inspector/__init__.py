"""Open any reinforcement-learning dataset, see what a model will be fed, and find what is silently wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

from inspector.core.version import __version__ as __version__

# Names are imported on first use, so that `import inspector` and `rl-inspect --help` load no heavy library.
_HOMES = {
    "Buffer": "buffer",
    "Column": "core.column",
    "Dataset": "core.dataset",
    "End": "core.episode",
    "Episode": "core.episode",
    "InspectorError": "core.errors",
    "check": "checks.runner",
    "check_batch": "batches.audit.check",
    "compare": "analysis.comparison",
    "export": "exports.export",
    "filter_episodes": "analysis.selection",
    "load": "loader.load",
    "pad": "batches.padding",
    "plot": "figures.notebook",
    "repair": "checks.repairs",
    "report": "figures.notebook",
    "returns": "analysis.returns",
    "show": "ui.launch",
    "summarize": "checks.contradictions",
    "table": "exports.in_memory",
    "transform": "analysis.transforms",
    "transformer_input": "batches.history",
    "transitions": "batches.transitions",
    "windows": "batches.windows",
}

__all__ = [
    "Buffer",
    "Column",
    "Dataset",
    "End",
    "Episode",
    "InspectorError",
    "check",
    "check_batch",
    "compare",
    "export",
    "filter_episodes",
    "load",
    "pad",
    "plot",
    "repair",
    "report",
    "returns",
    "show",
    "summarize",
    "table",
    "transform",
    "transformer_input",
    "transitions",
    "windows",
]

if TYPE_CHECKING:
    from inspector.analysis.comparison import compare
    from inspector.analysis.returns import returns
    from inspector.analysis.selection import filter_episodes
    from inspector.analysis.transforms import transform
    from inspector.batches.audit.check import check_batch
    from inspector.batches.history import transformer_input
    from inspector.batches.padding import pad
    from inspector.batches.transitions import transitions
    from inspector.batches.windows import windows
    from inspector.buffer import Buffer
    from inspector.checks.contradictions import summarize
    from inspector.checks.repairs import repair
    from inspector.checks.runner import check
    from inspector.core.column import Column
    from inspector.core.dataset import Dataset
    from inspector.core.episode import End, Episode
    from inspector.core.errors import InspectorError
    from inspector.exports.export import export
    from inspector.exports.in_memory import table
    from inspector.figures.notebook import plot, report
    from inspector.loader.load import load
    from inspector.ui.launch import show
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'inspector' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"inspector.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
