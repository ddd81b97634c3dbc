"""The figure that `inspector.plot` draws for each kind of thing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from inspector.analysis.returns import returns
from inspector.batches.audit import report as audit
from inspector.batches.rows import LazyRows
from inspector.checks.findings import Finding
from inspector.core.dataset import Dataset
from inspector.core.episode import Episode
from inspector.core.errors import InspectorError, OptionError
from inspector.figures import histograms, style
from inspector.figures.batch import MOST_ROWS, batch_figure
from inspector.figures.episode import episode_figure
from inspector.figures.evidence import evidence_figure
from inspector.figures.own_batch import fault_figure


def figure_of(thing: Any) -> go.Figure:
    if isinstance(thing, Dataset):
        return _dataset_figure(thing)
    if isinstance(thing, Episode):
        return episode_figure(thing.dataset, thing.number)
    if isinstance(thing, Finding):
        if thing.dataset is None:
            raise InspectorError("This finding was copied or stored without its dataset. Run inspector.check again.")
        return evidence_figure(thing.dataset, thing)
    if isinstance(thing, audit.BatchReport | audit.Finding):
        return fault_figure(thing.traces, thing.findings if isinstance(thing, audit.BatchReport) else [thing])
    if isinstance(thing, LazyRows):
        if not len(thing):
            raise InspectorError(f"There is no {thing.noun} to plot. Select more episodes, or choose another `preset`.")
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
