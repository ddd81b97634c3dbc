"""Each container, cut short and with flipped bytes, ends in values or an InspectorError, also when read later."""

import numpy as np
import pytest

from inspector.containers.files import MemoryFile
from inspector.containers.readers import open_file
from inspector.containers.video import VideoColumn
from inspector.core.column import ArrayColumn
from inspector.core.errors import InspectorError
from tests.containers.tables.helpers import LIBRARIES, damaged, parquet_bytes, values

SAMPLES = [
    "tables/semicolon-decimal-comma.csv",
    "tables/stringified-arrays.csv",
    "tables/nested-observations.jsonl",
    "tables/pandas-default-orient.json",
    "tables/list-columns.parquet",
    "tables/dotted-columns.feather",
    "tables/workbook.xlsx",
    "tables/dataframe-pandas3.pkl",
    "reagent/pre_timeline_continuous.parquet",
    "decision-transformer/saved-to-disk/data-00000-of-00001.arrow",
    "lerobot/v21-images/data/chunk-000/episode_000000.parquet",
]


def count_refusals(read, data, count=12):
    refusals = 0
    for broken in damaged(data, count):
        try:
            read(MemoryFile(broken, "damaged"))
        except InspectorError as error:
            assert "damaged" in str(error)
            refusals += 1
    return refusals


@pytest.mark.parametrize("sample", SAMPLES)
def test_damaged_tables(sample):
    refusals = count_refusals(lambda file: values(open_file(file)), (LIBRARIES / sample).read_bytes())
    assert refusals or sample.endswith(".csv")  # a text table is still one with most damage


def test_damaged_video():
    pytest.importorskip("av")
    data = next((LIBRARIES / "lerobot/v30-video/videos").rglob("*.mp4")).read_bytes()
    numbers, seconds = ArrayColumn(np.zeros(51, int)), ArrayColumn(np.arange(51) / 10)
    assert count_refusals(lambda file: VideoColumn([file], numbers, seconds, 0.05)[:], data)


def test_damage_to_any_byte_of_a_parquet_footer():
    data = parquet_bytes({"obs": [[0.5, 1.0]], "action": [1]}, store_schema=False)
    refusals = 0
    for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8):
        try:
            values(open_file(MemoryFile(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :], "damaged")))
        except InspectorError:
            refusals += 1
    assert refusals
