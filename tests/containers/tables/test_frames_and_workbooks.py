import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from inspector.containers.files import MemoryFile
from inspector.containers.readers import open_source
from inspector.containers.tables import read_workbook
from inspector.core.errors import LimitError
from tests.containers.tables.helpers import notes, values

FRAME = pd.DataFrame(
    {
        "episode": [1, 1, 2],
        "reward": np.array([0.5, 1, 2], np.float32),
        "step": [0, 1, 0],
        "policy": ["a", None, "b"],
        "phase": pd.Categorical(["x", "y", None]),
        "action": pd.array([1, None, 0], "Int64"),
        "obs": [np.ones(2), np.nan, np.zeros(2)],
        "printed": ["[1 2]", "[3 4]", "[5 6]"],
        "info": [{"ok": 1}, {}, np.nan],
    }
)
TABLE = {
    "episode": [1, 1, 2],
    "reward": [0.5, 1, 2],
    "step": [0, 1, 0],
    "policy": ["a", "", "b"],
    "phase": ["x", "y", ""],
    "action": [1, None, 0],
    "obs": [[1, 1], [None, None], [0, 0]],
    "printed": [[1, 2], [3, 4], [5, 6]],
    "info": {"ok": [1, None, None]},
}
FORMS = {
    "live": lambda frame: frame,
    "protocol 2": lambda frame: pickle.dumps(frame, 2),
    "protocol 5": lambda frame: pickle.dumps(frame, 5),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_frame_reads_alike_live_and_pickled(form):
    table = open_source(form(FRAME))
    assert (values(table), list(table), table["reward"].dtype) == (TABLE, list(TABLE), np.float32)
    assert values(open_source(form(FRAME.set_index(["episode", "step"])))) == TABLE
    levels = pd.MultiIndex.from_tuples([("obs", 0), ("obs", 1), ("reward", "")])
    assert list(open_source(form(pd.DataFrame(np.ones((2, 3)), columns=levels)))) == ["obs.0", "obs.1", "reward"]


def test_a_column_that_cannot_be_rebuilt_is_left_out_and_named():
    table = open_source(pickle.dumps(FRAME.assign(span=pd.interval_range(0, 3))))
    assert values(table) == TABLE
    assert "span" in notes(table)


def workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for (row, column), cells in rows.items():
                sheet.write_row(row, column, cells)
    return read_workbook(MemoryFile(out.getvalue(), "runs.xlsx"))


def test_a_sheet_is_read_like_a_text_table():
    rows = [
        ["My run"],
        [],
        ["Obs ", "Action", "Reward", "Done"],
        ["[1 2]", 1, 1.234, False],
        [],
        ["[3 4]", 0, "0.5", True],
    ]
    steps = {(number + 1, 1): row for number, row in enumerate([*rows, ["Total", 1, 1.734]])}
    book = workbook(Notes={(0, 0): ["hello"]}, Steps=steps)
    assert list(book) == ["Notes", "Steps"]
    expected = {"Obs": [[1, 2], [3, 4]], "Action": [1, 0], "Reward": [1.234, 0.5], "Done": [False, True]}
    assert (values(book["Steps"]), book["Steps"]["Action"].dtype) == (expected, np.int64)
    assert "Line 4" in notes(book["Steps"])


def test_a_cell_in_the_far_corner_is_refused_before_the_sheet_is_allocated():
    with pytest.raises(LimitError, match="last cell"):
        workbook(Steps={(0, 0): ["obs"], (1_048_575, 16_383): [1]})
