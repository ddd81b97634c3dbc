import numpy as np
import pytest

import inspector
from inspector.containers.tables import UnparsedColumn, delimited
from inspector.core.errors import OptionError, ReadError
from tests.containers.tables.helpers import notes, read, values

HEADER = "obs,action,reward,done\n"
BODY = "0.5,1,-1.25,False\n-0.125,0,2.0,False\n3.5,1,0.75,True\n"
CLEAN = HEADER + BODY
TABLE = {"obs": [0.5, -0.125, 3.5], "action": [1, 0, 1], "reward": [-1.25, 2.0, 0.75], "done": [False, False, True]}


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


UNREMARKABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "empty rows": CLEAN.replace("False\n", "False\n\n  \n,,,\n") + ",,,\n\n",
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces and quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "spaces around cells": CLEAN.replace(",", " , "),
    "separator at each line's end": each_line(lambda line: line + ","),
    "separator after the header only": HEADER.rstrip() + ",\n" + BODY,
    "separator after the rows only": HEADER + each_line(lambda line: line + ",", BODY),
    "empty first column": each_line(lambda line: "," + line),
    "index column": "," + HEADER + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines())),
    "row names of R": HEADER + "".join(f'"{n}",{line}\n' for n, line in enumerate(BODY.splitlines(), 1)),
    "flags of NumPy": CLEAN.replace("False", "np.False_").replace("True", "np.True_"),
    "flags as words": CLEAN.replace("False", "no").replace("True", "YES"),
    "typographic minus": CLEAN.replace("-", "−"),
    "savetxt header": "# " + CLEAN,
    "comment between rows": CLEAN.replace("False\n", "False\n# resumed\n"),
}


@pytest.mark.parametrize("content", UNREMARKABLE.values(), ids=UNREMARKABLE)
def test_ordinary_spellings_read_alike_and_silently(content):
    table = read(content)
    assert values(table) == TABLE
    assert [table[name].dtype.kind for name in table] == ["f", "i", "f", "b"]
    assert not notes(table)


GUESSED = {
    "semicolons": (CLEAN.replace(",", ";"), "`delimiter`"),
    "bars": (CLEAN.replace(",", "|"), "`delimiter`"),
    "aligned with spaces": (each_line(lambda line: "".join(f"{c:>9}" for c in line.split(","))), "`delimiter`"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "`decimal`"),
    "title": ("Run 3, seed 1\n\n" + CLEAN, "`header_row`"),
    "title as wide as the table": ("Run, of, the, day\n\n" + CLEAN, "`header_row`"),
    "settings above": ("seed,42\nenv,CartPole\n" + CLEAN, "`header_row`"),
    "group names above": ("input,,output,output\n" + CLEAN, "`header_row`"),
    "units below": (HEADER + "m,-,points,-\n" + BODY, "Line 2"),
    "totals": (CLEAN + "Total,2,1.5,\n", "line 5"),
    "notes": (CLEAN + "\nExported on Monday\n", "line 6"),
    "header repeated": (CLEAN.replace("False\n3.5", "False\n" + HEADER + "3.5"), "repeated"),
    "last line cut short": (CLEAN + "0.25,1", "cut short"),
}


@pytest.mark.parametrize(("content", "note"), GUESSED.values(), ids=GUESSED)
def test_other_spellings_read_alike_and_state_the_guess(content, note):
    table = read(content)
    assert values(table) == TABLE
    assert note in notes(table)


def test_a_sep_line_names_the_delimiter():
    assert values(read("sep=:\n" + CLEAN.replace(",", ":"))) == TABLE


def test_legacy_encodings_are_guessed_or_given():
    guessed = read("Größe,reward\n1,2\n".encode("cp1252"))
    assert list(guessed) == ["Größe", "reward"]
    assert "`encoding`" in notes(guessed)
    assert list(read("观察,reward\n1,2\n".encode("gbk"), encoding="gbk")) == ["观察", "reward"]
    with pytest.raises(ReadError, match="`encoding`"):
        read("Größe,reward\n1,2\n".encode("cp1252"), encoding="utf-8")


def test_options_override_the_guesses():
    table = read("a;b\nc;d\n1,234;5\n", delimiter="semicolon", decimal=",", header_row=2)
    assert values(table) == {"c": [1.234], "d": [5]}
    assert not notes(table)


@pytest.mark.parametrize("option", [{"delimiter": ";;"}, {"decimal": "x"}, {"encoding": "hex"}, {"header_row": -1}])
def test_senseless_options_are_refused(option):
    with pytest.raises(OptionError, match=f"`{next(iter(option))}`"):
        inspector.load({}, **option)


@pytest.mark.parametrize("above", ["", "My run\n"])
def test_without_a_header_no_row_is_lost(above):
    table = read(above + BODY)
    assert values(table) == dict(zip("0123", TABLE.values(), strict=True))
    assert "no header" in notes(table)


