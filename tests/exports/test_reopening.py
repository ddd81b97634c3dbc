import json
import pickle
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import inspector
from inspector import Dataset, InspectorError
from inspector.core.column import ArrayColumn
from inspector.core.metadata import Metadata, Space, Stored
from inspector.exports import provenance
from inspector.exports.tables import table as tables
from tests.exports.helpers import ENDS, WRITERS, assert_same_episodes, path_for, plain, varied

AWKWARD_TEXTS = [
    *("=1+1", "+1", "-x", "@a", "\t=1", " =1", "'=1", "'", "''a", "007", "1e5", "nan", "true", "NA", "[1, 2]", ""),
    *(" padded ", "a\r\nb", 'say "hi"', "a,b;c", "日本語 🙂", "<r>x</r>", "<b>&amp;", "_x0041_", "\x01", "\\n", "}\n"),
]


def reopened(ds, folder, format):
    inspector.export(ds, path_for(folder, format), verify=False)
    return inspector.load(path_for(folder, format))


def with_extras(**extras):
    n = len(next(iter(extras.values())))
    return Dataset.from_arrays(observations=np.zeros((n, 2)), actions=np.arange(n), extras=extras)


@pytest.mark.parametrize("format", WRITERS)
class TestEveryWriter:
    def test_everything_comes_back(self, tmp_path, format):
        back = reopened(varied(), tmp_path, format)
        assert_same_episodes(back, varied())
        assert list(back.has_start) == [False, True, False, True]
        assert back.assumptions == ()
        assert_same_episodes(pickle.loads(pickle.dumps(back)), varied())

    def test_chunks_may_end_anywhere(self, tmp_path, format, monkeypatch):
        monkeypatch.setattr(tables, "CHUNK_BYTES", 1)
        monkeypatch.setattr(tables, "_COLUMN_BYTES", 0)
        monkeypatch.setattr(tables, "_FEW_ROWS", 2)
        assert_same_episodes(reopened(varied(), tmp_path, format), varied())

    def test_numbers_keep_every_bit(self, tmp_path, format):
        edges = [0.0, 0.1, 1 / 3, 1.0, np.nan, np.inf, -np.inf, 7.038531e-26, 1e-45, 3e38, 1e22, 0.30000000000000004]
        floats = np.concatenate([edges, np.random.default_rng(0).normal(size=50)])
        n = len(floats)
        ds = with_extras(
            f8=floats,
            f4=floats.astype("f4"),
            tiny=np.full(n, 5e-324),
            i8=np.arange(n) + np.iinfo("i8").min,
            u8=np.arange(n, dtype="u8") + 2**63,
            u2=np.arange(n, dtype="u2"),
            when=np.datetime64("2020-01-01T00:00:00.000000001") + np.arange(n),
        )
        assert_same_episodes(reopened(ds, tmp_path, format), ds)

    def test_text_stays_as_it_is(self, tmp_path, format):
        texts = np.array(AWKWARD_TEXTS, object)
        ds = with_extras(text=texts, fixed=texts.astype(str), pairs=np.stack([texts, texts[::-1]], axis=1))
        assert_same_episodes(reopened(ds, tmp_path, format), ds)

    def test_extras_may_have_any_name(self, tmp_path, format):
        names = ["end", "episode", "observation_0", "observation.x", "final_observation", "rl_inspect", "file", ""]
        names += ["extras", "extras.end", "a", "a.b", "a/b", "../up", "=cmd", "'q", 'x,"y"', "v_0", "__metadata__"]
        ds = with_extras(**{name: np.arange(3) + i for i, name in enumerate(names)}, v=np.ones((3, 2)))
        assert_same_episodes(reopened(ds, tmp_path, format), ds)

    def test_evidence_of_defects_survives(self, tmp_path, format):
        observations = np.arange(8.0).reshape(4, 2)
        following = observations + np.array([[2], [50], [2], [2]])
        ds = Dataset.from_arrays(observations=observations, actions=[0] * 4, next_observations=following)
        counter, done = ArrayColumn(np.array([0, 1, 5, 6])), ArrayColumn(np.array([False, True, False, False]))
        back = reopened(replace(ds, stored=replace(ds.stored, step=counter, done=done)), tmp_path, format)
        assert back.stored.next_observations[:].tolist() == following.tolist()
        assert back.stored.step[:].tolist() == [0, 1, 5, 6]
        assert back.stored.done[:].tolist() == [False, True, False, False]

    def test_a_newer_version_is_refused(self, tmp_path, format, monkeypatch):
        monkeypatch.setattr(provenance, "FORMAT_VERSION", 2)
        with pytest.raises(InspectorError, match=r"format version 2.*Get a newer rl-inspect"):
            reopened(plain(), tmp_path, format)


def test_next_observations_that_follow_are_not_written_twice():
    observations = np.array([[0.0], [np.nan], [5]])
    following = np.array([[np.nan], [9], [6]])
    ds = Dataset.from_arrays(
        observations=observations, actions=[0] * 3, terminated=[0, 1, 0], next_observations=following
    )
    assert "next_observation" not in inspector.table(ds, "steps")
    assert "stored_step" not in inspector.table(replace(ds, stored=Stored(step=ArrayColumn(np.array([1, 2, 1])))))


def test_what_the_source_declares_comes_back(tmp_path):
    space = Space(np.array([-1, -np.inf], "f4"), np.array([0.1, 2], "f4"))
    declared = Metadata(action_space=space, max_episode_steps=4, fps=30.0, labels={"observation": ("x", "y", "z")})
    back = reopened(replace(plain(), metadata=declared), tmp_path, "csv").metadata
    assert (back.max_episode_steps, back.fps, back.labels) == (4, 30, declared.labels)
    assert back.action_space.low.tolist() == space.low.tolist()
    assert back.action_space.high.tolist() == space.high.tolist()


