from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import inspector
from inspector import Dataset, InspectorError
from inspector.core.column import ArrayColumn
from inspector.exports.plan import plan_export
from inspector.exports.tables.table import CHUNK_BYTES
from tests.exports.helpers import LIBRARIES, WRITERS, assert_same_episodes, path_for, plain

TEXTS = [
    '[{"role": "user", "content": "a, b"}]',
    "",
    "=1+1",
    "é\r\n😀 ",
    "007",
    "NaN",
    "_x000D_",
    " \t",
    "long\n" * 6000,
]
TEXTS += ["null", "'quoted", "True"]


def without_actions():
    return replace(plain(extras=True), actions=None)


def with_text():
    texts = np.array(TEXTS, object)
    columns = {"observations": ArrayColumn(texts), "final_observations": ArrayColumn(texts[:3])}
    return replace(
        plain(), **columns, actions=ArrayColumn(texts[::-1]), extras={"note": ArrayColumn(np.roll(texts, 1))}
    )


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("make", [without_actions, with_text])
def test_the_steps_table_reopens_equal(tmp_path, make, format):
    assert inspector.export(make(), path_for(tmp_path, format)).losses == ()
    assert_same_episodes(inspector.load(path_for(tmp_path, format)), make())


def test_a_table_without_actions_survives_pandas(tmp_path):
    inspector.export(ds := without_actions(), path := tmp_path / "steps.csv")
    pd.read_csv(path).drop(columns="rl_inspect").to_csv(tmp_path / "resaved.csv", index=False)
    back = inspector.load(tmp_path / "resaved.csv")
    assert back.actions is None
    assert_same_episodes(back, ds, fields=())


@pytest.mark.parametrize("table", ["transitions", "padded", "windows", "episodes", "statistics"])
def test_the_other_tables_leave_out_only_the_action(table):
    def names(ds):
        frame = inspector.table(ds, table)
        return list(frame["dimension"] if table == "statistics" else frame)

    assert names(without_actions()) == [name for name in names(plain(extras=True)) if "action" not in name]


def test_text_reaches_a_table_of_transitions(tmp_path):
    inspector.export(with_text(), tmp_path / "out.parquet", table="transitions")
    frame = pd.read_parquet(tmp_path / "out.parquet")
    assert (list(frame["observation"]), list(frame["action"])) == (TEXTS, TEXTS[::-1])
    assert list(frame["next_observation"][:3]) == [TEXTS[1], TEXTS[2], TEXTS[0]]


@pytest.mark.parametrize("target", [*((name, "steps") for name in LIBRARIES), ("parquet", "reagent-timeline")], ids=str)
def test_libraries_refuse_what_they_cannot_train_on(tmp_path, target):
    with pytest.raises(InspectorError, match="needs actions, and this dataset has none"):
        plan_export(without_actions(), *target)
    if target[0] != "minari":
        with pytest.raises(InspectorError, match="holds only numbers, and observation is not numeric"):
            plan_export(with_text(), *target)
        return
    inspector.export(with_text(), tmp_path / "text-v0", "minari")
    back = inspector.load(tmp_path / "text-v0")
    assert_same_episodes(back, with_text(), ("observations", "actions", "final_observation"))
    assert_array_equal(back.extras["infos"]["note"][:], with_text().extras["note"][:])


def test_long_texts_are_written_a_few_at_a_time():
    chats = np.full(2000, "word " * 2000, object)
    table = plan_export(Dataset.from_arrays(observations=chats, actions=np.zeros(2000)), "parquet").table
    assert max(sum(map(len, chunk["observation"])) for chunk in table.chunks()) <= CHUNK_BYTES
