"""The server beside the user's own Streamlit settings."""

import json
import os
import subprocess
import sys

from inspector.ui.settings import HOME

START = """
import json, os, urllib.request
import streamlit as st
from inspector.ui.server import Server

server = Server("127.0.0.1", 0)
names = ["server.allowedHosts", "browser.gatherUsageStats", "theme.light.primaryColor"]
health = urllib.request.urlopen(server.url + "/_stcore/health").read().decode()
found = {"url": server.url, "health": health, "private": server.is_private}
print(json.dumps(found | {"leaked": "STREAMLIT_SERVER_PORT" in os.environ} | {n: st.get_option(n) for n in names}))
server.stop()
"""


def started(folder, settings):
    (folder / ".streamlit").mkdir()
    (folder / ".streamlit" / "config.toml").write_text(settings)
    env = os.environ | {"PYTHONPATH": str(HOME), "no_proxy": "127.0.0.1"}
    return json.loads(subprocess.check_output([sys.executable, "-c", START], cwd=folder, env=env, timeout=120))


def test_the_server_is_private_and_themed_whatever_the_users_defaults(tmp_path):
    found = started(tmp_path, "[browser]\ngatherUsageStats = true")
    assert set(found["server.allowedHosts"]) == {"127.0.0.1", "localhost"}
    assert (found["private"], found["browser.gatherUsageStats"], found["leaked"]) == (True, False, False)
    assert found["theme.light.primaryColor"] == "#5B5BD6"


def test_a_proxys_name_is_admitted_as_a_stranger_and_the_address_has_the_base_path(tmp_path):
    found = started(tmp_path, '[server]\nallowedHosts = ["rl.example"]\nbaseUrlPath = "/tools/rl/"')
    assert set(found["server.allowedHosts"]) == {"rl.example", "127.0.0.1", "localhost"}
    assert found["url"].endswith("/tools/rl")
    assert (found["health"], found["private"]) == ("ok", False)
