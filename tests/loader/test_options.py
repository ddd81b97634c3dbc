import pickle
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import inspector
from inspector.core.column import Column
from inspector.core.errors import LimitError, OptionError
from inspector.formats.registry import format_names
from inspector.loader.load import field_names
from inspector.loader.options import OPTIONS, ROLES, Options
from tests.loader.helpers import flat, refusal, rollouts

ARRAYS = flat(rollouts())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_episode_step": 5}, "Did you mean 'max_episode_steps'"),
        ({"colour": 5}, "The options are: format, key"),
        ({"max_episode_steps": 0}, "1 or more"),
        ({"max_episode_steps": "5"}, "whole number"),
        ({"max_episode_steps": True}, "whole number"),
        ({"axes": "env"}, "step,env"),
        ({"format": "sb4"}, "generic"),
        ({"fields": "reward=r"}, "Give a dict"),
        ({"fields": {"rewards": "r"}}, "Did you mean 'reward'"),
        ({"fields": {"reward": 1.5}}, "Give a name"),
        ({"stored_late": "observation"}, "action, reward"),
        ({"stored_late": "action", "last_step_is_transition": True}, "none of its own"),
        ({"last_step_is_transition": "no"}, "True or False"),
        ({"action_range": (1, -1)}, "low below high"),
        ({"action_range": ([0, 0, 0], 1)}, r"shape \(2,\)"),
        ({"unscale_actions": True}, "`action_range`"),
        ({"write_position": 25}, "24 rows"),
        ({"checkpoint": 3}, "no meaning"),
    ],
)
def test_a_senseless_option_says_what_to_give(options, message):
    with pytest.raises(OptionError, match=message):
        inspector.load(ARRAYS, **options)


def test_the_options_are_declared_once_and_documented():
    assert [spec.name for spec in OPTIONS] == [field.name for field in fields(Options)]
    manual = (Path(__file__).parents[2] / "docs" / "loading.md").read_text()
    assert [name for name in (*(spec.name for spec in OPTIONS), *ROLES) if f"`{name}`" not in manual] == []


def test_the_option_list_imports_no_numpy():
    code = "import sys, inspector.loader.options, inspector.loader.errors; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_actions_are_unscaled_to_their_range():
    source = ARRAYS | {"actions": np.tile(np.float32([[-1, 1], [0, 0.5]]), (12, 1))}
    ds = inspector.load(source, action_range=([0, -2], [10, 2]), unscale_actions=True)
    assert ds.actions[:2].tolist() == [[0, 2], [5, 1]]
    assert ds.metadata.action_space.high.tolist() == [10, 2]
    assert inspector.load(source, action_range=(-2, 2)).actions[0].tolist() == [-1, 1]


def test_actions_that_are_not_scaled_are_not_unscaled():
    source = ARRAYS | {"actions": np.tile(np.float32([0.5, 1]), 12)}
    once = inspector.load(source, action_range=(-2, 2), unscale_actions=True)
    with pytest.raises(OptionError, match="holds 2, so they are not scaled"):
        inspector.load(once, unscale_actions=True)


@pytest.mark.filterwarnings("error")
def test_among_several_sources_only_those_that_scale_actions_are_unscaled(tmp_path):
    libraries = Path(__file__).parents[1] / "data" / "libraries"
    sources = [libraries / "sb3" / "pendulum-wrapped.pkl", libraries / "d4rl" / "pendulum-timeouts-only.h5"]
    scaled, real = (inspector.load(source).actions[:] for source in sources)
    merged = inspector.load(sources, unscale_actions=True)
    np.testing.assert_allclose(merged.actions[:], np.concatenate([2 * scaled, real]), atol=1e-6)
    for source in sources:
        shutil.copy(source, tmp_path)
    with pytest.raises(OptionError, match="Give each as a source"):
        inspector.load(tmp_path, unscale_actions=True)


def test_the_options_given_are_kept():
    ds = inspector.load(ARRAYS, max_episode_steps=8, axes=None)
    assert (ds.metadata.load_options, ds.metadata.max_episode_steps) == ({"max_episode_steps": 8}, 8)
    assert ds.metadata.format == format_names()[-1] == "generic"


def test_a_dataset_loads_as_itself():
    ds = inspector.load(ARRAYS)
    assert inspector.load(ds) is ds
    assert inspector.load([ds, ds]).n_episodes == 8
    with pytest.raises(OptionError, match="`axes` cannot apply"):
        inspector.load(ds, axes="step")


def test_a_wrong_format_or_key_is_refused():
    refusal(ARRAYS, "`format` is d4rl", format="d4rl")
    refusal({"buffer": ARRAYS}, "Did you mean 'buffer'", key="bufer")


def test_a_refusal_names_the_file_and_brings_its_tree(tmp_path):
    np.savez(tmp_path / "odd.npz", x=np.ones((5, 2)), reward=np.ones(5))
    error = refusal(tmp_path / "odd.npz", r"odd\.npz: No field is named as the observation")
    assert (list(error.tree), error.names, error.recognised) == (
        ["x", "reward"],
        ("x", "reward"),
        {"reward": ("reward",)},
    )
    assert field_names(tmp_path / "odd.npz") == error.names
    assert pickle.loads(pickle.dumps(error)).names == error.names


@pytest.mark.parametrize(
    "source",
    [
        {},
        [],
        [[]],
        [{}],
        7,
        None,
        [1, 2, 3],
        np.ones(5),
        {"a": {"b": 1}},
        [(1, "a"), 3],
        {name: a[:0] for name, a in ARRAYS.items()},
    ],
    ids=lambda source: repr(source)[:20],
)
def test_a_source_without_steps_is_refused(source):
    with pytest.raises(inspector.InspectorError):
        inspector.load(source)


class Watched(Column):
    def __init__(self, array, name, reads):
        super().__init__(array.shape, array.dtype)
        self.array, self.name, self.reads = array, name, reads

    def read(self, start, stop):
        return self.take(np.arange(start, stop))

    def take(self, rows):
        self.reads[self.name] += len(rows)
        return self.array[rows]


def test_running_out_of_memory_is_a_refusal():
    class TooLarge(Column):
        def read(self, start, stop):
            raise MemoryError

        take = read

    source = {"obs": np.ones((4, 2)), "action": np.ones(4), "done": TooLarge((4,), bool)}
    with pytest.raises(LimitError, match="more memory than is free"):
        inspector.load(source)


def test_opening_flat_arrays_reads_the_flags_and_a_sample_of_the_rest():
    arrays, reads = flat(rollouts([5, 8, 3] * 1500)), Counter()
    inspector.load({name: Watched(array, name, reads) for name, array in arrays.items()})
    assert {name for name, n_rows in reads.items() if n_rows > 2000} == {"terminated", "truncated"}


def test_arrays_with_unknown_names_are_all_offered():
    error = refusal({"foo": np.ones((9, 2)), "bar": np.ones(9), "baz": np.ones(9)}, "Name the observation in `fields`")
    assert error.names == ("foo", "bar", "baz")
