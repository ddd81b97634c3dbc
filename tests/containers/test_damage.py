"""A damaged file gives data or an InspectorError, at opening and at every later read."""

import random
from contextlib import suppress

import pytest

from inspector.containers.outline import outline
from inspector.containers.readers import open_source
from inspector.core.errors import InspectorError
from tests.containers.helpers import CONTAINERS, TABLES, plain

WRITERS = CONTAINERS | TABLES
ATTEMPTS = 15


def damaged(data, seed):
    rng = random.Random(seed)
    for _ in range(ATTEMPTS):
        yield data[: rng.randrange(len(data))]
        flipped = bytearray(data)
        for _ in range(rng.choice([1, 1, 4])):
            flipped[rng.randrange(len(data))] ^= rng.randrange(1, 256)
        yield flipped


@pytest.mark.parametrize("kind", WRITERS)
def test_damage_ends_in_data_or_a_message_that_names_the_file(kind, tmp_path):
    WRITERS[kind](whole := tmp_path / "whole")
    refusals = []
    for number, data in enumerate(damaged(whole.read_bytes(), kind)):
        (path := tmp_path / f"damaged-{number}").write_bytes(data)
        try:
            plain(open_source(path))
        except InspectorError as error:
            refusals.append(str(error))
        with suppress(InspectorError):
            outline(open_source(path))
    assert refusals or kind == "csv"
    assert [message for message in refusals if "damaged-" not in message] == []


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_file_cut_in_the_middle_is_refused(kind, tmp_path):
    CONTAINERS[kind](path := tmp_path / "data")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InspectorError, match=r"cut off|damaged"):
        plain(open_source(path))
