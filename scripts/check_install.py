"""Check that the `rl-inspect` on the PATH, started outside any checkout, serves every sample to a browser."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from inspector.ui.settings import SAMPLES  # noqa: E402
from tests.ui.browser import App, running_browser  # noqa: E402


def main() -> None:
    command = ["rl-inspect", "--port", "0", "--no-browser"]
    with (
        tempfile.TemporaryDirectory() as elsewhere,
        subprocess.Popen(command, cwd=elsewhere, stdout=subprocess.PIPE, text=True) as server,
        running_browser() as browser,
    ):
        try:
            app = App(browser.new_page(), re.search(r"http://\S+", server.stdout.readline())[0])
            for name in SAMPLES:
                app.open("overview", source=f"sample:{name}")
                app.expect_text(f"{name} holds")
                print(f"{name} is served")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
