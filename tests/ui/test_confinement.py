"""With a root, or on a public address, no link opens what the server was not meant to serve."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import streamlit as st

from inspector.ui.kit.folder_dialog import list_folder
from inspector.ui.session.sources import UnavailableError
from inspector.ui.settings import SAMPLE_FOLDER, SETTINGS
from tests.ui.helpers import open_page, texts

SECRET = "4,321"  # the number of steps, and of episodes, in the file outside


@pytest.fixture
def root(tmp_path):
    root, steps = tmp_path / "served", np.arange(4321)
    (root / "linking").mkdir(parents=True)
    (tmp_path / "served-not").mkdir()
    for secret in (tmp_path / "secret.npz", tmp_path / "served-not" / "secret.npz"):
        np.savez(secret, observations=steps, actions=steps, rewards=steps, terminated=steps >= 0)
    shutil.copy(SAMPLE_FOLDER / "pendulum.hdf5", root)
    for link in (root / "link.npz", root / "linking" / "part.npz"):
        link.symlink_to(tmp_path / "secret.npz")
    (root / "up").symlink_to(tmp_path)
    SETTINGS.root = root.resolve()
    return root


@pytest.fixture
def web():
    """Our own server of the samples. Gives an address, and the list of requests that it got."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=SAMPLE_FOLDER)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/pendulum.hdf5", requests
        server.shutdown()


@pytest.mark.parametrize(
    "source",
    [
        "{}/secret.npz",
        "../secret.npz",
        "{}/served-not/secret.npz",
        "link.npz",
        "up/secret.npz",
        "linking",
        "file://{}/secret.npz",
        "sample:{}/secret.npz",
        "upload:../../secret.npz",
        "u*/secret.npz",
    ],
)
def test_nothing_outside_the_root_opens(root, source):
    source = source.format(root.parent)
    for at in (open_page("source", source), open_page("compare", other=source)):
        assert at.error or at.warning
        assert SECRET not in texts(at)
        assert not any("4321" in table.value.to_string() for table in at.dataframe)


def test_the_same_file_opens_without_a_root(root):
    SETTINGS.root = None
    assert SECRET in texts(open_page("source", root / "link.npz"))
    assert SECRET in texts(open_page("compare", other=root / "link.npz"))


def test_a_source_named_at_the_start_opens_but_its_links_stay_under_the_root(root):
    SETTINGS.sources = (str(root.parent / "secret.npz"), str(root / "linking"))
    assert SECRET in texts(open_page("source", SETTINGS.sources[0]))
    assert SECRET not in texts(open_page("source", SETTINGS.sources[1]))


def test_a_refusal_does_not_tell_whether_the_file_exists(root):
    assert texts(open_page("overview", "../secret.npz")) == texts(open_page("overview", "../nothing.npz"))


def test_what_is_under_the_root_opens_and_merges_with_a_sample(root):
    assert "Episodes: 48" in texts(open_page("overview", "./pendulum.hdf5"))
    assert "Episodes: 96" in texts(open_page("overview", [root / "pendulum.hdf5", "pendulum.hdf5"]))


def test_browsing_stays_under_the_root(root):
    assert [entry.name for entry in list_folder(root)] == ["linking", "pendulum.hdf5"]
    with pytest.raises(UnavailableError):
        list_folder(root.parent)


@pytest.mark.parametrize("address", ["0.0.0.0", None])  # only a setting here: nothing listens
def test_a_public_address_without_a_root_opens_no_path_and_no_url(address, web):
    url, requests = web
    for source in (SAMPLE_FOLDER / "pendulum.hdf5", url):
        at = open_page("overview", source, address=address)
        assert "opens only uploads and the samples" in texts(at)
    assert at.segmented_control(key="source-kind").options == ["Sample", "Upload"]
    assert requests == []


def test_a_server_that_admits_a_proxy_opens_no_path(monkeypatch):
    get_option = st.get_option
    monkeypatch.setattr(st, "get_option", lambda key: ["rl.example"] if "Hosts" in key else get_option(key))
    assert "opens only uploads and the samples" in texts(open_page("overview", SAMPLE_FOLDER / "pendulum.hdf5"))


def test_a_root_forbids_urls(root, web):
    url, requests = web
    for at in (open_page("overview", url), open_page("compare", other=url)):
        assert "opens only uploads" in texts(at)
    assert requests == []


@pytest.mark.parametrize(("page", "param"), [("overview", "source"), ("source", "source"), ("compare", "other")])
def test_a_url_in_a_link_waits_for_a_click(web, page, param):
    url, requests = web
    at = open_page(page, **{param: url})
    assert requests == []
    next(button for button in at.button if button.label == "Download and open").click().run()
    assert requests
    assert "48 episodes" in texts(at)
