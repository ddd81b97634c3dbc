import io

import numpy as np
import pytest

import inspector
from inspector.batches.audit.inputs import read_batches
from inspector.ui.settings import SAMPLE_FOLDER, SETTINGS
from tests.batches.helpers import KINDS
from tests.ui.batch_helpers import drawn, marked
from tests.ui.helpers import figures, open_page, problems, switch, texts

PAGE, BROKEN = "your batch", SAMPLE_FOLDER / "batches" / "broken.npz"


def upload(at, content, name="batch.npz"):
    if isinstance(content, dict):
        np.savez(file := io.BytesIO(), **content)
        content = file.getvalue()
    at.main.file_uploader[0].set_value((name, content, "application/octet-stream")).run()
    assert problems(at) == []
    return at


def late_actions(ds):
    batch = dict(inspector.windows(ds, 6).sample(16, seed=0))
    return batch | {"actions": np.roll(batch["actions"], 1, axis=1)}


def test_the_page_opens_on_the_broken_example_and_outlines_what_differs():
    at, right = open_page(PAGE), np.load(BROKEN.with_name("right.npz"))["returns_to_go"][0]
    assert "1 error." in texts(at) and "omits the current reward" in at.error[0].value
    (figure,) = figures(at)
    np.testing.assert_allclose(drawn(figure, "returns_to_go")[0], np.load(BROKEN)["returns_to_go"][0])
    np.testing.assert_allclose(drawn(figure, "returns_to_go in the dataset")[0, 6:], right[6:], atol=1e-5)
    assert marked(figure, "differs from the dataset") == 14


def test_the_right_example_says_what_was_not_checked():
    at = open_page(PAGE, of="Right example")
    assert (
        "No errors or warnings" in texts(at) and not at.error and not marked(figures(at)[0], "differs from the dataset")
    )
    assert "not checked: no done flag was traced" in at.dataframe[0].value["Result"].tolist()


def test_an_example_asks_for_its_own_dataset():
    at = open_page(PAGE, "pendulum.hdf5", of="Broken example")
    assert not at.error and "drawn from the LunarLander sample" in texts(at)
    at.main.button[0].click().run()
    assert "omits the current reward" in texts(at)


def test_an_upload_and_its_roles_outlast_another_page():
    ds = KINDS["vector"]()
    at = upload(open_page(PAGE, ds), late_actions(ds))
    assert "`actions`" in at.error[0].value
    at.selectbox(key="own-key").select("actions").run()
    at.selectbox(key="own-role").select("ignore").run()
    switch(switch(at, "overview"), PAGE)
    assert not at.error and "1 key not verified" in texts(at) and "'ignore': ['actions']" in texts(at)


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_from_python_is_drawn(kind):
    ds = KINDS[kind]()
    for batch in (
        inspector.transitions(ds)[:9],
        inspector.pad(ds),
        inspector.windows(ds, preset="lerobot-diffusion")[:9],
    ):
        SETTINGS.batches = {"b": read_batches(batch)}
        at = open_page(PAGE, ds, batch="b", row=2)
        assert "Equal to the preset" in texts(at) and len(figures(at)) == 1


def test_other_data_and_no_data():
    at = upload(open_page(PAGE, "pendulum.hdf5"), BROKEN.read_bytes())
    assert "not found in this dataset" in texts(at)
    at.toggle(key="alone").set_value(True).run()
    assert "No errors or warnings without a dataset" in texts(at) and problems(at) == []


def test_an_unreadable_upload_is_named_without_its_server_path():
    (error,) = upload(open_page(PAGE, of="Your own"), b"PK\x03\x04 cut off").error
    assert error.value.replace("\\", "").startswith("batch.npz")


def test_the_name_of_a_key_stays_text():
    name = "`![x](http://127.0.0.1:9/x)` action"
    ds = KINDS["vector"]()
    batch = late_actions(ds)
    at = upload(open_page(PAGE, ds), {name: batch.pop("actions"), **batch})
    assert "![x](" not in "".join(part for text in (at.error[0].value,) for part in text.split("`")[::2])


def test_upload_a_broken_batch_read_the_finding_and_follow_its_link(app):
    episode, step = inspector.check_batch(BROKEN, inspector.load(SAMPLE_FOLDER / "lunarlander_mixed.npz")).steps[
        "states"
    ][0, 6]
    app.open("your_batch", of="Your own")
    with app.rerun():
        app.page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(BROKEN)
    app.expect_text("omits the current reward")
    app.wait_until_idle()
    app.follow(f"Open episode {episode} at step {step}")
    app.expect_text(f"Episode {episode} has")
    assert (app.params["episode"], app.params["step"]) == ([str(episode)], [str(step)])
    app.goto("Your batch")
    app.expect_text("omits the current reward")
    app.expect_text("Another batch")
