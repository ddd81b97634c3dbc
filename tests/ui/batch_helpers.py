"""Reading back the figures of the Padding and Windows pages."""

import io

import numpy as np

from inspector.ui import kit
from tests.ui.helpers import open_page


def drawn(figure, name):
    """A panel's array, from its heatmap of real cells and the one of padding that has the same rows."""
    heatmaps = [trace for trace in figure.data if trace.type == "heatmap"]
    real = next(trace for trace in heatmaps if trace.name == name)
    return np.fmax.reduce([np.array(trace.z, float) for trace in heatmaps if np.array_equal(trace.y, real.y)])


def marked(figure, name):
    """How many cells are hatched or outlined under this name."""
    return sum(int(np.sum(trace.x)) for trace in figure.data if trace.type == "bar" and trace.name == name)


def downloaded(monkeypatch, *page, **params):
    """The page, and the arrays in the file that it offers."""
    builders = []
    monkeypatch.setattr(kit, "download_button", lambda label, build, *_, **__: builders.append(build))
    return open_page(*page, **params), dict(np.load(io.BytesIO(builders[-1]())))


def run_snippet(at, ds):
    """The names that the page's Python defines."""
    names = {"source": ds}
    exec(next(code.value for code in at.code if code.language == "python"), names)
    return names
