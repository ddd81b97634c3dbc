import json

import pandas as pd
import pytest

from inspector.containers.files import MemoryFile
from inspector.containers.tables import read_json
from inspector.core.errors import LimitError, ReadError
from tests.containers.tables.helpers import notes, read, values

RECORDS = [{"obs": [n / 2, 1], "reward": n, "done": n == 11} for n in range(12)]
TABLE = {key: [record[key] for record in RECORDS] for key in RECORDS[0]}
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FRAME = pd.DataFrame(RECORDS)

SPELLINGS = {
    "lines": LINES,
    "array": json.dumps(RECORDS, indent=2),
    "gaps, commas and comments": "// my run\n" + LINES.replace("\n", ",\r\n \n"),
    "no line ends": LINES.replace("\n", ""),
    "utf-16": LINES.encode("utf-16"),
    "numbers as text": json.dumps(
        [{**r, "obs": list(map(str, r["obs"])), "reward": str(r["reward"])} for r in RECORDS]
    ),
    "sorted row labels": json.dumps(json.loads(FRAME.to_json()), sort_keys=True),
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_table(content):
    table = read(content)
    assert (table.kind, values(table)) == ("table", TABLE)


def test_null_nan_and_absent_keys_are_blank():
    table = read('{"r": null, "o": [1, 2], "info": {}}\n{"r": NaN, "o": null, "info": {"ok": false}}\n{"r": 0}\n')
    blank = [None, None]
    assert values(table) == {"r": [None, None, 0], "o": [[1, 2], blank, blank], "info": {"ok": [None, 0, None]}}


@pytest.mark.parametrize("first", [2**53, 2**63, 10**30])
def test_large_ids_stay_distinct_also_beside_blanks(first):
    for ids in ([first, first + 1], [first, first + 1, None], [-1, first, first + 1]):
        assert len(set(values(read(json.dumps([{"id": n} for n in ids]))["id"]))) == len(ids)


def test_an_episode_a_line_is_flat_values_and_offsets():
    rewards = read('{"rewards": [1, 2]}\n{"rewards": [3]}\n')["rewards"]
    assert (values(rewards.values), rewards.offsets.tolist(), values(rewards[-1])) == ([1, 2, 3], [0, 2, 3], [3])


def test_other_documents_keep_their_shape():
    document = {"fps": 10, "features": {"action": {"shape": [2], "names": None}}, "splits": [{"name": "train"}]}
    assert values(read(json.dumps(document))) == document
    assert read_json(MemoryFile(json.dumps(document).encode(), "info.json")) == document
    assert read("[[1, 2], [3, 4]]") == [[1, 2], [3, 4]]


def test_a_line_still_being_written_is_left_out():
    table = read(LINES + '{"obs": [0.5,')
    assert values(table) == TABLE
    assert "cut short" in notes(table)


def test_a_bad_value_inside_a_list_names_its_record():
    column = read('{"o": [1, 2]}\n{"o": [3, "oops"]}\n')["o"]
    assert "record 2, field 'o' holds 'oops'" in column.problem


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (LINES.replace('"reward": 3', '"reward" 3'), ReadError, "line 4, column"),
        (json.dumps(RECORDS)[:-40], ReadError, "not valid JSON"),
        ("[" * 100_000, LimitError, "nested"),
        ('{"a":' * 200 + "1" + "}" * 200, LimitError, "nested"),
        ('{"a": ' + "9" * 9000 + "}", ReadError, "digits"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(20_000)), LimitError, "limit"),
    ],
    ids=["syntax", "cut off", "deep lists", "deep objects", "long integer", "a key of its own in each row"],
)
def test_bad_documents_are_refused_with_the_cause(content, error, cause):
    with pytest.raises(error, match=cause):
        read(content)