def test_pandas_numbering_is_a_header():
    assert values(read(",0,1,2\n0,0.5,1.5,2.5\n1,3.5,4.5,5.5\n")) == {"0": [0.5, 3.5], "1": [1.5, 4.5], "2": [2.5, 5.5]}


def test_floats_are_exact():
    numbers = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    assert read("x,y\n" + "".join(f"{x!r},0\n" for x in numbers.tolist()))["x"][:].tolist() == numbers.tolist()


def test_large_ids_stay_distinct():
    ids = [2**53 + 1, 2**63 + 1, 10**30 + 1]
    table = read("a,b,c\n" + "".join(",".join(str(n + more) for n in ids) + "\n" for more in (0, 1)))
    assert values(table) == {"a": [ids[0], ids[0] + 1], "b": [ids[1], ids[1] + 1], "c": [str(ids[2]), str(ids[2] + 1)]}


def test_blanks_are_never_zero_or_false():
    table = read('a,done,obs,note\n1,True,"[1, 2]",x\n,N/A,,\n0,False,"[3, 4]",y\n')
    expected = {"a": [1, None, 0], "done": [1, None, 0], "obs": [[1, 2], [None, None], [3, 4]], "note": ["x", "", "y"]}
    assert values(table) == expected


def test_a_late_change_of_type_changes_the_whole_column(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CHARACTERS", 100)
    table = read("reward,id,obs\n" + '0,7,"[1\n 2]"\n' * 200 + '0.6,a7,"[3\n 4]"\n')
    assert values(table) == {"reward": [0] * 200 + [0.6], "id": ["7"] * 200 + ["a7"], "obs": [[1, 2]] * 200 + [[3, 4]]}
    assert "line 402" in table["id"].problem


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[ 1.5e+00 -2.0e+00\n  3.0e+00]", [1.5, -2, 3]),
        ("[1.5,-2,3.]", [1.5, -2, 3]),
        ("(1.5, -2, 3)", [1.5, -2, 3]),
        ("(1.5,)", [1.5]),
        ("[1.5; -2; 3]", [1.5, -2, 3]),
        ("[np.float32(1.5), np.int64(-2), np.float64(3e0)]", [1.5, -2, 3]),
        ("array([ 1.5, -2. ,  3. ], dtype=float32)", [1.5, -2, 3]),
        ("tensor([ 1.5000, -2.0000], device='cuda:0', grad_fn=<AddBackward0>)", [1.5, -2]),
        ("tf.Tensor([1.5 2. ], shape=(2,), dtype=float32)", [1.5, 2]),
        ("tensor(1.5000)", 1.5),
        ("[[1 2 3]\n [4 5 6]]", [[1, 2, 3], [4, 5, 6]]),
        ("[array([1, 2]), array([3, 4])]", [[1, 2], [3, 4]]),
        ("[ True False]", [True, False]),
        ("[nan inf]", [None, np.inf]),
        ("1.5 -2 3e0", [1.5, -2, 3]),
        ("1.5,-2,3", [1.5, -2, 3]),
        ("1.5;-2;3", [1.5, -2, 3]),
        ("1.5|-2|3", [1.5, -2, 3]),
    ],
)
def test_printed_arrays(cell, expected):
    assert values(read("obs,reward\n" + f'"{cell}",1\n' * 3)["obs"]) == [expected] * 3


@pytest.mark.parametrize("cell", ["[1.5, -2]", "(1.5,-2)", "array([ 1.5, -2. ], dtype=float32)", "1.5;-2"])
def test_a_vector_without_quotes_is_one_cell(cell):
    assert values(read("obs,reward\n" + f"{cell},1\n" * 3)) == {"obs": [[1.5, -2]] * 3, "reward": [1] * 3}


@pytest.mark.parametrize(
    "cell", ["{'x': array([1., 2.]), 'hit': np.True_, 'n': 3}", '{""x"": [1.0, 2.0], ""hit"": true, ""n"": 3}']
)
def test_printed_dicts_give_a_field_for_each_key(cell):
    table = read("obs,info,reward\n" + f'"{cell}",{{}},1\n' * 2)
    assert values(table["obs"]) == {"x": [[1, 2]] * 2, "hit": [True] * 2, "n": [3] * 2}


def test_a_first_state_that_was_logged_with_its_info():
    table = read('obs,reward\n"(array([1., 2.], dtype=float32), {})",0\n[3. 4.],1\n[5. 6.],1\n')
    assert values(table["obs"]) == [[1, 2], [3, 4], [5, 6]]


def test_two_levels_of_names():
    table = read(",obs,obs,done\n,0,1,0\n0,0.5,1.5,False\n1,2.5,3.5,True\n")
    assert values(table) == {"obs.0": [0.5, 2.5], "obs.1": [1.5, 3.5], "done": [False, True]}
    assert "`header_row`" in notes(table)