def test_provenance_names_no_directory_and_no_secret(tmp_path):
    sources = ("/home/ann/my runs/a.h5", "https://ann:secret@example.org/x/b.npz?token=secret", r"C:\data\c.csv")
    ds = replace(
        plain(),
        sources=sources,
        assumptions=(f"{sources[0]}: a guess about infos/qpos.",),
        history=("select: from_source=['/home/ann/other.h5']",),
        metadata=Metadata(load_options={"key": "data/demo_0", "action_range": (-np.inf, np.ones(2))}),
    )
    inspector.export(ds.select([0]), tmp_path / "out.parquet")
    text = pq.read_schema(tmp_path / "out.parquet").metadata[b"rl_inspect"].decode()
    manifest = json.loads(text, parse_constant=pytest.fail)
    assert (manifest["format_version"], manifest["rl_inspect_version"]) == (1, inspector.__version__)
    assert manifest["sources"] == ["a.h5", "b.npz", "c.csv"]
    assert manifest["load_options"] == {"key": "data/demo_0", "action_range": ["-inf", [1, 1]]}
    assert manifest["assumptions"] == ["a.h5: a guess about infos/qpos."]
    assert manifest["history"] == ["select: from_source=['other.h5']", "select: 1 of 3 episodes"]
    assert not any(word in text for word in ("ann", "secret"))
    assert list(inspector.load(tmp_path / "out.parquet").history) == manifest["history"]


def test_a_folder_of_exports_is_one_dataset(tmp_path):
    inspector.export(varied().select([0, 1]), tmp_path / "part-0.csv")
    inspector.export(varied().select([2, 3]), tmp_path / "part-1.csv")
    assert_same_episodes(inspector.load(tmp_path), varied())


def test_a_time_limit_settles_unknown_ends_of_an_export(tmp_path):
    inspector.export(plain(["unknown"] * 3), tmp_path / "out.npz")
    back = inspector.load(tmp_path / "out.npz", max_episode_steps=5)
    assert_same_episodes(back, plain(["terminated", "terminated", "truncated"]))


class TestEditedExports:
    def test_whole_episodes_may_be_removed(self, tmp_path):
        inspector.export(varied(), path := tmp_path / "out.parquet")
        pq.write_table(pq.read_table(path).filter(pc.field("episode") != 1), tmp_path / "fewer.parquet")
        back = inspector.load(tmp_path / "fewer.parquet")
        assert_same_episodes(back, varied().select([0, 2, 3]))
        assert "exported with 8 steps and has 7" in back.assumptions[0]

    def test_a_file_cut_off_between_rows_says_so(self, tmp_path):
        inspector.export(plain(), path := tmp_path / "out.csv")
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
        back = inspector.load(path)
        assert list(back.ends) == ["terminated", "truncated", "open"]
        assert "exported with 12 steps and has 10" in " ".join(back.assumptions)

    def test_an_edited_flag_is_not_ignored(self, tmp_path):
        inspector.export(plain(), path := tmp_path / "out.h5")
        with h5py.File(path, "r+") as file:
            file["terminated"][2], file["truncated"][2] = False, True
        assert inspector.load(path).ends[0] == "truncated"

    def test_an_added_array_is_an_extra(self, tmp_path):
        inspector.export(plain(), path := tmp_path / "out.h5")
        with h5py.File(path, "r+") as file:
            file["advantage"] = np.arange(12)
        assert inspector.load(path).extras["advantage"][:].tolist() == list(range(12))


EDITS = {
    "nothing": (lambda frame: frame, slice(None)),
    "the first episode removed": (lambda frame: frame[frame.episode > 0], slice(1, None)),
    "sorted": (lambda frame: frame.sort_values("reward"), slice(None)),
    "a column added": (lambda frame: frame.assign(advantage=0.5), slice(None)),
}
TRIPS = {
    "csv": (pd.read_csv, pd.DataFrame.to_csv),
    "parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
    "jsonl": (partial(pd.read_json, lines=True), partial(pd.DataFrame.to_json, orient="records", lines=True)),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("format", TRIPS)
def test_a_trip_through_pandas_keeps_ends_completeness_and_final_observations(tmp_path, format, edit):
    ds = replace(plain(ENDS, finals=(True, False, True, True)), has_start=np.array([True, False, False, True]))
    (read, write), (change, kept) = TRIPS[format], EDITS[edit]
    inspector.export(ds, path := path_for(tmp_path, format))
    write(change(read(path)), path)
    back, expected = inspector.load(path), ds.select(kept)
    assert_same_episodes(back, expected, fields=())
    assert list(back.has_final) == list(expected.has_final)
    assert list(back.extras) == ["advantage"] * (edit == "a column added")
    np.testing.assert_allclose(back.observations[:], expected.observations[:], atol=1e-6)
    np.testing.assert_allclose(back.episode(-1).final_observation, ds.episode(-1).final_observation, atol=1e-6)


def test_the_steps_dataframe_loads_as_its_dataset():
    ds = plain(ENDS, extras=True)
    assert_same_episodes(inspector.load(inspector.table(ds, "steps")), ds)


def test_final_observations_that_no_longer_fit_are_not_used(tmp_path):
    inspector.export(plain(), path := tmp_path / "out.csv")
    pd.read_csv(path).drop(columns="observation_1").to_csv(path, index=False)
    back = inspector.load(path)
    assert back.observations.shape == (12, 2)
    assert not back.has_final.any()
    assert "no longer fit" in back.assumptions[0]
