import pickle

import numpy as np
import pytest
import torch

import inspector
from inspector import Buffer, InspectorError
from inspector.core.nested import leaves


@pytest.fixture(params=["numpy", "torch"])
def backend(request):
    return request.param


def filled(backend, ends="..T.L..", first=0, **options):
    """Step i has reward i. In `ends`, T is a termination and L a truncation."""
    buffer = Buffer(capacity=2, backend=backend, **options)
    for i, end in enumerate(ends, first):
        x = np.full(2, i, np.float32)
        buffer.append({"x": x}, i, float(i), {"x": x + 1}, end == "T", end == "L", policy_state=-x)
    return buffer


def parallel(backend):
    buffer = Buffer(backend=backend, n_envs=2)
    for i, (done, mask) in enumerate([([0, 1], None), ([0, 1], [True, False]), ([1, 0], None)]):
        x = np.array([i, 10 + i], np.float32)
        buffer.append(x[:, None], [0, 1], x, x[:, None] + 1, done, False, mask=mask)
    return buffer


def episodes(source):
    ds = source.dataset() if isinstance(source, Buffer) else source
    return [(ep.rewards.tolist(), str(ep.end)) for ep in ds]


def test_a_full_buffer_grows_and_keeps_every_step(backend):
    buffer = filled(backend)
    assert (len(buffer), buffer.n_episodes) == (7, 3)
    assert episodes(buffer) == [([0, 1, 2], "terminated"), ([3, 4], "truncated"), ([5, 6], "open")]
    assert buffer.dataset().episode(2).final_observation["x"].tolist() == [7, 7]
    assert buffer[-1]["policy_state"].tolist() == [-6, -6]


def test_a_row_can_be_appended_as_it_is(backend):
    copy = Buffer(backend=backend)
    for step in filled(backend):
        copy.append(**step)
    assert episodes(copy) == episodes(filled(backend))


def test_a_slice_shares_memory_and_a_copy_does_not(backend):
    buffer = filled(backend)
    view, copy = buffer.view(slice(-2, None)), buffer.view(slice(-2, None), copy=True)
    buffer[5]["observation"]["x"][:] = 99
    assert (view[0]["observation"]["x"][0], copy[0]["observation"]["x"][0]) == (99, 5)


def test_nothing_is_overwritten_through_a_view_or_after_clear(backend):
    buffer = filled(backend)
    view, snapshot = buffer[:2], buffer.dataset()
    buffer[:2].append(**buffer[6])
    assert buffer[2]["reward"] == 2
    step = buffer[6]
    buffer.clear()
    assert (len(buffer), buffer.n_episodes, buffer.dataset().n_steps, len(buffer.mask)) == (0, 0, 0, 0)
    buffer.append(**step)
    assert view[0]["reward"] == snapshot.rewards[0] == 0


def test_rows_that_did_not_follow_each_other_are_never_one_episode(backend):
    ds = filled(backend).view([1, 2, 5, 3, 4]).dataset()
    assert episodes(ds) == [([1, 2], "terminated"), ([5], "open"), ([3, 4], "truncated")]
    assert ds.complete.tolist() == [False, False, True]
    assert [step["reward"] for step in filled(backend)[::-3]] == [6, 3, 0]


@pytest.mark.parametrize("other", ["numpy", "torch"])
def test_the_seam_of_a_sum_ends_an_episode(backend, other):
    total = Buffer(backend=backend) + filled(backend, "..") + filled(other, ".T", first=2)
    assert episodes(total) == [([0, 1], "open"), ([2, 3], "terminated")] and total.backend == backend


def test_masked_cells_are_not_steps_and_the_mask_survives_a_sum(backend):
    buffer = parallel(backend)
    assert episodes(buffer) == [([0, 1, 2], "terminated"), ([10], "terminated"), ([12], "open")]
    assert (buffer + buffer).mask.tolist() == buffer.mask.tolist() * 2 and (buffer + buffer).n_episodes == 6
    buffer.mask = [[True, False]] * 3
    assert episodes(buffer) == [([0, 1, 2], "terminated")]


