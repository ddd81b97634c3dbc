"""A real server and a real Chromium, for tests and screenshots."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
PATIENCE_MS = 120_000  # a busy machine is slow, and a passing test does not wait this long
_POLL_MS = 50  # the default, every frame, keeps a core busy drawing
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Right after a click the app still says "notRunning", so finished runs are counted instead.
_COUNT_RUNS = """
window.finishedRuns = 0;
new MutationObserver(changes => {
    for (const change of changes)
        if (change.oldValue !== "notRunning" && change.target.dataset.testScriptState === "notRunning")
            window.finishedRuns += 1;
}).observe(document, {subtree: true, attributeOldValue: true, attributeFilter: ["data-test-script-state"]});
"""
_SETTLED = """runs => window.finishedRuns > runs
    && document.querySelector("[data-testid=stMain] :is(h1, [data-testid=stAlert])")
    && document.querySelector("[data-testid=stApp][data-test-script-state=notRunning]")
    && !document.querySelector("[data-testid=stSkeleton], [data-testid=stMain] [data-stale=true]")
    && [...document.querySelectorAll("[data-testid=stPlotlyChart]")]
        .every(chart => !chart.offsetParent || chart.querySelector(".main-svg"))"""
_HEATMAP = """([name, rows]) => JSON.stringify(rows) === JSON.stringify(
    [...document.querySelectorAll(".js-plotly-plot")].flatMap(plot => plot._fullData ?? [])
        .find(trace => trace.name === name)?.z.map(row => Array.from(row)))"""


def chromium_path():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextmanager
def running_server(*arguments):
    """The `rl-inspect` command on a free port of 127.0.0.1. Gives the process, with its address as `.url`."""
    command = [sys.executable, "-m", "inspector.cli", *map(str, arguments)]
    with subprocess.Popen(
        [*command, "--port", "0", "--no-browser"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            run.url = re.search(r"http://\S+", run.stdout.readline())[0]
            yield run
        finally:
            run.send_signal(signal.SIGTERM)
            try:
                run.wait(20)
            except subprocess.TimeoutExpired:
                run.kill()


@contextmanager
def running_browser(size=(1280, 720), dark=False):
    """Gives a browser context, whose pages share the downloaded scripts."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=[*_QUIET, "--disable-sync"])
        context = browser.new_context(
            viewport={"width": size[0], "height": size[1]},
            color_scheme="dark" if dark else "light",
            reduced_motion="reduce",
        )
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(_COUNT_RUNS)
        expect.set_options(timeout=PATIENCE_MS)
        try:
            yield context
        finally:
            browser.close()


class App:
    """One browser tab on the app. Each action returns once the app has answered it."""

    def __init__(self, page, url):
        self.page, self.url = page, url

    @property
    def params(self):
        return parse_qs(urlsplit(self.page.url).query)

    def open(self, name="overview", **params):
        self.visit(f"{name}?{urlencode(params, doseq=True)}")

    def visit(self, address):
        self.page.goto(f"{self.url}/{address.removeprefix('overview')}")
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_function(_SETTLED, arg=-1, polling=_POLL_MS)

    @contextmanager
    def rerun(self):
        self.wait_until_idle()
        runs = self.page.evaluate("window.finishedRuns")
        yield
        self.page.wait_for_function(_SETTLED, arg=runs, polling=_POLL_MS)

    def goto(self, title):
        with self.rerun():
            self.page.get_by_test_id("stHeader").get_by_role("link", name=title, exact=True).click()
        expect(self.page.get_by_role("heading", name=title, level=1)).to_be_visible()

    def click(self, name):
        with self.rerun():
            self.page.get_by_role("button", name=name).locator("visible=true").first.click()

    def fill(self, label, value):
        field = self.page.locator(f"input[aria-label='{label}']")
        with self.rerun():
            field.fill(str(value))
            field.press("Enter")

    def choose(self, label, option):
        box = self.page.get_by_role("combobox", name=re.compile(f"(^|\\. ){re.escape(label)}$"))
        # A list closes when the page scrolls, so the scrolling must be over before it opens.
        box.evaluate("box => box.scrollIntoView({block: 'center', behavior: 'instant'})")
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        box.click()
        with self.rerun():
            self.page.get_by_role("option", name=option, exact=True).click()
        self.page.keyboard.press("Escape")  # a list that takes several choices stays open

    def follow(self, link):
        with self.rerun():
            self.page.get_by_test_id("stMain").get_by_role("link", name=link).first.click()

    def slide(self, label, key):
        with self.rerun():
            self.page.get_by_role("slider", name=label).press(key)

    def metric(self, label):
        return self.page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")

    def expect_heatmap(self, name, rows):
        """An array's values on the real steps, as the browser draws them; None on the padding."""
        self.page.wait_for_function(_HEATMAP, arg=[name, rows], polling=_POLL_MS)

    def upload(self, path, *more):
        """Make this folder, or these files, the source."""
        sidebar, known = self.page.get_by_test_id("stSidebar"), self.params["source"]
        if not sidebar.locator("input[type=file]").count():
            with self.rerun():
                sidebar.get_by_text("Upload", exact=True).click()
        if Path(path).is_dir():
            with self.rerun():
                sidebar.get_by_text("Upload a folder").click()
        with self.rerun():
            sidebar.locator("input[type=file]").set_input_files([path, *more] if more else path)
        self.page.wait_for_function(
            "known => new URLSearchParams(location.search).getAll('source').some(source => !known.includes(source))",
            arg=known,
        )
        self.wait_until_idle()

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_test_id("stDownloadButton").get_by_role("button", name=name).first.click()
        return Path(download.value.path())

    def expect_text(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()
