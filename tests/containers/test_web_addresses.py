"""Addresses as storage services and code hosts hand them out, against a server of our own."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from inspector.containers.readers import open_source
from inspector.core.errors import ReadError

TABLE = b"x,y\n1,2\n3,4\n"
SIGNED = "/a%3Ab/run%7E1.csv?Credential=me%2F2026%2Fs3&Signature=x%2By%3D&type=text%2Fcsv%3B%20a"
PAGE = b'\n<!DOCTYPE html><html><a href="/repo/issues">Issues</a></html>'
FILES = {
    SIGNED: ("text/csv", TABLE),
    "/my%20d%C3%A4ta%20100%25.csv": ("text/csv", TABLE),
    "/download.php": ("text/html", TABLE),
    "/blob/run.csv": ("text/html", PAGE),
    **dict.fromkeys(["/repo", "/repo/", "/repo/issues"], ("text/html", PAGE)),
}


class Handler(BaseHTTPRequestHandler):
    """Serves a file only under its exact spelling, as a check of its signature would."""

    def do_GET(self):
        kind, body = FILES.get(self.path, ("text/plain", b""))
        self.send_response(302 if self.path == "/latest" else 200 if body else 404)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), "Location": SIGNED}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("path", [SIGNED, "/latest", "/my däta 100%.csv", "/download.php"])
def test_signed_redirected_typed_and_mislabelled_addresses_open(host, path):
    assert open_source(host + path)["y"][:].tolist() == [2, 4]


@pytest.mark.parametrize("path", ["/blob/run.csv", "/repo"])
def test_a_web_page_is_called_one(host, path):
    with pytest.raises(ReadError, match=f"{path} is a web page"):
        open_source(host + path)
