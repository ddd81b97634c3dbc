"""What a page shows for an upload runs beside the user's own files."""

import io
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inspector.cli import main
from inspector.ui.session.uploads import upload_area
from tests.ui.helpers import open_page, texts


def arrays(first, n=6):
    steps = first + np.arange(n, dtype=np.float32)
    return {"observations": steps, "actions": steps % 2, "rewards": steps / 2, "terminals": np.arange(n) % 3 == 2}


@pytest.fixture(autouse=True)
def _beside_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fields").mkdir()
    for name, first in (("a.npz", 0), ("b.npz", 100), ("unrelated.npz", 900)):
        np.savez(name, **arrays(first))
    for name, array in arrays(200).items():
        np.save(name, array)
        np.save(f"fields/{name}", array)


def upload(at, *names, merge=False):
    at.segmented_control(key="source-kind").set_value("Upload").run()
    at.toggle(key="merge-sources").set_value(merge).run()
    at.file_uploader[0].set_value([(name, Path(name).read_bytes(), "application/octet-stream") for name in names]).run()


def twice(at):
    upload(at, "a.npz")
    np.savez("a.npz", **arrays(50))
    upload(at, "a.npz")


def by_source(at):
    upload(at, "a.npz")
    upload(at, "b.npz", merge=True)
    assert at.multiselect(key="select-from_source").options == ["a.npz", "b.npz"]
    at.multiselect(key="select-from_source").select("b.npz").run()


def namesakes(at):
    upload(at, "a.npz")
    Path("a.npz").rename("kept")
    np.savez("a.npz", **arrays(50))
    upload(at, "a.npz", merge=True)
    os.renames("a.npz", "2/a.npz")
    Path("kept").rename("a.npz")
    assert "Two uploads share a name" in texts(at)
    at.multiselect(key="select-from_source").select("2/a.npz").run()


FIELDS = [f"{name}.npy" for name in arrays(0)]
KINDS = {
    "one name twice": (twice, [50]),
    "selected by source": (by_source, [100]),
    "two of one name, merged": (namesakes, [50]),
    "several files": (lambda at: upload(at, "b.npz", "a.npz"), [0, 100]),
    "a file for each field": (lambda at: upload(at, *FIELDS), [200]),
    "a folder": (lambda at: upload(at, *(f"fields/{name}" for name in FIELDS)), [200]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_python_and_the_command_give_the_download(kind):
    at, (do_uploads, firsts) = open_page("export", to="csv"), KINDS[kind]
    do_uploads(at)
    ((_, name), build), *_ = at.session_state["session"].downloads._builders.items()
    download = pd.read_csv(io.BytesIO(build()))
    assert download["observation"].tolist() == [first + t for first in firsts for t in range(6)]

    python, line = (block.value for block in at.code)
    assert str(upload_area()) not in python + line
    exec(python, {})
    pd.testing.assert_frame_equal(pd.read_csv(name), download)
    Path(name).unlink()
    *preparations, command = line.split(" && ")
    for preparation in preparations:
        subprocess.run(preparation, shell=True, check=True)
    assert main(shlex.split(command)[1:]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(name), download)


@pytest.mark.parametrize("content", [b"", b"\0\1 junk", b"only,words\nin,here\n"])
def test_a_bad_upload_in_a_merge_is_named_and_blocks_no_other(content):
    Path("bad.csv").write_bytes(content)
    at = open_page("overview")
    upload(at, "a.npz")
    upload(at, "bad.csv", merge=True)
    assert "bad.csv was not added" in texts(at)
    assert "Steps: 6" in texts(at)
    upload(at, "b.npz", merge=True)
    assert "Steps: 12" in texts(at)


def test_the_report_names_files_but_no_folder(tmp_path):
    at = open_page("overview", [tmp_path / "a.npz"], **{"select.from_source": str(tmp_path / "a.npz")})
    upload(at, "b.npz", merge=True)
    (build,) = at.session_state["session"].downloads._builders.values()
    report = build()
    assert "<td>a.npz</td>" in report
    assert "<td>b.npz</td>" in report
    assert str(tmp_path) not in report
    assert str(upload_area()) not in report


def test_an_upload_survives_a_reload_but_no_other_browser_opens_it(app):
    app.open()
    app.upload("a.npz")
    app.page.reload()
    app.expect_text("a.npz holds 2 episodes")
    app.page.context.clear_cookies()
    app.page.reload()
    app.expect_text("stays private")
