import pytest

from inspector.ui.kit.feedback import UNEXPECTED
from inspector.ui.settings import SETTINGS, Settings


@pytest.fixture(autouse=True)
def _isolated():
    yield
    vars(SETTINGS).update(vars(Settings(objects=SETTINGS.objects)))


@pytest.fixture(scope="session")
def _served():
    browser = pytest.importorskip("tests.ui.browser", reason="Playwright is not installed")
    if browser.chromium_path() is None:
        pytest.skip("No Chromium or Chrome on the PATH. On Debian: apt-get install chromium")
    with browser.running_server() as server, browser.running_browser() as context:
        yield lambda: browser.App(context.new_page(), server.url)


@pytest.fixture
def new_tab(_served):
    """Opens a tab, and so a new session, on the one server."""
    tabs = []

    def opened():
        tabs.append(_served())
        return tabs[-1]

    yield opened
    faults = [tab.page.get_by_test_id("stException").or_(tab.page.get_by_text(UNEXPECTED)).count() for tab in tabs]
    for tab in tabs:
        tab.page.close()
    assert not any(faults)


@pytest.fixture
def app(new_tab):
    return new_tab()
