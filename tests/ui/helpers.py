"""Running the app's pages without a browser."""

import base64
import json
import uuid

import numpy as np
import plotly.graph_objects as go
from streamlit import config
from streamlit.testing.v1 import AppTest

from inspector import Dataset
from inspector.ui.kit.feedback import UNEXPECTED
from inspector.ui.kit.navigation import page_file
from inspector.ui.settings import HOME, SAMPLES, SETTINGS
from tests.ui.edges import EDGES

__all__ = ["EDGES", "SAMPLES", "figures", "open_page", "player", "problems", "source_text", "switch", "texts"]

_TEXTS = ("title", "header", "subheader", "markdown", "caption", "text", "code", "info", "success", "warning", "error")


def source_text(source):
    """How a URL names a Dataset, a path or a sample."""
    if isinstance(source, Dataset):
        name = f"memory:{uuid.uuid4().hex[:8]}-1"
        SETTINGS.objects[name] = source
        return name
    return f"sample:{source}" if source in SAMPLES else str(source)


def open_page(name, source=None, *, address="127.0.0.1", **params):
    """The page after its first run. `params` are the rest of its URL."""
    config.set_option("server.address", address)
    at = AppTest.from_file(str(HOME / "app.py"), default_timeout=120)
    if source is not None:
        params["source"] = [source_text(item) for item in (source if isinstance(source, list) else [source])]
    for key, value in params.items():
        at.query_params[key] = value if isinstance(value, list) else str(value)
    assert problems(switch(at, name)) == []
    return at


def switch(at, name):
    return at.switch_page(str(page_file(name).relative_to(HOME))).run()


def problems(at):
    """Tracebacks, and the messages that stand in for them. The captured log has the details."""
    return [item.value for item in at.exception] + [item.value for item in at.error if UNEXPECTED in item.value]


def texts(at):
    """All that the page says, without Markdown's escapes."""
    parts = [item.value for kind in (*_TEXTS, "toast") for item in at.get(kind)]
    parts += [f"{metric.label}: {metric.value}" for metric in at.metric]
    return "\n".join(parts).replace("\\", "").replace("\u2060", "")


def figures(at):
    return [go.Figure(json.loads(chart.proto.spec, object_hook=_decoded)) for chart in at.get("plotly_chart")]


def player(at):
    """What the Episodes page sends to its player."""
    return json.loads(at.get("bidi_component")[0].proto.json)


def _decoded(value):
    if "bdata" not in value:
        return value
    array = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"])
    return array.reshape([int(size) for size in value["shape"].split(",")]) if "shape" in value else array
