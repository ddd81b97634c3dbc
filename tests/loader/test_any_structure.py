"""Whatever the structure and the options, loading gives a sound dataset or an InspectorError."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.core.nested import leaves
from inspector.loader.options import AXES, ROLES
from tests.loader.helpers import counters, flat, records, rollouts

EPISODES = rollouts((2, 3, 1))
GOOD = flat(EPISODES)
NAMES = [*GOOD, "done", "not_done", "mask", "lengths", "episode", "t", "env_id", "first", "episode_ends", "ptr", "size"]
SHAPES = [(6,), (6,), (6, 1), (6, 2), (6, 3), (7, 3), (3,), (0,), (6, 2, 3), (6, 0), ()]
FILLS = [0, 1, -1, 2.5, np.nan, True, False, "", "a"]

arrays = st.one_of(
    st.builds(np.full, st.sampled_from(SHAPES), st.sampled_from(FILLS)),
    st.sampled_from([*GOOD.values(), *counters(EPISODES).values(), np.array([2, 3, 1])]),
)
scalars = st.sampled_from([None, *FILLS])
values = st.one_of(
    arrays,
    arrays,
    scalars,
    st.lists(arrays | scalars, max_size=6),
    st.dictionaries(st.sampled_from(["0", "1", "x"]), arrays | scalars, max_size=2),
)
changed = st.builds(
    lambda base, dropped, new: {name: base[name] for name in base if name not in dropped} | new,
    st.sampled_from([GOOD, EPISODES[1], {name: np.stack([a, a], 1) for name, a in GOOD.items()}, records(GOOD)[0]]),
    st.sets(st.sampled_from(list(GOOD)[2:])),
    st.dictionaries(st.sampled_from(NAMES), values, max_size=2),
)
unnamed = changed.map(lambda fields: tuple(fields.values()))
sources = st.one_of(changed, changed, unnamed, st.lists(changed, max_size=3), st.lists(unnamed | values, max_size=3))
one_option = st.sampled_from(
    [
        {},
        {},
        {"max_episode_steps": 2},
        {"write_position": 2},
        {"last_step_is_transition": False},
        {"stored_late": "reward"},
        {"key": "0"},
        *({"axes": axes} for axes in AXES),
    ]
) | st.builds(lambda role, name: {"fields": {role: name}}, st.sampled_from(list(ROLES)), st.sampled_from([*NAMES, "1"]))


@settings(max_examples=200)
@given(sources, one_option)
def test_a_sound_dataset_or_a_plain_error(source, options):
    try:
        ds = inspector.load(source, **options)
    except inspector.InspectorError:
        return
    assert ds.lengths.min() >= 1
    for column in ds.named_columns(extras=True).values():
        assert column[:].shape == (ds.n_steps, *column.row_shape)
    for _, column in leaves(ds.final_observations or {}):
        assert len(column[:]) == ds.n_episodes