def test_a_later_fraction_widens_a_field_that_began_whole(backend):
    buffer = Buffer(backend=backend)
    for reward in (0, 0.1):
        buffer.append([0.0], 0, reward, [0.0], False, False)
    assert buffer.dataset().rewards[:].tolist() == [0, 0.1]


def test_torch_data_stays_in_tensors_on_its_device():
    # A meta tensor has no values, so any trip through NumPy or the CPU would raise.
    buffer = filled("torch", device="meta")
    buffer.append(**buffer[0] | {"observation": {"x": torch.ones(2, requires_grad=True)}})
    buffer.mask = torch.ones(8, dtype=torch.bool)
    for result in (buffer, buffer[1:3], buffer.view([4, 0], copy=True), buffer + filled("numpy")):
        assert all(value.is_meta and not value.requires_grad for _, value in leaves(result[1]))
        assert result.mask.is_meta


@pytest.mark.parametrize("make", [filled, parallel, lambda backend: filled(backend)[1:] + filled(backend)])
def test_a_saved_buffer_loads_as_a_buffer_and_as_a_dataset(backend, make, tmp_path):
    buffer, path = make(backend), tmp_path / "replay.buffer"
    buffer.save(path)
    for loaded in (Buffer.load(path), pickle.loads(pickle.dumps(buffer))):
        assert (loaded.backend, loaded.n_envs, loaded.mask.tolist()) == (backend, buffer.n_envs, buffer.mask.tolist())
        assert [(n, v.dtype, v.tolist()) for n, v in leaves(loaded[1])] == [
            (n, v.dtype, v.tolist()) for n, v in leaves(buffer[1])
        ]
        assert episodes(loaded) == episodes(buffer)
    assert episodes(inspector.load(path)) == episodes(inspector.load(buffer)) == episodes(buffer)


def test_text_tuples_and_no_rewards_survive_saving(tmp_path):
    buffer = Buffer()
    for text in ("go", "go far"):
        buffer.append((np.ones(2), text), 1, None, (np.ones(2), text), False, False)
    buffer.save(tmp_path / "demo.npz")
    ds = Buffer.load(tmp_path / "demo.npz").dataset()
    assert ds.observations["1"][:].tolist() == ["go", "go far"] and ds.rewards is None


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Buffer().save(path := tmp_path / "replay.npz")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(InspectorError, match="No space left"):
        filled("numpy").save(path)
    assert len(Buffer.load(path)) == 0 and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": [1, 2]}, r"action has shape \(2,\)"),
        ({"reward": [1, 2]}, "one number"),
        ({"next_observation": {"y": np.ones(2)}}, "differ in their keys"),
        ({"log_prob": 0.0}, "Only some steps have log_prob"),
        ({"action": "left"}, "action is"),
        ({"terminated": None}, "terminated is"),
    ],
)
def test_a_refused_step_changes_nothing(backend, change, message):
    buffer = filled(backend)
    with pytest.raises(InspectorError, match=message):
        buffer.append(**buffer[0] | change)
    assert episodes(buffer) == episodes(filled(backend))


def test_bad_settings_and_files_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.ones(3))
    for call, message in [
        (lambda: Buffer(backend="jax"), "numpy, torch"),
        (lambda: Buffer(device="cuda"), "Set `backend`"),
        (lambda: Buffer(n_envs=3).append(**parallel("numpy")[0]), "first axis of `n_envs`"),
        (lambda: parallel("numpy") + filled("numpy"), "do not add"),
        (lambda: filled("numpy")[7], "no row 7"),
        (lambda: Buffer.load(tmp_path / "other.npz"), "not written by Buffer.save"),
    ]:
        with pytest.raises(InspectorError, match=message):
            call()
