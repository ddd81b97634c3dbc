"""The plot that shows a finding."""

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from inspector.analysis.fingerprints import episode_hashes
from inspector.checks.advantages import recomputed
from inspector.checks.dynamics import robust_fit
from inspector.checks.facts import stratified_sample
from inspector.checks.findings import Finding, Severity
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices
from inspector.figures import histograms, style
from inspector.figures.nearby_rows import Signal, comparison_figure, signals, surroundings_figure

COLORS = {Severity.ERROR: style.ERROR, Severity.WARNING: "#D98032", Severity.INFO: style.GREY}

_OF_LENGTHS = ("timeout-as-terminal", "padding-heavy", "end-reason-unknown", "metadata-mismatch")
_SHIFTS = {
    "action-shift": {0: "its own action", 1: "the next row's action"},
    "reward-shift": {-1: "previous row", 0: "own row", 1: "next row"},
}
_POINTS, _FITTED_ROWS = 500, 3000


def evidence_figure(ds: Dataset, finding: Finding, place: int = 0) -> go.Figure:
    """Plot the steps around one of the finding's places, or the distribution that gave the defect away."""
    color = COLORS[finding.severity]
    if finding.id in _OF_LENGTHS:
        return histograms.by_end(ds.lengths, ds.end_codes, "Episode length (steps)", ds.complete)
    if finding.id in _SHIFTS and (fig := _shift_figure(ds, finding)):
        return fig
    if finding.id == "duplicate-episode":
        return _copy_figure(ds, int(finding.places[place, 0]), color)
    row = int(ds.offsets[finding.places[place, 0]] + finding.places[place, 1]) if len(finding.places) else None
    if finding.id in ("wrong-advantages", "wrong-returns"):
        what = finding.id.removeprefix("wrong-")
        return comparison_figure(ds, row, what.capitalize(), *recomputed(ds, what), color)
    return surroundings_figure(ds, row, finding.focus, color)


def _copy_figure(ds: Dataset, copy: int, color: str) -> go.Figure:
    alike = np.flatnonzero(ds.lengths[: copy + 1] == ds.lengths[copy])
    hashes = episode_hashes(ds.select(alike))
    original = int(alike[np.argmax(hashes == hashes[-1])])
    steps = np.arange(min(int(ds.lengths[copy]), _POINTS))
    signal = max(
        signals(ds.observations, "observation"), key=lambda s: len(np.unique(s.read(ds.offsets[copy] + steps)))
    )
    fig = style.figure("Step", style.plain(signal.label(ds)))
    first, second = (signal.read(ds.offsets[episode] + steps) for episode in (original, copy))
    fig.add_scatter(x=steps, y=first, name=f"episode {original:,}", mode="lines", line={"color": style.SERIES[0]})
    marker = {"color": color, "symbol": "circle-open", "size": 8}
    return fig.add_scatter(x=steps, y=second, name=f"episode {copy:,}, its copy", mode="markers", marker=marker)


def _shift_figure(ds: Dataset, finding: Finding) -> go.Figure | None:
    """Plot the effect against a fit from each row in turn. The row that it belongs to lines the points up."""
    actions, observations = signals(ds.actions or {}, "action"), signals(ds.observations, "observation")
    edges = np.concatenate([ds.offsets[:-1], ds.offsets[1:] - 1, ds.offsets[1:] - 2])
    rows = stratified_sample(np.delete(np.arange(ds.n_steps), edges), _FITTED_ROWS)
    if finding.focus is None or not len(rows):
        return None
    name, dimension = finding.focus
    effect, of_actions = Signal(name, ds.named_columns()[name], dimension), finding.id == "action-shift"
    values, title = effect.read(rows), style.plain(effect.label(ds))
    if of_actions:
        change = effect.read(rows + 1) - values
        values, title = (
            change - _fitted(_table(observations, rows), change),
            f"Change in {title},<br>less the state's part",
        )
    offsets = _SHIFTS[finding.id]
    shown = slice(None, None, -(-len(rows) // _POINTS))
    fig = make_subplots(cols=len(offsets), shared_xaxes="all", shared_yaxes=True, horizontal_spacing=0.04)
    for column, (offset, row_name) in enumerate(offsets.items(), 1):
        taken = _table(actions, rows + offset)
        around = [] if of_actions else [_table(observations, rows + offset + k) for k in (0, 1)]
        fitted = _fitted(np.hstack([taken, taken**2, *around]), values)
        marker = {"size": 5, "opacity": 0.5, "color": style.GREY if offset == 0 else style.SERIES[0]}
        fig.add_scatter(
            x=fitted[shown], y=values[shown], mode="markers", marker=marker, name=row_name, row=1, col=column
        )
        fig.update_xaxes(title_text=f"Fit from {row_name}", row=1, col=column)
    return style.finish(fig).update_layout(showlegend=False, yaxis_title_text=title)


def _table(columns: list[Signal], rows: Indices) -> Array:
    return np.column_stack([signal.read(rows) for signal in columns]).astype(np.float64)


def _fitted(inputs: Array, values: Array) -> Array:
    return robust_fit(inputs, values[:, None].astype(np.float64))(inputs)[:, 0]
