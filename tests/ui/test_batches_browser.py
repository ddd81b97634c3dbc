import numpy as np

import inspector
from inspector.ui.settings import SAMPLE_FOLDER

SAMPLE = "minigrid_pixels.npz"


def as_drawn(values, real):
    return np.where(real, np.asarray(values, float), None).tolist()


def test_switching_presets_changes_the_mask_and_the_shapes(app):
    ds = inspector.load(SAMPLE_FOLDER / SAMPLE)
    lengths, frame = ds.lengths[:8].tolist(), ds.observations.row_shape
    longest, bucket = max(lengths), -(-max(lengths) // 20) * 20
    app.open("padding", source=f"sample:{SAMPLE}")
    app.expect_heatmap("mask", [[1] * n + [None] * (longest - n) for n in lengths])
    app.expect_text(f"observations {[8, longest, *frame]}")
    app.choose("Preset", "torch")
    app.expect_heatmap("key_padding_mask", [[0] * n + [None] * (longest - n) for n in lengths])
    app.choose("Preset", "trax")
    app.expect_heatmap("reward_mask", [[1] * n + [None] * (bucket - n) for n in lengths])
    app.expect_text(f"observations {[8, bucket + 1, *frame]}")
    with np.load(app.download("Download this batch")) as file:
        assert file["reward_mask"].sum(axis=1).tolist() == lengths


def test_the_downloads_of_a_chunk_a_sequence_and_packed_rows_equal_what_is_drawn(app):
    ds = inspector.load(SAMPLE_FOLDER / SAMPLE)
    actions = ds.episode(0).actions
    app.open("windows", source=f"sample:{SAMPLE}", step=len(actions) - 3, versus="none")
    for use, mask, key, width in [
        ("Action chunks", "action_is_pad", "action", 100),
        ("Recurrent", "loss_mask", "actions", 20),
    ]:
        with app.rerun():
            app.page.get_by_test_id("stMain").get_by_text(use, exact=True).click()
        real = np.arange(width)[None] < 3
        with np.load(app.download("Download this window")) as file:
            assert file[key][0, :3].tolist() == actions[-3:].tolist()
            app.expect_heatmap(key, as_drawn(file[key], real))
            app.expect_heatmap(mask, as_drawn(file[mask], real))

    app.goto("Padding")
    app.choose("Preset", "packed")
    expected = inspector.pad(ds.select(slice(8)), preset="packed", length=2 * int(ds.lengths[:8].max()))
    with np.load(app.download("Download this batch")) as file:
        np.testing.assert_equal({key: file[key] for key in expected}, dict(expected))
        for key in ("seq_idx", "position_ids", "rewards"):
            app.expect_heatmap(key, as_drawn(file[key], expected.steps[key][..., 0] >= 0))
