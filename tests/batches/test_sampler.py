"""The one rule, a cell reads step t + offset, against a loop that follows the manual word for word."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import inspector
from inspector.batches import coverage
from inspector.batches.batch import named_arrays
from inspector.batches.presets import EDGES, PAD_PRESETS, TRANSITION_PRESETS, WINDOW_PRESETS
from inspector.cli import main
from tests.batches.helpers import KINDS, datasets, varied, vectors

pytestmark = pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
ROLES = ("observations", "actions", "rewards", "next_observations", "returns_to_go", "timesteps")
NAMES = {role: role for role in (*ROLES, "first", "last", "terminals", "discounts", "mask")}


@st.composite
def options(draw):
    context = draw(st.integers(1, 9))
    chosen = {
        "context": context,
        "anchor": draw(st.integers(0, context - 1)),
        "side": draw(st.sampled_from(["both", "both", "left", "right"])),
        "stride": draw(st.integers(1, 3)),
        **{name: draw(st.sampled_from([0, 0, 1, 2])) for name in ("skip_first", "skip_last")},
        **{name: draw(st.sampled_from([None, 0, 2])) for name in ("pad_before", "pad_after")},
        **{name: draw(st.booleans()) for name in ("keep_tail", "final_observation", "shift_rewards")},
    }
    if draw(st.booleans()):
        chosen["offsets"] = {"actions": sorted(draw(st.sets(st.integers(-5, 5), min_size=1, max_size=context)))}
    return chosen


def stream(ds, o):
    """Every step of the data in order, as a dict of its fields."""
    steps = []
    for ep in ds:
        final = np.zeros_like(ep.observations[0]) if ep.final_observation is None else ep.final_observation
        observations, n = [*ep.observations, final, 0 * final], len(ep) + o["final_observation"]
        rewards, terminated = [0, *ep.rewards, 0], ep.end == "terminated"
        steps += [
            {
                "place": [ep.number, t],
                "observations": observations[t],
                "next_observations": observations[t + 1],
                "actions": [*ep.actions, 0][t],
                "rewards": rewards[t + 1 - o["shift_rewards"]],
                "returns_to_go": ep.rewards[t:].sum(),
                "timesteps": t,
                "first": t == 0,
                "last": t == n - 1,
                "terminals": t == n - 1 and terminated,
                "discounts": t < len(ep) - terminated,
            }
            for t in range(n)
        ]
    return steps


def offsets_of(o, role):
    return o.get("offsets", {}).get(role, range(-o["anchor"], o["context"] - o["anchor"]))


def reach(o):
    every = [offset for role in NAMES for offset in offsets_of(o, role)]
    return min(every), max(every)


def own_steps(steps, at):
    return [i for i, step in enumerate(steps) if step["place"][0] == steps[at]["place"][0]]


def naive_anchors(steps, o, edge):
    (low, high), anchors = reach(o), []
    episodes = sorted({tuple(own_steps(steps, i)) for i in range(len(steps))})
    for run in [range(len(steps))] if edge == "cross" else episodes:
        starts = [i for i in run if steps[i]["place"][1] >= o["skip_first"]]
        starts = [i for i in starts if o["pad_before"] is None or run[0] - (i + low) <= o["pad_before"]]
        spaced = [
            i for i in starts if (i - starts[0]) % o["stride"] == 0 and i <= own_steps(steps, i)[-1] - o["skip_last"]
        ]
        kept = [i for i in spaced if o["pad_after"] is None or i + high - run[-1] <= o["pad_after"]]
        if o["keep_tail"] and (not kept or kept[-1] + high < run[-1]):
            kept = spaced[: len(kept) + 1]
        anchors += kept
    return anchors


def naive_cells(steps, at, o, edge, role):
    """For each cell, the step that is nearest to it, and whether it is that step."""
    own = own_steps(steps, at)
    low, high = (0 if edge in ("cross", "slide") else own[0]), (len(steps) - 1 if edge == "cross" else own[-1])
    at = min(at, own[-1] - reach(o)[1]) if edge == "slide" else at
    cells = [(min(max(at + offset, low), high), low <= at + offset <= high) for offset in offsets_of(o, role)]
    while o["side"] != "both" and any(real for _, real in cells) and not cells[0 if o["side"] == "right" else -1][1]:
        cells = [*cells[1:], (cells[-1][0], False)] if o["side"] == "right" else [(cells[0][0], False), *cells[:-1]]
    return cells


@pytest.mark.parametrize("edge", EDGES)
@given(datasets(), options())
def test_each_edge_policy_equals_a_loop(edge, ds, o):
    rows, steps = inspector.windows(ds, preset="rllib", names=NAMES, edge=edge, **o), stream(ds, o)
    anchors, batch = naive_anchors(steps, o, edge), rows[:]
    assert rows.places().tolist() == [steps[at]["place"] for at in anchors]
    for role in NAMES.keys() - {"mask"}:
        found, places = batch[role], batch.steps[role]
        for row, at in list(enumerate(anchors))[:: len(anchors) // 8 + 1]:
            cells = naive_cells(steps, at, o, edge, role)
            assert places[row].tolist() == [steps[i]["place"] if real else [-1, -1] for i, real in cells]
            if edge != "repeat" or any(real for _, real in cells) or o["side"] == "both":
                expected = [steps[i][role] * (real or edge == "repeat") for i, real in cells]
                assert np.allclose(found[row], expected, atol=1e-5), role
    np.testing.assert_array_equal(batch["mask"], batch.steps["observations"][..., 0] >= 0)


@pytest.mark.parametrize("edge", EDGES)
@settings(max_examples=30)
@given(datasets(), options(), st.integers(0, 3))
def test_coverage_equals_counting_the_windows(edge, ds, o, burn_in):
    rows = inspector.windows(ds, preset="rllib", edge=edge, **o | {"side": "both"})
    places, counts = rows[:].steps["loss_mask"], [np.zeros(n + 1, int) for n in ds.lengths]
    for episode, step in places[:, burn_in:].reshape(-1, 2):
        counts[episode][step] += episode >= 0
    assert [coverage.times_trained(rows.anchors, e, burn_in).tolist() for e in range(len(ds))] == [
        c[:-1].tolist() for c in counts
    ]
    assert coverage.steps_never_trained(rows.anchors, burn_in).tolist() == [(c[:-1] == 0).sum() for c in counts]
    if len(rows):
        assert coverage.padded_shares(rows.anchors, [o["context"]])[0] == pytest.approx((places < 0).mean())


@pytest.mark.parametrize("side", ["both", "left"])
def test_timesteps_can_count_on_through_the_padding(side):
    batch = inspector.windows(varied(vectors), 4, "corl", side=side).at(0, 7)
    assert batch["time_steps"].tolist() == [[7, 8, 9, 10] if side == "both" else [5, 6, 7, 8]]


def test_extras_go_into_every_kind_of_batch():
    ds = varied(vectors)
    stored = ds.extras["log_prob"][:]
    np.testing.assert_array_equal(inspector.transitions(ds, extras=["log_prob"])[:]["log_prob"], stored)
    np.testing.assert_array_equal(inspector.pad(ds, preset="packed", extras=["log_prob"])["log_prob"][0], stored)
    window = inspector.windows(ds, 3, extras=["log_prob"]).at(0, 1)
    assert window["log_prob"].tolist() == [[0, *stored[:2]]] and window["log_prob"].dtype == stored.dtype
    state = inspector.windows(ds, 4, "rllib", extras=["log_prob"], offsets={"log_prob": 0}, names={"log_prob": "h"})
    np.testing.assert_array_equal(state[:3]["h"], stored[[0, 4, 8]])


def test_an_extra_never_replaces_a_key():
    ds = inspector.Dataset.from_arrays(observations=[1.0], actions=[0], extras={"mask": [7], "masks": [8]})
    batch = inspector.windows(ds, 1, extras=["mask", "masks"]).at(0, 0)
    assert [batch[key].item() for key in ("masks", "extras.mask", "extras.masks")] == [1, 7, 8]


def test_transitions_know_their_steps():
    steps = inspector.transitions(varied(vectors), 3)[[0, 7]].steps
    assert steps["action"].tolist() == [[[0, 0]], [[0, 7]]] and steps["next_observation"].tolist() == [
        [[0, 2]],
        [[0, 8]],
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_preset_goes_through_a_data_loader(kind):
    ds = KINDS[kind]()
    lazy = [inspector.windows(ds, preset=preset) for preset in WINDOW_PRESETS]
    for rows in [*lazy, *(inspector.transitions(ds, preset=preset) for preset in TRANSITION_PRESETS)]:
        for loader in (DataLoader(rows, 3), rows.loader(3, shuffle=False)):
            assert_same_numbers(next(iter(loader)), rows[:3])
    for preset in PAD_PRESETS:
        loader = DataLoader(
            range(len(ds)), 3, collate_fn=lambda i, p=preset: inspector.pad(ds.select(i), preset=p).to_torch()
        )
        assert_same_numbers(next(iter(loader)), inspector.pad(ds.select([0, 1, 2]), preset=preset))


def test_without_actions_their_keys_are_absent():
    ds = varied(vectors, actions=False)
    batches = [inspector.windows(ds, preset=preset)[:2] for preset in WINDOW_PRESETS]
    batches += [inspector.pad(ds, preset=preset) for preset in PAD_PRESETS]
    batches += [inspector.transitions(ds, preset=preset)[:2] for preset in TRANSITION_PRESETS]
    assert all(batch and not any("action" in key for key in batch) for batch in batches)


@pytest.mark.parametrize("kind", KINDS)
def test_every_preset_goes_through_convert(kind, tmp_path):
    ds, out = KINDS[kind](), tmp_path / "out.npz"
    inspector.export(ds, source := tmp_path / "steps.npz")
    batches = {("padded", preset): inspector.pad(ds, preset=preset, extras=["log_prob"]) for preset in PAD_PRESETS}
    batches |= {
        ("windows", preset): inspector.windows(ds, preset=preset, extras=["log_prob"])[:] for preset in WINDOW_PRESETS
    }
    for (table, preset), batch in batches.items():
        flags = ["--table", table, "--preset", preset, "--extras", "log_prob", "--overwrite"]
        assert main(["convert", str(source), "-o", str(out), *flags]) == 0
        with np.load(out) as file:
            assert_same_numbers(file, {key: value for key, value in batch.by_rows().items() if key not in batch.shared})


def assert_same_numbers(found, batch):
    arrays = dict(named_arrays(found))
    for name, expected in named_arrays(batch):
        if expected.dtype.kind != "O":
            np.testing.assert_array_equal(arrays[name], expected, err_msg=name)
