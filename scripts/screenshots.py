"""Take screenshots of the app. Without views, it remakes the images of the README and the docs.

python scripts/screenshots.py
python scripts/screenshots.py --out shots --dark "windows?source=sample:pendulum.hdf5&step=3" padding
"""

import argparse
import io
import re
import sys
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.ui.browser import App, running_browser, running_server  # noqa: E402

DOCUMENTED = {
    "overview": "overview",
    "episodes": "episodes?source=sample:fetch_demos.hdf5&step=14",
    "padding": "padding",
    "windows": "windows?source=sample:pendulum.hdf5&step=7",
    "your-batch": "your_batch",
    "chunks": "windows?source=sample:fetch_demos.hdf5&preset=lerobot-diffusion&step=17",
    "checks": "checks?source=sample:cartpole_broken",
    "source": "source?source=sample:mountaincar.csv",
}
_DRAWING_MS = 1200  # charts resize, and fonts load, after the app has finished


def save_small(png, path):
    """With a palette, which takes a third of the bytes."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("views", nargs="*", help="a page and its URL parameters")
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "images")
    parser.add_argument("--size", default="1440x900")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--full", action="store_true", help="the whole page, however long")
    arguments = parser.parse_args()
    views = {re.sub(r"\W+", "-", view)[:120]: view for view in arguments.views} or DOCUMENTED
    width, height = map(int, arguments.size.split("x"))
    arguments.out.mkdir(parents=True, exist_ok=True)
    with running_server() as server, running_browser((width, height), arguments.dark) as context:
        app = App(context.new_page(), server.url)
        for name, view in views.items():
            app.page.set_viewport_size({"width": width, "height": height})
            app.visit(view)
            if arguments.full:
                needed = app.page.get_by_test_id("stMain").evaluate("main => main.scrollHeight")
                app.page.set_viewport_size({"width": width, "height": max(height, needed)})
            app.page.wait_for_timeout(_DRAWING_MS)
            path = arguments.out / f"{name}{'-dark' if arguments.dark else ''}.png"
            save_small(app.page.screenshot(), path)
            print(path)


if __name__ == "__main__":
    main()
