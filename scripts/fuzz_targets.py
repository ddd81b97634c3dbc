"""What scripts/fuzz.py runs on each input, and the valid inputs that it starts from. The tests replay findings here."""

import io
import pickle
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from inspector.containers.files import MemoryFile
from inspector.containers.objects import as_node
from inspector.containers.pickles.pickle_files import read_pickle
from inspector.containers.tables.columns import Ragged
from inspector.containers.tables.parse_cells import printed_dicts, text_node
from inspector.containers.tfrecord.examples import Examples, read_spec
from inspector.containers.tfrecord.index import index_of
from inspector.containers.tfrecord.tensors import Tensor
from inspector.core.column import Column
from inspector.core.errors import InspectorError
from tests.formats.tfrecords import example, field, framed, png, varint

BREAK = b"\xfe\xfe"  # between the records of one input
_MOST_NODES, _MOST_ROWS = 2000, 50
_TENSORS = [
    Tensor(shape, dtype, encoding)
    for shape in [(), (2,), (2, 2, 3), (-1, -1, 3)]
    for dtype in ("float32", "uint8", "bool", "bfloat16", "string")
    for encoding in ("none", "bytes", "zlib", "image")
]


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], Iterator[bytes]]


def read_all(root: Any) -> None:
    """Open each child and read each column's first rows. One that is refused does not hide the others."""
    pending, opened = [lambda: root], 0
    while pending and (opened := opened + 1) < _MOST_NODES:
        with suppress(InspectorError):
            node = as_node(pending.pop()())
            if isinstance(node, Column):
                rows = np.arange(min(len(node), _MOST_ROWS))
                assert node[: len(rows)].shape == node[rows].shape == (len(rows), *node.row_shape)
            elif isinstance(node, Mapping | Sequence | Ragged) and not isinstance(node, str | bytes):
                keys = list(node) if isinstance(node, Mapping) else range(len(node))
                pending += [lambda node=node, key=key: node[key] for key in keys[:_MOST_ROWS]]


def run_pickle(data: bytes) -> None:
    with suppress(InspectorError):
        read_all(read_pickle(MemoryFile(data, "input")))


def pickle_seeds() -> Iterator[bytes]:
    import pandas as pd
    import torch

    vector = np.arange(3, dtype=np.float32)
    values = [
        [(vector + i, i, i / 2, vector - i, i == 9) for i in range(10)],
        [{"obs": vector + i, "action": np.int64(i), "info": {"name": "é"}} for i in range(10)],
        deque([OrderedDict(a={1, 2}, b=bytearray(b"x"), c=2**70)], maxlen=4),
        [np.zeros(2, [("a", ">i2", 2), ("b", "U2")]), np.array([[None, "a"]]), np.zeros(1, "M8[s]")],
        [np.ma.masked_less(vector, 1), np.asfortranarray(np.eye(2)), np.float32(1), np.str_("a")],
        pd.DataFrame({"a": [1, 2], "b": ["x", "[1 2]"], "c": pd.Categorical(["u", "v"])}),
        torch.arange(6.0).reshape(2, 3).T,
    ]
    yield from (pickle.dumps(value, protocol) for value in values for protocol in (0, 2, 4, 5))
    torch.save({"a": values[-1]}, stream := io.BytesIO(), _use_new_zipfile_serialization=False)
    yield stream.getvalue()


def run_tfrecord(data: bytes) -> None:
    """Frame the records here, since a fuzzer cannot guess checksums. The first byte says how they are declared."""
    mode, (spec, *payloads) = data[0] if data else 0, data[1:].split(BREAK)
    with suppress(InspectorError):
        index = index_of(MemoryFile(data[1:] if mode == 0 else framed(payloads), "input"))
        if mode == 1:
            tensors = read_spec(MemoryFile(framed([spec]), "spec"), index)
        else:
            tensors = dict.fromkeys(index.counts, _TENSORS[mode - 2]) if 2 <= mode < 2 + len(_TENSORS) else {}
        read_all(Examples(index, tensors))


def tfrecord_seeds() -> Iterator[bytes]:
    import zlib

    pixels = np.zeros((2, 2, 3), np.uint8)
    features = {"a/b": [0.5, 1.5], "n": [3], "text": [b"go"], "image": [png(pixels)], "raw": [pixels.tobytes()]}
    record = example(features | {"packed": [zlib.compress(bytes(8))]})

    def pair(key: bytes, dtype: int, *shape: int) -> bytes:
        tensor = field(2, b"".join(field(2, b"\x08" + varint(size)) for size in shape)) + b"\x18" + varint(dtype)
        return field(1, field(1, key) + field(2, field(33, tensor)))

    spec = field(53, pair(b"a/b", 1, 2) + pair(b"n", 9) + pair(b"image", 4, 2, 2, 3) + pair(b"raw", 4, 12))
    yield b"\0" + framed([record, record])
    yield from (bytes([mode]) + BREAK.join([spec, record, record]) for mode in range(1, 3 + len(_TENSORS)))


def run_cells(data: bytes) -> None:
    """Read each line as a cell of one column. The first byte chooses the decimal mark."""
    decimal = (None, ".", ",")[data[0] % 3] if data else None
    cells = pa.array(data[1:].decode(errors="replace").split("\n"), pa.large_string())
    printed_dicts(cells)
    with suppress(InspectorError):
        read_all(text_node(cells, decimal, str))


def cell_seeds() -> Iterator[bytes]:
    columns = [
        "1\n-2.5e3\nnan\n",
        "1.234,5\n2,5\n1 000",
        "007\n1.10\n1.9\n18446744073709551615",
        "True\nfalsch\nNA\n1",
        "[1. 2.]\n[3 4]\n",
        "[[1, 2], [3, 4]]\n[[5, 6]]\n[]",
        "tensor([0.5, 1.0], device='cuda:0')\narray([np.float32(1), 2], dtype=float32)",
        "(array([1, 2]), {})\n[3 4]\n[1, ..., 2]",
        "1;2|3\n4,5,6",
        "{'a': True, 1: nan, 'b': array([1.])}\n{\"a\": null}",
    ]
    yield from (bytes([mark]) + column.encode() for column in columns for mark in range(3))


TARGETS = {
    "pickle": Target(run_pickle, pickle_seeds),
    "tfrecord": Target(run_tfrecord, tfrecord_seeds),
    "cells": Target(run_cells, cell_seeds),
}