def test_a_lone_zero_is_a_header_only_above_other_kinds_of_value():
    assert values(read("0\n1.0\n0.5\n")) == {"0": [1, 0.5]}
    assert values(read("0\n1\n0.5\n")) == {"0": [0, 1, 0.5]}


def test_decimal_commas_without_a_header():
    assert list(values(read(BODY.replace(",", ";").replace(".", ","))).values()) == list(TABLE.values())


def test_printed_lists_may_differ_in_length():
    assert values(read("rewards,n\n[1 2],2\n[],0\n[3],1\n")["rewards"]) == [[1, 2], [], [3]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["[1 2 3]", "[0 1 ... 8 9]"], r"line 3, column 'x' .* abbreviated with '\.\.\.'"),
        (["[1 2]", "[3 four]"], r"line 3, column 'x' holds '\[3 four\]'"),
        (["[0,5 1,5]", "[2,5 3,5]"], "line 2"),
        (["0.5", "#DIV/0!", "1"], "line 3, column 'x' holds '#DIV/0!'"),
        (["(0.5)", "(0.25)"], r"line 2, column 'x' holds '\(0.5\)'"),
        (["12", "1,234"], "line 3, column 'x' holds '1,234'.*`decimal`"),
        (["True", "maybe", "False"], "line 3"),
    ],
)
def test_cells_that_are_no_numbers_are_named(cells, cause):
    column = read("n\tx\n" + "".join(f"1\t{cell}\n" for cell in cells))["x"]
    assert isinstance(column, UnparsedColumn)
    assert values(column) == cells
    with pytest.raises(ReadError, match=cause):
        raise ReadError(column.problem)


def test_other_numbers_settle_an_ambiguous_one():
    assert values(read("x;y\n1,234;0,5\n")["x"]) == [1.234]
    assert values(read("x;y\n1,234;0.5\n12;0.5\n")["x"]) == [1234, 12]
    assert values(read("x;y\n1.234,5;0,5\n")["x"]) == [1234.5]


def test_a_step_whose_id_is_a_word_is_no_footnote():
    assert values(read("policy,a,b\nmax,1,2\nmean,3,4\nmax,5,6\n")["a"]) == [1, 3, 5]
    assert values(read("policy,a,b\nrandom,1,2\nmax,3,4\nmax,5,6\n")["a"]) == [1, 3, 5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "1,2\n" + BODY, "line 5 has 2 cells"),
        (CLEAN + "0,5,1,2,True\n" + BODY, "line 5 has 5 cells"),
        ("reward,obs,reward\n1,2,3\n", "several columns named 'reward'"),
        (" \n\n", "is empty"),
        ("Dear reader,\nthis folder holds my runs, all 3 of them.\nEnjoy!\n", "neither JSON nor a table"),
        ("import os\n\ndef main():\n    print(1, 2)\n", "neither JSON nor a table"),
        (bytes(range(256)), "neither a table nor text"),
    ],
)
def test_what_is_no_table_is_refused_with_the_cause(content, cause):
    with pytest.raises(ReadError, match=cause):
        read(content)


def test_a_pair_among_decimal_points_is_no_decimal_comma():
    assert values(read('state,reward\n"3,4",1.0\n"31,556",0.5\n')["state"]) == [[3, 4], [31, 556]]


def load_text(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text)
    return inspector.load(tmp_path / "log.csv", **options)


def test_a_comma_that_may_part_thousands_or_a_pair_is_not_guessed(tmp_path):
    text = 'state,action,reward\n"317,556",0,0.5\n"318,556",1,1.5\n'
    ds = load_text(tmp_path, text)
    assert ds.observations[:].tolist() == ["317,556", "318,556"]
    assert any("`decimal`" in note for note in ds.assumptions)
    assert load_text(tmp_path, text, decimal=".").observations[:].tolist() == [317556, 318556]
    with pytest.raises(inspector.InspectorError, match=r"'317,556' may be a pair.*`decimal`"):
        load_text(tmp_path, text.replace("state,action,reward", "reward,action,state"))


def test_codes_stay_as_typed_except_where_a_number_is_needed(tmp_path):
    rows = "1.1,0007,0101,0.5,01\n1.1,0007,0110,0.50,02\n1.10,0012,1000,1.5,01\n"
    ds = load_text(tmp_path, "episode,patient,state,reward,step\n" + rows)
    assert ds.lengths.tolist() == [2, 1]
    assert ds.extras["episode"][:].tolist() == ["1.1", "1.1", "1.10"]
    assert ds.extras["patient"][:].tolist() == ["0007", "0007", "0012"]
    assert ds.observations[:].tolist() == ["0101", "0110", "1000"]
    assert (ds.rewards[:].tolist(), ds.stored.step[:].tolist()) == ([0.5, 0.5, 1.5], [1, 2, 1])


def test_a_decimal_comma_is_found_below_many_whole_numbers():
    table = read("state;reward\n" + "1;0\n" * 1000 + "2;0,5\n")
    assert (table["reward"][-1], "`decimal`" in notes(table)) == (0.5, True)
