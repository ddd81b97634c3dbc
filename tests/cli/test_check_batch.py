import numpy as np

from inspector.ui.settings import SAMPLE_FOLDER

SOURCE, RIGHT, BROKEN = (
    SAMPLE_FOLDER / name for name in ("lunarlander_mixed.npz", "batches/right.npz", "batches/broken.npz")
)


def test_the_status_says_whether_the_batch_is_right(run):
    assert "No errors or warnings" in run("check-batch", RIGHT, SOURCE).out
    out = run("check-batch", BROKEN, SOURCE, status=1).out
    assert "error wrong-returns-to-go" in out and "omits the current reward" in out and "Not checked:" in out


def test_json(run):
    report = run("check-batch", BROKEN, SOURCE, "--json", status=1).json
    assert not report["ok"] and [(one["id"], one["places"][0]) for one in report["findings"]] == [
        ("wrong-returns-to-go", [0, 6])
    ]


def test_a_key_is_left_out_and_a_source_is_optional(run):
    assert (
        "`returns_to_go`: it was left out" in run("check-batch", BROKEN, SOURCE, "--role", "ignore=returns_to_go").out
    )
    assert "without a dataset" in run("check-batch", BROKEN).out
    assert "--role names 'rtg'" in run("check-batch", BROKEN, "--role", "ignore=rtg", status=2).err


def test_a_batch_that_is_not_in_the_dataset_fails(run, small):
    assert "not found in this dataset" in run("check-batch", RIGHT, small, status=1).out
    assert "not-in-dataset" in run("check-batch", RIGHT, SOURCE, "--episodes", "0-50", status=1).out


def test_a_warning_is_shown_and_does_not_fail(run, small, arrays, save):
    rows = np.arange(14).reshape(2, 7)
    batch = save(
        "batch.npz", {"obs": arrays["observations"][rows], "dones": (arrays["terminated"] | arrays["truncated"])[rows]}
    )
    assert "warning crosses-episodes" in run("check-batch", batch, small).out
