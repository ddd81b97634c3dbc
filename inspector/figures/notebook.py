"""`inspector.plot` and `inspector.report`: the app's figures and report, without a server."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.core.dataset import Dataset, require_dataset
from inspector.core.errors import OptionError
from inspector.exports.destination import check_destination, staged

if TYPE_CHECKING:  # each function imports its figures itself, so that `from inspector import *` does not load Plotly
    import plotly.graph_objects as go


def plot(thing: Any) -> "go.Figure":
    """Draw a dataset, an episode, a batch or a finding, as the app does.

    Args:
        thing: One of these.

            - A `Dataset`: histograms of its episodes' lengths and returns, by how they ended.
            - An `Episode`: its rewards, actions and observations over time.
            - A batch from `pad`, `windows` or `transitions`: heatmaps of its first rows, with the padding hatched.
              Of a vector it draws the first entry or, for a single row or for transitions, the first eight.
            - Your own dict or tuple of arrays or tensors: the same heatmaps, without hatching.
            - A finding of `check`: the steps or the distribution that show the defect.
            - A report or a finding of `check_batch`: the faulty row, above the dataset's values for the same steps.

    Returns:
        A Plotly figure. A notebook shows it by itself; elsewhere, call its `show` or `write_html`.

    Example:
        >>> figure = inspector.plot(ds.episode(0))
        >>> figure = inspector.plot(inspector.windows(ds, 20).at(0, 5))
    """
    from inspector.figures.plots import figure_of

    return figure_of(thing).update_layout(template="plotly_white")


def report(ds: Dataset, path: str | os.PathLike[str] = "report.html", overwrite: bool = False) -> Path:
    """Write one HTML page that opens offline, with a dataset's summary, findings, padding and a window.

    Args:
        ds: The dataset. It is checked, so every value is read.
        path: The file to write. It appears whole or not at all.
        overwrite: Whether to replace a file that exists.

    Returns:
        The path of the file. The page names each source without its folders, so that it can be shared.

    Example:
        >>> inspector.report(ds, "report.html").name
        'report.html'
    """
    from inspector.figures.report import report_html

    require_dataset(ds)
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"`path` must be the name of a file, not {path!r}.")
    target = check_destination(path, ds.source_paths, overwrite)
    page = report_html(ds)
    with staged(path, ds.source_paths, overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
    return target
