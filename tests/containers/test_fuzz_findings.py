"""Inputs with which scripts/fuzz.py once ended in something other than data or an InspectorError."""

import numpy as np
import pyarrow as pa
import pytest

from inspector.containers.files import MemoryFile
from inspector.containers.tables.parse_cells import text_node
from inspector.containers.tfrecord.examples import Examples
from inspector.containers.tfrecord.index import index_of
from inspector.containers.tfrecord.tensors import Tensor
from inspector.core.errors import ReadError
from scripts.fuzz_targets import TARGETS
from tests.formats.tfrecords import example, framed, png


@pytest.mark.parametrize("name", TARGETS)
def test_the_fuzzers_starting_inputs_are_read(name):
    assert {TARGETS[name].run(seed) for seed in TARGETS[name].seeds()} == {None}


def test_an_image_that_is_declared_as_bfloat16_is_refused():
    index = index_of(MemoryFile(framed([example({"image": [png(np.zeros((2, 2), np.uint8))]})]), "input"))
    with pytest.raises(ReadError, match="bfloat16"):
        Examples(index, {"image": Tensor((2, 2), "bfloat16", "image")})["image"]


def test_a_vertical_tab_parts_the_numbers_of_a_printed_array():
    cells = pa.array(["[1\v2 ]", "[3 4]"], pa.large_string())
    assert text_node(cells, None, str)[:].tolist() == [[1, 2], [3, 4]]
