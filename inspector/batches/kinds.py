"""The registry of batch kinds, which exports, the command line and the app list. It imports no NumPy."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from inspector.batches.presets import PAD_PRESETS, TRANSITION_PRESETS, WINDOW_PRESETS, Options

if TYPE_CHECKING:
    from inspector.batches.rows import LazyRows
    from inspector.core.dataset import Dataset


class Kind(NamedTuple):
    builder: str  # the function in this package that gives its rows
    presets: Mapping[str, Options]  # the first is the default
    about: str  # what a row of its table is
    usual_options: tuple[str, ...]

    def rows(self, ds: "Dataset", **options: Any) -> "LazyRows":
        """Build the lazy rows. Unlike the public function, this does not warn: the caller reports their `notes`."""
        module, function = self.builder.split(".")
        return getattr(import_module(f"{__package__}.{module}"), function)(ds, **options)


KINDS = {
    "transitions": Kind(
        "transitions.transition_rows",
        TRANSITION_PRESETS,
        "One row per step, with the observation and the summed reward n steps later.",
        ("n_steps", "gamma", "preset"),
    ),
    "padded": Kind(
        "padding.padded_rows",
        PAD_PRESETS,
        "One row per episode, padded to one length, or several episodes packed into each row.",
        ("preset", "side", "value", "length", "boundary"),
    ),
    "windows": Kind(
        "windows.window_rows",
        WINDOW_PRESETS,
        "One row per window: a transformer's context, an action chunk, a recurrent sequence or a frame stack.",
        ("context", "preset"),
    ),
}
