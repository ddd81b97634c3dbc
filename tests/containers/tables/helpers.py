import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from inspector.containers.files import MemoryFile
from inspector.containers.tables import Ragged, TextOptions, read_table
from inspector.core.column import Column

LIBRARIES = Path(__file__).parents[2] / "data" / "libraries"


def read(content, name="steps.csv", **options):
    data = content.encode() if isinstance(content, str) else content
    return read_table(MemoryFile(data, name), TextOptions(**options))


def values(node):
    """Everything in a node as plain lists and dicts, with None for NaN so that == works."""
    if isinstance(node, Mapping):
        return {name: values(child) for name, child in node.items()}
    if isinstance(node, Column):
        rows = node[:]
        return np.where(rows != rows, None, rows).tolist() if rows.dtype.kind == "f" else rows.tolist()
    return [values(cell) for cell in node] if isinstance(node, Ragged) else node


def notes(table):
    return " ".join(table.attrs.get("assumptions", ()))


def parquet_bytes(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **options)
    return out.getvalue()


def png(pixels):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "PNG")
    return out.getvalue()


def write_video(path, levels, fps=10, size=32):
    """A frame of one grey for each level, with reordered frames and a key frame every twelve."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", fps, {"g": "12", "bf": "2", "qmax": "2"})
        stream.width = stream.height = size
        for level in levels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((size, size, 3), level, np.uint8))))
        container.mux(stream.encode())


def damaged(data, count):
    rng = np.random.default_rng(len(data))
    for _ in range(count):
        yield data[: rng.integers(1, len(data))]
        flipped = np.frombuffer(data, np.uint8).copy()
        flipped[rng.integers(len(data), size=3)] ^= rng.integers(1, 256, 3, np.uint8)
        yield flipped.tobytes()
