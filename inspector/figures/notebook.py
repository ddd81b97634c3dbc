"""`inspector.plot` and `inspector.report`: the app's figures and report, without a server."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.returns import returns
from inspector.batches.audit import report as audit
from inspector.batches.rows import LazyRows
from inspector.checks.findings import Finding
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.episode import Episode
from inspector.core.errors import InspectorError, OptionError
from inspector.exports.destination import check_destination, staged
from inspector.figures import histograms, style
from inspector.figures.batch import MOST_ROWS, batch_figure
from inspector.figures.episode import episode_figure
from inspector.figures.evidence import evidence_figure
from inspector.figures.own_batch import fault_figure
from inspector.figures.report import report_html


def plot(thing: Any) -> go.Figure:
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
    return _figure(thing).update_layout(template="plotly_white")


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
    require_dataset(ds)
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"`path` must be the name of a file, not {path!r}.")
    target = check_destination(path, ds.source_paths, overwrite)
    page = report_html(ds)
    with staged(path, ds.source_paths, overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
    return target


def _figure(thing: Any) -> go.Figure:
    if isinstance(thing, Dataset):
        return _dataset_figure(thing)
    if isinstance(thing, Episode):
        return episode_figure(Dataset.from_episodes([thing]), 0)
    if isinstance(thing, Finding):
        if thing.dataset is None:
            raise InspectorError("This finding was copied or stored without its dataset. Run inspector.check again.")
        return evidence_figure(thing.dataset, thing)
    if isinstance(thing, audit.BatchReport | audit.Finding):
        return fault_figure(thing.traces, thing.findings if isinstance(thing, audit.BatchReport) else [thing])
    if isinstance(thing, LazyRows):
        return batch_figure(thing[:MOST_ROWS])
    if isinstance(thing, Mapping | tuple | list) or hasattr(thing, "keys"):
        return batch_figure(thing)
    raise OptionError(
        f"A {type(thing).__name__} cannot be plotted. Give a Dataset, an Episode, a batch, or one finding."
    )


def _dataset_figure(ds: Dataset) -> go.Figure:
    if not ds.n_episodes:
        raise InspectorError("There is no episode to plot. Widen the selection.")
    lengths = histograms.by_end(ds.lengths, ds.end_codes, "Length in steps", ds.complete)
    if ds.rewards is None:
        return lengths
    values = returns(ds)
    n_hidden = int((~np.isfinite(values)).sum())
    title = "Return" + f" ({n_hidden:,} not finite, and not drawn)" * bool(n_hidden)
    return style.side_by_side(lengths, histograms.by_end(values, ds.end_codes, title, ds.complete))
